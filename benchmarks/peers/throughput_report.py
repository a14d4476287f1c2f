"""The tables of speed and memory."""

from peers.results import Results
from peers.tables import ratios, spread, table
from peers.throughput import ARMS, WARM_UP_ROUNDS

_COMPARISONS = [
    *(("fedkeys fp32", f"{other} fp32") for other in ("Flower", "pfl", "bare loops")),
    ("fedkeys int16", "Flower fp32"),
    ("fedkeys int8", "Flower fp32"),
    ("fedkeys bf16", "Flower fp32"),
    ("fedkeys bf16", "Flower bf16"),
    ("fedkeys fp32", "fedkeys fp32 torch kernel"),
    *(("fedkeys fp32 torch kernel", f"{other} fp32") for other in ("Flower", "pfl", "bare loops")),
]


def report(results: Results) -> str:
    method = (
        f"Speeds leave out the first {WARM_UP_ROUNDS} rounds, or the first half of a very short run. fedkeys runs "
        f"through its embedded broker with checkpoints, and scores everyone once in {results.conditions['rounds']} "
        "rounds; the peers do neither. Memory is the peak PSS of all of an arm's processes."
    )
    return "\n\n".join([method, _arms(results), _comparisons(results)])


def _column(results: Results, arm: str, key: str) -> dict[str, float]:
    return {repeat: result[key] for repeat, result in results.repeats(arm).items()}


def _arms(results: Results) -> str:
    rows = []
    for name in ARMS:
        if not (repeats := list(results.repeats(name).values())):
            continue
        unscored = any(each["missed_scoring"] for each in repeats)
        rows.append(
            [
                name + (" (ran out of time before scoring)" if unscored else ""),
                "{} × {}".format(*layout) if (layout := repeats[0]["layout"]) else "its default",
                spread((each["rounds"] for each in repeats), ".0f"),
                spread((each["chars_per_second"] for each in repeats), ",.0f"),
                spread((each["first_round"] for each in repeats), ".1f", " s"),
                spread((each["peak_bytes"] / 1e6 for each in repeats), ",.0f", " MB"),
            ]
        )
    return table(["Arm", "Processes × threads", "Rounds", "Characters a second", "First round", "Memory"], rows)


def _comparisons(results: Results) -> str:
    rows = []
    for ours, theirs in _COMPARISONS:
        speed, start, memory = (
            ratios(_column(results, ours, key), _column(results, theirs, key))
            for key in ("chars_per_second", "first_round", "peak_bytes")
        )
        if speed:
            rows.append([f"{ours} ÷ {theirs}", *(spread(each, ".2f", "×") for each in (speed, start, memory))])
    return table(["Ratio", "Characters a second", "Time to the first round", "Memory"], rows)
