"""Keep what looks like a password, a card number or a token out of everything that is learned or stored."""

import re

from fedkeys.models.words import WORD

_LABEL = r"pass(?:word|wd|code|phrase|wort)|pwd?|pin|cvv|cvc|otp|(?:api|secret|access|private)[ _-]?key|token|bearer"
# After "my password for the wifi is", anything to the end of the line may be the secret.
_ANNOUNCED = re.compile(
    rf"(?<![^\W_])(?:(?:{_LABEL})\b(?:[^:=.!?]{{0,30}}?(?:\b(?:is|was|to)\b|[:=])|'s)|(?:secret|pass|key|login)\s*[:=]"
    r"|pass(?:word|wd|code|phrase)\b(?=\s+\S+\s*$))(?P<secret>.+)",
    re.IGNORECASE,
)
_LONG_NUMBER = re.compile(r"\d(?:[ ./-]{0,3}\d){5,}")
_CHUNK = re.compile(r"\S+")
_SHORT_MEASURE = re.compile(r"\d{1,4}(?:[:.]\d\d)?[^\W\d_]{1,3}|[^\W\d_]{1,2}\d{1,2}")
_PUNCTUATION = "\"'“”‘’()[].,!?:;…*"
_LONGEST_WORD = 24


def without_secrets(message: str) -> list[str]:
    """The stretches of the message that are safe to learn from."""
    if announced := _ANNOUNCED.search(message):
        message = message[: announced.start("secret")]
    message = _CHUNK.sub(lambda chunk: "\0" if _looks_secret(chunk[0]) else chunk[0], message)
    return [piece.strip() for piece in _LONG_NUMBER.sub("\0", message).split("\0") if WORD.search(piece)]


def _looks_secret(chunk: str) -> bool:
    core = chunk.strip(_PUNCTUATION)
    if not any(character.isalpha() for character in core) or _SHORT_MEASURE.fullmatch(core):
        return False
    if any(character.isdigit() for character in core):
        return len(core) >= 5
    if len(core) > _LONGEST_WORD and core.isascii():
        return True
    case_changes = len(re.findall(r"[a-z][A-Z]", core))
    return case_changes >= 2 or re.search(r"\w[@#$%^&*_+=|\\~<>{}!]+\w|://|\w[@#$%^&+=]", core) is not None
