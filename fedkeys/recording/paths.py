"""Where runs and their files lie."""

from pathlib import Path

from fedkeys.errors import InputError
from fedkeys.models.files import ADDED_WORDS, KEYBOARD, WEIGHTS

RUNS = Path("runs")
SWEEPS = Path("sweeps")
SWEEP = "sweep.csv"
CONFIG = "config.toml"
GIVEN = "given.toml"
METRICS = "metrics.jsonl"
SUMMARY = "summary.json"
PHONES = "phones.csv"
ASSIGNMENTS = "assignments.csv"
DIVERGED = "diverged.txt"
CHECKPOINTS = "checkpoints"
STATES = "states"
RESULT = "result.safetensors"
WORDS = "words.json"
NOISE_KEY = "noise.key"
_RECORDS = (CONFIG, GIVEN, METRICS, ASSIGNMENTS, PHONES, SUMMARY, DIVERGED)
_RESULTS = (WEIGHTS, KEYBOARD, RESULT, WORDS, ADDED_WORDS)
OF_A_RUN = (*_RECORDS, *_RESULTS, NOISE_KEY, CHECKPOINTS, STATES)
"""Every name that a run may write in its folder."""


def runs_in(folder: Path) -> list[Path]:
    """List the runs that lie directly in a folder, such as a sweep's."""
    return sorted({file.parent for name in (CONFIG, GIVEN) for file in folder.glob(f"*/{name}")})


def newest_run(holding: str = KEYBOARD) -> Path:
    found = list(RUNS.glob(f"*/{holding}"))
    if not found:
        raise InputError(f"There is no run in {RUNS}/ yet. Train one with `fedkeys run`, or name a run's folder.")
    return max(found, key=lambda path: (path.stat().st_mtime, path)).parent
