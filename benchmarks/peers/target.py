"""Time to the target accuracy: fedkeys at its defaults, against Flower with its best built-in strategy."""

from bisect import bisect_left
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from peers import recipe, tuned
from peers.adapters.job import snapshot_path
from peers.launch import Peers, time_whole_run
from peers.results import Result, Results
from peers.scoring import accuracy
from peers.tables import ratios, spread, table

_SNAPSHOT_EVERY = 10
# Flower may go on for this much longer than its schedule, at the lowest rate.
_OVERRUN = 1.25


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
        settings = recipe.PHONES | {"target_accuracy": self.target, "seed": seed}
        result = time_whole_run(settings, self.folder / "fedkeys", self.seconds)
        return result | {"reached": result["stopped"] == "target"}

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
    sooner = _sooner(results.repeats("fedkeys"), results.repeats("Flower"))
    return "\n\n".join([method, runs, f"Sooner than Flower, seed by seed: {sooner}"])


def _sooner(ours: dict[str, Result], theirs: dict[str, Result]) -> str:
    """A run that didn't reach the target counts as never for fedkeys, and as the time that it had for Flower."""
    our_times = {seed: each["seconds"] if each["reached"] else float("inf") for seed, each in ours.items()}
    least = spread(ratios({seed: each["seconds"] for seed, each in theirs.items()}, our_times), ".1f", "×")
    return least if all(each["reached"] for each in theirs.values()) else f"at least {least}; raise --target-seconds"
