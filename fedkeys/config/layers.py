"""Settings as layers: each is a plain mapping, a later one wins, and what the user gave lies on top of all."""

from collections.abc import Mapping
from typing import Any

from fedkeys.config.options import RIVALS, SETTINGS, Config

Layer = Mapping[str, Any]
GIVEN = "given"
# Giving one of these asks for nothing, so it does no harm where nothing reads it.
_OFF = (0, "none")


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
        pairs = [pair for pair in RIVALS if any(getattr(self.given, name) for name in pair)]
        layer = {name: None if any(name in pair for pair in pairs) else value for name, value in layer.items()}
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
        return [name for name, value in self.given.given().items() if name not in self.read and value not in _OFF]
