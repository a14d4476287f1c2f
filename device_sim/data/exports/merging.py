"""From the logs of many files to each person's messages, oldest first."""

import math
import unicodedata
from collections import Counter, defaultdict
from operator import itemgetter

from fedkeys.device_sim.data.exports.log import Log, whole_characters
from fedkeys.device_sim.data.exports.overlap import drop_repeats, identify_exporters
from fedkeys.device_sim.data.exports.whatsapp.reader import WHATSAPP


def merge(logs: list[Log]) -> dict[str, list[str]]:
    """Gather each person's messages in order of time. Those without a time come first, in the order of their files."""
    logs = [log for log in logs if log.texts]
    _settle_date_order(logs)
    _name_people(logs)
    for log in logs:
        if not any(log.times):
            log.times = []
        else:
            log.keep(sorted(range(len(log.times)), key=log.times.__getitem__))
    logs.sort(key=lambda log: log.times[0] if log.times else -math.inf)
    identify_exporters([log for log in logs if log.format == WHATSAPP])
    drop_repeats(logs)
    people: dict[str, list[tuple[float, str]]] = defaultdict(list)
    for log in logs:
        for person, time, text in zip(log.people, log.times or [-math.inf] * len(log.texts), log.texts, strict=True):
            people[person].append((time, text))
    return {person: [text for _, text in sorted(said, key=itemgetter(0))] for person, said in people.items()}


def _settle_date_order(logs: list[Log]) -> None:
    """A file whose dates fit several orders takes the one that the other files have, or else the one they favour."""
    certain: Counter[str] = Counter()
    favoured: Counter[str] = Counter()
    for log in logs:
        if log.other_times:
            (certain if len(log.other_times) == 1 else favoured)[next(iter(log.other_times))] += len(log.texts)
    for log in logs:
        if log.other_times:
            log.times = log.other_times[
                max(log.other_times, key=lambda order: (certain[order], favoured[order], order))
            ]
            log.other_times = {}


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
