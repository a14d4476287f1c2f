"""Compile the native kernel for this very CPU, once. That keeps the package pure Python, and needs no wheels."""

import ctypes
import hashlib
import os
import platform
import shlex
import shutil
import subprocess
import tempfile
from functools import cache
from pathlib import Path

from platformdirs import user_cache_path

from fedkeys.files import locked, replacing

_SOURCE = Path(__file__).with_name("lstm.c")
OPTIMISATIONS = ("-O3", "-ffp-contract=fast", "-fno-math-errno", "-fno-trapping-math", "-fopenmp-simd")
_X86_FLAGS = ("-march=native", "-mprefer-vector-width=512")


class NoKernel(Exception):
    """Says why the kernel can't be built here."""


@cache
def compiled_kernel(precision: str, cpu_flags: tuple[str, ...] | None = None) -> Path:
    """Find the kernel's library in the user's cache, or compile it. Raise NoKernel if that fails."""
    if cpu_flags is None:
        cpu_flags = _X86_FLAGS if platform.machine().lower() in ("x86_64", "amd64") else ()
    command = [
        *_compiler(),
        "-shared",
        "-fPIC",
        *OPTIMISATIONS,
        *cpu_flags,
        f"-DPRECISION={precision.upper()}",
        str(_SOURCE),
    ]
    # The macros name the compiler's version and the CPU's features, so a cache that machines share stays right.
    macros = _run([*command[:-1], "-dM", "-E", "-x", "c", os.devnull])
    sources = b"".join(path.read_bytes() for path in (_SOURCE, _SOURCE.with_name("product.h")))
    name = hashlib.sha256(b"".join(sorted(macros.splitlines())) + sources).hexdigest()[:24]
    library = _cache_folder() / f"lstm-{name}.so"
    with locked(library.parent, wait=True):
        if not library.exists():
            with replacing(library) as unfinished:
                _run([*command, "-o", str(unfinished), "-lm"])
    try:
        ctypes.CDLL(str(library))
    except OSError as error:  # the compiler is for another CPU than Python is, or the cache may hold no programs
        raise NoKernel(f"what {command[0]} built can't be loaded ({error})") from error
    return library


def _compiler() -> list[str]:
    named = os.environ.get("CC", "")
    if shutil.which(named):  # splitting would spoil a path with spaces or backslashes
        return [named]
    try:
        return shlex.split(named) or [next(filter(shutil.which, ("cc", "gcc", "clang")), "cc")]
    except ValueError as error:
        raise NoKernel(f"CC isn't a command ({error})") from error


def _cache_folder() -> Path:
    try:
        folder = user_cache_path("fedkeys", ensure_exists=True)
    except OSError:
        return Path(tempfile.mkdtemp(prefix="fedkeys-"))
    return folder if os.access(folder, os.W_OK) else Path(tempfile.mkdtemp(prefix="fedkeys-"))


def _run(command: list[str]) -> bytes:
    try:
        return subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, check=True).stdout
    except OSError as error:
        raise NoKernel(f"there is no C compiler called {command[0]}") from error
    except subprocess.CalledProcessError as error:
        complaints = [line for line in error.stderr.decode(errors="replace").splitlines() if "error" in line]
        raise NoKernel(f"{command[0]} failed: {''.join(complaints[:1]) or 'it gave no reason'}") from error
