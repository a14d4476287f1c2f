"""Start the REPL as one of a run's phones."""

import asyncio
import secrets
import shutil
import sys
import textwrap
from collections.abc import Iterator
from contextlib import contextmanager

from filelock import FileLock, Timeout
from platformdirs import user_data_path

from fedkeys.broker.protocol.topics import NAME_RULE, is_name
from fedkeys.config import Config
from fedkeys.config.defaults import DEFAULT_RUN_ID
from fedkeys.config.resolve import resolve_broker
from fedkeys.deployment.contributor import OwnPhone
from fedkeys.device_sim.training.own_code import OwnCode
from fedkeys.errors import InputError, trying_to
from fedkeys.files import read_text, replacing
from fedkeys.models.inference import OnnxModel
from fedkeys.models.weights import Weights
from fedkeys.recording.observer import Observer
from fedkeys.repl.session import Session
from fedkeys.repl.start import Preferences, answer_piped_lines, is_interactive
from fedkeys.repl.terminal import Terminal
from fedkeys.setup.brokers import running_broker
from fedkeys.setup.tasks import alongside

_WIDEST = 100


@contextmanager
def keyboard_name(username: str | None, *, contribute: bool) -> Iterator[str]:
    """Give the keyboard's name as a phone. A contributor keeps one, or a private run would count its owner anew."""
    if username is not None and not is_name(username):
        raise InputError(f"A phone's --username must be {NAME_RULE}.")
    new_name = f"keyboard-{secrets.token_hex(4)}"
    if username or not contribute:
        yield username or new_name  # a broker's ACL knows a phone by its login
        return
    path = user_data_path("fedkeys", appauthor=False) / "phone" / "name"
    with trying_to(f"keep this keyboard's name in {path}"):
        path.parent.mkdir(0o700, parents=True, exist_ok=True)
        try:
            held = FileLock(path.with_suffix(".lock"), timeout=0).acquire()
        except Timeout:
            raise InputError(
                "Another keyboard of yours is contributing. Leave it, or give this one's owner a --username."
            ) from None
        if not path.exists():
            with replacing(path) as file:
                file.write_text(new_name)
    with held:
        if not is_name(name := read_text(path).strip()):
            raise InputError(f"{path} must hold this keyboard's name: {NAME_RULE}.")
        yield name


class FederatedRepl(Observer):
    def __init__(
        self, config: Config, name: str, preferences: Preferences, code: OwnCode, *, contribute: bool, min_cohort: int
    ) -> None:
        self._preferences, self._contribute = preferences, contribute
        self._network = code.network_for(code.network)
        self._models: asyncio.Queue[Weights] = asyncio.Queue()
        broker = running_broker(resolve_broker(config))
        run_id = config.run_id or DEFAULT_RUN_ID
        self._phone = OwnPhone(
            broker, run_id, name, self, self._models.put_nowait, self._terms_changed, min_cohort, code
        )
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
