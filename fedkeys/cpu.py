"""What this machine's processor offers."""

import os
from contextlib import suppress
from functools import cache
from pathlib import Path


def usable_cores() -> int:
    """Count the cores that this process may use."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def default_workers() -> int:
    """Give one worker a core, up to 8."""
    return min(usable_cores(), 8)


@cache
def fastest_precision(*, but: tuple[str, ...] = ()) -> str:
    """Name the precision in which this processor multiplies fastest. One that it lacks is emulated, which is slow."""
    features: set[str] = set()
    with suppress(OSError):
        features = set(Path("/proc/cpuinfo").read_text().split())
    has = {
        "int8": "avx512_vnni" in features,
        "bf16": bool(features & {"avx512_bf16", "amx_bf16"}),
        # AVX-512 without VNNI needs two instructions for integers where floats need one, on the same two ports.
        "int16": ("avx512_vnni" if "avx512f" in features else "avx2") in features,
    }
    return next((precision for precision in has if has[precision] and precision not in but), "fp32")
