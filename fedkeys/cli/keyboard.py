"""`type`, `suggest` and `eval`."""

import json
import os
import sys
from pathlib import Path
from typing import Annotated

import typer

from fedkeys.cli.corpus import Encoding, PersonColumn, TextColumn
from fedkeys.cli.flags import MinCohort, insisted_cohort, named_or_newest, switch, with_settings
from fedkeys.config import Config
from fedkeys.config.kinds import whole, whole_or_all
from fedkeys.config.options import CONNECTION_SETTINGS, IMPORTED, checked, in_groups
from fedkeys.errors import InputError
from fedkeys.models.files import KEYBOARD, keyboard_file
from fedkeys.models.public_start import Start, named_start, public_run
from fedkeys.recording.paths import RUNS

app = typer.Typer()
_RUN_HELP = "A run's folder, a keyboard.onnx, or public for the public start."
_NO_RUN = (
    "There is no run yet, so this is the public start: a model that has read only generated chat. "
    "`fedkeys run` trains one on people's."
)
NewestRun = Annotated[Path | None, typer.Argument(metavar="RUN", help=f"{_RUN_HELP} Default: the newest run.")]
NoFilter = Annotated[bool, switch("--no-filter", "Offer slurs and obscenities too.")]
_LANGUAGE = {"language": ("CODE|none", "The dictionary, such as en or de. Default: the run's.")}
# The sample shrinks as the model grows, to keep the time about the same.
_SAMPLE_TIMES_FILE_BYTES = 20_000 * 420_000


def _keyboard_file(run: Path | str) -> Path:
    is_public = named_start(run if isinstance(run, str) else str(run)) is Start.PUBLIC
    return keyboard_file(public_run() if is_public else Path(run))


@app.command("type")
@with_settings(
    ["language", *IMPORTED, *CONNECTION_SETTINGS],
    seldom=[*IMPORTED, *in_groups("Login")],
    reworded={
        **_LANGUAGE,
        "broker": ("URL", "Be one of the phones of the run there, and take its models."),
        "algorithm": ("NAME|MODULE:NAME", "With --contribute: the run's algorithm, unless it is plain SGD."),
        "network": ("MODULE:NAME", "The run's own network, for /train and --broker."),
    },
)
def type_(
    config: Config,
    run: NewestRun = None,
    profile: Annotated[Path | None, typer.Option(metavar="DIR", help="Default: in your data directory.")] = None,
    shared_only: Annotated[bool, switch("--shared-only", "Neither read nor write a profile.")] = False,
    no_filter: NoFilter = False,
    contribute: Annotated[bool, switch("--contribute", "With --broker: train on what you type.")] = False,
    require_masks: Annotated[
        bool | None, switch("--require-masks/--no-require-masks", "Contribute only under masks. Default: yes.")
    ] = None,
    min_cohort: MinCohort = None,
    learn_from: Annotated[
        Path | None, typer.Option(metavar="PATH", help="First teach your profile your messages in this export.")
    ] = None,
    person: Annotated[str | None, typer.Option("--as", metavar="NAME", help="Who you are in that export.")] = None,
    person_column: PersonColumn = None,
    text_column: TextColumn = None,
    encoding: Encoding = None,
) -> None:
    """Type on the keyboard. With piped input, print suggestions for each line."""
    from fedkeys.device_sim.training.own_code import OwnCode
    from fedkeys.keyboard.profile import default_profile
    from fedkeys.repl.start import Preferences, is_interactive, type_on

    if shared_only and profile:
        raise InputError("Give either --shared-only or --profile, not both.")
    if learn_from and shared_only:
        raise InputError("--learn-from teaches a profile, and --shared-only uses none. Give one or the other.")
    if not learn_from and (person or person_column or text_column or encoding):
        raise InputError("--as, --encoding and the columns describe an export. Name it with --learn-from PATH.")
    if not contribute and (require_masks is not None or min_cohort is not None):
        raise InputError("The flags about masks, and --min-cohort, go with --contribute. Without it, nothing is sent.")
    if require_masks is False and min_cohort is not None:
        raise InputError("--min-cohort requires masks, so it can't go with --no-require-masks.")
    least = insisted_cohort(contribute and require_masks is not False, min_cohort)
    if config.algorithm and not contribute:
        raise InputError("--algorithm goes with --contribute. Without it, this keyboard takes part in no round.")
    code = OwnCode.named(config.algorithm, config.network)
    preferences = Preferences(None if shared_only else profile or default_profile(), not no_filter, config.language)

    def learn() -> None:
        if learn_from and preferences.profile:
            from fedkeys.corpora.corpora import load_corpus
            from fedkeys.repl.learning import learn_as

            corpus = load_corpus(learn_from, person_column=person_column, text_column=text_column, encoding=encoding)
            print(learn_as(person, corpus, preferences.profile), file=sys.stderr)

    if not (config.given().keys() - {"language", "network"} or contribute):
        untrained = run is None and not any(RUNS.glob(f"*/{KEYBOARD}"))
        if untrained:
            print(_NO_RUN, file=sys.stderr)
        onnx = _keyboard_file(Start.PUBLIC if untrained else named_or_newest(run))
        learn()
        type_on(onnx, preferences, code.network_for(code.network))
        return
    if run or not config.broker:
        raise InputError("To be one of a run's phones, give --broker URL and no RUN: the model comes from there.")
    if contribute and not is_interactive():
        raise InputError("--contribute trains on what you type, so it needs a terminal.")
    from fedkeys.repl.federated import FederatedRepl, keyboard_name
    from fedkeys.setup.tasks import run_to_end

    with keyboard_name(config.username, contribute=contribute) as name:
        learn()
        run_to_end(FederatedRepl(config, name, preferences, code, contribute=contribute, min_cohort=least).run())


