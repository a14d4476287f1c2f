"""The Python in the pages on scripts and algorithms runs, on a smaller fleet."""

import re
from pathlib import Path
from types import SimpleNamespace

import pytest

import fedkeys

DOCS = Path(__file__).parents[2] / "docs"


def smaller(**given):
    network = {} if "init" in given else {"embedding": 4, "hidden": 8}
    return fedkeys.Config(**given | network | {"rounds": 2, "cohort": 2, "max_examples": 2, "workers": 1})


@pytest.mark.parametrize("page", ["python.md", "algorithms.md"])
def test_each_snippet_runs(page, monkeypatch):
    monkeypatch.setenv("MPLBACKEND", "agg")
    snippets = re.findall(r"```python\n(.*?)```", (DOCS / page).read_text(encoding="utf-8"), re.DOTALL)
    texts = fedkeys.load_texts(fedkeys.Config(corpus="said.csv"))
    summaries = []

    def simulate(config, **parts):
        summaries.append(fedkeys.simulate(config, **{"texts": texts} | parts))
        return summaries[-1]

    public = {name: getattr(fedkeys, name) for name in fedkeys.__all__}
    stand_in = SimpleNamespace(**public | {"Config": smaller, "simulate": simulate, "load_texts": lambda _: texts})
    exec("\n".join(snippets).replace("import fedkeys\n", ""), {"fedkeys": stand_in})
    assert len(summaries) == "".join(snippets).count("fedkeys.simulate(")
    assert all(summary.reported and not summary.rejected for summary in summaries)
