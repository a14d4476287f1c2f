"""The algorithm that every arm runs, and its export to files for the peers."""

import json
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from fedkeys import Config
from fedkeys.algorithms.fedavg import at_random
from fedkeys.broker.protocol.work import LocalWork
from fedkeys.config.defaults import fold
from fedkeys.config.facts import Facts
from fedkeys.config.training import local_work, network_for
from fedkeys.corpora.text import Population, phone_texts
from fedkeys.device_sim.fleet.fleet import phone_name
from fedkeys.device_sim.training.batches import Batches, plan_batches
from fedkeys.models.seeds import generator
from fedkeys.models.symbols import PADDING
from fedkeys.models.weights import initial_weights
from fedkeys.setup.facts import Texts
from peers.adapters.workload import EXAMPLES, PLAN, START, Task, Workload

TARGET = 0.54
PHONES: dict[str, Any] = {"corpus": "shakespeare", "availability": "always", "over_select": 1, "dropout_rate": 0}
RECIPE = PHONES | {
    "algorithm": "fedavg",
    "embedding": 32,
    "hidden": 256,
    "cohort": 10,
    "selection": "random",
    "close": "all",
    "epochs": 1,
    "batch_size": 10,
    "window": 80,
    "max_examples": 40,
    "client_lr": 1.0,
    "gradient_clip": 5.0,
    "wire_precision": "fp32",
}
# A step through time reads all the weights however small its batch is, which takes about as long as a few examples.
_STEP_OVERHEAD = 4


@cache
def population(corpus: str) -> Population:
    return Texts(Config(corpus=corpus)).population


def export(folder: Path, rounds: int, seed: int, **changed: Any) -> Workload:
    """Draws the cohorts and batches as a run with this seed does. `likeness.py` checks that it did."""
    config = fold(Config(**RECIPE | changed), Facts())
    work, texts = local_work(config, Facts()), phone_texts(population(config.corpus), None, "person", seed)
    cohorts, rows, assignment = [], [], 0
    for number in range(1, rounds + 1):
        tasks = []
        for phone in at_random(range(len(texts)), config.cohort, generator(seed, "selection", number)):
            assignment += 1
            rng = generator(seed, "batches", phone_name(phone), assignment)
            batches = plan_batches(texts[phone].training, work, rng)
            examples = [example for step in batches.steps for example in step]
            tasks.append(Task(len(rows), len(examples), batches.chars, _cost(batches)))
            rows += examples
        cohorts.append(sorted(tasks, key=lambda task: -task.cost))
    folder.mkdir(parents=True, exist_ok=True)
    np.save(folder / EXAMPLES, _padded(rows, work))
    np.savez(folder / START, **initial_weights(network_for(config, Facts()).architecture, seed))
    plan = {"batch_size": work.batch_size, "learning_rate": work.learning_rate, "clip": work.clip, "padding": PADDING}
    (folder / PLAN).write_text(json.dumps(plan | {"rounds": cohorts}))
    return Workload(folder)


def _cost(batches: Batches) -> int:
    return sum(max(map(len, step)) * (len(step) + _STEP_OVERHEAD) for step in batches.steps)


def _padded(rows: list[np.ndarray], work: LocalWork) -> np.ndarray:
    table = np.full((len(rows), work.window + 1), PADDING, np.int16)
    for index, row in enumerate(rows):
        table[index, : len(row)] = row
    return table
