"""What works out gradients, and in which precision."""

import threading
from collections.abc import Callable
from functools import lru_cache

import msgspec

from fedkeys.algorithms.interface import Loss
from fedkeys.cpu import fastest_precision
from fedkeys.device_sim.training.compiler import NoKernel, compiled_kernel
from fedkeys.device_sim.training.gradient import Gradient
from fedkeys.device_sim.training.native import Kernel, NativeGradient
from fedkeys.errors import InputError, named
from fedkeys.models.weights import Architecture

INTEGERS = ("int16", "int8")
"""The precisions that only the native kernel has."""


class Engine(msgspec.Struct, frozen=True):
    kernel: str = "auto"
    """native, torch, or whichever of them this machine can run."""
    precision: str = "fp32"
    """fp32, bf16, or one of the `INTEGERS`."""
    device: str = "cpu"

    @property
    def bf16(self) -> bool:
        return self.precision == "bf16"


def gradient_for(architecture: Architecture, engine: Engine, loss: Loss | None = None) -> Gradient:
    """Give the gradient function of the built-in LSTM. Each thread has its own, since torch's holds weights."""
    return _gradient_for(architecture, engine, loss, threading.current_thread())


@lru_cache(maxsize=256)
def _gradient_for(architecture: Architecture, engine: Engine, loss: Loss | None, _thread: threading.Thread) -> Gradient:
    if not loss and usable_engine(engine, lambda _: None).kernel == "native":
        return NativeGradient(architecture, Kernel(compiled_kernel(engine.precision)))

    from fedkeys.device_sim.training.plain import TorchGradient, make_repeatable  # torch takes seconds to load
    from fedkeys.models.network import Network

    make_repeatable()
    return TorchGradient(Network(architecture), bf16=engine.bf16, device=engine.device, loss=loss)


def usable_engine(asked: Engine, note: Callable[[str], None]) -> Engine:
    """Settle on a kernel that this machine can run, before any worker needs it."""
    if asked.device == "cuda":
        import torch

        if not torch.cuda.is_available():
            cause = "finds no GPU" if torch.version.cuda else "is a build without CUDA"
            raise InputError(f"{named('train_on', 'cuda')} needs a GPU, and torch {torch.__version__} {cause}.")
    elif asked.kernel != "torch":
        try:
            compiled_kernel(asked.precision)
            return Engine("native", asked.precision)
        except NoKernel as why:
            if asked.kernel == "native":
                raise InputError(
                    f"The native kernel can't be built: {why}. Install one, or use {named('kernel', 'torch')}."
                ) from None
            note(f"Training with torch, which is slower than the native kernel: {why}.")
    floats = fastest_precision(but=INTEGERS) if asked.device == "cpu" else "fp32"
    return Engine("torch", floats if asked.precision in INTEGERS else asked.precision, asked.device)
