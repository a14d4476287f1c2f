"""Keep what looks like a password, a card number or a token out of everything that is learned or stored."""

import re

from fedkeys.models.symbols import normalise
from fedkeys.models.words import WORD

_SURE_LABEL = r"pass(?:words?|wd|codes?|phrases?|wort)|cvv|cvc|(?:api|secret|access|private)[ _-]?keys?"
_MAYBE_LABEL = r"pwd?|pin(?: code| number)?|otp|token|bearer"
_NO_LETTER_BEFORE, _NO_LETTER_AFTER = r"(?<![^\W\d_])", r"(?![^\W\d_])"
# The secret may stand anywhere on such a line, and look like any word.
_MENTIONED = re.compile(
    rf"{_NO_LETTER_BEFORE}(?:(?:{_SURE_LABEL}){_NO_LETTER_AFTER}"
    rf"|(?:{_MAYBE_LABEL})(?:\s*[:=]|\s+(?:is|was)\b|\s*\d|\s+\S{{14}})|(?:secret|pass|key|login)\s*[:=])",
    re.IGNORECASE,
)
_STILL_TO_COME = re.compile(rf"(?:[:=]|\bis|^\s*(?:{_SURE_LABEL}))\s*$", re.IGNORECASE)
_LONG_NUMBER = re.compile(r"\d(?:[\s.,/_–—-]{0,3}\d){5,}")
_SHORT_MEASURE = re.compile(r"\d{1,4}(?:[:.]\d\d)?[^\W\d_]{1,3}|[^\W\d_]{1,2}\d{1,2}")
_SYMBOL_AMONG_LETTERS = re.compile(r"\w[*_|\\~<>{}!]+\w|\w[@#$%^&+=]|[$%^&+=]\w|://")
_PUNCTUATION = "\"'“”‘’()[].,!?:;…*"
_LONGEST_WORD = 24


class SecretFilter:
    """Cuts secrets out of messages. It remembers one line, because "the password is:" puts its secret on the next."""

    def __init__(self) -> None:
        self._secret_is_next = False
        self.found = 0
        """How many lines so far held one."""

    def without_secrets(self, message: str) -> list[str]:
        """Give the pieces of a message that are left."""
        return [piece for line in normalise(message).splitlines() for piece in self._safe_pieces(line)]

    def _safe_pieces(self, line: str) -> list[str]:
        if not line.strip():
            return []
        announced, mentioned = self._secret_is_next, _MENTIONED.search(line)
        self._secret_is_next = bool(mentioned and _STILL_TO_COME.search(line))
        line = "\0" if announced or mentioned else line
        line = re.sub(r"\S+", lambda chunk: "\0" if _looks_secret(chunk[0]) else chunk[0], line)
        if _LONG_NUMBER.search(line):
            line = re.sub(r"\d+", "\0", line)  # a card's date and code go with it
        self.found += "\0" in line
        return [piece.strip() for piece in line.split("\0") if WORD.search(piece)]


def _looks_secret(chunk: str) -> bool:
    core = chunk.strip(_PUNCTUATION)
    if not any(character.isalpha() for character in core) or _SHORT_MEASURE.fullmatch(core):
        return False
    if any(character.isdigit() for character in core):
        return len(core) >= 5
    if len(core) > _LONGEST_WORD and core.isascii():
        return True
    return len(re.findall(r"[a-z][A-Z]", core)) >= 2 or _SYMBOL_AMONG_LETTERS.search(core) is not None
