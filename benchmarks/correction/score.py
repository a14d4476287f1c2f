"""Score a run's keyboard and SymSpell with kebbie, on the same typos in each person's first held-out message.

python -m venv build/kebbie && build/kebbie/bin/pip install -r benchmarks/correction/requirements.txt
build/kebbie/bin/python benchmarks/correction/score.py .venv/bin/python RUN
"""

import json
import multiprocessing
import subprocess
import sys
import tempfile
from functools import cache
from importlib.resources import files
from pathlib import Path

import kebbie
from symspellpy import SymSpell, Verbosity


class Server:
    """A keyboard in the environment of fedkeys."""

    def __init__(self, python: str, run: str) -> None:
        command = [python, str(Path(__file__).with_name("serve.py")), run]
        self.process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)
        self.messages: list[str] = json.loads(self.process.stdout.readline())

    def ask(self, method: str, text: str) -> str | list[str]:
        print(json.dumps([method, text]), file=self.process.stdin, flush=True)
        return json.loads(self.process.stdout.readline())


# kebbie pickles its correctors for a forked process, so what they use lives outside them.
@cache
def server() -> Server:
    return Server(*sys.argv[1:])


@cache
def symspell() -> SymSpell:
    checker, lists = SymSpell(), files("symspellpy")
    checker.load_dictionary(lists / "frequency_dictionary_en_82_765.txt", 0, 1)
    checker.load_bigram_dictionary(lists / "frequency_bigramdictionary_en_243_342.txt", 0, 2)
    return checker


class Fedkeys(kebbie.Corrector):
    def auto_correct(self, context: str, keystrokes: object, word: str) -> list[str]:
        return [server().ask("correct", context + word)[len(context) :]]

    def auto_complete(self, context: str, keystrokes: object, partial_word: str) -> list[str]:
        return server().ask("suggest", context + partial_word)

    def predict_next_word(self, context: str) -> list[str]:
        return server().ask("suggest", context)


class SymSpellWords(kebbie.Corrector):
    def auto_correct(self, context: str, keystrokes: object, word: str) -> list[str]:
        return [symspell().lookup(word, Verbosity.TOP, include_unknown=True, transfer_casing=True)[0].term]


class SymSpellCompounds(kebbie.Corrector):
    def auto_correct(self, context: str, keystrokes: object, word: str) -> list[str]:
        if not word.replace("'", "").isalpha():  # it would drop digits and marks
            return [word]
        return [symspell().lookup_compound(word, 2, transfer_casing=True)[0].term]


def main() -> None:
    multiprocessing.set_start_method("fork")
    messages, _ = server().messages, symspell()
    print(f"{len(messages)} messages of {sum(map(len, messages)):,} characters")
    with tempfile.TemporaryDirectory() as folder, server().process:
        Path(folder, "en.json").write_text("{}")  # or it downloads a list of common typos
        kebbie.noise_model.CACHE_DIR = folder
        for corrector in (Fedkeys(), SymSpellWords(), SymSpellCompounds()):
            scores = kebbie.evaluate(corrector, dataset={"chat": messages}, n_proc=1)
            correction = scores["auto_correction"]["score"]
            figures = [f"{name} {correction[name]:.2f}" for name in ("fscore", "precision", "recall")]
            if isinstance(corrector, Fedkeys):
                tasks = ("auto_completion", "next_word_prediction")
                figures += [f"{task} {scores[task]['score']['top3_accuracy']:.2f} in three" for task in tasks]
            print(f"{type(corrector).__name__}: {', '.join(figures)}", flush=True)


if __name__ == "__main__":
    main()
