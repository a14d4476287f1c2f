"""What 10% of phones sending bad updates cost, with and without the defence.

python benchmarks/defence.py
"""

import tempfile
from typing import Any

import fedkeys

ARMS: dict[str, dict[str, Any]] = {
    "clean": {"defence": "none"},
    "flip, undefended": {"faulty_rate": 0.1, "fault": "flip", "defence": "none"},
    "flip, defended": {"faulty_rate": 0.1, "fault": "flip", "defence": "clip"},
    "clean, defended": {"defence": "clip"},
}

if __name__ == "__main__":
    for name, settings in ARMS.items():
        with tempfile.TemporaryDirectory() as folder:
            config = fedkeys.Config(rounds=200, eval_every=200, broker="memory", out=folder, **settings)
            print(f"{name:<20}{fedkeys.simulate(config)['accuracy']:.2%}", flush=True)
