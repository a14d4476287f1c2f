"""Start the REPL as one of a run's phones."""

import asyncio
import shutil
import sys
import textwrap

from fedkeys.config import Config
from fedkeys.config.resolve import DEFAULT_RUN_ID, resolve_broker
from fedkeys.deployment.contributor import OwnPhone
from fedkeys.device_sim.training.own_code import OwnCode
from fedkeys.models.inference import OnnxModel
from fedkeys.models.weights import Weights
from fedkeys.recording.observer import Observer
from fedkeys.repl.session import Session
from fedkeys.repl.start import Preferences, answer_piped_lines, is_interactive
from fedkeys.repl.terminal import Terminal
from fedkeys.setup.brokers import running_broker
from fedkeys.setup.tasks import alongside

_WIDEST = 100


class FederatedRepl(Observer):
    def __init__(
        self, config: Config, preferences: Preferences, code: OwnCode, *, contribute: bool, min_cohort: int
    ) -> None:
        self._preferences, self._contribute = preferences, contribute
        self._network = code.network_for(code.network)
        self._models: asyncio.Queue[Weights] = asyncio.Queue()
        broker = running_broker(resolve_broker(config))
        run_id = config.run_id or DEFAULT_RUN_ID
        self._phone = OwnPhone(broker, run_id, self, self._models.put_nowait, self._terms_changed, min_cohort, code)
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

    def _terms_changed(self, withdrawn: int) -> None:
        lines = f" Unsent lines stay here ({withdrawn})." if withdrawn else ""
        self._disclose(f"The run's terms have changed.{lines} From now on:")

    def _disclose(self, heading: str) -> None:
        if self._terminal and self._contribute:
            self._terminal.tell(heading)
            width = min(shutil.get_terminal_size().columns, _WIDEST) - 1
            for label, text in self._phone.disclosure.items():
                lines = textwrap.wrap(text, max(width - 9, 20), break_on_hyphens=False)
                self._terminal.tell(f"  {label:<7}" + f"\n{'':<9}".join(lines))

    async def run(self) -> None:
        await alongside(self._type(), self._phone.run(contribute=self._contribute))

    def _exported(self, weights: Weights) -> OnnxModel:
        return OnnxModel(self._network.export(weights)) if self._network else OnnxModel.from_weights(weights)

    async def _type(self) -> None:
        weights = await self._models.get()
        keyboard = self._preferences.keyboard(self._exported(weights), self._phone.language)
        if not is_interactive():
            answer_piped_lines(keyboard)
            return
        session = Session(keyboard, lambda: weights, shared_only=self._preferences.profile is None)
        session.phone, session.contributing, session.network = self._phone, self._contribute, self._network
        self._terminal = terminal = Terminal(session)
        self._disclose("You are contributing to a shared model:")

        async def take_new_models() -> None:
            nonlocal weights
            over = False
            while True:
                await asyncio.sleep(0.5)  # at most two a second, however fast the rounds are
                while not self._models.empty():
                    weights = self._models.get_nowait()
                    if self._models.empty():
                        keyboard.use_model(self._exported(weights))
                if self._phone.finished.is_set() and not over:
                    terminal.tell("The run has finished. You can go on typing with its last model.")
                over = self._phone.finished.is_set()
                terminal.refresh()

        await alongside(terminal.run(), take_new_models())
