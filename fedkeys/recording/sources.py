"""Find out what the model that a run starts from has learned from."""

from contextlib import suppress
from pathlib import Path

from fedkeys.config.file import read_config
from fedkeys.corpora.corpora import BUILT_IN
from fedkeys.errors import InputError
from fedkeys.models.lineage import OWN_TEXT, Source, Spent
from fedkeys.models.public_start import Start, is_trained, starting_weights
from fedkeys.models.weights import sources_in
from fedkeys.recording.folder import replaced_parts, stored_summary
from fedkeys.recording.paths import CONFIG

_UNKNOWN = Source(people=None)


def sources_of(init: Path | str | None) -> list[Source]:
    """List the runs behind a start. One that can't be told about may have learned anyone's text by heart."""
    if not _is_a_run(init):
        return []
    with suppress(InputError):
        if file := starting_weights(init):
            return sources_in(file) or _as_its_folder_tells(file.parent)
    return [_UNKNOWN]


def _as_its_folder_tells(folder: Path) -> list[Source]:
    """The models of earlier releases don't carry their sources."""
    config, summary = read_config(folder / CONFIG), stored_summary(folder)
    privacy, people = summary.get("privacy"), None
    # Its config names a corpus even where a script gave the texts, which only a summary tells.
    if config.corpus and summary and "texts" not in replaced_parts(folder):
        people = str(config.corpus) if config.corpus in BUILT_IN else OWN_TEXT
    protected = privacy and not (privacy["repeatable"] or privacy.get("scaled_to_fleet"))
    own = Source(people, Spent(privacy["epsilon"], privacy["delta"]) if privacy and protected else None)
    return [_UNKNOWN, own] if _is_a_run(config.init) else [own]


def _is_a_run(init: Path | str | None) -> bool:
    return is_trained(init) and init is not Start.PUBLIC
