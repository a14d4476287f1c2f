"""Characters a second: every arm runs the same algorithm on the same batches, in turn."""

import json
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from fedkeys.cpu import fastest_precision
from fedkeys.models.files import WEIGHTS
from peers import recipe, tuned
from peers.adapters.job import METRICS, snapshot_path
from peers.launch import Layout, Peers, run_fedkeys
from peers.results import Result, Results
from peers.scoring import bits_per_char
from peers.stopwatch import BenchError

SEED = 0
WARM_UP_ROUNDS = 5
# fedkeys scores everyone in its last round, and would look faster than it is if it were cut off before that.
_FEDKEYS_ALLOWANCE = 3


@dataclass(frozen=True)
class Arm:
    program: str
    precision: str = "fp32"
    flags: dict[str, Any] = field(default_factory=dict)


ARMS = {
    "fedkeys fp32": Arm("fedkeys"),
    "Flower fp32": Arm("flower"),
    "fedkeys fp32 torch kernel": Arm("fedkeys", flags={"kernel": "torch"}),
    "pfl fp32": Arm("pfl"),
    "bare loops fp32": Arm("bare"),
    "fedkeys int16": Arm("fedkeys", "int16"),
    "fedkeys int8": Arm("fedkeys", "int8"),
    "fedkeys bf16": Arm("fedkeys", "bf16"),
    "Flower bf16": Arm("flower", "bf16"),
}


def usual_arms(*, bf16: bool) -> list[str]:
    """Name the arms that are worth timing. An emulated precision says nothing about a CPU that has the instructions."""
    precisions = {"fp32", fastest_precision(), *(["bf16"] if bf16 else [])}
    return [n for n, arm in ARMS.items() if arm.precision in precisions]


def steady_rate(parts: list[list[tuple[float, int]]]) -> float:
    rate = 0.0
    for rounds in parts:
        if len(rounds) < 2:
            raise BenchError("It ran out of time in its first round. Raise --seconds.")
        (began, before), (ended, after) = rounds[min(WARM_UP_ROUNDS, len(rounds) // 2) - 1], rounds[-1]
        rate += (after - before) / (ended - began)
    return rate


class Throughput:
    def __init__(
        self, peers: Peers, folder: Path, cores: int, rounds: int, seconds: float, corpus: str = "chat"
    ) -> None:
        self._corpus = corpus
        self._peers, self._cores, self._rounds, self._seconds = peers, cores, rounds, seconds
        self._folder, self._exported = folder, folder / "workload"
        self.workload = recipe.export(self._exported, rounds, SEED, corpus=corpus)

    def run(self, results: Results, arms: list[str], repeats: int) -> None:
        for repeat in range(1, repeats + 1):
            for name in arms:
                results.ensure(f"{name}, repeat {repeat}", lambda name=name: self.measure(name))

    def measure(self, name: str, layout: Layout | None = None) -> Result:
        arm, out = ARMS[name], self._folder / name.replace(" ", "-")
        if arm.program == "fedkeys":
            settings = recipe.RECIPE | arm.flags | {"seed": SEED, "rounds": self._rounds, "eval_every": self._rounds}
            settings |= {"corpus": self._corpus, "train_precision": arm.precision}
            timing = run_fedkeys(settings, out, _FEDKEYS_ALLOWANCE * self._seconds)
            weights, last_round = out / "run" / WEIGHTS, (out / "run" / METRICS).read_text().splitlines()[-1]
            missed_scoring = json.loads(last_round)["accuracy"] is None
        else:
            layout = layout or tuned.layout(arm.program, self._cores)
            # Emulated bf16 is slow, and the loss swings too much in the first rounds for a comparison of it.
            bf16 = arm.precision == "bf16"
            seconds = self._seconds * (2.5 if bf16 else 1)
            timing = self._peers.run(arm.program, layout, self._exported, out, seconds, bf16=bf16)
            weights, missed_scoring = snapshot_path(out / "0", len(timing.parts[0])), False
        return asdict(timing) | {
            "layout": layout,
            "missed_scoring": missed_scoring,
            "rounds": len(timing.parts[0]),
            "first_round": max(rounds[0].seconds for rounds in timing.parts),
            "chars_per_second": steady_rate(timing.parts),
            "bits_per_char": bits_per_char(weights, self._corpus),
        }

    def reference(self, rounds: set[int]) -> Result:
        """What plain FedAvg in one loop scores after each of these numbers of rounds. It isn't timed."""
        out, no_hurry = self._folder / "reference", 10.0 * self._rounds
        self._peers.run("bare", Layout(1, self._cores), self._exported, out, no_hurry, snapshot_every=1)
        return {str(number): bits_per_char(snapshot_path(out / "0", number), self._corpus) for number in rounds}
