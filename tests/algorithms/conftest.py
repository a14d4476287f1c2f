import shutil
import sys
from pathlib import Path

import pytest

EXAMPLES = Path(__file__).parents[2] / "examples"
LINES = ["good morning to you", "see you soon", "thank you so much", "where are we going", "what a day it was", "no"]


@pytest.fixture(autouse=True)
def own_modules(own_folder, tmp_path, monkeypatch):
    """A corpus of 12 people and two examples lie in the current folder. What is imported from there is forgotten."""
    rows = [f"p{n},{LINES[n % 6]} {LINES[n * line % 5]}" for n in range(12) for line in range(10 + n)]
    Path("said.csv").write_text("\n".join(["person,text", *rows]))
    for name in ("scaffold.py", "transformer.py"):
        shutil.copy(EXAMPLES / name, name)
    monkeypatch.setattr(sys, "path", list(sys.path))
    yield
    for module in tmp_path.glob("*.py"):
        sys.modules.pop(module.stem, None)
