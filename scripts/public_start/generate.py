"""Have a language model write casual chat: a file for each prompt, with a message on each line.

Tabs part several versions of a message. The first is what the model wrote. Each of the others has, in place of every
letter, one that the model might as well have written there. Training on those too is distillation: it shows the
network the model's odds, and not just one draw from them.

A file depends only on its number, so the script can be stopped at any time, and goes on where it was.
"""

import argparse
import random
import re
import tomllib
from collections.abc import Iterator
from itertools import cycle, islice, pairwise
from pathlib import Path
from typing import NamedTuple

import torch
from huggingface_hub import snapshot_download
from language_model import LanguageModel
from tokenizers import Tokenizer
from torch import Tensor

MODEL = "HuggingFaceTB/SmolLM2-135M"
PROMPTS = tomllib.loads(Path(__file__).with_name("prompts.toml").read_text())
TOPICS = [topic.strip() for topic in PROMPTS["topics"].split(",")]
ROWS, STEPS = 192, 80
DRAWS, VERSIONS = 64, 24
LABEL = "-"
"""What each message starts with. It is one token, where `A:` would be two."""
_TYPED = re.compile(r"\n| ?[A-Za-z0-9.,!?':;()/$%&-]+| ")


class Style(NamedTuple):
    name: str
    """Of its chats in prompts.toml."""
    temperature: float
    min_p: float
    """No token is drawn whose chance is less than this share of the likeliest one's."""
    shortlist: int
    """How many tokens are scored at all. The whole output layer would take a third longer."""
    topic_per_row: bool


STYLES = [Style("brief", 0.9, 0.002, 10_000, False), Style("wordy", 0.95, 0.0005, 16_000, True)]


def prompt(style: Style, rng: random.Random) -> str:
    lines = [line for chat in rng.sample(PROMPTS["chats"][style.name], 2) for line in chat.splitlines()]
    if not style.topic_per_row and rng.random() < 0.7:
        lines.append(rng.choice(PROMPTS["turns"]).format(rng.choice(TOPICS)))
    return "".join([rng.choice(PROMPTS["headings"]), "\n\n", *(f"{LABEL} {line}\n" for line in lines)])


def opening(style: Style, rng: random.Random) -> str:
    """What one row starts with."""
    return f"{LABEL} Speaking of {rng.choice(TOPICS).replace('your ', 'my ')}," if style.topic_per_row else LABEL


class Writer:
    def __init__(self, folder: Path) -> None:
        self._model = LanguageModel(folder)
        self._tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json"))
        self._spellings = spellings = self._tokenizer.decode_batch(
            [[token] for token in range(len(self._model.embedding))]
        )
        self._allowed = torch.tensor([bool(_TYPED.fullmatch(spelling)) for spelling in spellings])
        self._newline, self._label = spellings.index("\n"), spellings.index(LABEL)

    def messages(self, style: Style, seed: int) -> list[str]:
        """Continue one prompt in many rows, and give the versions of their finished lines."""
        rng, generator = random.Random(seed), torch.Generator().manual_seed(seed)
        outputs, cache = self._model.read(torch.tensor(self._tokenizer.encode(prompt(style, rng)).ids), ROWS, STEPS)
        shortlist = self._shortlist(outputs, style.shortlist)
        output_layer = self._model.embedding[shortlist]
        openings = [opening(style, rng) for _ in range(ROWS)]
        tokens = torch.full((ROWS, STEPS + 1, DRAWS), -1)  # a row goes on with the first of its draws
        for row, encoding in zip(tokens, self._tokenizer.encode_batch(openings), strict=True):
            row[: len(encoding)] = torch.tensor(encoding.ids)[:, None]
        for latest, following in pairwise(tokens.unbind(1)):
            drawn = shortlist[_sample(self._model.step(latest[:, 0], cache) @ output_layer.T, style, generator)]
            drawn[latest[:, 0] == self._newline] = self._label  # so that no transcript can break off into prose
            following.copy_(drawn.where(following < 0, following))
        return [line for row, start in zip(tokens.tolist(), openings, strict=True) for line in self._lines(row, start)]

    def _lines(self, row: list[list[int]], opening: str) -> Iterator[str]:
        columns = [column for draws in row for column in _rivals([self._spellings[token] for token in draws])]
        versions = ["".join(version)[len(opening) :].split("\n")[:-1] for version in zip(*columns, strict=True)]
        for line in zip(*versions, strict=True):
            yield "\t".join(version.removeprefix(LABEL).strip() for version in line)

    def _shortlist(self, outputs: Tensor, size: int) -> Tensor:
        """The allowed tokens that were likeliest along the prompt."""
        likelihood = (outputs @ self._model.embedding.T).softmax(1).sum(0)
        return (likelihood * self._allowed).topk(size).indices


def _sample(logits: Tensor, style: Style, generator: torch.Generator) -> Tensor:
    """Several draws for each row. torch.multinomial would draw a random number for every token."""
    chances = (logits / style.temperature).softmax(1)
    cumulative = (chances * (chances >= style.min_p * chances.amax(1, keepdim=True))).cumsum(1)
    return torch.searchsorted(cumulative, torch.rand(len(logits), DRAWS, generator=generator) * cumulative[:, -1:])


def _rivals(draws: list[str]) -> Iterator[list[str]]:
    """For each letter of the first draw, those of its case with which the draws that agree so far go on."""
    for at, character in enumerate(draws[0]):
        draws = [draw for draw in draws if draw[:at] == draws[0][:at] and draw[at:]]
        alike = str.islower if character.islower() else str.isupper if character.isupper() else character.__eq__
        yield list(islice(cycle([draw[at] for draw in draws if alike(draw[at])]), VERSIONS))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="where the text goes")
    parser.add_argument(
        "--prompts", type=int, default=5, help="how many of each style to continue (default: %(default)s)"
    )
    arguments = parser.parse_args()
    arguments.folder.mkdir(parents=True, exist_ok=True)
    examples = (line for chats in PROMPTS["chats"].values() for chat in chats for line in chat.splitlines())
    (arguments.folder / "prompts.txt").write_text("".join("\t".join([line] * VERSIONS) + "\n" for line in examples))
    torch.set_num_threads(1)
    writer = Writer(Path(snapshot_download(MODEL, allow_patterns=["config.json", "tokenizer.json", "*.safetensors"])))
    for style, number in ((style, number) for number in range(arguments.prompts) for style in STYLES):
        path = arguments.folder / f"{style.name}-{number:03}.txt"
        if not path.exists():
            unfinished = path.with_suffix(".part")
            size = unfinished.write_text("\n".join(writer.messages(style, number)) + "\n")
            unfinished.replace(path)
            print(f"{path}: {size // VERSIONS:,} characters", flush=True)


if __name__ == "__main__":
    main()
