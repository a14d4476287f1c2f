"""Emoji by name and by keyword: which fits after a word, and which a search such as :piz finds."""

import re
from collections.abc import Callable
from typing import NamedTuple

from fedkeys.models.words import folded

SEARCH = re.compile(r"(?<!\S):(\w[\w-]{1,31}|[+-]1)$")
"""A colon and two characters at least, since :D and :3 are emoticons."""
_SKIN_TONES = re.compile("[🏻-🏿]")
_KEYWORD = re.compile(r"[+-]1|[^\W_]+")
# A word's score for an emoji is the emoji's share of all text, times a weight: 1 for a keyword, more for one that
# is in its name too, and most for its whole name or shortcode.
_IN_NAME, _WHOLE_NAME = 100, 200
# The best is offered if its score is this large, and this share of the word's frequency: common words say little.
_FITS, _TELLING = 2e-7, 0.002
_UNCOUNTED, _COMMON = 1e-8, 1e-3


class Emoji(NamedTuple):
    keywords: dict[str, str]
    """Each emoji's folded words, with a space on both sides of each. The commonest emoji come first."""
    fitting: dict[str, str]
    """The emoji to offer after a folded word."""

    def search(self, query: str, own: list[str]) -> list[str]:
        """Find the emoji that have a word for each part of the query. The owner's come first, in their skin tone."""
        parts = _words(query)
        found = [each for each, words in self.keywords.items() if all(f" {part}" in words for part in parts)]
        whole = " ".join(parts)
        found.sort(key=lambda each: (each != self.fitting.get(whole), f" {whole} " not in self.keywords[each]))
        return _owners_first(found, own) if parts else []

    def after(self, word: str, own: list[str]) -> list[str]:
        """Find the emoji that fit a word, if any does. The owner's come first."""
        key = word if word in self.fitting else word.removesuffix("s")
        if key not in self.fitting:
            return []
        others = [each for each, words in self.keywords.items() if f" {key} " in words] if own else []
        return _owners_first([self.fitting[key], *others], own)


def _owners_first(found: list[str], own: list[str]) -> list[str]:
    by_shape = {_shape(each): each for each in found}
    used = [each for each in own if _shape(each) in by_shape]
    return used + [each for shape, each in by_shape.items() if shape not in map(_shape, used)]


def _shape(emoji: str) -> str:
    return _SKIN_TONES.sub("", emoji).replace("\ufe0f", "")


def emoji_of(language: str, pictures: dict[str, str], frequency: Callable[[str], float]) -> Emoji:
    """Make a language's tables. Only the `pictures`, which come with English keywords, are offered unasked.

    English names serve for searching in every language.
    """
    import emoji
    import wordfreq

    if language in emoji.LANGUAGES:
        emoji.config.load_language(language)
    counted = wordfreq.get_frequency_dict("en")  # the largest count of emoji
    shares = {
        each: counted.get(each) or counted.get(_shape(each), _UNCOUNTED)
        for each, data in emoji.EMOJI_DATA.items()
        if data["status"] == emoji.STATUS["fully_qualified"] and not _SKIN_TONES.search(each)
    }
    keywords, scored = {}, []
    for each in sorted(shares, key=lambda each: (-shares[each], len(each))):
        data, related = emoji.EMOJI_DATA[each], _words(pictures.get(each, ""))
        name, shortcodes = _words(data.get(language, "")), data.get("alias", [])
        keywords[each] = f" {' '.join(dict.fromkeys(name + _words(' '.join([data['en'], *shortcodes])) + related))} "
        if language != "en":
            related, shortcodes = sorted(name, key=len)[-1:], []  # the longest word is mostly the noun
        weights = {word: 1 + _IN_NAME * (word in name) / len(name) ** 3 for word in related}
        weights |= {whole[0]: _WHOLE_NAME for whole in (name, *map(_words, shortcodes)) if len(whole) == 1}
        scored += [(weight * shares[each], word, each) for word, weight in weights.items() if each in pictures]
    fits = (entry for entry in sorted(scored) if entry[0] >= max(_FITS, _TELLING * frequency(entry[1])))
    return Emoji(keywords, {word: each for _, word, each in fits if word[2:] and frequency(word) < _COMMON})


def _words(text: str) -> list[str]:
    return _KEYWORD.findall(folded(text))
