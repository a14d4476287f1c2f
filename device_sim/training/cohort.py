"""Keep a model on a GPU, and work out there the first gradients and the scores of phones that start from it."""

from collections.abc import Sequence
from copy import deepcopy
from functools import cache

import numpy as np
import torch
from torch import Tensor

from fedkeys.algorithms.interface import Batch
from fedkeys.device_sim.training.cohort_gradient import CohortGradient
from fedkeys.device_sim.training.cohort_scores import CohortScores
from fedkeys.device_sim.training.engine import Engine
from fedkeys.device_sim.training.gradient import KnownGradient
from fedkeys.device_sim.training.plain import make_repeatable
from fedkeys.models.network import Network
from fedkeys.models.scores import Score
from fedkeys.models.symbols import Tokens, padded
from fedkeys.models.weights import Architecture, Array, Weights

# The numbers that one pass holds. They never follow the free memory, since a pass's size changes how it rounds.
_VALUES_AT_ONCE = 2**28


@cache
def _template(architecture: Architecture) -> Network:
    """Build a network to copy, since a new one draws its weights from a generator that a script may be using."""
    return Network(architecture).requires_grad_(False).eval()


class DeviceModel:
    """The built-in LSTM with one model's weights, which go to the device once."""

    def __init__(self, weights: Weights, engine: Engine) -> None:
        make_repeatable()
        self._weights, self._engine = weights, engine
        self._network = deepcopy(_template(architecture := Architecture.of(weights)))
        self._network.load_state_dict({name: torch.tensor(each) for name, each in weights.items()})
        on_device = self._network.to(engine.device).state_dict()
        self._gradient = CohortGradient(architecture, on_device, bf16=engine.bf16)

    def first_steps(
        self, batches: Sequence[Batch], held_out: Sequence[Sequence[bytes]]
    ) -> list[tuple[KnownGradient, Score]]:
        """Give each phone the gradient of its batch, which may be empty, and the model's score on its messages."""
        order = sorted(range(len(batches)), key=lambda phone: len(batches[phone]))  # equal sizes multiply together
        scoring = CohortScores(held_out)
        sums, counts = self._compute([batches[phone] for phone in order], scoring)
        known = (
            KnownGradient(self._weights, batch, sums[row, :-1], float(sums[row, -1]))
            for batch, row in zip(batches, np.argsort(order), strict=True)
        )
        return list(zip(known, scoring.scores(counts), strict=True))

    @torch.inference_mode()
    def _compute(self, batches: Sequence[Batch], scoring: CohortScores) -> tuple[Array, Array]:
        examples = [example for batch in batches for example in batch]
        tokens, *pieces = self._upload([padded(examples).T if examples else np.empty((0, 2), int), *scoring.pieces])
        sums = self._gradient(tokens, list(map(len, batches)), _VALUES_AT_ONCE)
        counts = scoring.count(self._network, pieces)
        return sums.cpu().numpy(), counts.cpu().numpy()

    def _upload(self, arrays: list[Tokens]) -> list[Tensor]:
        """Bring arrays to the device in one transfer."""
        joined = torch.from_numpy(np.concatenate([array.ravel() for array in arrays])).to(self._engine.device)
        pieces = torch.split(joined, [array.size for array in arrays])
        return [piece.view(array.shape) for piece, array in zip(pieces, arrays, strict=True)]
