"""Take passwords and the like out of people's messages, since a model would learn to complete them."""

from collections import defaultdict

from fedkeys.corpora.exports.log import Log
from fedkeys.keyboard.secrets import SecretFilter


def without_secrets(log: Log) -> list[str]:
    """Give what is left of each message of a conversation that is in order of time.

    A secret may follow in the conversation's next message, or in the same person's, so both orders are filtered.
    """
    everyone, each = SecretFilter(), defaultdict[str, SecretFilter](SecretFilter)
    return [
        min(_filtered(text, everyone), _filtered(text, each[person]), key=len)
        for person, text in zip(log.people, log.texts, strict=True)
    ]


def _filtered(text: str, secrets: SecretFilter) -> str:
    found = secrets.found
    pieces = secrets.without_secrets(text)
    return text if secrets.found == found else "\n".join(pieces)
