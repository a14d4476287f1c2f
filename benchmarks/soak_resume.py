"""Kill `fedkeys run` with SIGKILL at 20 random moments, resume it each time, and compare with an undisturbed run.

python benchmarks/soak_resume.py [FLAGS OF fedkeys run]
"""

import json
import random
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

KILLS = 20
RUN = [sys.executable, "-m", "fedkeys", "run"]
SMALL = ["--corpus", "shakespeare", "--devices", "300", "--hidden", "32", "--rounds", "400"]


def rounds_done(folder: Path) -> int:
    path = folder / "metrics.jsonl"
    return path.read_bytes().count(b"\n") if path.exists() else 0


def outcome(folder: Path) -> tuple[str, list[dict[str, Any]]]:
    rounds = [json.loads(line) | {"wall_seconds": None} for line in (folder / "metrics.jsonl").read_text().splitlines()]
    return json.loads((folder / "summary.json").read_text())["weights_sha256"], rounds


def main(flags: list[str]) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        calm, stormy = Path(scratch, "calm"), Path(scratch, "stormy")
        subprocess.run([*RUN, *flags, "--out", calm], stdout=subprocess.DEVNULL, check=True)
        # Every fourth kill falls in the start-up; the others a random moment after a random round.
        targets = sorted(random.sample(range(1, rounds_done(calm) - 10), KILLS))
        for kill, target in enumerate(targets):
            again = ["--resume"] if kill else flags
            with subprocess.Popen([*RUN, *again, "--out", stormy], stdout=subprocess.DEVNULL) as run:
                starting = kill % 4 == 0
                while run.poll() is None and not (stormy / "config.toml").exists():
                    time.sleep(0.01)
                while run.poll() is None and not starting and rounds_done(stormy) < target:
                    time.sleep(0.01)
                time.sleep(random.uniform(0, 3 if starting else 0.2))
                if run.poll() is not None:
                    sys.exit(f"The run ended by itself, with {run.returncode}, before kill {kill + 1}.")
                run.kill()
            print(f"kill {kill + 1}: {rounds_done(stormy)} rounds written", flush=True)
        subprocess.run([*RUN, "--resume", "--out", stormy], stdout=subprocess.DEVNULL, check=True)
        if outcome(calm) != outcome(stormy):
            sys.exit("The resumed run differs from the undisturbed one.")
        print(f"The same {rounds_done(calm)} rounds, and the same weights: {outcome(calm)[0]}")


if __name__ == "__main__":
    main(sys.argv[1:] or SMALL)
