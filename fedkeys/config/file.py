"""Settings as TOML: flat keys, named as the flags are."""

import os
import re
import tomllib
from difflib import get_close_matches
from pathlib import Path
from typing import Any
from urllib.parse import quote, unquote_to_bytes

import tomli_w

from fedkeys.config.options import IMPORTED, SETTINGS, Config
from fedkeys.errors import InputError, flag
from fedkeys.files import read_text
from fedkeys.importing import Recorded, is_import_name
from fedkeys.models.files import refuse_newer
from fedkeys.models.public_start import Start

FOLDER_FORMAT = 1
# It rises with the checkpoints' format, since a resume reads this file first.
_CONFIG_FORMAT = 2
# A comment, so that every key is a setting.
_HEADING = "# fedkeys format "
# These say what to do with a folder, so a folder's own config can't hold them.
_NOT_STORED = ("out", "resume")
# TOML holds only Unicode, so a path that isn't valid UTF-8 is stored as a URL.
_FILE_URL = "file://"


def check_heading(path: Path, text: str) -> None:
    if found := re.match(_HEADING + r"([0-9]{1,9})", text):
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
    if text.startswith(_HEADING) and values.get("init") in tuple(Start):  # a run stores a folder by its whole path
        values["init"] = Start(values["init"])
    try:
        return Config(**values)
    except InputError as error:
        raise InputError(f"{path}: {str(error).removeprefix('--')}") from None


def config_toml(config: Config) -> bytes:
    plain = {name: _storable(name, value) for name, value in config.given().items() if name not in _NOT_STORED}
    return f"{_HEADING}{_CONFIG_FORMAT}\n{tomli_w.dumps(plain)}".encode()


def _storable(name: str, value: Any) -> Any:
    value = str(value.absolute()) if isinstance(value, Path) else value
    if not (isinstance(value, str) and re.search("[\ud800-\udfff]", value)):
        return value
    if not value.startswith("/"):
        raise InputError(f"{flag(name)} isn't valid UTF-8.")
    return _FILE_URL + quote(os.fsencode(value))
