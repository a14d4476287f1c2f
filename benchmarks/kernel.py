"""One core's characters a second through each kernel, beside that core's peak in each precision. It needs a C compiler.

python benchmarks/kernel.py
"""

import subprocess
import tempfile
import timeit
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np

from fedkeys.device_sim.training import compiler
from fedkeys.device_sim.training.engine import Engine, gradient_for
from fedkeys.models.symbols import SYMBOLS
from fedkeys.models.weights import Architecture, initial_weights

# The kernel's own multiply-add, on twelve independent sums and operands that never leave the registers.
PEAK = r"""
#include <stdio.h>
#include <time.h>
#include "product.h"
#ifdef __x86_64__
#define UNKNOWN(vector) __asm__ volatile("" : "+v"(vector))
#else
#define UNKNOWN(vector) __asm__ volatile("" : "+w"(vector))
#endif
int main(void) {
    sums all[12] = {0}, total = {0};
    floats a = {0};
    clock_t began = clock();
    for (long n = 0; n < 10000000; n++)
        _Pragma("GCC unroll 12") for (int i = 0; i < 12; i++) {
            UNKNOWN(a);
            all[i] = multiply_add(all[i], a, a);
        }
    _Pragma("GCC unroll 12") for (int i = 0; i < 12; i++) total += all[i];
    printf("%f %f", 1e7 * 12 * 2 * LANES * PER_WORD * CLOCKS_PER_SEC / (clock() - began), (double)total[0]);
}
"""
CASES = [(Architecture(), 10, 80), (Architecture(), 56, 40), (Architecture(16, 48), 10, 40)]
ENGINES = [Engine("torch"), *(Engine("native", precision) for precision in ("fp32", "bf16", "int16", "int8"))]


def peak(precision: str) -> float:
    """Measure the operations a second that the core can do. A precision that it lacks is emulated here too."""
    with tempfile.TemporaryDirectory() as folder:
        program, headers = Path(folder, "peak"), Path(compiler.__file__).parent
        flags = ["-O3", "-march=native", "-ffp-contract=fast", f"-DPRECISION={precision.upper()}", f"-I{headers}"]
        subprocess.run(["cc", *flags, "-x", "c", "-", "-o", program, "-lm"], input=PEAK.encode(), check=True)
        return max(float(subprocess.check_output([program]).split()[0]) for _ in range(10))


def step_of(architecture: Architecture, batch: int, window: int, engine: Engine) -> Callable[[], float]:
    examples = list(np.random.default_rng(0).integers(60, 110, (batch, window + 1)))
    gradient = architecture.unflatten(np.zeros(architecture.size, np.float32))
    return partial(gradient_for(architecture, engine), initial_weights(architecture, 0), examples, 1e-3, gradient)


if __name__ == "__main__":
    peaks = {precision: peak(precision) for precision in dict.fromkeys(engine.precision for engine in ENGINES)}
    print("Peaks, in billions of operations a second:", ", ".join(f"{p} {most / 1e9:.0f}" for p, most in peaks.items()))
    print("Shares of them count the recurrent and output products, forwards and backwards.")
    for architecture, batch, window in CASES:
        operations = 6 * architecture.hidden * (4 * architecture.hidden + SYMBOLS)
        steps = [step_of(architecture, batch, window, engine) for engine in ENGINES]
        seconds = np.median([[timeit.timeit(step, number=1) for step in steps] for _ in range(30)], axis=0)
        cells = (
            f"{engine.kernel} {engine.precision} {rate:,.0f} ({rate * operations / peaks[engine.precision]:.0%})"
            for engine, rate in zip(ENGINES, batch * window / seconds, strict=True)
        )
        print(f"{architecture.hidden} units, {batch} windows of {window}: {', '.join(cells)}")
