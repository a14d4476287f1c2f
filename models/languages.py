"""The languages that have a dictionary, and which of them a run is in."""

import tomllib
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from fedkeys.errors import InputError
from fedkeys.files import read_text

# Those of wordfreq's lists that hold words as they stand between spaces: not Chinese, Japanese or Korean.
LANGUAGES = (
    *("ar", "bg", "bn", "ca", "cs", "da", "de", "el", "en", "es", "fa", "fi", "fil", "fr", "he", "hi", "hu", "id"),
    *("is", "it", "lt", "lv", "mk", "ms", "nb", "nl", "pl", "pt", "ro", "ru", "sh", "sk", "sl", "sv", "ta", "tr"),
    *("uk", "ur", "vi"),
)


def language_in(settings: Mapping[str, object]) -> str:
    """Give a run's language. Where its settings name none, the built-in chat is English, and other text is `none`."""
    return str(settings.get("language", "en" if settings.get("corpus") == "chat" else "none"))


def language_of(run: Path) -> str:
    """Give the language of the run in a folder."""
    with suppress(InputError, tomllib.TOMLDecodeError):  # a model can be typed on without its settings
        return language_in(tomllib.loads("\n".join(read_text(run / "config.toml").splitlines())))
    return "none"
