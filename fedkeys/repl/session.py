"""What entering a line does: learn it, or obey it if it is a command."""

import asyncio
from collections.abc import Awaitable, Callable
from typing import TYPE_CHECKING, NamedTuple

from fedkeys.device_sim.training.model_spec import ModelSpec
from fedkeys.errors import InputError, RunError
from fedkeys.keyboard import Keyboard
from fedkeys.models.weights import Weights
from fedkeys.models.words import WORD, folded
from fedkeys.repl.editing import Editor
from fedkeys.repl.fine_tuning import fine_tune

if TYPE_CHECKING:
    from fedkeys.deployment.contributor import OwnPhone


class Command(NamedTuple):
    does: str
    takes_words: bool = False
    needs_profile: bool = False


COMMANDS = {
    "help": Command("show this"),
    "words": Command("list your own words", needs_profile=True),
    "add": Command("make this word yours: it is offered, and never corrected", takes_words=True, needs_profile=True),
    "forget": Command("erase any text; a word is never offered or learned again", takes_words=True, needs_profile=True),
    "autocorrect": Command("stop correcting words and capitals, or start again"),
    "incognito": Command("stop learning, or start again"),
    "filter": Command("offer obscenities, or stop again"),
    "train": Command("fine-tune the network on your lines, if that makes it better", needs_profile=True),
    "reset": Command("wipe the profile, after asking", needs_profile=True),
    "quit": Command("leave, as does Ctrl-C or Ctrl-D on an empty line"),
}
_KEYS = {
    "Tab Ctrl-N Ctrl-T": "take the first, second or third word; Right takes the first",
    "Ctrl-O": "take the emoji; :piz finds one by its name",
    "Backspace": "undo that, or a correction, which teaches it your word",
    "Enter": "end the message and learn it; * marks your own words",
    "Up Down": "recall an earlier line",
}
_LEARN_FROM = "To teach it your words from a chat export: fedkeys type --learn-from chat.zip"
_PARTLY_SECRET = "Part of that line may be a secret or an address. The rest was learned."
_WORDS_LISTED = 100
_LONGEST_MESSAGE = 10_000


