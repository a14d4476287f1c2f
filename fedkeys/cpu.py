"""What this machine's processor offers."""

import os
from contextlib import suppress
from pathlib import Path


def usable_cores() -> int:
    """Count the cores that this process may use."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def default_workers() -> int:
    """Give one worker a core, up to 8."""
    return min(usable_cores(), 8)


def cpu_has_bf16() -> bool:
    """Tell whether the processor computes in bf16. Elsewhere it is emulated, which is slower than fp32."""
    with suppress(OSError):
        return not {"avx512_bf16", "amx_bf16"}.isdisjoint(Path("/proc/cpuinfo").read_text().split())
    return False
