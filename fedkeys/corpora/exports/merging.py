"""From the logs of many files to each person's messages, oldest first."""

import unicodedata
from collections import Counter, defaultdict
from operator import attrgetter

from fedkeys.corpora.exports.leaf import drop_splits
from fedkeys.corpora.exports.log import Log, Message, whole_characters
from fedkeys.corpora.exports.overlaps import drop_overlaps
from fedkeys.keyboard.secrets import SecretFilter

_TIME = attrgetter("time")


def merge(logs: list[Log]) -> dict[str, list[Message]]:
    """Gather each person's messages in order of time. Those without a time come first, in the order of their files."""
    logs = [log for log in logs if log.messages]
    for log in logs:
        log.messages.sort(key=_TIME)
    _name_accounts(logs)
    for log in logs:
        _filter_secrets(log)
    logs.sort(key=lambda log: log.messages[0].time)
    drop_overlaps(logs)
    drop_splits(logs)
    people = defaultdict(list)
    for log in logs:
        for message in log.messages:
            people[message.person].append(message)
    return {person: sorted(said, key=_TIME) for person, said in people.items()}


def _name_accounts(logs: list[Log]) -> None:
    """An account has its newest name. Accounts that share a name are told apart by their ids."""
    names: dict[str, dict[str, str]] = defaultdict(dict)
    for log in sorted(logs, key=lambda log: log.messages[-1].time):
        for account, name in log.accounts.items():
            names[log.format][account] = name or names[log.format].get(account, "")
    for of_an_app in names.values():
        holders = Counter(of_an_app.values())
        for account, name in of_an_app.items():
            if not name or holders[name] > 1:
                of_an_app[account] = f"{name or 'Deleted account'} ({account})"
    for log in logs:
        log.rename(names[log.format])
        log.rename({name: unicodedata.normalize("NFC", whole_characters(name)) for name in log.people()})


def _filter_secrets(log: Log) -> None:
    """A secret may follow in the conversation's next message, or in the same person's, so both orders are filtered."""
    everyone, each = SecretFilter(), defaultdict[str, SecretFilter](SecretFilter)
    for message in log.messages:
        message.safe = min(_filtered(message.text, everyone), _filtered(message.text, each[message.person]), key=len)


def _filtered(text: str, secrets: SecretFilter) -> str:
    found = secrets.found
    pieces = secrets.without_secrets(text)
    return text if secrets.found == found else "\n".join(pieces)
