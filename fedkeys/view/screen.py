"""Shows a run: live in a terminal, and as plain lines anywhere else."""

import os
import sys
import time
from pathlib import Path
from typing import Any, Self

from rich.console import Console, Group, RenderableType
from rich.live import Live
from rich.text import Text

from fedkeys.broker.protocol.messages import Progress
from fedkeys.broker.protocol.progress import RoundRecord
from fedkeys.config import Config
from fedkeys.config.options import IMPORTED
from fedkeys.config.training import FLEXIBLE_DEADLINE
from fedkeys.errors import InputError, flag
from fedkeys.importing import is_import_name
from fedkeys.models.public_start import Start, is_trained
from fedkeys.recording.observer import Observer
from fedkeys.recording.paths import RESULT
from fedkeys.recording.summary import Summary
from fedkeys.tasks import TRAINING
from fedkeys.view.dashboard import dashboard, fleet_panel
from fedkeys.view.formats import amount, command, counted, duration, percent, printable

_FLEET_LINE_SECONDS = 5
_OF_TRAINING = ("accuracy", "trained", "text")


class Screen(Observer):
    def __init__(self) -> None:
        self._console = Console(highlight=False)
        interactive = sys.stdout.isatty() and not self._console.is_dumb_terminal
        self._live = Live(console=self._console, auto_refresh=False, vertical_overflow="crop") if interactive else None
        self._last_note = ""
        self._own_code: list[str] = []
        self._ray_cluster: str | None = None
        self._last_fleet_line = 0.0
        self._completions: dict[str, list[str]] = {}

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if self._live:
            self._live.stop()

    def say(self, line: str = "") -> None:
        if self._live and self._live.is_started:
            self._console.print(Text(printable(line)), soft_wrap=True)
            return
        try:
            print(printable(line), flush=True)
        except BrokenPipeError:  # a reader that has left, such as `head`, mustn't end the run
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())

    def note(self, text: str) -> None:
        if text != self._last_note:
            self._last_note = text
            self.say(text)

    def started(self, config: Config, broker_url: str | None) -> None:
        named = {flag(name): value for name in IMPORTED if is_import_name(value := getattr(config, name))}
        self._own_code = [part for pair in named.items() for part in pair]
        self._ray_cluster = str(config.workers) if str(config.workers).startswith("ray://") else None
        for line in _settings(config):
            self.say(line)
        if broker_url:
            files = [(flag(name), getattr(config, name)) for name in ("ca_file", "cert_file", "key_file")]
            login = [part for pair in files if pair[1] for part in pair]
            login += ["--username", "NAME", "--password-file", "FILE"] if config.username else []
            watch = command("watch", "--broker", broker_url, "--run-id", config.run_id, *login)
            self.say(f"Watch from another terminal: {watch}")

    def round_closed(self, record: RoundRecord) -> None:
        if not self._live:
            self.say(record.describe() + (f"; accuracy {percent(record.accuracy)}" if record.accuracy else ""))

    def progress(self, progress: Progress) -> None:
        self._completions = progress.completions
        if self._live:
            self._draw(dashboard(progress, self._console.width, self._console.height))

    def fleet(self, standings: str, activities: dict[str, int]) -> None:
        line = "phones: " + ", ".join(f"{count} {activity}" for activity, count in activities.items())
        if self._live:
            counts = {standing: standings.count(standing) for standing in set(standings)}
            panel = fleet_panel(standings, counts, self._console.width, max(1, self._console.height - 8))
            self._draw(Group(panel, Text(line)))
        elif time.monotonic() > self._last_fleet_line + _FLEET_LINE_SECONDS:
            self._last_fleet_line = time.monotonic()
            self.say(line)

    def summary(self, summary: Summary, *resume_with: object, simulated: bool = False) -> None:
        """Say how a run went. The phones' text is at hand only in a simulated one, to compare keyboards on."""
        self.__exit__()
        verb = {"rounds": "Finished", "target": "Reached the target", "interrupted": "Interrupted"}[summary.stopped]
        self.say()
        rounds = counted(summary.rounds, "round")
        self.say(f"{verb}: {rounds} of {summary.algorithm} in {duration(summary.wall_seconds)}.")
        trained = not (summary.folder / RESULT).exists()
        findings = _findings(summary, _where_text_went(simulated, self._ray_cluster))
        for label, value in findings if trained else [each for each in findings if each[0] not in _OF_TRAINING]:
            self.say(f"  {label:<11}{value}")
        for index, (prompt, words) in enumerate(self._completions.items()):
            self.say(f"  {'' if index else 'completes':<11}{prompt + '…':<18}{', '.join(words)}")
        if trained and simulated and self._live and summary.stopped != "interrupted":
            self._compare_keyboards(Path(summary.folder))
        if not trained:
            self.say(f"  {'result':<11}{summary.folder / RESULT}")
        self.say(f"  {'folder':<11}{summary.folder}")
        if summary.stopped == "interrupted":
            self.say(f"Continue: {command(*resume_with, '--resume', '--out', summary.folder, *self._own_code)}")
        if trained and summary.phones_averaged:
            self.say(f"Try it: {command('type', summary.folder)}")

    def words(self, found: dict[str, Any]) -> None:
        """Show what `discover` found, and what that means for the run that it added words to."""
        words, run = found["words"], found.get("run")
        self.say()
        self.say(f"Words found: {len(words)}. Their votes hold noise of ± {found['noise']:.1f}.")
        for word, votes in words.items():
            self.say(f"  {votes:8.1f}  {word}" + " (a misspelling)" * bool(run and word not in run["added"]))
        if run:
            self.say(f"Added to the keyboard: {len(run['added'])}. Try it: {command('type', run['folder'])}")
            if run["epsilon"] is None:
                self.say("No ε holds for that folder as a whole, since noise didn't protect all that it holds.")
            else:
                self.say(f"Its model and its words together spend ε = {run['epsilon']:.4g} at δ = {run['delta']:g}.")

    def _compare_keyboards(self, run: Path) -> None:
        from fedkeys.evaluation.comparison import compare

        try:
            with self._console.status("Typing a few held-out messages…"):
                comparison = compare(run)
        except (InputError, KeyboardInterrupt):  # the run is safe, even if its corpus has gone
            return
        if comparison:
            alone, federated, pooled = (f"{effort.savings or 0:.0%}" for effort in comparison)
            self.say(f"  {'keys saved':<11}{alone} by a phone that learns alone, from its owner's text")
            self.say(f"  {'':<11}{federated} by the federation, which shares no text")
            self.say(f"  {'':<11}{pooled} by pooling everyone's text on a server")
            self.say(f"  {'':<11}(on {comparison.alone.chars:,} characters, with no dictionary; fedkeys eval has more)")

    def _draw(self, renderable: RenderableType) -> None:
        if self._live:
            self._live.start()
            self._live.update(renderable, refresh=True)


