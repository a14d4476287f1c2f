"""What a user meets right after installing: the version, completion and missing extras."""

import shlex
import shutil
import subprocess
import sys
import tomllib
from pathlib import Path

import pexpect
import pytest
from support.processes import FEDKEYS, PATIENCE, fedkeys

from fedkeys.cli import main

PROJECT = tomllib.loads((Path(__file__).parents[2] / "pyproject.toml").read_text(encoding="utf-8"))["project"]


def test_the_version_is_the_projects():
    done = fedkeys("--version")
    assert (done.returncode, done.stdout) == (0, f"fedkeys {PROJECT['version']}\n")


@pytest.mark.skipif(not shutil.which("bash"), reason="bash isn't installed")
def test_tab_completes_commands_flags_and_paths_in_a_new_bash(monkeypatch):
    monkeypatch.setenv("TERM", "dumb")
    monkeypatch.setenv("PATH", str(Path(FEDKEYS).parent), prepend=":")
    subprocess.run(["bash", "-c", "fedkeys --install-completion; exit $?"], check=True, capture_output=True)
    Path("my-first-run").mkdir()
    with pexpect.spawn("bash", ["-i"], encoding="utf-8", timeout=PATIENCE, dimensions=(24, 300)) as shell:
        for typed, completed in [
            ("fedkeys sug", "fedkeys suggest"),
            ("fedkeys run --rounds 3 --dropo", "--dropout-rate"),
            ("fedkeys run --algorithm feds", "fedsgd"),
            ("fedkeys type my-f", "my-first-run/"),
            (f"{FEDKEYS} coo", "coordinator"),
        ]:
            shell.send(f"{typed}\t")
            shell.expect_exact(completed)
            shell.sendcontrol("u")


@pytest.mark.parametrize(
    ("extra", "module", "arguments"),
    [
        ("privacy", "dp_accounting", "run --dp-epsilon 8 --corpus shakespeare --hidden 8"),
        ("ray", "ray", "run --workers ray --corpus shakespeare --hidden 8 --broker memory"),
    ],
)
@pytest.mark.parametrize("pip", [True, False])
def test_a_missing_extra_names_the_command_that_installs_it_here(extra, module, arguments, pip, monkeypatch, capsys):
    monkeypatch.setitem(sys.modules, module, None)
    monkeypatch.setitem(sys.modules, "pip", pytest if pip else None)
    monkeypatch.setattr(sys, "argv", ["fedkeys", *arguments.split()])
    with pytest.raises(SystemExit, match="2"):
        main()
    [message] = capsys.readouterr().err.splitlines()
    cause, command = message.split(". Install it with: ")
    words, requirements = shlex.split(command), PROJECT["optional-dependencies"][extra]
    assert cause.endswith(f"needs the extra '{extra}'")
    assert words[-len(requirements) :] == requirements
    assert (
        words[:4] == [sys.executable, "-m", "pip", "install"]
        if pip
        else f"--python {sys.executable}" in " ".join(words)
    )
    assert not list(Path("runs").glob("*"))
