import importlib.util
import random
import re
import subprocess
import sys
from pathlib import Path

import pytest

from fedkeys.models.inference import OnnxModel, log_softmax
from fedkeys.models.scores import score_messages
from fedkeys.models.symbols import stream
from fedkeys.models.weights import Architecture, load_weights

SCRIPTS = Path(__file__).parents[2] / "scripts" / "public_start"
LINES = ["Hey, how's it going?", "pretty good, just got home", "Me too!"]


@pytest.fixture
def cleaning():
    spec = importlib.util.spec_from_file_location("cleaning", SCRIPTS / "cleaning.py")
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def train(*arguments):
    """Run train.py where what only generate.py needs can't be imported."""
    hidden = "sys.modules.update(dict.fromkeys(['huggingface_hub', 'tokenizers']))"
    program = f"import sys; {hidden}; sys.path.insert(0, {str(SCRIPTS)!r}); import train; train.main()"
    return subprocess.run([sys.executable, "-P", "-c", program, *arguments], capture_output=True, text=True)


def test_training_on_a_few_lines_gives_weights_that_know_them_and_their_other_versions(compiler):
    Path("text").mkdir()
    Path("text/000.txt").write_text("\n".join(f"{line}\t{line.replace('home', 'zome')}" for line in LINES))
    finished = train("text", "made.safetensors", "--steps", "60")
    assert finished.returncode == 0, finished.stderr
    assert Path("made.safetensors").stat().st_size < 1_000_000
    model = OnnxModel.from_weights(load_weights(Path("made.safetensors"), Architecture().shapes))
    assert score_messages(model, [line.encode() for line in LINES]).accuracy > 0.6
    logits, _ = model.run(stream([b"pretty good, just got "])[:-1, None], model.zero_state(1))
    assert set(log_softmax(logits[-1])[0].argsort()[-2:]) == set(b"hz")


def test_training_without_text_says_what_to_do():
    finished = train("nowhere", "made.safetensors")
    assert finished.returncode == 2
    assert "nowhere holds no chat. Run generate.py first." in finished.stderr


def test_cleaning_drops_what_is_obscene_repeated_or_not_chat(cleaning):
    bad = ["", "That's SHIT, sorry", "see www.example.com", "Anna: hello", "- - -", "no no no no no no", LINES[0]]
    kept = cleaning.cleaned(map(cleaning.Line.of, [*LINES, *bad, " Me  too! "]))
    assert [line.text for line in kept] == [*LINES, "Me too!"]


def test_variation_repeats_with_its_seed_and_neither_adds_nor_loses_a_letter(cleaning):
    lines = [*LINES, "k"] * 200
    first, again, other = (list(cleaning.varied(lines, random.Random(seed))) for seed in (0, 0, 1))
    assert first == again != other
    assert {*LINES, "hey, how's it going?", "Pretty good, just got home"} <= set(first)
    assert len({len(re.findall("[A-Za-z]", "".join(text))) for text in (lines, first, other)}) == 1
