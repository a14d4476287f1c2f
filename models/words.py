"""What a word is: letters, with inner apostrophes."""

import re
import unicodedata
from collections.abc import Iterator

LONGEST_WORD = 32

# Python's \w leaves out combining marks, without which Hindi or Thai has no whole words.
_MARKS = "".join(mark for mark in map(chr, range(0x300, 0x2000)) if unicodedata.category(mark) in ("Mn", "Mc"))
_LETTERS = rf"[^\W\d_](?:[^\W\d_]|[{_MARKS}])*"
WORD = re.compile(rf"{_LETTERS}(?:['’]{_LETTERS})*")
_PICTURE = (
    "[\u2194-\u21aa\u231a-\u23fa\u2600-\u27bf\u2b05-\u2b55\U0001f000-\U0001faff][\ufe0f🏻-🏿\U000e0020-\U000e007f]*"
)
EMOJI = re.compile(f"[🇦-🇿]{{2}}|{_PICTURE}(?:\u200d{_PICTURE})*")
"""A whole one: a flag, or a picture with its skin tone and whatever is joined to it."""
_TOKEN = re.compile(rf"{WORD.pattern}|\d+|\S")
_OPENERS = "\"'([{<“‘«¿¡-–—/@#*_"
# A run of characters that is an address, a tag or code.
_NOT_PROSE = re.compile(r"[@#/\\_=`]|\w[.:]\w")
_UNFINISHED = re.compile(rf"{WORD.pattern}['’]?")
_SENTENCE_OVER = re.compile(
    r"""(^\s*|([!?]|(?<!\.)(?<!\.\w)(?<!\b(?:vs|mr|ms|dr))(?<!\b(?:etc|mrs))\.)["'”’)]*\s+)["“¿¡]*$""", re.IGNORECASE
)


def split_last_word(text: str) -> tuple[str, str]:
    """The text before the word that it ends in, and as much of that word as there is."""
    last = None
    for last in _UNFINISHED.finditer(text, max(0, len(text) - 2 * LONGEST_WORD)):  # noqa: B007
        pass
    start = last.start() if last and last.end() == len(text) else len(text)
    return text[:start], text[start:]


def last_tokens(context: str) -> tuple[str, str]:
    """The two words or marks that end a text. `^` stands before a message's first."""
    *_, before_last, last = ["^", "^", *_TOKEN.findall(context[-3 * LONGEST_WORD :])]
    return before_last, last


def words_in_context(message: str) -> Iterator[tuple[str, str, str]]:
    """Each word, after the two tokens that `last_tokens` gives for the text before it."""
    tokens = ["^", "^", *_TOKEN.findall(message)]
    return (triple for triple in zip(tokens, tokens[1:], tokens[2:], strict=False) if triple[2][0].isalpha())


def prose_words(text: str) -> list[str]:
    """Give the words of a text, without the pieces of its addresses, tags and code."""
    return [word for run in text.split() if not _NOT_PROSE.search(run) for word in WORD.findall(run)]


def in_lower_case(text: str, language: str = "none") -> str:
    """Write a text in lower case. Turkish has two letters for i, each with its own capital."""
    return (text.replace("İ", "i").replace("I", "ı") if language == "tr" else text).lower()


def in_capitals(text: str, language: str = "none") -> str:
    return (text.replace("i", "İ") if language == "tr" else text).upper()


def folded(word: str, language: str = "none") -> str:
    """Fold a word's case and the shape of its apostrophe, so that all its forms compare equal."""
    return (in_lower_case(word, language) if language == "tr" else word).casefold().replace("’", "'")


def is_shouted(word: str) -> bool:
    """Whether a word is all in capitals, beyond its first letter."""
    return word.isupper() and sum(map(str.isupper, word)) > 1


def capitalised(word: str, language: str = "none") -> str:
    """The word as it opens a sentence. One with capitals of its own, such as iPhone, keeps them."""
    return in_capitals(word[0], language).title() + word[1:] if word.islower() else word


def cased_like(typed: str, word: str, language: str = "none") -> str:
    """Write a word with the capitals and the apostrophe that its typist used. A name keeps its own capital."""
    word = word.replace("'", "’") if "’" in typed else word
    if is_shouted(typed):
        return in_capitals(word, language)
    if typed[:1].isupper():
        return capitalised(word, language)
    return word.lower() if is_shouted(word) else word  # ok and tv are fine as they are


def opens_sentence(context: str) -> bool:
    """Whether the word after this text is a sentence's first. An ellipsis or an abbreviation ends no sentence."""
    return _SENTENCE_OVER.search(context[-LONGEST_WORD:]) is not None


def wants_a_space(text: str) -> bool:
    """Whether the next word needs a space before it, as it does after a closing mark, a digit or an emoji."""
    return bool(text) and not (text[-1].isspace() or text[-1] in _OPENERS or split_last_word(text)[1])
