"""What a run remembers of people's own files, and whether it may resume when they give other text."""

import zlib
from dataclasses import replace

import msgspec

from fedkeys.corpora.corpus import Corpus
from fedkeys.corpora.text import Population, phone_texts, text_crc32
from fedkeys.errors import InputError, named

_READ_ANEW = (
    "The corpus gives other text than when this run began, since fedkeys now reads or filters such files better. "
    "The run goes on with the new text, so its earlier scores are of other held-out messages."
)


class Fingerprint(msgspec.Struct, frozen=True):
    """Checksums, which hold neither text nor names."""

    files: int
    owners: int
    """Of the names that the phones' owners are drawn from."""
    unfiltered: int
    """Of the phones' texts with their secrets left in. It is all that a run without a fingerprint can be held to."""
    unfiltered_owners: int
    is_verbatim: bool

    @classmethod
    def of(cls, corpus: Corpus, devices: int | None, split: str, seed: int, tuning: bool) -> "Fingerprint | None":
        """Take the fingerprint of a corpus as a run shares it out. A built-in one never changes, and has none."""
        if corpus.files_crc32 is None:
            return None
        filtered = Population.of(corpus, tuning)
        unfiltered = Population.of(replace(corpus, people=corpus.unfiltered), tuning)
        owners, unfiltered_owners = (
            zlib.crc32(msgspec.json.encode(each.names), corpus.files_crc32) for each in (filtered, unfiltered)
        )
        texts = phone_texts(unfiltered, devices, split, seed)
        return cls(corpus.files_crc32, owners, text_crc32(texts), unfiltered_owners, corpus.is_verbatim)


def accept_other_text(was: Fingerprint | None, old_text: int, now: Fingerprint | None, *, private: bool) -> str:
    """Give the note with which a run goes on although its text's checksum has changed, or refuse that."""
    if now is None:
        same_files = same_owners = False
    elif was:
        same_files, same_owners = was.files == now.files, was.owners == now.owners
    elif old_text == now.unfiltered:
        same_files, same_owners = True, now.unfiltered_owners == now.owners
    else:  # only a reader that has to interpret its files can have caused the difference
        same_files, same_owners = not now.is_verbatim, False
    if not same_files:
        raise InputError(f"The corpus has changed since this run began. Start a new run from it, with {named('init')}.")
    if private and not same_owners:
        raise InputError(
            "fedkeys now reads this corpus differently, so a person might be given another phone. They would count "
            "twice, and the run's ε would be false. Finish it with the release that began it, or start a new run."
        )
    return _READ_ANEW
