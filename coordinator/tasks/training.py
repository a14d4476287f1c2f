"""The server's half of training: how the model is offered, and how a round's mean change moves it."""

import dataclasses
import inspect
from collections.abc import Callable, Set
from dataclasses import dataclass, field

import numpy as np
from msgspec.structs import replace

from fedkeys.aggregators.interface import Terms, Total
from fedkeys.algorithms import fedavg
from fedkeys.algorithms.checks import checked_arrays, checked_step, checked_work
from fedkeys.algorithms.interface import Algorithm, RoundResult, ServerStep
from fedkeys.broker.protocol import limits
from fedkeys.broker.protocol.messages import Encoding, Invite
from fedkeys.broker.protocol.work import LocalWork
from fedkeys.coordinator.figures import Figures
from fedkeys.coordinator.state import CoordinatorState
from fedkeys.coordinator.tasks.interface import Offer
from fedkeys.coordinator.trust import Trust
from fedkeys.errors import Diverged
from fedkeys.models.weights import Shapes, Weights, is_inner_matrix, read_only, shapes_of, unflatten, without

# No working network has such a weight, and its products would overflow on the phones.
_LARGEST_WEIGHT = 1e6
_LARGEST_BOOST_RATIO = 8.0


@dataclass(frozen=True, kw_only=True)
class Training:
    """An algorithm, with the run's settings. Whatever is left out is FedAvg's."""

    first_arrays: Callable[[int], Weights]
    algorithm: Algorithm = fedavg.ALGORITHM
    name: str | None = None
    """The algorithm's, if phones must know it. None where the invitation's work says it all."""
    network: str | None = None
    """The network's name, unless it is the built-in LSTM."""
    frozen: Set[str] = frozenset()
    """The tensors that never change."""
    extras: Shapes = field(default_factory=dict)
    work: LocalWork = field(default_factory=LocalWork)
    encoding: Encoding = Encoding.FP32
    uniform: bool = False
    """All reports weigh the same, and not by their length of text."""
    correct_steps: bool = False
    """Fast phones take more steps when timed: scale each change to the usual number (FedNova, Wang et al. 2020)."""
    correct_rates: bool = False
    """Some phones report more often: weigh each by the inverse of its rate (after FedAU, Wang and Ji 2024)."""
    weight_decay: float = 0.0
    averaging: float = 0.0
    """The model that is kept is a running average over about this share of the rounds so far."""
    full_step_chars: int = 0
    suspects: str = ""
    """A sentence on the likely cause, should training diverge."""

    @property
    def needs(self) -> tuple[str, ...]:
        return tuple(name for name in (self.name, self.network) if name)

    def offer(self, weights: Weights, version: int, broadcast: Weights) -> Offer:
        return Offer.of(weights, version, self.encoding, broadcast, self.network, self.frozen)

    def work_in(self, round: int) -> LocalWork:
        vary = self.algorithm.local_work
        return checked_work(vary(round, self.work), round) if vary else self.work

    def terms(self, state: CoordinatorState) -> Terms:
        work, max_weight = self.work_in(state.rounds + 1), 1 if self.uniform else limits.REPORT_WEIGHT
        same_weights = bool(work.max_examples) and not work.seconds and not self.correct_rates
        alike = same_weights and self.encoding is Encoding.COMPACT
        shapes = without(self.frozen, shapes_of(state.weights))
        terms = Terms(shapes, work, self.encoding, self.extras, max_weight=max_weight, strict=False, alike=alike)
        # Plain SGD, which has no name, moves every weight.
        return dataclasses.replace(terms, max_extras=self.algorithm.extras_bound, sparse=bool(self.name))

    def personalise(self, invite: Invite, phone: str, state: CoordinatorState, trust: Trust) -> Invite:
        roster, member = state.roster, state.roster.members[phone]
        if self.name:
            invite = replace(invite, algorithm=self.name, last_accepted=member.last_accepted)
        if self.correct_steps:
            invite = replace(invite, usual_steps=trust.usual_steps(state))
        if self.correct_rates:  # counting the report that is being asked for makes the estimate nearly unbiased
            rarity = (roster.reports / roster.size + 1) / (member.reported + 1)
            invite = replace(invite, boost=min(rarity / _LARGEST_BOOST_RATIO, 1.0))
        return invite

    def apply(self, state: CoordinatorState, total: Total, figures: Figures | None, phones: int) -> None:
        change = unflatten(total.change.astype(np.float32), without(self.frozen, shapes_of(state.weights)))
        counts = {"reports": len(total.phones), "phones": phones}
        if total.weight:
            self._step(state, change, self._rate(state.rounds + 1, figures), counts)
        if self.algorithm.broadcast:
            result = RoundResult(
                model=read_only(state.weights),
                change={name: np.zeros_like(each) for name, each in state.weights.items()} | change,
                extras=total.extras,
                broadcast=state.broadcast,
                **counts,
            )
            state.broadcast = checked_arrays("broadcast", self.algorithm.broadcast(result), shapes_of(state.weights))

    def _rate(self, round: int, figures: Figures | None) -> float:
        """Give the server's rate. A few lines of text must not move a trained model as far as a cohort's do."""
        rate = self.algorithm.server_lr(round) if self.algorithm.server_lr else 1.0
        if figures and figures.chars < self.full_step_chars:
            return rate * (figures.chars / self.full_step_chars) ** 2
        return rate

    @np.errstate(all="ignore")
    def _step(self, state: CoordinatorState, change: Weights, rate: float, counts: dict[str, int]) -> None:
        """Move the model by the server's step. If that would ruin it, raise Diverged and change nothing."""
        server_step = self.algorithm.server_step or fedavg.server_step
        given = server_step(dict(change), state.memory, state.steps + 1, **_asked_by(server_step, counts))
        direction, memory = checked_step(given, shapes_of(change))
        weights = dict(state.weights)
        for name in change:
            kept = 1 - rate * self.weight_decay if is_inner_matrix(weights[name]) else 1
            weights[name] = np.array(kept * weights[name] + rate * direction[name], np.float32)
        if not all(np.abs(tensor).max() < _LARGEST_WEIGHT for tensor in weights.values()):
            raise Diverged(
                f"The server's step in round {state.rounds + 1} turned the weights NaN or huge, so it was not applied. "
                + self.suspects
            )
        state.weights, state.steps = weights, state.steps + 1
        state.memory = {name: np.asarray(value, np.float32) for name, value in memory.items()}  # as a checkpoint has it
        if self.averaging:
            share = np.float32(1 / max(1, self.averaging * state.steps))
            state.average = {name: np.asarray(old + share * (weights[name] - old)) for name, old in state.model.items()}


def _asked_by(server_step: ServerStep, counts: dict[str, int]) -> dict[str, int]:
    """Pick the counts that a step has arguments for. One with a default is the script's own business."""
    further = list(inspect.signature(server_step).parameters.values())[3:]
    return {each.name: counts[each.name] for each in further if each.name in counts and each.default is each.empty}


def rate_schedule(rate: float, rounds: int, decay: float) -> Callable[[int], float]:
    """Make a steady rate that falls in a line towards zero over the last `decay` share of the rounds."""
    return lambda number: rate * min(1.0, (rounds - number + 1) / max(decay * rounds, 1.0))