def _settings(config: Config) -> list[str]:
    """Describe a run. Its config holds only the settings that it reads."""
    trains = config.task == TRAINING
    cohort = f"cohort {config.cohort}" if config.cohort else f"fraction {config.fraction}"
    deadline = f"{config.deadline:g} s" if config.deadline else f"{FLEXIBLE_DEADLINE:g} s after transfers"
    close = "waits for all" if config.close == "all" else f"deadline {deadline}"
    close = f"{config.close}, {close}" if config.close in ("timed", "buffered") else close
    run = f"{config.algorithm if trains else config.task}, {counted(config.rounds or 0, 'round')}, seed {config.seed}"
    lines = [f"Run       {run}, {_network(config)}" if trains else f"Run       {run}"]
    if config.devices:
        phones = f"{config.devices}, {config.corpus} by {config.split}, {config.availability}"
        lines.append(f"Phones    {phones}, dropout rate {config.dropout_rate:g}")
    cohort += f" in groups of {config.group_size}" if config.group_size else ""
    lines.append(
        f"Round     {cohort}, inviting {config.over_select:g} times that, {close}, pause {config.pause or 0:g} s"
    )
    if trains:
        work = f"E={config.epochs}, B={config.batch_size}, examples {config.max_examples}, rate {config.client_lr:g}"
        steps = (config.aggregator, config.defence, config.server_optimizer)
        server = ", ".join(part for part in steps if part not in (None, "mean", "none") and part) or "of its own"
        lines.append(
            f"Learning  {work}; server {server}" + (f", rate {config.server_lr:g}" if config.server_lr else "")
        )
    if config.secure or config.is_private:
        times, gap = counted(config.dp_times or 0, "time"), counted(config.dp_gap or 0, "round")
        noise = f"noised, a phone counts {times} at most and {gap} apart"
        lines.append("Privacy   " + "; ".join(["masked"] * bool(config.secure) + [noise] * config.is_private))
    if config.dp_fleet or config.dp_repeatable:
        noise = f"only what {config.dp_fleet:,} phones would need" if config.dp_fleet else "repeatable"
        lines.append(f"Study     the noise is {noise}, and protects nobody")
    if config.devices:
        engine = f", {config.kernel} in {config.train_precision}, {config.wire_precision} wire" if trains else ""
        lines.append(f"Engine    broker {config.broker}, workers {config.workers}{engine}")
    return lines


