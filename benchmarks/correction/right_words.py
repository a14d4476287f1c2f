"""How often autocorrect changes words that were right: the lists in right_words.toml, each word in five contexts.

python benchmarks/correction/right_words.py RUN tuning|reported
"""

import sys
import tomllib
from collections.abc import Callable
from pathlib import Path

from fedkeys import Keyboard


def main(run: str, half: str) -> None:
    keyboard = Keyboard.load(run)
    lists = tomllib.loads(Path(__file__).with_suffix(".toml").read_text(encoding="utf-8"))

    def score(label: str, kind: str, typed_as: Callable[[str], str], compared_as: Callable[[str], str]) -> None:
        words = [typed_as(word) for word in lists[kind][half].split()]
        texts = [f"{context} {word}".lstrip() for word in words for context in lists[kind]["contexts"]]
        results = {text: keyboard.correct(text) for text in texts}
        changed = [f"{text} → {result}" for text, result in results.items() if compared_as(result) != compared_as(text)]
        print(f"{label}: {len(changed) / len(texts):.1%} changed, of {len(words)} words", *changed, sep="\n    ")

    score("Chat abbreviations", "abbreviations", str, str)
    score("Capitalised names", "names", str, str)
    score("Names in lower case, where a capital is no change", "names", str.lower, str.lower)
    score("British and American spellings", "spellings", str, str)


if __name__ == "__main__":
    main(*sys.argv[1:])
