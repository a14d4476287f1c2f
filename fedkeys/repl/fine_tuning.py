"""Fine-tune the network on its owner's text, and keep the result only if it is better on their newest lines."""

from typing import NamedTuple

from fedkeys.broker.protocol.work import LocalWork
from fedkeys.corpora.text import PhoneText
from fedkeys.device_sim.training.batches import plan_batches
from fedkeys.device_sim.training.client_update import train_locally
from fedkeys.device_sim.training.engine import Engine
from fedkeys.device_sim.training.model_spec import LstmSpec, ModelSpec
from fedkeys.errors import InputError
from fedkeys.keyboard import Keyboard
from fedkeys.models.inference import OnnxModel
from fedkeys.models.scores import Score, score_messages
from fedkeys.models.seeds import generator
from fedkeys.models.weights import Architecture, Weights

_LEAST_MESSAGES = 10
_NEWEST_MESSAGES = 2_000
_WORK = LocalWork(learning_rate=0.3, epochs=3, batch_size=8, max_examples=600, clip=1.0)


class FineTuning(NamedTuple):
    before: Score
    after: Score

    @property
    def kept(self) -> bool:
        return self.after.bits < self.before.bits


def fine_tune(keyboard: Keyboard, shared: Weights, network: ModelSpec | None = None) -> FineTuning:
    """Train the LSTM, or another `network`, from the shared weights: a copy may have seen the lines that judge it."""
    messages = keyboard.profile.messages()[-_NEWEST_MESSAGES:]
    if len(messages) < _LEAST_MESSAGES:
        raise InputError(f"Training takes {_LEAST_MESSAGES} lines of yours at least, and there are {len(messages)}.")
    text = PhoneText.split([message.encode() for message in messages])
    batches = plan_batches(text.training, _WORK, generator(0, "fine-tuning", len(messages)))
    network = network or LstmSpec(Architecture.of(shared))
    tuned = OnnxModel(network.export(train_locally(network.gradient(Engine()), shared, batches, _WORK)[0]))
    result = FineTuning(*(score_messages(model, text.held_out) for model in (keyboard.search.reader.model, tuned)))
    if result.kept:
        keyboard.keep_fine_tuned(tuned)
    return result
