"""What the defaults depend on. Resolving is handed these, so it reads no corpus and compiles nothing."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from fedkeys.algorithms import algorithm_named
from fedkeys.algorithms.interface import Algorithm
from fedkeys.config.layers import Folded
from fedkeys.config.parts import Parts
from fedkeys.corpora.corpora import BUILT_IN
from fedkeys.device_sim.training.engine import Engine
from fedkeys.importing import Recorded
from fedkeys.models.weights import Architecture
from fedkeys.tasks import TRAINING, task_named
from fedkeys.tasks.interface import Task


@dataclass(frozen=True)
class Facts:
    parts: Parts = field(default_factory=Parts)
    simulated: bool = True
    """Or else it is a coordinator on its own, which knows nothing of its fleet."""
    text_sizes: Sequence[int] = ()
    """Each person's training characters, once the corpus has been read."""
    start: Architecture | None = None
    """That of the model that `init` names."""
    engine: Engine | None = None
    """What this machine can really train with."""

    def trains(self, values: Folded) -> bool:
        return not self.parts.task and values.task == TRAINING

    def task(self, values: Folded) -> Task:
        return self.parts.task or task_named(values.task)

    def algorithm(self, values: Folded) -> Algorithm:
        """Find the run's algorithm, with a script's single parts in place of its own."""
        whole = self.parts.algorithm
        # A file's settings are read without its code. Those of a run's folder are complete anyway.
        whole = whole or (Algorithm() if isinstance(values.algorithm, Recorded) else algorithm_named(values.algorithm))
        return replace(whole, **self.parts.laid_over.parts())

    def has_lstm(self, values: Folded) -> bool:
        return not self.parts.network and values.network == "lstm"

    def needs_torch(self, values: Folded) -> bool:
        return not self.has_lstm(values) or bool(self.algorithm(values).loss)

    def has_built_in_corpus(self, values: Folded) -> bool:
        return self.simulated and not self.parts.texts and values.corpus in BUILT_IN