@app.command()
def suggest(
    run: Annotated[str, typer.Argument(metavar="RUN", help=f"{_RUN_HELP} Leave it out for the newest run.")],
    text: Annotated[str | None, typer.Argument(metavar="TEXT", help="What has been typed so far.")] = None,
    no_filter: NoFilter = False,
) -> None:
    """Print the shared model's three words for a text, one a line."""
    from fedkeys.keyboard import Keyboard

    if text is None:
        if run.endswith(".onnx") or os.path.isfile(os.path.join(run, KEYBOARD)):  # noqa: PTH113, PTH118 - any text may come
            raise InputError('Give the TEXT too, as in: fedkeys suggest RUN "thank yo"')
        run, text = str(named_or_newest(None)), run
    for word in Keyboard.load(_keyboard_file(run), filter_obscenities=not no_filter).suggest(text):
        print(word)


@app.command("eval")
@with_settings(
    ["corpus", "person_column", "text_column", "encoding", "language", "seed", "tuning", "workers"],
    reworded={
        **_LANGUAGE,
        "corpus": ("NAME|PATH", "The text to score on. Default: the run's."),
        "seed": ("N", "Chooses the sample. Default: 0."),
        "workers": ("N", "Processes. Default: one a core, up to 8."),
    },
)
def eval_(
    config: Config,
    run: NewestRun = None,
    sample: Annotated[
        str | None, typer.Option(metavar="N|all", help="Characters to type. Default: about a minute's worth.")
    ] = None,
    as_json: Annotated[bool, switch("--json", "The same figures, as JSON.")] = False,
) -> None:
    """Measure accuracy and keys saved, beside baselines."""
    from fedkeys.evaluation.scores import Evaluation, people_of
    from fedkeys.models.inference import OnnxModel
    from fedkeys.models.languages import language_of
    from fedkeys.recording.folder import check_format
    from fedkeys.setup.tasks import run_to_end
    from fedkeys.view.progress_bar import progress_bar
    from fedkeys.view.scores import show_scores

    onnx = _keyboard_file(named_or_newest(run))
    check_format(onnx.parent)
    model, language = OnnxModel.load(onnx), config.language or language_of(onnx.parent)
    size = checked("sample", whole_or_all(), sample or min(30_000, _SAMPLE_TIMES_FILE_BYTES // len(model.serialised)))
    config, population = people_of(onnx.parent, config)
    workers = checked("workers", whole(1, 256), config.workers)  # eval stays on this machine
    evaluation = Evaluation(model, language, population, None if size == "all" else size, config.seed or 0, workers)
    with progress_bar("Typing") as on_progress:
        report = run_to_end(evaluation.run(on_progress)) | {"corpus": config.corpus, "tuning": config.tuning}
    if as_json:
        print(json.dumps(report, indent=2))
    else:
        show_scores(report)
