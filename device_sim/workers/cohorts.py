"""How many phones go into one `CohortJob`, where they share the passes of their first step."""

from fedkeys.broker.protocol.messages import Invite, shapes_in
from fedkeys.device_sim.training.engine import Engine
from fedkeys.models.weights import Architecture

PHONES_ON_CPU, PHONES_ON_GPU = 5, 32
# A job's answer holds every phone's change, so a large network's job has fewer phones.
_WEIGHTS_IN_A_JOB = 2**24
# Examples times units. On a CPU, sharing beats the plain loop only for a single step this small (benchmarks/cohort.py).
_SMALL_STEP = 512


def phones_in_a_job(engine: Engine, invite: Invite) -> int:
    """Give the most phones that do this work together. The number of workers has no say, since rounding follows it."""
    if engine.kernel != "torch" or invite.model.network:
        return 1
    network, work = Architecture.fitting(shapes_in(invite.model.tensors)), invite.work
    if not network:
        return 1
    if engine.device != "cpu":
        return max(1, min(PHONES_ON_GPU, _WEIGHTS_IN_A_JOB // network.size))
    if engine.bf16 or work.seconds or work.epochs > 1 or not (examples := work.max_examples):
        return 1
    return (
        PHONES_ON_CPU if examples <= (work.batch_size or examples) and examples * network.hidden <= _SMALL_STEP else 1
    )