class Session:
    """One person's time at the keyboard."""

    def __init__(self, keyboard: Keyboard, weights: Callable[[], Weights], *, shared_only: bool) -> None:
        """`weights` gives the shared model's, which only /train needs."""
        self.keyboard, self.weights, self.shared_only = keyboard, weights, shared_only
        self.editor, switches = Editor(keyboard), keyboard.profile.switches()
        self.editor.automatic, self.incognito = switches.get("autocorrect", True), switches.get("incognito", False)
        self.asking = False
        """Whether the next line answers the question that /reset asked."""
        self.phone: OwnPhone | None = None
        self.contributing = False
        self.network: ModelSpec | None = None
        """What /train trains, unless that is the built-in LSTM."""

    async def enter(self, line: str) -> str:
        """Learn or obey a line, and give what to tell the person. An empty one takes back the last message."""
        asked, self.asking = self.asking, False
        answer = line.lower().rstrip(".!")
        try:
            if not line:
                self.keyboard.unlearn()
                return "Taken back."
            if asked and answer in ("y", "yes"):
                return self._wipe()
            if asked and answer in ("n", "no"):
                return "Nothing was wiped."
            reply = await self._obey(*line.split()) if line.startswith("/") else self._learn(line)
        except (InputError, RunError) as error:
            reply = str(error)
        return "Nothing was wiped.\n" * asked + reply

    async def _obey(self, name: str, *words: str) -> str:
        if not (command := COMMANDS.get(name[1:])):
            return f"There is no command {name}. /help lists them."
        if words and not command.takes_words:  # "/reset WORD" mustn't wipe everything
            return f"{name} takes nothing after it, so nothing was done."
        if command.takes_words and not words:
            return f"Name the word: {name} WORD"
        if command.needs_profile and self.shared_only:
            return f"{name} needs a profile, and --shared-only uses none."
        method: Callable[..., Awaitable[str]] = getattr(self, f"_{name[1:]}")
        return await method(*words)

    def _learn(self, line: str) -> str:
        if self.incognito or len(line) > _LONGEST_MESSAGE:
            self.keyboard.without_secrets(line[-_LONGEST_MESSAGE:])  # it may announce a secret on the next line
            return "" if self.incognito else "That line is too long to have been typed, and was not learned."
        kept, had_secret = self.keyboard.without_secrets(line) if self.shared_only else self.keyboard.learn(line)
        if self.phone and self.contributing:
            self.phone.offer(kept)
        if self.shared_only and not self.contributing:
            return ""
        replies = []
        if had_secret:
            replies.append(
                _PARTLY_SECRET if kept else "That line may hold a secret, or follows one. It was not learned."
            )
        # Only now is it known that a word was meant, and isn't a secret.
        taught = [self.editor.spared.pop(folded(word), "") for word in WORD.findall(" ".join(kept))]
        if not self.shared_only and (taught := list(filter(None, taught))):
            replies.append(self._add_words(taught))
        return "\n".join(replies)

    def _add_words(self, words: list[str]) -> str:
        self.keyboard.add(*words)
        return f"Added to your words: {', '.join(words)}. /forget takes a word out."

    def _wipe(self) -> str:
        self.keyboard.reset()
        self.editor.spared.clear()
        if self.phone:
            self.phone.withdraw()
        return "The profile is wiped."

    # A method for each of the COMMANDS but /quit, which the terminal obeys at once.

    async def _help(self) -> str:
        commands = {f"/{name}" + " WORD" * each.takes_words: each.does for name, each in COMMANDS.items()}
        return "\n".join([*(f"{name:<18}{does}" for name, does in (_KEYS | commands).items()), _LEARN_FROM])

    async def _words(self) -> str:
        words = self.keyboard.own_words()
        if not words:
            return f"You have no words of your own yet. Type one twice, or /add it.\n{_LEARN_FROM}"
        more = f", and {len(words) - _WORDS_LISTED:,} more" * (len(words) > _WORDS_LISTED)
        return f"Your words: {', '.join(words[:_WORDS_LISTED])}{more}."

    async def _add(self, *words: str) -> str:
        return self._add_words(list(words))

    async def _forget(self, *words: str) -> str:
        erased = self.keyboard.forget(*words)
        if self.phone:
            self.phone.withdraw()
        covered = folded(" ".join(erased)).split()
        never_typed = [word for word in words if folded(word) not in covered]
        return f"Forgotten, for good: {', '.join(erased + never_typed)}. /add brings a word back."

    async def _autocorrect(self) -> str:
        self.editor.automatic = not self.editor.automatic
        self.keyboard.profile.switch("autocorrect", self.editor.automatic)
        return f"Autocorrect and sentence capitals are {'on' if self.editor.automatic else 'off'}."

    async def _incognito(self) -> str:
        self.incognito = not self.incognito
        self.keyboard.profile.switch("incognito", self.incognito)
        return "Incognito: nothing is learned." if self.incognito else "Learning again."

    async def _filter(self) -> str:
        self.keyboard.filter_obscenities = not self.keyboard.filter_obscenities
        self.keyboard.profile.switch("filter", self.keyboard.filter_obscenities)
        return f"The filter is {'on' if self.keyboard.filter_obscenities else 'off'}."

    async def _train(self) -> str:
        result = await asyncio.to_thread(fine_tune, self.keyboard, self.weights(), self.network)
        scores = f"{result.before.bits_per_char:.3f} to {result.after.bits_per_char:.3f} bits a character"
        return f"Kept: your newest lines went from {scores}." if result.kept else f"Not kept: no better ({scores})."

    async def _reset(self) -> str:
        lines, self.asking = len(self.keyboard.profile.messages()), True
        return f"Wipe your {lines:,} line{'s' * (lines != 1)} and all your words? It can't be undone. Type yes or no."
