"""Time to the target accuracy: fedkeys at its defaults, against Flower with its best built-in strategy."""

import json
from bisect import bisect_left
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from statistics import median

from fedkeys.recording.paths import SUMMARY
from peers import recipe, tuned
from peers.adapters.job import snapshot_path
from peers.launch import Peers, run_fedkeys
from peers.results import Result, Results
from peers.scoring import accuracy
from peers.stopwatch import BenchError
from peers.tables import ratios, spread, table, verdict

_SNAPSHOT_EVERY = 10
# Flower may go on for this much longer than its schedule, at the lowest rate.
_OVERRUN = 1.25
_MUST_CHARS, _GOAL_CHARS = 3.2e6, 1.5e6
_MUST_RATIO, _GOAL_RATIO = 5, 20


@dataclass(frozen=True)
class Race:
    peers: Peers
    folder: Path
    cores: int
    target: float
    seconds: float

    def run(self, results: Results, repeats: int) -> None:
        for seed in range(repeats):
            results.ensure(f"fedkeys, seed {seed}", lambda seed=seed: self._fedkeys(seed))
            results.ensure(f"Flower, seed {seed}", lambda seed=seed: self._flower(seed))

    def _fedkeys(self, seed: int) -> Result:
        out = self.folder / "fedkeys"
        timing = run_fedkeys(recipe.PHONES | {"target_accuracy": self.target, "seed": seed}, out, self.seconds)
        if not (out / "run" / SUMMARY).exists():
            raise BenchError(f"It was stopped before it wrote a summary. See {out / 'log'}")
        summary = json.loads((out / "run" / SUMMARY).read_text())
        return {
            "reached": summary["stopped"] == "target",
            "seconds": timing.seconds,
            "peak_bytes": timing.peak_bytes,
            **{key: summary[key] for key in ("rounds", "chars_trained", "accuracy")},
        }

    def _flower(self, seed: int) -> Result:
        """Flower scores nothing. It is stopped in hindsight, at the first snapshot that reaches the target."""
        out, exported, strategy = self.folder / "flower", self.folder / "workload", tuned.strategy()
        recipe.export(exported, round(_OVERRUN * strategy.rounds), seed, client_lr=strategy.client_lr)
        layout, options = tuned.layout("flower", self.cores), {"strategy": strategy, "snapshot_every": _SNAPSHOT_EVERY}
        timing = self.peers.run("flower", layout, exported, out, self.seconds, **options)
        rounds = timing.parts[0]
        score = cache(lambda number: accuracy(snapshot_path(out / "0", number)))
        number, earlier = len(rounds), range(_SNAPSHOT_EVERY, len(rounds), _SNAPSHOT_EVERY)
        if reached := score(number) >= self.target:
            # Scoring takes seconds, so this bisects, and takes accuracy to rise from one snapshot to the next.
            number = [*earlier, number][bisect_left(earlier, True, key=lambda each: score(each) >= self.target)]
        return {
            "reached": reached,
            "seconds": rounds[number - 1].seconds,
            "peak_bytes": timing.peak_bytes,
            "rounds": number,
            "chars_trained": rounds[number - 1].chars,
            "accuracy": score(number),
        }


def report(results: Results) -> str:
    origin = "chosen on the tuning slice" if tuned.read()["strategy_trials"] else "NOT YET SEARCHED: make bench-search"
    method = (
        f"fedkeys is timed as a whole command, with its scoring. Flower runs {tuned.strategy()} ({origin}), and is "
        f"timed to the first of its snapshots, one in {_SNAPSHOT_EVERY} rounds, that reaches the target."
    )
    rows = [
        [
            f"{arm}, {seed}",
            f"{each['accuracy']:.2%}" + ("" if each["reached"] else ", not reached"),
            str(each["rounds"]),
            f"{each['chars_trained'] / 1e6:.2f}M",
            f"{each['seconds']:.1f} s",
            f"{each['peak_bytes'] / 1e6:,.0f} MB",
        ]
        for arm in ("fedkeys", "Flower")
        for seed, each in results.repeats(arm).items()
    ]
    runs = table(["Run", "Accuracy", "Rounds", "Characters", "Time", "Memory"], rows)
    ours, theirs = results.repeats("fedkeys"), results.repeats("Flower")
    measures = table(["Measure", "Measured", "Must reach", "Goal", ""], [_characters(ours), _sooner(ours, theirs)])
    return "\n\n".join([method, runs, measures])


def _characters(ours: dict[str, Result]) -> list[str]:
    chars = [each["chars_trained"] if each["reached"] else float("inf") for each in ours.values()]
    outcome = verdict([-each for each in chars], -_MUST_CHARS, -_GOAL_CHARS)
    measured = spread((each / 1e6 for each in chars), ".2f", "M").replace("infM", "inf").replace("inf", "never")
    return ["Characters trained", measured, f"{_MUST_CHARS / 1e6:g}M or fewer", f"{_GOAL_CHARS / 1e6:g}M", outcome]


def _sooner(ours: dict[str, Result], theirs: dict[str, Result]) -> list[str]:
    """A run that didn't reach the target counts as never for fedkeys, and as the time that it had for Flower."""
    our_times = {seed: each["seconds"] if each["reached"] else float("inf") for seed, each in ours.items()}
    least = ratios({seed: each["seconds"] for seed, each in theirs.items()}, our_times)
    measured, outcome = spread(least, ".1f", "×"), verdict(least, _MUST_RATIO, _GOAL_RATIO)
    if least and median(least) and not all(each["reached"] for each in theirs.values()):
        measured = (
            f"more than {measured}" if not any(each["reached"] for each in theirs.values()) else f"at least {measured}"
        )
        outcome = "undecided: raise --target-seconds" if outcome == "short" else outcome
    return ["Sooner than Flower", measured, f"{_MUST_RATIO}×", f"{_GOAL_RATIO}×", outcome]
