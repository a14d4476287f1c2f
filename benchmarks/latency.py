"""A suggestion's latency after every key of held-out chat, with no profile and with a large one.

python benchmarks/latency.py RUN
"""

import sys
import tempfile
import time
from pathlib import Path

from threadpoolctl import threadpool_limits

from fedkeys import Keyboard
from fedkeys.corpora.corpora import load_corpus
from fedkeys.corpora.text import Population
from fedkeys.evaluation.scores import latencies
from fedkeys.keyboard.typist import Person

PROFILE_MESSAGES = 100_000
KEYS = 10_000


def main(run: str) -> None:
    corpus = load_corpus("chat")
    typists = [Person([], [each.decode() for each in owner.held_out[:3]]) for owner in Population.of(corpus).owners]
    typed = {message for person in typists for message in person.messages}
    history = [message for said in corpus.people.values() for message in said if message not in typed]
    long_message = [Person([], [" ".join(sorted(typed))[:KEYS]])]

    def report(label: str, keyboard: Keyboard, people: list[Person]) -> None:
        times = latencies(keyboard, people, KEYS)
        print(f"{label:<40}median {times['p50']:.2f} ms, 99th percentile {times['p99']:.2f} ms", flush=True)

    with threadpool_limits(1), tempfile.TemporaryDirectory() as folder:
        report("no profile", Keyboard.load(run), typists)
        report(f"one message of {KEYS:,} characters", Keyboard.load(run), long_message)
        Keyboard.load(run, folder).learn(*history[:PROFILE_MESSAGES])
        started = time.perf_counter()
        keyboard = Keyboard.load(run, folder)
        opening, size = time.perf_counter() - started, sum(path.stat().st_size for path in Path(folder).iterdir())
        report(f"a profile of {PROFILE_MESSAGES:,} messages", keyboard, typists)
        print(f"That profile is {size / 1e6:.0f} MB, and opens in {1000 * opening:.0f} ms.")


if __name__ == "__main__":
    main(*sys.argv[1:])
