import re

from fedkeys.web.site import PAGE
from fedkeys.web.tables import rules_module


def named_in(script):
    """Give the rules that a script reads: by their whole path, through its short name R, or by taking them apart."""
    named = set(re.findall(r"\brules\.(\w+)\.(\w+)", script))
    for module in re.findall(r"const R = rules\.(\w+);", script):
        named |= {(module, name) for name in re.findall(r"\bR\.(\w+)", script)}
    for names, module in re.findall(r"const \{([^}]+)\} = rules\.(\w+);", script):
        named |= {(module, name) for name in re.findall(r"\w+", names)}
    return named


def test_the_python_keyboard_has_every_rule_that_the_page_reads():
    served = dict(line.split(": ", 1) for line in rules_module().split("\n")[1:-1])
    named = set().union(*(named_in(path.read_text("utf-8")) for path in PAGE.rglob("*.js")))
    assert len(named) > 40
    assert [(module, name) for module, name in named if not re.search(rf"[{{ ]{name}: ", served[module])] == []
