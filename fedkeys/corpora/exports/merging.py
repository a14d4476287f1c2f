"""From the logs of many files to each person's messages, oldest first, without those that two exports share.

Within one log nothing is a duplicate. Between two, equal messages are the same message only if the logs mostly agree
over the time that both cover: a greeting sent to two chats in one minute was typed twice.
"""

import math
import unicodedata
from bisect import bisect_left, bisect_right
from collections import Counter, defaultdict
from collections.abc import Iterator
from operator import itemgetter

from fedkeys.corpora.exports.leaf import LEAF
from fedkeys.corpora.exports.log import Log, whole_characters
from fedkeys.corpora.exports.secrets import without_secrets
from fedkeys.corpora.exports.sms import SMS
from fedkeys.corpora.exports.whatsapp.reader import WHATSAPP

REPEATED = "already in another file"
_TELLING_CHARS = 12
_TELLING_MESSAGES = 3
_ZONE_MINUTES, _FURTHEST_ZONE_MINUTES = 15, 26 * 60


def merge(logs: list[Log]) -> dict[str, list[tuple[str, str]]]:
    """Gather each person's messages, as typed and without secrets. Those without a time come first."""
    logs = [log for log in logs if log.texts]
    _settle_date_order(logs)
    _name_people(logs)
    for log in logs:
        if not any(log.times):
            log.times = []
        else:
            log.keep(sorted(range(len(log.times)), key=log.times.__getitem__))
        log.safe = without_secrets(log)
    logs.sort(key=lambda log: log.times[0] if log.times else -math.inf)
    _identify_exporters([log for log in logs if log.format == WHATSAPP])
    _drop_repeats(logs)
    people: dict[str, list[tuple[float, str, str]]] = defaultdict(list)
    for log in logs:
        times = log.times or [-math.inf] * len(log.texts)
        for person, time, text, safe in zip(log.people, times, log.texts, log.safe, strict=True):
            people[person].append((time, text, safe))
    return {person: [each[1:] for each in sorted(said, key=itemgetter(0))] for person, said in people.items()}


def _settle_date_order(logs: list[Log]) -> None:
    """A file whose dates fit several orders takes the one that the other files have, or else the one they favour."""
    certain: Counter[str] = Counter()
    favoured: Counter[str] = Counter()
    for log in logs:
        if log.other_times:
            (certain if len(log.other_times) == 1 else favoured)[next(iter(log.other_times))] += len(log.texts)
    for log in logs:
        if log.other_times:
            best = max(log.other_times, key=lambda order: (certain[order], favoured[order], order))
            log.times, log.other_times = log.other_times[best], {}


def _name_people(logs: list[Log]) -> None:
    """An account has its newest name. Accounts that share a name are told apart by their ids."""
    names: dict[tuple[str, str], str] = {}
    for log in sorted((log for log in logs if log.accounts), key=lambda log: max(log.times, default=0)):
        for account, name in log.accounts.items():
            names[log.format, account] = name or names.get((log.format, account), "")
    holders = Counter((format, name) for (format, _), name in names.items())
    for (format, account), name in names.items():
        if not name or holders[format, name] > 1:
            names[format, account] = f"{name or 'Deleted account'} ({account})"
    for log in logs:
        shown = {person: names[log.format, person] if person in log.accounts else person for person in set(log.people)}
        shown = {person: unicodedata.normalize("NFC", whole_characters(name)) for person, name in shown.items()}
        log.people = [shown[person] for person in log.people]


