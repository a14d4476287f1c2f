"""A sweep's folder: who may open it, what may be replaced there, and which of its runs are the ones wanted."""

import re
import zlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import cache
from pathlib import Path

import msgspec

from fedkeys.config import Config
from fedkeys.config.facts import Facts
from fedkeys.config.options import IMPORTED
from fedkeys.config.resolve import unread_in
from fedkeys.corpora.corpora import BUILT_IN, load_corpus
from fedkeys.errors import InputError, RunError, named, trying_to
from fedkeys.files import locked, replacing
from fedkeys.importing import is_import_name
from fedkeys.models.public_start import starting_weights
from fedkeys.recording.folder import RunFolder, replaced_parts
from fedkeys.recording.paths import CONFIG, SWEEP
from fedkeys.sweeps import checksums
from fedkeys.sweeps.grid import deciding_settings, spelled
from fedkeys.sweeps.lanes import PlannedRun

Inputs = dict[str, list[int]]
"""The checksums under which each input of a run has been seen."""

_INPUTS = ".fedkeys-inputs.json"
_FILES = ("corpus", "availability", "init")
_OWN_HEADER = re.compile(rb".*stopped,rounds_done,accuracy,bits_per_char,.*error,folder\r?\n")


@contextmanager
def sweeping_in(folder: Path, runs: list[PlannedRun], script: Mapping[str, object]) -> Iterator[None]:
    """Lock the folder for these runs, unless it holds something that they would replace or be mistaken for."""
    _refuse_other_files(folder)
    if any(run.parts.texts or str(run.config.corpus or "chat") not in BUILT_IN for run in runs):
        with trying_to(f"write in {folder}"):  # one that is there may serve other purposes, and each run closes its own
            folder.mkdir(0o700, parents=True, exist_ok=True)
    with locked(folder):
        stored = _read_inputs(folder)
        for run, inputs in zip(runs, _inputs_of(runs, script), strict=True):
            if given := RunFolder(run.folder).read_given():
                _refuse_another_run(run, given, stored.get(run.folder.name), inputs)
                inputs |= stored.get(run.folder.name, {})
            stored[run.folder.name] = inputs
        write_whole(folder / _INPUTS, msgspec.json.encode(stored))
        try:
            yield
        finally:
            # A function may change what it refers to, as by counting its calls, and is still the same function.
            for name, part in script.items():
                checksum = checksums.of_part(part)
                for run in runs:
                    seen = stored[run.folder.name][name]
                    seen += {checksum} - set(seen)
            write_whole(folder / _INPUTS, msgspec.json.encode(stored))


def write_whole(file: Path, data: bytes) -> None:
    with trying_to(f"write {file}", RunError, "The runs are kept."), replacing(file) as unfinished:
        unfinished.write_bytes(data)


def _refuse_other_files(folder: Path) -> None:
    if (folder / CONFIG).exists():
        raise InputError(f"{folder} holds a single run. Choose another {named('out')}.")
    table = folder / SWEEP
    with trying_to(f"read {table}"):
        is_another_file = table.exists() and not _OWN_HEADER.match(table.read_bytes())
    if is_another_file:
        raise InputError(f"{table} isn't as a sweep wrote it, and would be lost. Move it, and it is made anew.")


def _read_inputs(folder: Path) -> dict[str, Inputs]:
    with suppress(OSError, msgspec.DecodeError):
        return msgspec.json.decode((folder / _INPUTS).read_bytes(), type=dict[str, Inputs])
    return {}


def _inputs_of(runs: list[PlannedRun], script: Mapping[str, object]) -> Iterator[Inputs]:
    of_script = {name: checksums.of_part(part) for name, part in script.items()}
    of_setting = cache(_checksum)
    for run in runs:
        config = run.config
        reading = (config.person_column, config.text_column, config.encoding)
        found = {name: of_setting(name, getattr(config, name), reading) for name in (*_FILES, *IMPORTED)}
        yield {name: [checksum] for name, checksum in (found | of_script).items() if checksum is not None}


def _checksum(setting: str, value: str | None, reading: tuple[str | None, ...]) -> int | None:
    """Take the checksum of the code or the files that a setting names, if it names any."""
    with suppress(Exception):  # the run itself says what is wrong with them
        if setting in IMPORTED:
            return checksums.of_import(setting, str(value)) if is_import_name(value) else None
        if setting == "corpus" and value and value not in BUILT_IN:
            person, text, encoding = reading
            return load_corpus(value, person_column=person, text_column=text, encoding=encoding).files_crc32
        file = starting_weights(value) if setting == "init" else value
        return zlib.crc32(Path(file).read_bytes()) if file else None
    return None


def _refuse_another_run(run: PlannedRun, given: Config, stored: Inputs | None, inputs: Inputs) -> None:
    was, now = deciding_settings(given), deciding_settings(run.config)
    changed = [name for name in was | now if was.get(name) != now.get(name)]
    if dropped := {name: was[name] for name in changed if name not in now}:
        with suppress(InputError):  # an earlier release gave a run the settings that only others read
            unread = unread_in(replace(run.config, **dropped), Facts(run.parts))
            changed = [name for name in changed if name in now or name not in unread]
    details = [f"{named(name)} (was {spelled(was.get(name))}, now {spelled(now.get(name))})" for name in changed]
    if stored is None:  # nothing is known of its inputs, so files are taken on trust, and code isn't
        stored = {name: inputs[name] for name in _FILES if name in inputs and name not in run.parts.names}
        stored |= {name: [] for name in replaced_parts(run.folder)}
    for name in stored | inputs:
        is_a_missing_file = name in _FILES and name in now and name not in inputs
        if not is_a_missing_file and set(stored.get(name, ())).isdisjoint(inputs.get(name, ())):
            details.append(f"the code or the data given as {named(name)}")
    if details:
        raise InputError(
            f"{run.folder} holds a run that differs in {details[0]}. Delete it, or choose another {named('out')}."
        )
