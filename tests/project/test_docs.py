import re
from itertools import pairwise
from pathlib import Path
from urllib.parse import unquote

import pytest
from markdown_it import MarkdownIt

ROOT = Path(__file__).parents[2]
PAGES = [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md"), *ROOT.glob("models/*/README.md")]
FOLDERS = ("fedkeys", "broker", "coordinator", "device_sim", "models", "tests", "benchmarks", "examples", "scripts")
THE_READERS_OWN = {"models.py"}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_a_page_names_no_source_file_that_is_gone(page):
    files = [path.as_posix() for folder in FOLDERS for path in (ROOT / folder).rglob("*")]
    named = set(re.findall(r"(?:`|\]\()(?:\.\./)?([\w/]+\.(?:py|c|h))[`)]", page.read_text(encoding="utf-8")))
    assert [name for name in named - THE_READERS_OWN if not any(file.endswith(f"/{name}") for file in files)] == []


def inline_tokens(page):
    """What is inside the page's paragraphs, headings and tables, each with the tag that holds it."""
    blocks = MarkdownIt().enable("table").parse(page.read_text(encoding="utf-8"))
    return [(before.tag, block.children) for before, block in pairwise(blocks) if block.type == "inline"]


def anchors_of(page):
    """The anchors that GitHub gives the headings."""
    titles = ["".join(token.content for token in tokens) for tag, tokens in inline_tokens(page) if tag.startswith("h")]
    return {re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles}


def links_of(page):
    tokens = [token for _, tokens in inline_tokens(page) for token in tokens]
    links = [token.attrs.get("href") or token.attrs.get("src") for token in tokens]
    images = re.findall(r'<img src="([^"]+)"', page.read_text(encoding="utf-8"))
    return [unquote(link) for link in links + images if link and "://" not in link]


def resolves(link, page):
    path, _, anchor = link.partition("#")
    target = page.parent / path if path else page
    return target.exists() and (not anchor or anchor in anchors_of(target))


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.relative_to(ROOT).as_posix())
def test_every_link_and_anchor_resolves(page):
    assert [link for link in links_of(page) if not resolves(link, page)] == []


def test_the_check_of_links_finds_broken_ones(tmp_path):
    page = tmp_path / "page.md"
    page.write_text(
        "# A run's `config.toml`\n\n```sh\n# no heading\n```\n\n[ok](#a-runs-configtoml) [bad](page.md#no-heading)\n\n"
        '| In a table |\n|---|\n| ![bad](gone.svg) |\n\n<img src="gone.png">\n',
        encoding="utf-8",
    )
    assert [link for link in links_of(page) if not resolves(link, page)] == [
        "page.md#no-heading",
        "gone.svg",
        "gone.png",
    ]
