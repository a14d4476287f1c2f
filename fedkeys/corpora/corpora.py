"""Where the phones' text comes from."""

import os
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from fedkeys.corpora.chat import read_chat
from fedkeys.corpora.corpus import Corpus
from fedkeys.corpora.shakespeare import read_shakespeare
from fedkeys.errors import InputError, named

__all__ = ["BUILT_IN", "Corpus", "load_corpus"]

BUILT_IN: dict[str, Callable[[], Corpus]] = {"chat": read_chat, "shakespeare": read_shakespeare}


def load_corpus(
    name: str | os.PathLike[str],
    *,
    person_column: str | None = None,
    text_column: str | None = None,
    encoding: str | None = None,
    resuming: bool = False,
) -> Corpus:
    """Read a built-in corpus, a file, a folder or a zip. The built-in names win: a folder called chat is ./chat."""
    try:
        b"text".decode(encoding or "utf-8", "replace")
    except (LookupError, ValueError):
        raise InputError(f"{named('encoding', encoding)} isn't the name of one, such as utf-8 or cp1252.") from None
    if isinstance(name, str) and name in BUILT_IN:
        return replace(BUILT_IN[name](), formats={"built-in": 1})
    path = os.path.expanduser(name)  # noqa: PTH111 (Path's raises for an unknown user, and takes "" for ".")
    if not os.path.exists(path):  # noqa: PTH110
        raise InputError(f"There is no corpus {str(name)!r}. Choose chat or shakespeare, or give a file or a folder.")
    from fedkeys.corpora.exports import Columns, read_exports

    return read_exports(Path(path), Columns(person_column, text_column), encoding, resuming=resuming)
