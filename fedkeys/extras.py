"""Name a missing extra, with the command that installs it."""

import shlex
import subprocess
import sys
from importlib.util import find_spec

from fedkeys.errors import InputError


def require_extra(extra: str, *modules: str, needed_by: str) -> None:
    """Refuse to go on unless all the `modules` that the extra brings are there. They aren't imported."""
    if not all(map(find_spec, modules)):
        raise InputError(f"{needed_by} needs the extra '{extra}'. Install it with: {_install_command(extra)}")


def _install_command(extra: str) -> str:
    """Names the extra's own requirements: `fedkeys[extra]` could fetch a stranger's, and `.[extra]` needs a clone."""
    from importlib.metadata import distribution

    installed = distribution("fedkeys")
    requirements = (line.partition(";") for line in installed.requires or [])
    # Double quotes are the only kind that every shell knows.
    wanted = " ".join(f'"{name.strip()}"' for name, _, marker in requirements if f'extra == "{extra}"' in marker)
    python = subprocess.list2cmdline([sys.executable]) if sys.platform == "win32" else shlex.quote(sys.executable)
    if find_spec("pip"):
        return f"{python} -m pip install {wanted}"
    if (installed.read_text("INSTALLER") or "").strip() == "uv":
        return f"uv pip install --python {python} {wanted}"
    return f"pip --python {python} install {wanted}"
