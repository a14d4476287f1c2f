"""What entering a line does: learn it, or obey it if it is a command."""

import asyncio
from collections.abc import Awaitable, Callable
from typing import TYPE_CHECKING

from fedkeys.device_sim.keyboard.fine_tuning import fine_tune
from fedkeys.device_sim.keyboard.predictor import Predictor
from fedkeys.errors import InputError, RunError
from fedkeys.models.weights import Weights

if TYPE_CHECKING:
    from fedkeys.deployment.contributor import OwnPhone

HELP = """\
Tab, Ctrl-N, Ctrl-T  take the first, second or third word; backspace undoes it
Enter                end the message, and learn from it; * marks your own words
/train               fine-tune the network on your lines, if that makes it better
/forget WORD         never offer or learn this word again
/incognito           stop learning, or start again
/filter              offer obscenities, or stop again
/reset               wipe the profile
/help                show this
Ctrl-C               clear the line; on an empty one, leave
/quit, Ctrl-D        leave"""


class Session:
    def __init__(self, keyboard: Predictor, weights: Callable[[], Weights], *, shared_only: bool) -> None:
        """`weights` gives the shared model's, which only /train needs."""
        self.keyboard, self.weights, self.shared_only = keyboard, weights, shared_only
        self.incognito = False
        self.phone: OwnPhone | None = None
        self.contributing = False

    async def enter(self, line: str) -> str:
        """Returns what to tell the person."""
        commands: dict[str, Callable[[list[str]], Awaitable[str]]] = {
            "/help": self._help,
            "/train": self._train,
            "/forget": self._forget,
            "/incognito": self._incognito,
            "/filter": self._filter,
            "/reset": self._reset,
        }
        try:
            if not line.startswith("/"):
                return self._learn(line)
            name, *words = line.split()
            if name not in commands:
                return f"There is no command {name}. /help lists them."
            if words and name != "/forget":  # "/reset WORD" mustn't wipe everything
                return f"{name} takes nothing after it, so nothing was done."
            if self.shared_only and name in ("/train", "/forget", "/reset"):
                return f"With --shared-only there is no profile to {name[1:]}."
            return await commands[name](words)
        except (InputError, RunError) as error:
            return str(error)

    def _learn(self, line: str) -> str:
        if self.incognito:
            return ""
        kept = self.keyboard.without_secrets(line) if self.shared_only else self.keyboard.learn(line)
        if self.phone and self.contributing:
            self.phone.offer(kept)
        return ""

    async def _help(self, _: list[str]) -> str:
        return HELP

    async def _train(self, _: list[str]) -> str:
        result = await asyncio.to_thread(fine_tune, self.keyboard, self.weights())
        scores = f"{result.before.bits_per_char:.3f} to {result.after.bits_per_char:.3f} bits a character"
        return f"Kept: your newest lines went from {scores}." if result.kept else f"Not kept: no better ({scores})."

    async def _forget(self, words: list[str]) -> str:
        if not words:
            return "Name the word: /forget WORD"
        self.keyboard.forget(*words)
        if self.phone:
            self.phone.withdraw()
        return "Forgotten, for good."

    async def _incognito(self, _: list[str]) -> str:
        self.incognito = not self.incognito
        return "Incognito: nothing is learned." if self.incognito else "Learning again."

    async def _filter(self, _: list[str]) -> str:
        self.keyboard.filter_obscenities = not self.keyboard.filter_obscenities
        return f"The filter is {'on' if self.keyboard.filter_obscenities else 'off'}."

    async def _reset(self, _: list[str]) -> str:
        self.keyboard.reset()
        if self.phone:
            self.phone.withdraw()
        return "The profile is wiped."
