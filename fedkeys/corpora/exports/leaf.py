"""LEAF's JSON (Caldas et al. 2018): windows of characters, tweets, or rows of tokens."""

import re
from collections import defaultdict
from collections.abc import Iterator
from itertools import chain, groupby
from statistics import mode
from typing import Any

from fedkeys.corpora.exports.log import Log, whole_characters
from fedkeys.corpora.exports.times import instant
from fedkeys.errors import InputError

LEAF = "LEAF"
# A role's text is one long run, and a phone needs messages. Sentences keep their spaces, so no character is lost.
_SENTENCE = re.compile(r"[^\n]{1,400}?[.!?] +|[^\n]{1,400}(?:$| +)|[^\n]{1,400}", re.MULTILINE)


def is_leaf(document: Any) -> bool:
    """Tell whether a JSON document is one of LEAF's data sets."""
    return isinstance(document, dict) and isinstance(document.get("user_data"), dict)


def read_leaf(document: dict[str, Any]) -> list[Log]:
    """Read each user's samples as messages."""
    log = Log(LEAF)
    for user, data in document["user_data"].items():
        samples, targets = (data.get("x"), data.get("y")) if isinstance(data, dict) else (None, None)
        if not isinstance(samples, list):
            raise InputError(f"The user {user!r} has no list called x, as LEAF's users do.")
        if _are_windows(samples, targets):
            for run in _joined(samples, targets or []):
                for sentence in _SENTENCE.findall(run):
                    if log.add(user, sentence):
                        log.messages[-1].text = whole_characters(sentence)
        else:
            for text in _whole_messages(samples):
                log.add(user, text)
    return [log]


def drop_splits(logs: list[Log]) -> None:
    """Drop the users that a larger file holds too. LEAF's scripts leave all the data beside its train and test."""
    sets = [log for log in logs if log.format == LEAF]
    earlier: dict[str, str] = {}
    for log in sorted(sets, key=lambda log: -sum(len(message.text) for message in log.messages)):
        by_user = groupby(log.messages, lambda message: message.person)
        whole = {user: "".join(message.text for message in said) for user, said in by_user}
        held = {user for user, text in whole.items() if text in earlier.get(user, "")}
        log.drop_repeats([message for message in log.messages if message.person in held])
        earlier = whole | earlier


def _are_windows(samples: list[Any], targets: Any) -> bool:
    """Of one width, each with the next character or with itself moved on by one."""
    if not (isinstance(targets, list) and len(targets) == len(samples)):
        return False
    if not all(type(each) is str and each for each in chain(samples, targets)):
        return False
    if not samples or all(map(str.isdigit, targets)):  # labels
        return False
    width = mode(map(len, samples))
    fitting = sum(len(x) == width and (len(y) == 1 or y[:-1] == x[1:]) for x, y in zip(samples, targets, strict=True))
    return fitting > len(samples) / 2


def _joined(windows: list[str], targets: list[str]) -> Iterator[str]:
    runs, previous = list[list[str]](), ""
    for window, target in zip(windows, targets, strict=True):
        whole = window + target[-1]
        if previous and whole.startswith(previous[1:]):
            runs[-1].append(whole[-1])
        else:
            runs.append([whole])
        previous = whole
    return _stitched(["".join(run) for run in runs], mode(map(len, windows)))


def _stitched(runs: list[str], width: int) -> Iterator[str]:
    """LEAF's scripts may shuffle the windows. Then one run goes on where another ends."""
    starting, ends = defaultdict[str, list[int]](list), {run[-width:] for run in runs}
    for at in reversed(range(len(runs))):
        starting[runs[at][:width]].append(at)
    for first in sorted(range(len(runs)), key=lambda at: runs[at][:width] in ends):
        pieces, joint = list[str](), runs[first][:width]
        while waiting := starting[joint]:
            run = runs[waiting.pop()]
            pieces.append(run[width:] if pieces else run)
            joint = run[-width:]
        if pieces:
            yield "".join(pieces)


def _whole_messages(samples: list[Any]) -> list[str]:
    if all(type(sample) is str for sample in samples):
        return samples
    if all(isinstance(sample, list) and len(sample) == 5 and type(sample[-1]) is str for sample in samples):
        return [tweet[-1] for tweet in sorted(samples, key=lambda tweet: instant(tweet[1]) or 0)]  # Sentiment140
    return [_detokenised(sample) for sample in samples]


def _detokenised(sample: Any) -> str:
    """A comment of the Reddit set."""
    rows: list[Any] = sample if isinstance(sample, list) else [None]
    tokens: list[Any] = [token for row in rows for token in (row if isinstance(row, list) else [row])]
    if not all(type(token) is str for token in tokens):
        raise InputError("This LEAF set holds numbers, not text. Use Shakespeare, Sentiment140 or Reddit.")
    return " ".join(token for token in tokens if token not in ("<BOS>", "<EOS>", "<PAD>"))
