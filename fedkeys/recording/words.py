"""Store what `fedkeys discover` found: in its own folder, and for a run's keyboard."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import msgspec

from fedkeys.config import Config
from fedkeys.config.file import read_config
from fedkeys.errors import InputError, named
from fedkeys.files import locked
from fedkeys.keyboard.added_words import Addition, additions_in, is_misspelling
from fedkeys.models.files import ADDED_WORDS, KEYBOARD, keyboard_file
from fedkeys.models.languages import language_of
from fedkeys.models.lineage import Spent, spent_on
from fedkeys.models.weights import sources_in
from fedkeys.recording.folder import RunFolder, check_format
from fedkeys.recording.paths import CONFIG, RESULT, WORDS
from fedkeys.recording.sources import sources_of
from fedkeys.recording.summary import Summary
from fedkeys.tasks.discovery import Ballot, dictionary_for

_OF_THE_TEXT = ("corpus", "person_column", "text_column", "encoding", "tuning")


@contextmanager
def keyboard_to_extend(run: Path) -> Iterator[RunFolder]:
    """Lock a run's folder. Whatever would keep words out of it is refused before any privacy is spent."""
    if keyboard_file(run).name != KEYBOARD:
        raise InputError(f"{run} isn't a run's folder. To search a file of messages, give it as {named('corpus')}.")
    path = keyboard_file(run).parent
    check_format(path)
    with locked(path):
        additions_in(path)
        yield RunFolder(path)


def settings_of(run: Path, given: Config, *, simulated: bool) -> Config:
    """Take a run's language and, unless another is given, its text."""
    stored = read_config(run / CONFIG).given() if (run / CONFIG).exists() else {}
    taken: dict[str, Any] = {} if language_of(run) == "none" else {"language": language_of(run)}
    if simulated and not given.corpus:
        if "corpus" not in stored:
            raise InputError(f"{run} names no text. Give {named('corpus')}, or wait for its phones with --separate.")
        taken |= {name: stored[name] for name in _OF_THE_TEXT if name in stored}
    return Config(**taken | given.given())


def record_words(summary: Summary, run: RunFolder | None) -> dict[str, Any]:
    """Write `words.json`, and give what it holds. Add the words, but for the usual misspellings, to any `run`."""
    ballot, source = Ballot.of(summary.result), sources_in(summary.folder / RESULT)[-1]
    words = ballot.found()
    found: dict[str, Any] = {"language": ballot.language, "words": words, "noise": round(ballot.noise, 2)}
    found |= _as_fields(source.spent)
    if run:
        added = [word for word in words if not is_misspelling(word, dictionary_for(ballot.language))]
        additions = additions_in(run.path) | {summary.weights_sha256: Addition(ballot.language, added, source)}
        run.write(ADDED_WORDS, _json(additions), (run.path / KEYBOARD).stat().st_mode & 0o777)
        sources = [*sources_of(run.path.absolute()), *(each.source for each in additions.values())]
        found["run"] = {"folder": str(run.path), "added": added, **_as_fields(spent_on(source.people, sources))}
    with RunFolder.reopen(summary.folder) as folder:
        folder.write(WORDS, _json(found), (summary.folder / RESULT).stat().st_mode & 0o777)
    return found


def _as_fields(spent: Spent | None) -> dict[str, float | None]:
    return spent._asdict() if spent else dict.fromkeys(Spent._fields)


def _json(value: object) -> bytes:
    return msgspec.json.format(msgspec.json.encode(value)) + b"\n"
