import re
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
PAGES = [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")]
FOLDERS = ("fedkeys", "broker", "coordinator", "device_sim", "models", "tests", "benchmarks", "examples", "scripts")
THE_READERS_OWN = {"models.py"}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_a_page_names_no_source_file_that_is_gone(page):
    files = [path.as_posix() for folder in FOLDERS for path in (ROOT / folder).rglob("*")]
    named = set(re.findall(r"(?:`|\]\()(?:\.\./)?([\w/]+\.(?:py|c|h))[`)]", page.read_text(encoding="utf-8")))
    assert [name for name in named - THE_READERS_OWN if not any(file.endswith(f"/{name}") for file in files)] == []
