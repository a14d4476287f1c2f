"""The Chit-Chat Challenge data set (Myers, Etchart and Fulda 2020): chat that students typed on a website."""

import re
from collections import defaultdict

import msgspec

from fedkeys.corpora.corpus import Corpus, package_folder

_ONE_UNIT_REPEATED = re.compile(r"(.{1,10}?)\1{4,}", re.DOTALL)


class _Row(msgspec.Struct, frozen=True, gc=False):
    sender: str
    timestamp: str
    text: str


class _Conversation(msgspec.Struct, gc=False):
    messages: list[list[_Row]]


def read_chat() -> Corpus:
    folder = package_folder("chitchat_dataset")
    conversations = msgspec.json.decode((folder / "dataset.json").read_bytes(), type=dict[str, _Conversation])
    rows = [row for conversation in conversations.values() for turn in conversation.messages for row in turn]
    distinct = list(dict.fromkeys(rows))
    typed = [row for row in distinct if row.text.strip() and not _ONE_UNIT_REPEATED.fullmatch(row.text)]
    people: dict[str, list[str]] = defaultdict(list)
    for row in sorted(typed, key=lambda row: row.timestamp):
        people[row.sender].append(row.text.strip())
    skipped = {"duplicate": len(rows) - len(distinct), "blank, or one short unit repeated": len(distinct) - len(typed)}
    return Corpus(dict(people), min_chars=1_000, max_chars=20_000, skipped=skipped)
