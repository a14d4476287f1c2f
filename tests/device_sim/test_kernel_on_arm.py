"""The kernel as clang builds it for 64-bit ARM, as on a Mac, run by an emulator and compared with torch."""

import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest

from fedkeys.device_sim.training import compiler
from fedkeys.device_sim.training.plain import TorchGradient
from fedkeys.models.network import Network
from fedkeys.models.symbols import PADDING, SYMBOLS, padded
from fedkeys.models.weights import Architecture

TOOLS = ("clang", "aarch64-linux-gnu-gcc", "qemu-aarch64")


@pytest.mark.skipif(not all(map(shutil.which, TOOLS)), reason=f"needs {', '.join(TOOLS)}")
@pytest.mark.parametrize(("precision", "tolerance"), [("FP32", 1e-5), ("INT16", 2e-3), ("BF16", 1e-2), ("INT8", 0.15)])
def test_the_gradient_on_arm_is_torchs(precision, tolerance):
    build = ["clang", "--target=aarch64-linux-gnu", "-static", *compiler.OPTIMISATIONS, f"-DPRECISION={precision}"]
    sources = [f"-I{Path(compiler.__file__).parent}", Path(__file__).with_name("one_layer.c")]
    subprocess.run([*build, *sources, "-o", "one_layer", "-lm"], check=True)

    # The steps have every number of rows that a tile can have, and the sums are deeper than one slab.
    architecture, rng = Architecture(5, 70), np.random.default_rng(0)
    examples = [rng.integers(257, size=length + 1) for length in [*range(18, 0, -1), *[1] * 900]]
    weights = architecture.unflatten(np.float32(0.1 * rng.standard_normal(architecture.size)))
    expected = architecture.unflatten(np.zeros(architecture.size, np.float32))
    TorchGradient(Network(architecture), bf16=False)(weights, examples, 1.0, expected)

    tokens = padded(examples)
    real = tokens[1:] != PADDING
    counts = [
        [SYMBOLS, architecture.hidden, len(real), real.sum()],
        real.sum(axis=1),
        tokens[:-1][real],
        tokens[1:][real],
    ]
    drives = weights["embedding.weight"] @ weights["lstm.weight_ih_l0"].T
    drives += weights["lstm.bias_ih_l0"] + weights["lstm.bias_hh_l0"]
    names = ["lstm.weight_hh_l0", "output.weight", "output.bias"]
    given = [np.concatenate(counts, dtype=np.int64), drives, *(weights[name] for name in names)]
    written = subprocess.check_output(["qemu-aarch64", "one_layer"], input=b"".join(each.tobytes() for each in given))

    *tensors, d_drives = np.split(np.frombuffer(written, np.float32), np.cumsum([weights[name].size for name in names]))
    gradient = dict(zip(names, tensors, strict=True))
    gradient["embedding.weight"] = (d_drives.reshape(drives.shape) @ weights["lstm.weight_ih_l0"]).ravel()
    for name, tensor in gradient.items():
        error = np.linalg.norm(tensor - expected[name].ravel()) / np.linalg.norm(expected[name])
        assert error < tolerance, name
