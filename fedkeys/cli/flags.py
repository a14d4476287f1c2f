"""Give a command its flags from the table of settings, so that a flag has one meaning wherever it appears."""

import inspect
import sys
from collections.abc import Callable, Mapping, Sequence
from functools import wraps
from pathlib import Path
from typing import Annotated, Any

import typer

from fedkeys.config import Config
from fedkeys.config.defaults import with_defaults
from fedkeys.config.kinds import whole
from fedkeys.config.options import SELDOM_NEEDED, SETTINGS, checked
from fedkeys.errors import InputError, flag, name_flags
from fedkeys.models.files import KEYBOARD
from fedkeys.recording.paths import CONFIG, newest_run

Command = Callable[..., None]
INTERRUPTED = 130
_EVERYDAY = "Everyday"
_LONGEST_METAVAR = 9


def switch(name: str, help: str, **more: Any) -> Any:
    """Declare a flag that takes no value."""
    return typer.Option(name, metavar="", help=help, **more)


RequireMasks = Annotated[bool, switch("--require-masks", "Decline any round in which reports aren't masked.")]
MinCohort = Annotated[int | None, typer.Option(metavar="N", help="Require masks, and at least N phones in the sum.")]


def insisted_cohort(require_masks: bool, min_cohort: int | None) -> int:
    """Give the smallest masked sum that a phone will report into, or 0 if it needs no masks."""
    from fedkeys.broker.masking.graph import FEWEST_REPORTS
    from fedkeys.broker.protocol.limits import PHONES

    if min_cohort is None:
        return FEWEST_REPORTS if require_masks else 0
    return int(checked("min_cohort", whole(FEWEST_REPORTS, PHONES), min_cohort))


def with_settings(
    names: Sequence[str],
    *,
    everyday: Sequence[str] = (),
    seldom: Sequence[str] = (),
    from_file: bool = False,
    reworded: Mapping[str, tuple[str, str]] = {},
    simulated: bool = True,
) -> Callable[[Command], Command]:
    """Give a command these settings as flags. Its first parameter receives them as one Config.

    `reworded` changes a flag's metavar and text in the help. Only a coordinator on its own isn't `simulated`.
    """
    hidden, usual = (
        SELDOM_NEEDED.union(seldom).intersection(names),
        with_defaults(Config(), simulated=simulated).given(),
    )
    usual |= {
        "workers": None,
        "train_precision": "auto",
        "eval_every": None,
        "broker": usual["broker"] if simulated else None,
    }

    def option(name: str) -> inspect.Parameter:
        metavar, help = reworded.get(name) or _described(name, usual.get(name))
        panel = _EVERYDAY if name in everyday else SETTINGS[name].group if everyday else None
        help = help.replace("[", "\\[")
        info = typer.Option(flag(name), metavar=metavar, help=help, hidden=name in hidden, rich_help_panel=panel)
        if (words := SETTINGS[name].kind.words) and "PATH" not in metavar:  # or the shell would offer no files
            info.autocompletion = lambda: list(words)
        return _parameter(name, str | None, info, None) if metavar else _parameter(name, bool, info, False)

    def decorate(command: Command) -> Command:
        @wraps(command)
        def with_config(config_file: Path | None = None, help_all: bool = False, **values: Any) -> None:
            flags = Config(**{name: value for name in names if (value := values.pop(name)) is not False})
            command(_over_file(config_file, flags, names, simulated) if config_file else flags, **values)

        _, *own = inspect.signature(command).parameters.values()
        parameters = [each.replace(kind=inspect.Parameter.KEYWORD_ONLY) for each in own]
        parameters += map(option, dict.fromkeys([*everyday, *names]))
        if from_file:
            help = "Read settings from TOML, such as a run's config.toml. Flags win."
            info = typer.Option("--config", metavar="FILE", help=help, rich_help_panel="Run")
            parameters.append(_parameter("config_file", Path | None, info, None))
        if hidden:
            help, panel = "Show the flags that are seldom needed, too.", "More" if everyday else None
            info = switch("--help-all", help, is_eager=True, callback=_help_all, rich_help_panel=panel)
            parameters.append(_parameter("help_all", bool, info, False))
        with_config.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
        with_config.__annotations__ = {each.name: each.annotation for each in parameters}
        return with_config

    return decorate


def named_or_newest(run: Path | None, holding: str = KEYBOARD) -> Path:
    if run is None:
        run = newest_run(holding)
        print(f"Using the newest run, {run}.", file=sys.stderr)
    return run


def _over_file(file: Path, flags: Config, names: Sequence[str], simulated: bool) -> Config:
    from fedkeys.config.file import is_a_simulations, read_config
    from fedkeys.config.overriding import overridden
    from fedkeys.recording.folder import replaced_parts

    if file.name == CONFIG and (parts := replaced_parts(file.parent)):
        raise InputError(
            f"A script replaced {', '.join(parts)} in that run, so its settings alone don't repeat it. "
            "To use them all the same, copy the file elsewhere."
        )
    stored = read_config(file)
    name_flags(in_files={name: str(file) for name in stored.given().keys() - flags.given().keys()})
    if "rounds" not in names:  # a fleet joins the run, whichever kind it is
        simulated = is_a_simulations(stored)
    settings = overridden(stored, flags, simulated=simulated).given()
    if "rounds" not in names and simulated and not flags.broker:  # a simulation's broker was its own
        settings.pop("broker", None)
    return Config(**{name: value for name, value in settings.items() if name in names})


def _described(name: str, default: Any) -> tuple[str, str]:
    metavar, help = SETTINGS[name].kind.metavar, SETTINGS[name].help
    if "|" in metavar and len(metavar) > _LONGEST_METAVAR:
        metavar, help = "NAME", f"{help.removesuffix('.')}: {metavar.replace('|', ', ')}."
    if metavar and default is not None:
        help += f" Default: {default:g}." if isinstance(default, float) else f" Default: {default}."
    return metavar, help


def _help_all(context: typer.Context, asked: bool) -> None:
    if asked and not context.resilient_parsing:
        for parameter in context.command.params:
            setattr(parameter, "hidden", False)  # noqa: B010 - only options declare it
        print(context.get_help())
        raise typer.Exit


def _parameter(name: str, kind: Any, info: Any, default: Any) -> inspect.Parameter:
    return inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=default, annotation=Annotated[kind, info])
