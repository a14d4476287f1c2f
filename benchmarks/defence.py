"""What 10% of phones sending bad updates cost, with and without the defence.

python benchmarks/defence.py [ARM...]
"""

import sys
import tempfile
from pathlib import Path
from typing import Any

import fedkeys
from fedkeys.corpora.corpora import load_corpus
from fedkeys.corpora.text import Population
from fedkeys.models.inference import OnnxModel
from fedkeys.models.scores import score_messages

ARMS: dict[str, dict[str, Any]] = {
    "clean": {},
    "undefended": {"faulty_rate": 0.1},
    "defended": {"faulty_rate": 0.1, "defence": "clip"},
}


def outcome(settings: dict[str, Any], folder: Path) -> str:
    config, rounds = fedkeys.Config(rounds=200, eval_every=200, broker="memory", out=folder, **settings), []
    try:
        return f"{fedkeys.simulate(config, on_round=rounds.append)['accuracy']:.2%}"
    except fedkeys.RunError:
        held_out = [message for owner in Population.of(load_corpus("chat")).owners for message in owner.held_out]
        score = score_messages(OnnxModel.load(folder / "keyboard.onnx"), held_out)
        return f"{score.accuracy:.2%}, when it diverged in round {len(rounds)}"


if __name__ == "__main__":
    for name in sys.argv[1:] or ARMS:
        with tempfile.TemporaryDirectory() as scratch:
            print(f"{name:<12}{outcome(ARMS[name], Path(scratch))}", flush=True)
