"""Where the phones' text comes from."""

from collections.abc import Callable

from fedkeys.device_sim.corpora.chat import read_chat
from fedkeys.device_sim.corpora.corpus import Corpus
from fedkeys.device_sim.corpora.shakespeare import read_shakespeare
from fedkeys.models.errors import InputError

__all__ = ["Corpus", "load_corpus"]

_BUILT_IN: dict[str, Callable[[], Corpus]] = {"chat": read_chat, "shakespeare": read_shakespeare}


def load_corpus(name: str) -> Corpus:
    if name not in _BUILT_IN:
        raise InputError(f"There is no corpus {name!r}. Choose chat or shakespeare.")
    return _BUILT_IN[name]()
