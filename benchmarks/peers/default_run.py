"""The time of `fedkeys run` with no flags but a seed, beside an earlier release's."""

from functools import partial
from pathlib import Path

from peers.launch import time_whole_run
from peers.results import Results
from peers.tables import ratios, spread, table

_LIMIT_SECONDS = 1800


def run(results: Results, folder: Path, release: Path, repeats: int) -> None:
    for seed in range(repeats):
        for arm, path in {"fedkeys": None, "release": release}.items():
            measure = partial(time_whole_run, {"seed": seed}, folder / arm, _LIMIT_SECONDS, path)
            results.ensure(f"{arm}, seed {seed}", measure)


def report(results: Results) -> str:
    arms = {arm: results.repeats(arm) for arm in ("release", "fedkeys")}
    rows = [
        [f"{arm}, {seed}", f"{each['accuracy']:.2%}", str(each["rounds"]), f"{each['seconds']:.1f} s"]
        for arm, runs in arms.items()
        for seed, each in runs.items()
    ]
    sooner = ratios(*({seed: each["seconds"] for seed, each in runs.items()} for runs in arms.values()))
    runs = table(["Run", "Accuracy", "Rounds", "Time"], rows)
    return f"{runs}\n\nSooner than the release: {spread(sooner, '.2f', '×')}"
