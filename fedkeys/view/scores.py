"""`fedkeys eval` on the screen."""

from typing import Any

from rich import box
from rich.console import Console
from rich.table import Table

from fedkeys.evaluation.scores import LEAST_CHARS
from fedkeys.view.formats import amount, percent, printable

_GROUPS = {"fleet": "the fleet's people", "strangers": "strangers"}
_WITH_DICTIONARY = {
    "shared": "fedkeys, shared model",
    "personal": "fedkeys, personal learning",
    "trigram_dictionary": "pooled word trigram",
    "dictionary": "the dictionary alone",
    "dictionary_own_words": "dictionary and own words",
}
_WITHOUT = {
    "network": "fedkeys, network alone",
    "trigram": "pooled word trigram",
    "word_frequency": "word-frequency list",
    "own_words": "own words alone",
    "ceiling": "ceiling (always right)",
}
_CORRECTION = {"precision": "precision", "recall": "recall", "changed": "other words changed"}
_BASELINES = ("word_frequency", "trigram", "own_words")


def show_scores(report: dict[str, Any]) -> None:
    """Print the figures of an `Evaluation` as a table, and say what they mean."""
    groups = {label: report[name] for name, label in _GROUPS.items() if report[name]}
    corpus = printable(str(report["corpus"]))
    text = "the tuning slice of the training text" if report["tuning"] else "the held-out text"
    print(f"Scored on {text} of {corpus}. Percentiles are of people with {LEAST_CHARS}+ characters.")
    table = Table(box=box.SIMPLE_HEAD, pad_edge=False)
    table.add_column("")
    for label in groups:
        table.add_column(f"{label}\n(10th, 50th, 90th)")
    table.add_row("accuracy", *(_cell(group["accuracy"], group["accuracy_spread"]) for group in groups.values()))
    table.add_row("bits per character", *(f"{group['bits_per_char']:.3f}" for group in groups.values()))
    keyboards = _WITH_DICTIONARY | _WITHOUT
    headings = {"shared": "keys saved by"}
    if report["language"] != "none":
        headings = {"shared": "keys saved, with dictionary", "network": "keys saved, without"}
    for name in (name for name in keyboards if name in report["fleet"]["keystroke_savings"]):
        if name in headings:
            table.add_row(headings[name])
        cells = (_cell(g["keystroke_savings"][name], g["keystroke_savings_spread"][name]) for g in groups.values())
        table.add_row(f" {keyboards[name]}", *cells)
    if report["language"] == "en":
        table.add_row("invented suggestions", *(percent(group["invented_words"]) for group in groups.values()))
    table.add_row("autocorrect, seeded typos")
    for name, label in _CORRECTION.items():
        table.add_row(f" {label}", *(percent(group["correction"][name]) for group in groups.values()))
    Console(highlight=False).print(table)
    for label, group in groups.items():
        which = f"a sample (seed {report['seed']}) of" if group["typed_people"] < group["people"] else "all"
        print(
            f"For {label}: accuracy on all {group['people']}; "
            f"keys on {which} {group['typed_people']}, {group['typed_chars']:,} characters."
        )
    for label, group in groups.items():
        print(f"For {label}, {_verdict(group['keystroke_savings'])}")
    latency = report["latency_ms"]
    print(
        f"A suggestion takes {latency['p50']:.1f} ms ({latency['p99']:.1f} ms at the 99th percentile). "
        f"The file is {amount(report['file_bytes'], 'B')}."
    )


def _cell(value: float, spread: dict[str, float]) -> str:
    if len(set(spread.values())) == 1:  # one person has no spread
        return percent(value)
    return f"{percent(value)} ({', '.join(f'{100 * each:.0f}' for each in spread.values())})"


def _verdict(savings: dict[str, float]) -> str:
    """Compare like with like: a keyboard that has the dictionary, only with others that have it."""
    if "dictionary" in savings:
        gain, pooling = savings["personal"] - savings["dictionary_own_words"], savings["trigram_dictionary"]
        return (
            f"the network adds {100 * gain:.1f} points to the dictionary and own words. With the same "
            f"dictionary, pooling everyone's text is {abs(100 * (pooling - savings['shared'])):.1f} points "
            f"{'ahead of' if pooling > savings['shared'] else 'behind'} the shared model."
        )
    best = max(_BASELINES, key=savings.__getitem__)
    shared, personal = (100 * (savings[name] - savings[best]) for name in ("shared", "personal"))
    rival = f"the best baseline, {_WITHOUT[best]},"
    if personal < 0:
        return f"{rival} wins: by {-personal:.1f} points even against personal learning."
    if shared < 0:
        return (
            f"{rival} beats the shared model by {-shared:.1f} points, and trails personal learning by {personal:.1f}."
        )
    return f"{rival} trails the shared model by {shared:.1f} points, and personal learning by {personal:.1f}."
