"""Try every variant of the keyboard on one person's messages, so that each source's gain stands apart."""

from collections import Counter
from collections.abc import Callable

import msgspec
import numpy as np

from fedkeys.keyboard.predictor import Predictor
from fedkeys.keyboard.typist import Effort, Person, type_all
from fedkeys.keyboard.typos import mistyped
from fedkeys.keyboard.with_dictionary import WithDictionary
from fedkeys.keyboard.word_lists import load_dictionary
from fedkeys.models.inference import OnnxModel
from fedkeys.models.seeds import generator
from fedkeys.models.word_search import WordSearch
from fedkeys.models.words import WORD, folded

TYPO_SHARE = 0.1


class Trial(msgspec.Struct, frozen=True):
    efforts: dict[str, Effort]
    """By keyboard."""
    shown: dict[str, int]
    """How often the shared model showed each folded word."""
    corrections: dict[str, int]
    """How many words had each outcome of `correct_typos`."""


def try_keyboards(model: OnnxModel, language: str, person: Person, seed: int) -> Trial:
    """Type the person's messages on each keyboard. Those that learn see a message only after it was typed."""
    network, dictionary = WordSearch(model), load_dictionary(language)
    both = WithDictionary(network, dictionary) if dictionary else network
    keyboards = {"shared": Predictor(both, dictionary)}
    learners = {"personal": Predictor(both, dictionary)}
    if dictionary:
        alone = WithDictionary(None, dictionary)
        keyboards |= {"network": Predictor(network, None), "dictionary": Predictor(alone, dictionary)}
        learners |= {"dictionary_own_words": Predictor(alone, dictionary)}
    shown, efforts = Counter[str](), dict.fromkeys(keyboards | learners, Effort())

    def watched(text: str) -> list[str]:
        words = keyboards["shared"].suggest(text)
        shown.update(map(folded, words))
        return words

    for keyboard in learners.values():
        keyboard.learn("", *person.history)
    for message in person.messages:  # a message at a time, so that the keyboards share their searches
        for name, keyboard in (keyboards | learners).items():
            suggest = watched if name == "shared" else keyboard.suggest
            efforts[name] += type_all([message], suggest, keyboard.learn if name in learners else None)
    draw = generator(seed, "typos", sum(map(len, person.messages)))
    return Trial(efforts, shown, correct_typos(keyboards["shared"].correct, person.messages, draw))


def correct_typos(correct: Callable[[str], str], messages: list[str], draw: np.random.Generator) -> Counter[str]:
    """Give a tenth of the words a slip, and count what autocorrect makes of every word.

    A typo is `mended`, `missed` or `mangled` into another word. Any other word is `kept` or `changed`.
    Capitals and apostrophes are not compared, since people leave them out of the text itself.
    """
    outcomes = Counter[str]()
    for message in messages:
        for word in WORD.finditer(message):
            context, slipped = message[: word.start()], len(word[0]) > 1 and draw.random() < TYPO_SHARE
            typed = mistyped(word[0], draw) if slipped else word[0]
            meant, typed, result = map(_letters, (word[0], typed, correct(context + typed)[len(context) :]))
            if typed == meant:
                outcomes["kept" if result == meant else "changed"] += 1
            else:
                outcomes["mended" if result == meant else "missed" if result == typed else "mangled"] += 1
    return outcomes


def _letters(word: str) -> str:
    return folded(word).replace("'", "")
