"""Settle what will train, before any worker needs it."""

from collections.abc import Callable
from dataclasses import replace

from fedkeys.config import Config
from fedkeys.config.settings import settled
from fedkeys.device_sim.training.compiler import NoKernel, compiled_kernel
from fedkeys.device_sim.training.engine import Engine
from fedkeys.errors import InputError


def with_kernel(config: Config, note: Callable[[str], None]) -> Config:
    if config.train_on == "cuda":
        _check_cuda(config)
    if config.train_on == "cuda" or config.kernel == "torch":
        return replace(config, kernel="torch")
    try:
        compiled_kernel(bf16=config.train_precision == "bf16")
    except NoKernel as reason:
        if config.kernel == "native":
            raise InputError(
                f"The native kernel can't be built: {reason}. Install one, or use --kernel torch."
            ) from None
        note(f"Training with torch, which is slower than the native kernel: {reason}.")
        return replace(config, kernel="torch")
    return replace(config, kernel="native")


def engine_for(config: Config) -> Engine:
    return Engine(settled(config.kernel), config.train_precision == "bf16", settled(config.train_on))


def _check_cuda(config: Config) -> None:
    if config.kernel == "native":
        raise InputError("--kernel native runs on the CPU, so it can't go with --train-on cuda.")
    if not isinstance(config.workers, int):
        raise InputError("Ray's workers train on CPUs, so --train-on cuda takes a number of --workers.")
    import torch

    if not torch.cuda.is_available():
        cause = "finds no GPU" if torch.version.cuda else "is a build without CUDA"
        raise InputError(f"--train-on cuda needs a GPU, and torch {torch.__version__} {cause}.")
