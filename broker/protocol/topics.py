"""A run's topics. Names are restricted, so one can never add a level or a wildcard."""

import re
from dataclasses import dataclass

NAME_PATTERN = r"\A[A-Za-z0-9_-]{1,64}\Z"
NAME_RULE = "up to 64 letters, digits, dashes and underscores"
_NAME = re.compile(NAME_PATTERN)


def is_name(text: str) -> bool:
    return _NAME.match(text) is not None


def is_model_topic(topic: str) -> bool:
    return topic.split("/")[2:] == ["model"]


@dataclass(frozen=True)
class Topics:
    run: str

    def _at(self, path: str) -> str:
        return f"fedkeys/{self.run}/{path}"

    @property
    def status(self) -> str:
        return self._at("status")

    @property
    def progress(self) -> str:
        return self._at("progress")

    @property
    def model(self) -> str:
        return self._at("model")

    @property
    def claims(self) -> str:
        return self._at("claims")

    def up(self, phone: str) -> str:
        return self._at(f"up/{phone}")

    def down(self, phone: str) -> str:
        return self._at(f"down/{phone}")

    def sender(self, topic: str) -> str | None:
        """Name the phone that an `up` topic belongs to. This, not the payload, is what an ACL vouches for."""
        name = topic.removeprefix(self.up(""))
        return name if name != topic and is_name(name) else None
