"""A run's topics. Names are restricted, so one can never add a level or a wildcard."""

import re

NAME_PATTERN = r"\A[A-Za-z0-9_-]{1,64}\Z"
NAME_RULE = "up to 64 letters, digits, dashes and underscores"
_NAME = re.compile(NAME_PATTERN)


def is_name(text: str) -> bool:
    return _NAME.match(text) is not None


def is_model_topic(topic: str) -> bool:
    return topic.split("/")[2:] == ["model"]


class Topics:
    def __init__(self, run: str) -> None:
        self.run = run
        self.status = f"fedkeys/{run}/status"
        self.progress = f"fedkeys/{run}/progress"
        self.model = f"fedkeys/{run}/model"
        self.claims = f"fedkeys/{run}/claims"

    def up(self, phone: str) -> str:
        return f"fedkeys/{self.run}/up/{phone}"

    def down(self, phone: str) -> str:
        return f"fedkeys/{self.run}/down/{phone}"

    def sender(self, topic: str) -> str | None:
        """Name the phone that an `up` topic belongs to. This, not the payload, is what an ACL vouches for."""
        name = topic.removeprefix(self.up(""))
        return name if name != topic and is_name(name) else None
