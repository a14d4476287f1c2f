"""Characters a second of whole training jobs, when phones share their first step and when each trains alone.

python benchmarks/cohort.py [cuda]

A job decodes the model, scores it, trains and encodes each phone's change. On the CPU, the time is one core's.
"""

import os
import sys
import time
from statistics import median, quantiles

from fedkeys.broker.protocol.messages import Encoding, Invite
from fedkeys.broker.protocol.work import LocalWork
from fedkeys.config import Config
from fedkeys.config.resolve import texts_for
from fedkeys.coordinator.global_model import EncodedModel
from fedkeys.corpora.text import PhoneText
from fedkeys.device_sim.phone.update import ReceivedModel, first_steps, train
from fedkeys.device_sim.training.engine import Engine
from fedkeys.device_sim.workers.cohorts import PHONES_ON_CPU, PHONES_ON_GPU
from fedkeys.device_sim.workers.jobs import TrainJob
from fedkeys.device_sim.workers.process_pool import WORKER_ENVIRONMENT
from fedkeys.models.weights import Architecture, initial_weights

TURNS = 15


def one_step(windows: int) -> LocalWork:
    return LocalWork(window=40, batch_size=windows, max_examples=windows, clip=5.0, max_scored=max(200, 5 * windows))


SMALL = Architecture(16, 48)
CASES = [
    (Architecture(), one_step(56)),
    (Architecture(), one_step(2)),
    (Architecture(32, 128), one_step(4)),
    (SMALL, one_step(56)),
    (SMALL, one_step(24)),
    (SMALL, one_step(10)),
    (SMALL, LocalWork(window=40, batch_size=10, max_examples=40, max_scored=200)),
]


def chars_per_second(
    offer: EncodedModel, work: LocalWork, texts: list[PhoneText], engine: Engine, shared: int
) -> float:
    """Time one round's jobs, in groups of `shared` phones or else alone."""
    invite = Invite(0, 0, offer.ref, work, 0, Encoding.FP32, 100.0, 10_000, 0)
    jobs = [TrainJob(str(number), invite, text, engine) for number, text in enumerate(texts)]
    clock = time.process_time if engine.device == "cpu" else time.perf_counter
    began, model, chars = clock(), ReceivedModel(offer.ref, offer.data), 0
    for start in range(0, len(jobs), shared or 1):
        group = jobs[start : start + (shared or 1)]
        for job, first in zip(group, first_steps(group, model) if shared else [None], strict=True):
            chars += train(job, model, None, first).report.chars
    return chars / (clock() - began)


def main(device: str = "cpu") -> None:
    shared = PHONES_ON_CPU if device == "cpu" else PHONES_ON_GPU
    arms = {"plain": (Engine("torch", device=device), 0), "shared": (Engine("torch", device=device), shared)}
    arms["native"] = (Engine("native"), 0)
    texts = texts_for(Config(devices=2 * shared * (TURNS + 1)))
    for architecture, work in CASES:
        offer = EncodedModel.of(initial_weights(architecture, 0), 0, Encoding.FP32)
        turns = [
            {name: chars_per_second(offer, work, texts[turn :: TURNS + 1], *arm) for name, arm in arms.items()}
            for turn in range(TURNS + 1)
        ][1:]  # the first one warms up
        rates = ", ".join(f"{name} {median(turn[name] for turn in turns):,.0f}" for name in arms)
        low, middle, high = quantiles(turn["shared"] / turn["plain"] for turn in turns)
        print(
            f"{architecture.hidden} units, up to {work.max_examples} windows in batches of {work.batch_size}: {rates}. "
            f"Shared against plain: {middle:.2f} (quartiles {low:.2f} and {high:.2f})"
        )


if __name__ == "__main__":
    if os.environ.items() >= WORKER_ENVIRONMENT.items():
        main(*sys.argv[1:])
    else:  # its memory settings are read when a process starts
        os.execve(sys.executable, sys.orig_argv, os.environ | WORKER_ENVIRONMENT)
