"""CPU time and peak memory of `fedkeys corpus`, for each format and size.

python benchmarks/readers.py [MESSAGES ...]

A child's peak memory starts from its parent's, so the files are written by children too.
"""

import json
import os
import random
import subprocess
import sys
import tempfile
from pathlib import Path

SIZES = (100_000,)
# Workbooks are slow to write and to read, so they get a tenth of the messages.
FORMATS = {"whatsapp": 1, "delimited": 1, "json_lines": 1, "telegram": 1, "messenger": 1, "sms_backup": 1, "xlsx": 10}
PEOPLE = 50


def write(folder: Path, size: int) -> None:
    sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
    from support import exports

    rng = random.Random(0)
    words = ["the", "a", "we", "you", "see", "later", "tonight", "café", "ok", "maybe", "train", "home", "late", "😀"]
    texts = [" ".join(rng.choices(words, k=rng.randint(1, 14))) for _ in range(5_000)]
    chat = [(exports.START + 60 * at, f"Person {at % PEOPLE}", rng.choice(texts)) for at in range(size)]
    for format, fewer in FORMATS.items():
        exports.saved(folder / format, getattr(exports, format)(chat[: size // fewer]))


def measure(file: Path, size: int) -> None:
    command = [sys.executable, "-m", "fedkeys", "corpus", str(file), "--json"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, cwd=file.parent) as child:
        report = json.load(child.stdout)
        usage = os.wait4(child.pid, 0)[2]
    seconds, megabytes = usage.ru_utime + usage.ru_stime, usage.ru_maxrss / (1e6 if sys.platform == "darwin" else 1e3)
    if (read := sum(person["messages"] for person in report["people"].values())) != size:
        sys.exit(f"{file.name}: {read:,} messages were read of {size:,}.")
    [format] = report["file_formats"]
    print(f"{format:<24}{size:>10,}{file.stat().st_size / 1e6:>9.0f}{seconds:>9.1f}{megabytes:>9.0f}", flush=True)


def main(sizes: list[int]) -> None:
    print(f"{'':<24}{'messages':>10}{'file MB':>9}{'seconds':>9}{'peak MB':>9}")
    for size in sizes:
        with tempfile.TemporaryDirectory() as folder:
            subprocess.run([sys.executable, __file__, "--write", folder, str(size)], check=True)
            for format, fewer in FORMATS.items():
                measure(Path(folder, format), size // fewer)


if __name__ == "__main__":
    if sys.argv[1:2] == ["--write"]:
        write(Path(sys.argv[2]), int(sys.argv[3]))
    else:
        main([int(size) for size in sys.argv[1:]] or list(SIZES))
