"""Start the REPL on a model from disk, or answer piped lines."""

import asyncio
import sys
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from fedkeys.device_sim.training.model_spec import ModelSpec
from fedkeys.keyboard import Keyboard
from fedkeys.keyboard.added_words import keyboard_language
from fedkeys.keyboard.profile import DATABASE
from fedkeys.models.files import WEIGHTS
from fedkeys.models.inference import OnnxModel
from fedkeys.models.weights import load_weights
from fedkeys.repl.session import Session
from fedkeys.repl.terminal import Terminal


@dataclass(frozen=True)
class Preferences:
    """What the flags of `type` ask of its keyboard."""

    profile: Path | None
    """None: the shared model only."""
    filter_obscenities: bool
    language: str | None
    """None: the run's."""

    def keyboard(self, model: OnnxModel, runs_language: str, run: Path | None = None) -> Keyboard:
        """Make a keyboard on a model."""
        # Piped lines aren't the owner's typing: they read a profile, but never start one.
        usable = self.profile and (is_interactive() or (self.profile / DATABASE).exists())
        language, profile = self.language or runs_language, self.profile if usable else None
        keyboard = Keyboard(model, profile, language=language, run=run)
        keyboard.filter_obscenities = self.filter_obscenities and keyboard.profile.switches().get("filter", True)
        return keyboard


def is_interactive() -> bool:
    """Say whether a person is at a terminal."""
    return sys.stdin.isatty() and sys.stdout.isatty()


def answer_piped_lines(keyboard: Keyboard) -> None:
    """Print a line of suggestions for each line of standard input."""
    for line in sys.stdin:
        print(" ".join(keyboard.suggest(line.rstrip("\r\n").removeprefix("\ufeff"))), flush=True)


def type_on(onnx: Path, preferences: Preferences, network: ModelSpec | None) -> None:
    """Type on a run's model until the person leaves. /train needs its `network`, unless that is the LSTM."""
    keyboard = preferences.keyboard(OnnxModel.load(onnx), keyboard_language(onnx.parent), onnx.parent)
    if not is_interactive():
        answer_piped_lines(keyboard)
        return
    weights = partial(load_weights, onnx.with_name(WEIGHTS), network.shapes if network else None)
    session = Session(keyboard, weights, shared_only=preferences.profile is None)
    session.network = network
    terminal = Terminal(session)
    if not (keyboard.dictionary or preferences.language):
        terminal.tell("This run names no language. For a dictionary, add --language en or another.")
    asyncio.run(terminal.run())
