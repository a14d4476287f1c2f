"""Settings as TOML: flat keys, named as the flags are."""

import os
import re
import tomllib
from collections.abc import Mapping
from difflib import get_close_matches
from pathlib import Path
from typing import Any
from urllib.parse import quote, unquote_to_bytes

import tomli_w

from fedkeys.config.options import IMPORTED, SETTINGS, Config, checked
from fedkeys.errors import InputError, named
from fedkeys.files import read_text
from fedkeys.importing import Recorded, is_import_name
from fedkeys.models.files import refuse_newer
from fedkeys.models.public_start import Start

FOLDER_FORMAT = 1
# It rises with the checkpoints' format, since a resume reads this file first.
_CONFIG_FORMAT = 3
# A comment, so that every key is a setting.
HEADING = "# fedkeys format "
# These say what to do with a folder, so a folder's own config can't hold them.
_NOT_STORED = ("out", "resume")
_IN_EVERY_RUN = {"preset", "seed", "rounds", "close", "over_select", "examples", "gradient_clip", "averaging"}
# TOML holds only Unicode, so a path that isn't valid UTF-8 is stored as a URL.
_FILE_URL = "file://"


def is_a_runs_own(config: Config) -> bool:
    """Tell whether a run wrote these settings, and not a person."""
    return config.given().keys() >= _IN_EVERY_RUN


def is_a_simulations(config: Config) -> bool:
    """Tell whether `fedkeys run` wrote these settings, and not a coordinator or a person."""
    return is_a_runs_own(config) and config.eval_every is not None


def check_heading(path: Path, text: str) -> None:
    if found := re.match(HEADING + r"([0-9]{1,9})", text):
        refuse_newer(path, int(found[1]), _CONFIG_FORMAT)


def read_config(path: Path) -> Config:
    """Read a file of settings."""
    return parse_config(path, read_text(path))


def parse_config(path: Path, text: str) -> Config:
    """Parse the text of a file of settings. Errors name `path`."""
    check_heading(path, text)
    try:
        table = tomllib.loads("\n".join(text.replace("\r\n", "\n").split("\r")))
    except tomllib.TOMLDecodeError as error:
        raise InputError(f"{path} isn't valid TOML: {error}.") from error
    values: dict[str, Any] = {}
    for key, value in table.items():
        name = key.replace("-", "_")
        if isinstance(value, dict):
            raise InputError(f"{path}: settings stand at the top of the file, not under [{key}].")
        if name not in SETTINGS:
            hint = "".join(f" Did you mean {close!r}?" for close in get_close_matches(name.lower(), SETTINGS, 1))
            raise InputError(f"{path}: there is no setting {key!r}.{hint}")
        if name in values:
            raise InputError(f"{path}: {name!r} is set twice.")
        is_a_url = isinstance(value, str) and value.startswith(_FILE_URL + "/")
        values[name] = os.fsdecode(unquote_to_bytes(value.removeprefix(_FILE_URL))) if is_a_url else value
        if name in IMPORTED and is_import_name(values[name]):
            values[name] = Recorded(values[name])
    if text.startswith(HEADING) and values.get("init") in tuple(Start):  # a run stores a folder by its whole path
        values["init"] = Start(values["init"])
    for name, value in values.items():
        checked(name, SETTINGS[name].kind, value, spelled=f"{path}: {name}")
    return Config(**values)


def config_toml(config: Config, origins: Mapping[str, str] = {}) -> bytes:
    """Write settings as TOML, with a comment on each of the `origins` that says which layer gave it."""
    lines = [f"{HEADING}{_CONFIG_FORMAT}"]
    for name, value in config.given().items():
        if name not in _NOT_STORED:
            line = tomli_w.dumps({name: _storable(name, value)}).strip()
            lines.append(f"{line}  # {origins[name]}" if name in origins else line)
    return "\n".join([*lines, ""]).encode()


def _storable(name: str, value: Any) -> Any:
    value = str(value.absolute()) if isinstance(value, Path) else value
    if not (isinstance(value, str) and re.search("[\ud800-\udfff]", value)):
        return value
    if not value.startswith("/"):
        raise InputError(f"{named(name)} isn't valid UTF-8.")
    return _FILE_URL + quote(os.fsencode(value))
