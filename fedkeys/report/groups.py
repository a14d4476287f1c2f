"""Sort runs into groups that differ only in their seeds, and name each group by what sets it apart."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from fedkeys.config.options import SETTINGS
from fedkeys.errors import InputError
from fedkeys.importing import is_import_name
from fedkeys.report.runs import StoredRun
from fedkeys.sweeps.grid import INCIDENTAL, label

_NO_PART_IN_TRAINING = {"seed", "eval_every", "language", *INCIDENTAL}


@dataclass(frozen=True)
class Group:
    name: str
    runs: list[StoredRun]

    @property
    def sound(self) -> list[StoredRun]:
        """The runs that count in its means: those that have finished or, while none has, those that are under way."""
        finished = [run for run in self.runs if run.state == "finished"]
        return finished or [run for run in self.runs if run.state == "unfinished"]

    @property
    def legend(self) -> str:
        """Its name, and a warning if its mean leaves runs out."""
        lost = Counter(run.state for run in self.runs) - Counter(run.state for run in self.sound)
        details = ", ".join(f"{count} of {len(self.runs)} {state}" for state, count in lost.items())
        return self.name + (f" ({details})" if lost else "")


def grouped(runs: Sequence[StoredRun]) -> list[Group]:
    """Group the runs, in their order. Two with one seed are no independent tries, so they are kept apart."""
    members: dict[object, list[StoredRun]] = {}
    seen: Counter[object] = Counter()
    for run in runs:
        # A run that diverged at once has only its given settings, so it joins the group that was given the same.
        twin = run if run.records else next((each for each in runs if each.records and _same_given(each, run)), run)
        key = (frozenset(_deciding(twin).items()), tuple(twin.replaced))
        seen[key, run.settings.get("seed")] += 1
        members.setdefault((key, seen[key, run.settings.get("seed")]), []).append(run)
    groups = list(members.values())
    names = _names([next((run for run in group if run.records), group[0]) for group in groups])
    return [Group(name, group) for name, group in zip(names, groups, strict=True)]


def renamed(groups: list[Group], renamings: Sequence[str]) -> list[Group]:
    """Apply each OLD=NEW to the groups' names. OLD is a whole name, or a part of one between commas."""
    for renaming in renamings:
        known = {part for group in groups for part in (group.name, *group.name.split(", "))}
        old = max((name for name in known if renaming.startswith(f"{name}=")), key=len, default=None)
        if old is None:
            names = "; ".join(group.name for group in groups)
            raise InputError(f"--rename takes OLD=NEW, and {renaming!r} begins with none of the names: {names}.")
        new = renaming[len(old) + 1 :]
        groups = [Group(f", {group.name}, ".replace(f", {old}, ", f", {new}, ")[2:-2], group.runs) for group in groups]
        if len({group.name for group in groups}) < len(groups):
            raise InputError(f"After --rename {renaming!r}, two groups would have one name.")
    return groups


def _deciding(run: StoredRun) -> dict[str, Any]:
    """The default deadline follows from the texts that a seed draws, so only a given one sets a run apart."""
    left_out = _NO_PART_IN_TRAINING | ({"deadline"} - run.given)
    return {name: value for name, value in run.settings.items() if name not in left_out}


def _same_given(one: StoredRun, other: StoredRun) -> bool:
    names = (one.given | other.given) - _NO_PART_IN_TRAINING
    return all(one.settings.get(name) == other.settings.get(name) for name in names)


def _names(runs: list[StoredRun]) -> list[str]:
    """Name each run by the given settings that differ. Where that isn't enough, its folder tells it apart."""
    given = {name for run in runs for name in run.given} - _NO_PART_IN_TRAINING
    differing = [name for name in SETTINGS if name in given and len({run.settings.get(name) for run in runs}) > 1]
    differing.sort(key=lambda name: name != "algorithm")
    parts_differ = len({tuple(run.replaced) for run in runs}) > 1
    shown = {name: _shortened([run.settings.get(name) for run in runs]) for name in differing}
    names = []
    for run in runs:
        settings = {name: shown[name][run.settings.get(name)] for name in differing}
        words = [str(settings.pop("algorithm"))] if "algorithm" in settings else []
        words += [label(settings), *(f"own {part}" for part in run.replaced if parts_differ)]
        names.append(", ".join(filter(None, words)))
    if len(runs) == 1:
        return [str(_short(runs[0].settings.get("algorithm", "the run")))]
    folders = [run.folder.name for run in runs]
    folders = folders if len(set(folders)) == len(runs) else [str(run.folder) for run in runs]
    return [
        name if name and names.count(name) == 1 else f"{name} ({folder})" if name else folder
        for name, folder in zip(names, folders, strict=True)
    ]


def _shortened(values: list[Any]) -> dict[Any, Any]:
    """Give each value its short name, unless two would share that."""
    short = {value: _short(value) for value in values}
    holders = Counter(short.values())
    return {value: name if holders[name] == 1 else value for value, name in short.items()}


def _short(value: Any) -> Any:
    """A path is called by its file. `mine:FEDDYN` is feddyn, beside fedavg, and so is `feddyn:ALGORITHM`."""
    if is_import_name(value):
        module, _, name = value.partition(":")
        if name.lower() in SETTINGS:
            return module.rpartition(".")[2]
        return name.lower() if name.isupper() else name
    return Path(value).name if isinstance(value, str) and Path(value).is_absolute() else value
