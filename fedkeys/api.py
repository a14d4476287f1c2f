"""`fedkeys.simulate`: a federation from a script or a notebook, with any of its parts replaced."""

from collections.abc import Callable
from typing import TYPE_CHECKING

from fedkeys.algorithms.interface import Selection, ServerStep, Weighting
from fedkeys.broker.protocol.errors import BrokerError
from fedkeys.broker.protocol.progress import RoundRecord
from fedkeys.config import Config
from fedkeys.config.checks import refuse_unused
from fedkeys.config.parts import NextSession, Parts, Texts, VaryWork, checked_part
from fedkeys.device_sim.fleet.hardware import Hardware
from fedkeys.errors import InputError
from fedkeys.recording.observer import Observer
from fedkeys.recording.summary import Summary
from fedkeys.setup.tasks import run_to_end
from fedkeys.simulation.run import run_federation

if TYPE_CHECKING:
    from torch import nn


def simulate(
    config: Config | None = None,
    *,
    selection: Selection | None = None,
    local_work: VaryWork | None = None,
    weighting: Weighting | None = None,
    server_step: ServerStep | None = None,
    server_lr: Callable[[int], float] | None = None,
    network: "Callable[[], nn.Module] | None" = None,
    texts: Texts | None = None,
    availability: NextSession | None = None,
    hardware: Callable[[int], Hardware] | None = None,
    on_round: Callable[[RoundRecord], object] | None = None,
    stop_when: Callable[[RoundRecord], bool] | None = None,
) -> Summary:
    """Run a federation, write its folder, and return its summary.

    selection(candidates, count, rng) gives the candidates to invite.
    local_work(round, work) gives what they are asked for, as in work.replace(epochs=2). Rounds count from 1.
    weighting(contribution) gives a report's weight in the average.
    server_step(change, memory, step) gives the direction to move the model in, and its new memory.
    server_lr(round) gives what that direction is multiplied by.
    network() makes a torch module with a state_size, and a forward(tokens, state) that gives (logits, next_state).
    texts holds each phone's messages, oldest first.
    availability(phone, after) gives the (start, end) of the first session that ends after that second, or None.
    hardware(phone) gives its Hardware.
    on_round(record) is told of every round, and stop_when(record) may end the run there.
    """
    if not isinstance(config, Config | None):
        raise InputError(f"simulate takes a fedkeys.Config, not a {type(config).__name__}.")

    class Watcher(Observer):
        def round_closed(self, record: RoundRecord) -> None:
            if on_round:
                on_round(record)

    phones = {"texts": texts, "availability": availability, "hardware": hardware, "network": network}
    server = {"selection": selection, "weighting": weighting, "server_step": server_step, "server_lr": server_lr}
    given = {**server, "local_work": local_work, **phones}
    parts, config = Parts(**{name: checked_part(name, part) for name, part in given.items()}), config or Config()
    refuse_unused(config, parts.names)
    try:
        summary = run_to_end(run_federation(config, Watcher(), parts, stop_when=stop_when))
    except BrokerError as error:
        raise InputError(str(error)) from error
    if summary["stopped"] == "interrupted":
        raise KeyboardInterrupt
    return summary
