"""Keep a model on a GPU, and work out there the first gradients of phones that start from it."""

from collections.abc import Sequence

import numpy as np
import torch

from fedkeys.algorithms.interface import Batch
from fedkeys.device_sim.training.cohort_gradient import CohortGradient
from fedkeys.device_sim.training.engine import Engine
from fedkeys.device_sim.training.gradient import KnownGradient
from fedkeys.device_sim.training.plain import make_repeatable
from fedkeys.models.symbols import padded
from fedkeys.models.weights import Architecture, Weights

# The numbers that one pass holds. They never follow the free memory, since a pass's size changes how it rounds.
_VALUES_AT_ONCE = 2**28


class DeviceModel:
    """The built-in LSTM with one model's weights, which go to the device once."""

    def __init__(self, weights: Weights, engine: Engine) -> None:
        make_repeatable()
        self._weights, self._device = weights, engine.device
        on_device = {name: torch.tensor(each).to(engine.device) for name, each in weights.items()}
        self._gradient = CohortGradient(Architecture.of(weights), on_device, bf16=engine.bf16)

    @torch.inference_mode()
    def first_steps(self, batches: Sequence[Batch]) -> list[KnownGradient]:
        """Give each phone the gradient of its batch, which may be empty."""
        order = sorted(range(len(batches)), key=lambda phone: len(batches[phone]))  # equal sizes multiply together
        examples = [example for phone in order for example in batches[phone]]
        tokens = np.ascontiguousarray(padded(examples).T) if examples else np.empty((0, 2), np.int64)
        rows = [len(batches[phone]) for phone in order]
        sums = self._gradient(torch.from_numpy(tokens).to(self._device), rows, _VALUES_AT_ONCE).cpu().numpy()
        return [
            KnownGradient(self._weights, batch, sums[row, :-1], float(sums[row, -1]))
            for batch, row in zip(batches, np.argsort(order), strict=True)
        ]
