"""Whether every arm did the same work, and learned as much from it. Without that, no speed means anything."""

from itertools import accumulate

from peers.results import Result, Results
from peers.tables import table
from peers.throughput import ARMS, Throughput

# In bits a character. Kernels round differently, and SGD at this rate magnifies the difference.
_FP32_TOLERANCE = 0.05
_COARSE_TOLERANCE = 0.1
_BARE_TOLERANCE = 0.3


def _tolerance(name: str) -> float:
    if ARMS[name].program == "bare":
        return _BARE_TOLERANCE  # each loop averages only its own share of the cohort
    return _COARSE_TOLERANCE if ARMS[name].precision in ("bf16", "int8") else _FP32_TOLERANCE


def _same_batches(result: Result, expected: list[int]) -> bool:
    """The count of characters after every round is a fingerprint of the cohorts."""
    totals = [sum(chars for _, chars in loops) for loops in zip(*result["parts"], strict=False)]
    return totals == expected[: len(totals)]


def check(throughput: Throughput, results: Results) -> str:
    """Adds what differs to the results' failures."""
    measured = {name: list(repeats.values()) for name in ARMS if (repeats := results.repeats(name))}
    stops = {result["rounds"] for repeats in measured.values() for result in repeats}
    reference = stops and results.ensure(f"reference at rounds {sorted(stops)}", lambda: throughput.reference(stops))
    if not reference:
        return "Whether the arms learn alike was not checked."
    workload, rows = throughput.workload, []
    expected = list(accumulate(map(workload.chars, range(1, len(workload.rounds) + 1))))
    for name, repeats in measured.items():
        worst = max(repeats, key=lambda each: abs(each["bits_per_char"] - reference[str(each["rounds"])]))
        bits, plain, tolerance = worst["bits_per_char"], reference[str(worst["rounds"])], _tolerance(name)
        faults = []
        if not all(_same_batches(result, expected) for result in repeats):
            faults.append("trained on other batches")
        if not all(abs(each["bits_per_char"] - reference[str(each["rounds"])]) <= tolerance for each in repeats):
            faults.append("learned differently")
        results.failures += [f"{name} {fault}, so its speed doesn't compare." for fault in faults]
        outcome = " and ".join(faults).upper() or "alike"
        rows.append([name, str(worst["rounds"]), f"{bits:.4f}", f"{plain:.4f}", f"±{tolerance}", outcome])
    heading = ["Arm, at its worst repeat", "Rounds", "Held-out bits a character", "Plain FedAvg's", "Tolerance", ""]
    return table(heading, rows)
