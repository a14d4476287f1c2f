"""Start the REPL on a model from disk, or answer piped lines."""

import asyncio
import sys
from dataclasses import dataclass
from pathlib import Path

from fedkeys.device_sim.keyboard.predictor import Predictor
from fedkeys.device_sim.keyboard.profile import DATABASE
from fedkeys.models.files import WEIGHTS, keyboard_file
from fedkeys.models.inference import OnnxModel
from fedkeys.models.weights import load_weights
from fedkeys.repl.session import Session
from fedkeys.repl.terminal import Terminal


@dataclass(frozen=True)
class Preferences:
    profile: Path | None
    """None: the shared model only."""
    filter_obscenities: bool

    def keyboard(self, model: OnnxModel) -> Predictor:
        # Piped lines aren't the owner's typing: they read a profile, but never start one.
        usable = self.profile and (is_interactive() or (self.profile / DATABASE).exists())
        return Predictor(model, self.profile if usable else None, filter_obscenities=self.filter_obscenities)


def is_interactive() -> bool:
    return sys.stdin.isatty() and sys.stdout.isatty()


def answer_piped_lines(keyboard: Predictor) -> None:
    for line in sys.stdin:
        print(" ".join(keyboard.suggest(line.rstrip("\r\n").removeprefix("\ufeff"))), flush=True)


def type_on(run: Path, preferences: Preferences) -> None:
    onnx = keyboard_file(run)
    keyboard = preferences.keyboard(OnnxModel.load(onnx))
    if not is_interactive():
        answer_piped_lines(keyboard)
        return
    session = Session(keyboard, lambda: load_weights(onnx.with_name(WEIGHTS)), shared_only=preferences.profile is None)
    asyncio.run(Terminal(session).run())
