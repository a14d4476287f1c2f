"""The CPU time of each key of held-out chat: any correction, and then the words and the emoji to offer.

python benchmarks/latency.py RUN
"""

import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from threadpoolctl import threadpool_limits

from fedkeys import Keyboard
from fedkeys.corpora.corpora import load_corpus
from fedkeys.corpora.text import Population
from fedkeys.repl.editing import Editor, Line

PROFILE_MESSAGES = 100_000
KEYS = 3_000


def report(label: str, keyboard: Keyboard, messages: list[str], pasted: str = "") -> None:
    editor, times = Editor(keyboard), []
    for message in messages:
        line = Line(pasted)
        for key in message[: KEYS - len(times)]:
            started = time.process_time()
            line = editor.type(line, key)
            keyboard.suggest(line.before)
            keyboard.emoji(line.before)
            times.append(1000 * (time.process_time() - started))
    median, slow = np.percentile(times, (50, 99))
    print(f"{label:<40}median {median:.2f} ms, 99th percentile {slow:.2f} ms", flush=True)


def main(run: str) -> None:
    corpus = load_corpus("chat")
    messages = [each.decode() for owner in Population.of(corpus).owners for each in owner.held_out[:3]]
    typed = set(messages)
    history = [message for said in corpus.people.values() for message in said if message not in typed]
    with threadpool_limits(1), tempfile.TemporaryDirectory() as folder:
        report("no profile", Keyboard.load(run), messages)
        pasted = " ".join(history)[:1_000_000]
        report("after a paste of 1M characters", Keyboard.load(run), [" ".join(messages)], pasted)
        Keyboard.load(run, folder).learn(*history[:PROFILE_MESSAGES])
        size = sum(path.stat().st_size for path in Path(folder).iterdir())
        report(f"a profile of {PROFILE_MESSAGES:,} messages, {size / 1e6:.0f} MB", Keyboard.load(run, folder), messages)


if __name__ == "__main__":
    main(*sys.argv[1:])
