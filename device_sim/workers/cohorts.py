"""How many phones go into one `CohortJob`, where they share the passes of their first step."""

import math

from fedkeys.broker.protocol.messages import Invite, shapes_in
from fedkeys.device_sim.training.engine import Engine
from fedkeys.models.weights import Architecture

PHONES_ON_CPU, PHONES_ON_GPU = 5, 32
# A job's answer holds every phone's change, so a large network's job has fewer phones.
_WEIGHTS_IN_A_JOB = 2**24
# On a CPU, sharing beats the plain loop for a step this small (benchmarks/cohort.py).
_MOST_UNITS, _MOST_EXAMPLES_TIMES_UNITS = 128, 512


def phones_in_a_job(engine: Engine, invite: Invite) -> int:
    """Give the most phones that do this work together. It changes their rounding, so it never follows the workers."""
    if engine.kernel != "torch" or invite.model.network:
        return 1
    network, work = Architecture.fitting(shapes_in(invite.model.tensors)), invite.work
    if not network:
        return 1
    if engine.device != "cpu":
        return max(1, min(PHONES_ON_GPU, _WEIGHTS_IN_A_JOB // network.size))
    examples = work.max_examples or math.inf
    one_step = work.epochs == 1 and not work.seconds and examples <= (work.batch_size or math.inf)
    small = network.hidden <= _MOST_UNITS and examples * network.hidden <= _MOST_EXAMPLES_TIMES_UNITS
    return PHONES_ON_CPU if one_step and small and not engine.bf16 else 1
