"""Find the exports that hold the same conversation, and count their shared messages once.

Within one log nothing is a duplicate. Between two, equal messages are the same message only if the logs mostly agree
over the time that both cover: a greeting sent to two chats in one minute was typed twice.
"""

from collections import Counter, defaultdict
from datetime import datetime, timedelta

from fedkeys.corpora.exports.log import REPEATED, Log, Message
from fedkeys.corpora.exports.sms import SMS
from fedkeys.corpora.exports.whatsapp.reader import WHATSAPP

Twins = list[tuple[Message, Message]]
_TELLING_CHARS, _TELLING_MESSAGES = 12, 3
_NAMED_BY_CONTACTS = (WHATSAPP, SMS)
_ZONE, _FURTHEST_ZONE = 15 * 60, 26 * 3600


def drop_overlaps(logs: list[Log]) -> None:
    """Drop what an earlier log holds too, and take over its names and time zone. All must be in order of time."""
    if len(logs) < 2:
        return
    unnamed = {f"{log.exporter} ({log.path})": log for log in logs if log.exporter}
    for label, log in unnamed.items():
        log.rename({str(log.exporter): label})
    holders: dict[object, list[tuple[Log, float]]] = defaultdict(list)
    for log in logs:
        keyed = _invariants(log)
        shifts: Counter[tuple[Log, float]] = Counter()
        for key, ours in keyed.items():
            for other, theirs in holders[key]:
                shifts[other, theirs - ours] += _evidence(ours, theirs)
        compared, moved = set(), 0.0
        for (other, shift), votes in shifts.most_common():
            if votes >= 2 and other not in compared:
                compared.add(other)
                moved += _join(log, other, shift - moved, logs, set(unnamed))
        for key, time in keyed.items():
            holders[key].append((log, time + moved))
    _name_the_rest(logs, unnamed)


def _evidence(ours: float, theirs: float) -> int:
    """Weigh the two times of one text. It takes two texts to show another time zone, and otherwise one."""
    if ours == theirs:
        return 2
    # An export of one day can't show which number of its date is the month.
    one, other = (datetime(1970, 1, 1) + timedelta(seconds=time) for time in (ours, theirs))
    if (one.day, one.month, one.time()) == (other.month, other.day, other.time()):
        return 2
    return int(abs(theirs - ours) <= _FURTHEST_ZONE)


def _name_the_rest(logs: list[Log], unnamed: dict[str, Log]) -> None:
    """Where no other export gave a name, each chat's "You" is a person of its own."""
    left = unnamed.keys() & set().union(*(log.people() for log in logs))
    for label in left:
        you = str(unnamed[label].exporter)
        if len(left) > 1:
            unnamed[label].notes.append(f"Each chat's {you!r} is a person. To join them, put a name in its place.")
        else:
            _rename_everywhere(logs, {label: you})


def _invariants(log: Log) -> dict[object, float]:
    """Give the times of a log's messages, under keys that every export of the conversation has."""
    keys = _keys(log)
    signed = [(message.person, *key) for message, key in zip(log.messages, keys, strict=True)]
    if not log.messages[-1].time:  # then only a copy of another file's beginning counts
        return {tuple(signed[:_TELLING_MESSAGES]): 0.0} if len(signed) >= _TELLING_MESSAGES else {}
    found: dict[object, float] = {key: key[-1] for key in signed}
    if log.format in _NAMED_BY_CONTACTS:  # all time zones agree on the minute within a quarter of an hour
        found |= {(text, time % _ZONE if log.format == WHATSAPP else time): time for text, time in keys}
    return found


def _keys(log: Log) -> list[tuple[str, float]]:
    """Give each message's text and time as any export has them. Without times, its place stands in."""
    texts = ["".join(message.text.split()) for message in log.messages]
    if log.messages and not log.messages[-1].time:
        return [(text, log.skipped[REPEATED] + place) for place, text in enumerate(texts)]
    # Android leaves the seconds out.
    times = [message.time // 60 * 60 if log.format == WHATSAPP else message.time for message in log.messages]
    return list(zip(texts, times, strict=True))


def _join(log: Log, other: Log, shift: float, logs: list[Log], unnamed: set[str]) -> float:
    """Join two logs if they are one conversation, and tell by how much that moved the later one's times."""
    ours, theirs = [(text, time + shift) for text, time in _keys(log)], _keys(other)
    waiting = defaultdict(list)
    for key, message in zip(theirs, other.messages, strict=True):
        waiting[key].append(message)
    twins = []
    for key, message in zip(ours, log.messages, strict=True):
        if alike := waiting[key]:  # two people may say "ok" in one minute
            at = next((at for at, each in enumerate(alike) if each.person == message.person), 0)
            twins.append((message, alike.pop(at)))
    names = _same_people(twins, log, unnamed)
    repeats = [one for one, twin in twins if twin.person in (one.person, names.get(one.person))]
    if not repeats or not _is_one_conversation(log, other, ours, theirs, len(repeats)):
        return 0.0
    log.drop_repeats(repeats)
    for our_name, their_name in names.items():
        if their_name in unnamed and our_name not in unnamed:
            our_name, their_name = their_name, our_name
        _rename_everywhere(logs if our_name in unnamed else [log], {our_name: their_name})
        if their_name not in unnamed:
            log.notes.append(f"{our_name!r} is {their_name!r}, as another export of the chat shows.")
    for message in log.messages:
        message.time += shift
    return shift


def _same_people(twins: Twins, log: Log, unnamed: set[str]) -> dict[str, str]:
    """Match up two logs' names. They come from each phone's contacts, but only telling messages can show that."""
    telling = [ours.person for ours, _ in twins if len(ours.text) >= _TELLING_CHARS]
    is_evident = log.format in _NAMED_BY_CONTACTS and len(telling) >= _TELLING_MESSAGES and len(set(telling)) > 1
    pairs = Counter((ours.person, theirs.person) for ours, theirs in twins)
    likeliest = {ours: theirs for (ours, theirs), _ in reversed(pairs.most_common())}
    present = log.people()
    return {
        ours: theirs
        for ours, theirs in likeliest.items()
        if theirs not in present and (is_evident or (len(twins) > 1 and {ours, theirs} & unnamed))
    }


def _is_one_conversation(
    log: Log, other: Log, ours: list[tuple[str, float]], theirs: list[tuple[str, float]], shared: int
) -> bool:
    if log.thread and other.thread:
        return log.thread == other.thread
    start, end = max(ours[0][1], theirs[0][1]), min(ours[-1][1], theirs[-1][1])
    fewest = min(sum(start <= time <= end for _, time in keys) for keys in (ours, theirs))
    return 2 * shared > fewest if log.messages[-1].time else shared == fewest


def _rename_everywhere(logs: list[Log], names: dict[str, str]) -> None:
    for log in logs:
        log.rename(names)
