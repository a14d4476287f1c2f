"""The words that `fedkeys discover` has added to a run's keyboard. They lie in a file of their own in its folder."""

from bisect import bisect_left
from pathlib import Path

import msgspec
import numpy as np

from fedkeys.errors import InputError
from fedkeys.files import read_text
from fedkeys.keyboard.dictionary import Dictionary, Tables
from fedkeys.keyboard.typos import letter_bags, one_edit_away
from fedkeys.keyboard.word_lists import cached_tables, load_dictionary, trigrams
from fedkeys.models.files import ADDED_WORDS
from fedkeys.models.languages import language_of
from fedkeys.models.lineage import Source
from fedkeys.models.words import WORD

# About that of a word that only just stands out from the noise in the built-in chat.
_LEAST_FREQUENCY = 2e-5


class Addition(msgspec.Struct, frozen=True):
    language: str
    words: list[str]
    source: Source
    """Whose text they were found in, and at what cost to privacy."""


def additions_in(run: Path) -> dict[str, Addition]:
    """Read what has been added to a run, by the checksum of each discovery's result."""
    path = run / ADDED_WORDS
    try:
        return msgspec.json.decode(read_text(path), type=dict[str, Addition]) if path.exists() else {}
    except msgspec.DecodeError as error:
        raise InputError(f"{path} is damaged, or isn't a list that `fedkeys discover` wrote: {error}.") from None


def keyboard_language(run: Path) -> str:
    """Give a run's language or, if it has none, that of its newest added words, which need their dictionary."""
    language, additions = language_of(run), list(additions_in(run).values())
    return additions[-1].language if additions and language == "none" else language


def is_misspelling(word: str, dictionary: Dictionary) -> bool:
    """Tell whether a word lacks its apostrophe, or is a slip that public counts hold and the dictionary leaves out."""
    import wordfreq

    if any(map(dictionary.is_checked, dictionary.with_apostrophe(word))):
        return True
    left_out = wordfreq.word_frequency(word, dictionary.language) and not dictionary.attested(word)
    return bool(left_out) and any(map(dictionary.is_checked, one_edit_away(word)))


def dictionary_of(run: Path | None, language: str) -> Dictionary | None:
    """Load a language's dictionary, with the words that were added to a run as right spellings."""
    additions = additions_in(run).values() if run else ()
    words = {word for each in additions if each.language == language for word in each.words if WORD.fullmatch(word)}
    if not (dictionary := load_dictionary(language)) or not words:
        return dictionary
    return Dictionary(language, _with_words(cached_tables(language), words), trigrams() if language == "en" else None)


def _with_words(tables: Tables, added: set[str]) -> Tables:
    listed = tables.words.split("\n")
    new = sorted(added.difference(listed))
    places, words = np.array([bisect_left(listed, word) for word in new], int), sorted(listed + new)
    is_added = np.array([word in added for word in words])
    frequencies = np.insert(np.frombuffer(tables.frequencies), places, 0)
    starts, followers = np.frombuffer(tables.pair_starts, np.int32), np.frombuffer(tables.pair_words, np.int32)
    return msgspec.structs.replace(
        tables,
        words="\n".join(words),
        frequencies=np.maximum(frequencies, _LEAST_FREQUENCY * is_added).tobytes(),
        checked=(np.insert(np.frombuffer(tables.checked, np.bool_), places, False) | is_added).tobytes(),
        bags=np.insert(np.frombuffer(tables.bags, np.uint64), places, letter_bags(new)).tobytes(),
        pair_starts=np.insert(starts, places, starts[places]).tobytes(),
        pair_words=(followers + places.searchsorted(followers, "right")).astype(np.int32).tobytes(),
    )
