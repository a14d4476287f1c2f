"""Settings as layers: each is a plain mapping, a later one wins, and what the user gave lies on top of all."""

from collections.abc import Mapping
from itertools import permutations
from typing import Any

from fedkeys.config.options import RIVALS, SETTINGS, Config

Layer = Mapping[str, Any]
GIVEN = "given"


def asked_in(given: Config) -> list[str]:
    """Name the settings that ask for something. One that is 0 or "none" does no harm where nothing reads it."""
    return [name for name, value in given.given().items() if value not in (0, "none")]


class Folded:
    """Has each setting as an attribute. It knows which layer gave it, and whether anything has read it."""

    def __init__(self, given: Config) -> None:
        self.given = given
        self.by_origin: dict[str, Layer] = {}
        self.usual: dict[str, Any] = {}
        """The values under the given ones."""
        self.read: set[str] = set()
        self.notes: list[str] = []
        """What the user should hear of the layers' choices."""

    def lay(self, origin: str, layer: Layer) -> None:
        """Add a layer, but for any setting whose rival was given."""
        beaten = {name for pair in RIVALS for name, rival in permutations(pair) if getattr(self.given, rival)}
        layer = {name: None if name in beaten else value for name, value in layer.items()}
        self.by_origin[origin] = layer
        self.usual.update(layer)

    def __getattr__(self, name: str) -> Any:
        if name not in SETTINGS:
            raise AttributeError(name)
        self.read.add(name)
        return self.peek(name)

    def peek(self, name: str) -> Any:
        """Look at a setting, without that counting as its use."""
        given = getattr(self.given, name)
        return self.usual.get(name) if given is None else given

    def origin(self, name: str) -> str:
        if getattr(self.given, name) is not None:
            return GIVEN
        return next(origin for origin, layer in reversed(self.by_origin.items()) if name in layer)

    def unread(self) -> list[str]:
        """Name the settings that were given in vain."""
        return [name for name in asked_in(self.given) if name not in self.read]