def _network(config: Config) -> str:
    network = f"LSTM of {config.layers} x {config.hidden} ({config.preset})" if config.hidden else str(config.network)
    if is_trained(config.init):
        return f"{network}, from {'the public start' if config.init is Start.PUBLIC else config.init}"
    return f"{network}, from nothing" if config.is_private else network


def _where_text_went(simulated: bool, ray_cluster: str | None) -> str:
    if ray_cluster:
        return f"went to the workers at {ray_cluster}, which trained for the phones; the coordinator got none"
    # A separate coordinator can't know where a fleet trains.
    where = "stayed on the phones, which" if simulated else "never reached the coordinator: phones"
    return f"{where} sent only scores and changes to the model"


def _findings(summary: Summary, text: str) -> list[tuple[str, str]]:
    if summary.accuracy is None:
        accuracy = f"{percent(summary.cohort_accuracy)} as the last cohorts scored it"
    else:
        accuracy = f"{percent(summary.accuracy)} on held-out text, {summary.bits_per_char:.2f} bits a character"
        accuracy += f" (fp32: {percent(summary.accuracy_fp32)})" if summary.accuracy_fp32 else ""
    shares = (f"{percent(summary[key] / max(summary.invited, 1))} {key}" for key in ("reported", "dropped", "late"))
    findings = [
        ("accuracy", accuracy),
        ("trained", f"{amount(summary.chars_trained)} characters, on {counted(summary.phones_averaged, 'phone')}"),
        ("text", text),
        ("invited", f"{summary.invited}: {', '.join(shares)}"),
        ("rounds", f"{summary.short_rounds} averaged short of their cohort, {summary.empty_rounds} empty"),
        ("moved", f"{amount(summary.bytes_down, 'B')} down, {amount(summary.bytes_up, 'B')} up"),
    ]
    share, spread = summary.participation, summary.accuracy_spread
    took_part = f"the median phone {counted(share['p50'], 'time')}, the busiest {share['most']}; {share['never']} never"
    findings.insert(2, ("took part", took_part))
    if spread:
        by_phone = f"{percent(spread['p10'])} to {percent(spread['p90'])} (10th to 90th percentile)"
        findings.insert(1, ("by phone", by_phone))
    if summary.personal_accuracy is not None:
        personal = f"{percent(summary.personal_accuracy)} with each phone's own model"
        findings.insert(1, ("personal", f"{personal}, {summary.personal_bits_per_char:.2f} bits a character"))
    if summary.start and (started := _started_at(summary)):
        findings.insert(1, ("start", started))
    if summary.kept_round != summary.rounds:
        findings.append(("kept", f"the model of round {summary.kept_round}, which scored best"))
    if summary.secure:
        findings.append(("masked", "the coordinator saw only sums of reports"))
    if privacy := summary.privacy:
        findings.append(("privacy", _promise(summary)))
    if summary.refusals:
        findings.append(("refused", ", ".join(f"{n} {why.replace('_', ' ')}" for why, n in summary.refusals.items())))
    if summary.empty_rounds > summary.rounds / 2:
        more, less = ("higher --dp-times", "--dp-gap") if privacy else ("longer --deadline", "--dropout-rate")
        findings.append(("note", f"most rounds got no report: try a {more}, or a lower {less}"))
    return findings


def _started_at(summary: Summary) -> str | None:
    """Put the first model's score beside the last one's."""
    start = summary.start
    model = "the public start" if start["public"] else "the model of --init"
    if summary.accuracy is None:
        return f"{percent(start['cohort_accuracy'])} for {model} alone, as the first cohort scored it"
    if start["accuracy"] is None:
        return None
    points = 100 * (summary.accuracy - start["accuracy"])
    alone = f"{percent(start['accuracy'])} and {start['bits_per_char']:.2f} bits for {model} alone"
    return f"{alone}, so this run {'lost' if points < 0 else 'added'} {abs(points):.1f} points"


def _promise(summary: Summary) -> str:
    privacy = summary.privacy
    if privacy["epsilon"] is None:
        return "none can be claimed, since the model of --init may have learned from the same people without noise"
    spent = f"ε = {privacy['epsilon']:.3g} spent at δ = {privacy['delta']:g}"
    if fleet := privacy["scaled_to_fleet"]:
        return f"none: this run is a study, and protects nobody. Among {fleet:,} phones it would be {spent}"
    if privacy["repeatable"]:
        return f"{spent}, but the noise is repeatable, and protects nobody"
    own = privacy.get("epsilon_of_this_run", privacy["epsilon"])
    earlier = f": {own:.3g} in this run, and the rest before it" if own != privacy["epsilon"] else ""
    return f"{spent} for each phone's owner{earlier}"
