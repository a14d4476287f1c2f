"""Start the REPL as one of a run's phones."""

import asyncio
import sys

from fedkeys.config import Config
from fedkeys.config.resolve import DEFAULT_RUN_ID, resolve_broker
from fedkeys.deployment.contributor import OwnPhone
from fedkeys.models.inference import OnnxModel
from fedkeys.models.weights import Weights
from fedkeys.recording.observer import Observer
from fedkeys.repl.session import Session
from fedkeys.repl.start import Preferences, answer_piped_lines, is_interactive
from fedkeys.repl.terminal import Terminal
from fedkeys.setup.brokers import running_broker
from fedkeys.setup.tasks import alongside


class FederatedRepl(Observer):
    def __init__(self, config: Config, preferences: Preferences, *, contribute: bool) -> None:
        self._preferences, self._contribute = preferences, contribute
        self._models: asyncio.Queue[Weights] = asyncio.Queue()
        broker = running_broker(resolve_broker(config))
        self._phone = OwnPhone(broker, config.run_id or DEFAULT_RUN_ID, self, self._models.put_nowait)
        self._terminal: Terminal | None = None
        self._last_note = ""

    def note(self, text: str) -> None:
        if text == self._last_note:
            return
        self._last_note = text
        if self._terminal:
            self._terminal.tell(text)
        else:
            print(text, file=sys.stderr)

    async def run(self) -> None:
        await alongside(self._type(), self._phone.run(contribute=self._contribute))

    async def _type(self) -> None:
        weights = await self._models.get()
        keyboard = self._preferences.keyboard(OnnxModel.from_weights(weights))
        if not is_interactive():
            answer_piped_lines(keyboard)
            return
        session = Session(keyboard, lambda: weights, shared_only=self._preferences.profile is None)
        session.phone, session.contributing = self._phone, self._contribute
        self._terminal = terminal = Terminal(session)

        async def take_new_models() -> None:
            nonlocal weights
            over = False
            while True:
                await asyncio.sleep(0.5)  # at most two a second, however fast the rounds are
                while not self._models.empty():
                    weights = self._models.get_nowait()
                    if self._models.empty():
                        keyboard.use_model(OnnxModel.from_weights(weights))
                if self._phone.finished.is_set() and not over:
                    terminal.tell("The run has finished. You can go on typing with its last model.")
                over = self._phone.finished.is_set()
                terminal.refresh()

        await alongside(terminal.run(), take_new_models())