def _drop_repeats(logs: list[Log]) -> None:
    """Drop the messages that an earlier log holds too. Each log must be in order of time."""
    if len(logs) < 2:
        return
    _align([log for log in logs if log.format == SMS], zones=False)
    chats = [log for log in logs if log.format == WHATSAPP]
    # Android leaves the seconds out, and two phones may disagree about them.
    if _align(chats, zones=True) or any(all(time % 60 == 0 for time in log.times) for log in chats):
        for log in chats:
            log.times = [time // 60 * 60 for time in log.times]
    _drop_timed([log for log in logs if log.times])
    _drop_untimed([log for log in logs if not log.times])
    _drop_leaf_splits([log for log in logs if log.format == LEAF])


def _identify_exporters(chats: list[Log]) -> None:
    """Replace "You" by the name that another export of the chat gives. Without one, each file's "You" is a person."""
    unnamed = {f"{log.exporter} ({log.path})": log for log in chats if log.exporter}
    if not unnamed or len(chats) < 2:
        return
    for label, log in unnamed.items():
        log.people = [label if person == log.exporter else person for person in log.people]
    same = {label: {label} for label in unnamed}
    for pair in _same_senders(chats):
        joined = set(pair).union(*(same.get(person, ()) for person in pair))
        same |= dict.fromkeys(joined & unnamed.keys(), joined)
    names = {label: min(group, key=lambda person: (person in unnamed, person)) for label, group in same.items()}
    unknown = unnamed.keys() & names.values()
    for label, log in unnamed.items():
        name = str(log.exporter) if unknown == {names[label]} else names[label]
        log.people = [name if person == label else person for person in log.people]
        if names[label] not in unknown:
            log.notes.append(f"In {log.path}, {log.exporter!r} is {name!r}, as another export of the chat shows.")
        elif len(unknown) > 1:
            log.notes.append(f"Each file's {log.exporter!r} is a person. To join them, put a name in its place.")


def _same_senders(chats: list[Log]) -> Iterator[tuple[str, str]]:
    """Pairs of names under which two exports of one chat give the same messages, whatever their time zones."""
    holders: dict[tuple[str, float], list[tuple[int, float, str]]] = defaultdict(list)
    minutes: list[list[float]] = []
    for number, log in enumerate(chats):
        keys = [(text, time // 60 % _ZONE_MINUTES) for text, time in zip(log.texts, log.times, strict=True)]
        counts, votes = Counter(keys), defaultdict[tuple[int, float], Counter[tuple[str, str]]](Counter)
        minutes.append([])
        for key, time, ours in zip(keys, log.times, log.people, strict=True):
            if counts[key] == 1:
                for other, minute, theirs in holders[key]:
                    votes[other, minute - time // 60][ours, theirs] += 1
                holders[key].append((number, time // 60, ours))
                minutes[-1].append(time // 60)
        for (other, shift), pairs in votes.items():
            if pairs.total() < 2 or abs(shift) > _FURTHEST_ZONE_MINUTES:
                continue
            if _mostly_agree([minute + shift for minute in minutes[-1]], minutes[other], pairs.total()):
                yield from {ours: (ours, theirs) for (ours, theirs), _ in reversed(pairs.most_common())}.values()


def _drop_timed(logs: list[Log]) -> None:
    holders: dict[tuple[str, float, int], list[int]] = defaultdict(list)
    for number, log in enumerate(logs):
        squeezed = (hash("".join(text.split())) for text in log.texts)
        keys = list(zip(log.people, log.times, squeezed, strict=True))
        shared: Counter[int] = Counter()
        common = Counter(key for key in keys if key in holders)
        for key, ours in common.items():
            shared.update({other: min(ours, theirs) for other, theirs in Counter(holders[key]).items()})
        same = {other for other, count in shared.items() if _same_conversation(log, logs[other], count)}
        held = Counter(key for key in common for other in holders[key] if other in same)
        new = []
        for at, key in enumerate(keys):
            if held[key]:
                held[key] -= 1
            else:
                new.append(at)
        for at in new:
            holders[keys[at]].append(number)
        _keep(log, new)


def _same_conversation(one: Log, other: Log, shared: int) -> bool:
    if one.thread and other.thread:
        return one.thread == other.thread
    return _mostly_agree(one.times, other.times, shared)


def _mostly_agree(one: list[float], other: list[float], shared: int) -> bool:
    """Whether `shared` messages are most of those that either list of times has, over the span that both cover."""
    start, end = max(one[0], other[0]), min(one[-1], other[-1])
    return 2 * shared > min(bisect_right(times, end) - bisect_left(times, start) for times in (one, other))


def _align(logs: list[Log], *, zones: bool) -> bool:
    """Names come from the exporting phone's contacts, and times from its zone. Adopt those of an earlier export."""
    known: dict[str, tuple[int, str]] = {}
    changed = False
    for log in logs if len(logs) > 1 else []:
        counts = Counter(log.texts)
        telling = {
            text: (int(time // 60), person)
            for text, time, person in zip(log.texts, log.times, log.people, strict=True)
            if len(text) >= _TELLING_CHARS and counts[text] == 1
        }
        pairs = [
            (known[text][0] - minute, ours, known[text][1]) for text, (minute, ours) in telling.items() if text in known
        ]
        shift, votes = (Counter(shift for shift, _, _ in pairs).most_common(1) or [(0, 0)])[0]
        names = Counter((ours, theirs) for each, ours, theirs in pairs if each == shift)
        is_a_zone = shift == 0 or (zones and shift % _ZONE_MINUTES == 0 and abs(shift) <= _FURTHEST_ZONE_MINUTES)
        renamed: dict[str, str] = {}
        if is_a_zone and votes >= _TELLING_MESSAGES and len(names) > 1:
            present = set(log.people)
            renamed = {ours: theirs for (ours, theirs), _ in reversed(names.most_common()) if theirs not in present}
            log.people = [renamed.get(person, person) for person in log.people]
            log.times = [time + 60 * shift for time in log.times]
            log.notes += [f"{ours!r} is {theirs!r} in another export of the chat." for ours, theirs in renamed.items()]
            changed |= bool(shift or renamed)
        else:
            shift = 0
        for text, (minute, person) in telling.items():
            known.setdefault(text, (minute + shift, renamed.get(person, person)))
    return changed


def _drop_untimed(logs: list[Log]) -> None:
    """Without times, the only sure overlap is a file that is a copy of another, or of its beginning."""
    longest: dict[tuple[tuple[str, str], ...], list[tuple[str, str]]] = {}
    for log in logs:
        rows = list(zip(log.people, log.texts, strict=True))
        if len(rows) < _TELLING_MESSAGES:
            continue
        opening = tuple(rows[:_TELLING_MESSAGES])
        earlier = longest.setdefault(opening, rows)
        if earlier is not rows and earlier[: len(rows)] == rows[: len(earlier)]:
            longest[opening] = max(earlier, rows, key=len)
            _keep(log, list(range(len(earlier), len(rows))))


def _drop_leaf_splits(logs: list[Log]) -> None:
    """LEAF's scripts leave all the data beside its split into train and test."""
    earlier: dict[str, str] = {}
    for log in sorted(logs, key=lambda log: -sum(map(len, log.texts))) if len(logs) > 1 else []:
        pieces = defaultdict(list)
        for person, text in zip(log.people, log.texts, strict=True):
            pieces[person].append(text)
        whole = {person: "".join(texts) for person, texts in pieces.items()}
        held = {person for person, text in whole.items() if text in earlier.get(person, "")}
        _keep(log, [at for at, person in enumerate(log.people) if person not in held])
        earlier = whole | earlier


def _keep(log: Log, indices: list[int]) -> None:
    if len(indices) < len(log.texts):
        log.skipped[REPEATED] += len(log.texts) - len(indices)
        log.keep(indices)
