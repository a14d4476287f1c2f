"""The REPL's screen and keys."""

import asyncio
import os
import time
from collections.abc import Callable
from functools import partial
from itertools import accumulate
from typing import TYPE_CHECKING, NamedTuple

from prompt_toolkit.application import Application
from prompt_toolkit.buffer import Buffer
from prompt_toolkit.data_structures import Point
from prompt_toolkit.document import Document
from prompt_toolkit.filters import Condition
from prompt_toolkit.formatted_text import StyleAndTextTuples
from prompt_toolkit.key_binding import KeyBindings, KeyPressEvent
from prompt_toolkit.keys import Keys
from prompt_toolkit.layout import (
    BufferControl,
    ConditionalContainer,
    FormattedTextControl,
    HSplit,
    Layout,
    UIContent,
    Window,
)
from prompt_toolkit.styles import Style

from fedkeys.errors import InputError
from fedkeys.keyboard.strip import SLOTS, Suggestion
from fedkeys.repl.editing import Correction, Line
from fedkeys.repl.session import COMMANDS, Session
from fedkeys.setup.tasks import alongside
from fedkeys.view.formats import printable

if TYPE_CHECKING:
    from fedkeys.deployment.contributor import OwnPhone

_SLOT_KEYS = {"tab": "Tab", "c-n": "Ctrl-N", "c-t": "Ctrl-T"}
_CHAR_NAMES = {" ": "space", "\n": "enter"}
_STYLE = Style.from_dict(
    {"dim": "ansibrightblack", "word": "bold", "own": "bold ansigreen", "reply": "ansicyan", "status": "reverse"}
)
_SHOWN_CHARS = 600


class _Offer(NamedTuple):
    words: list[Suggestion]
    emoji: list[str]
    next_chars: list[tuple[str, float]]


class _LineControl(BufferControl):
    """Draws only the text around the cursor, so that a key costs no more in a long line."""

    def __init__(self, buffer: Buffer, ghost: Callable[[], str]) -> None:
        super().__init__(buffer)
        self._ghost = ghost

    def create_content(self, width: int, height: int, preview_search: bool = False) -> UIContent:
        text, cursor = self.buffer.text, self.buffer.cursor_position
        start = max(0, cursor // _SHOWN_CHARS - 1) * _SHOWN_CHARS
        prompt, shown = "… " if start else "> ", text[start : cursor + _SHOWN_CHARS]
        line: StyleAndTextTuples = [("class:dim", prompt), ("", shown), ("class:dim", f"{self._ghost()} ")]
        return UIContent(lambda _: line, 1, Point(len(prompt) + cursor - start, 0))


class Terminal:
    """Passes keys to the editor and lines to the session, and draws what they give."""

    def __init__(self, session: Session) -> None:
        # The layout doesn't need the cursor's position, and some terminals never answer.
        os.environ.setdefault("PROMPT_TOOLKIT_NO_CPR", "1")
        self._session, self._editor = session, session.editor
        self._buffer = Buffer(multiline=False, on_text_changed=self._count_key)
        self._transcript: list[tuple[str, str]] = []
        self._entered: asyncio.Queue[str] = asyncio.Queue()
        self._busy = False
        self._history, self._recalled = [""], 0  # the last is the line being typed
        self._corrections: list[Correction] = []
        self._length = self._keys = self._keys_before_word = 0  # of the line being typed
        self._chars_entered = self._keys_saved = 0
        self._answered: tuple[Line, _Offer] | None = None
        self._latency = 0.0
        line = _LineControl(self._buffer, self._ghost)
        text = partial(FormattedTextControl, show_cursor=False)
        windows = [
            Window(text(self._transcript_text), wrap_lines=True, dont_extend_height=True),
            Window(line, wrap_lines=True, dont_extend_height=True),
            Window(text(self._strip), wrap_lines=True, dont_extend_height=True),
            Window(text(self._next_chars), height=1),
            ConditionalContainer(Window(text(self._corrected), height=1), Condition(lambda: bool(self._corrections))),
            Window(text(self._status), style="class:status", wrap_lines=True, dont_extend_height=True),
        ]
        self._app: Application[None] = Application(Layout(HSplit(windows), line), _STYLE, key_bindings=self._bindings())

    async def run(self) -> None:
        await alongside(self._until_left(), self._obey_lines())

    async def _until_left(self) -> None:
        await self._app.run_async(handle_sigint=True)
        await self._entered.join()  # lines typed just before leaving are still learned

    def tell(self, text: str, style: str = "class:reply") -> None:
        """Add lines to the transcript."""
        self._transcript += [(style, printable(line)) for line in text.splitlines()]
        self.refresh()

    def refresh(self) -> None:
        """Draw the screen again, for when the keyboard has changed and the line has not."""
        self._answered = None
        self._app.invalidate()

    # Keys

    def _bindings(self) -> KeyBindings:
        keys = KeyBindings()
        for slot, key in enumerate([*_SLOT_KEYS, "c-o"]):
            keys.add(key)(partial(self._take, slot))
        keys.add("right", filter=Condition(lambda: not self._line.after))(partial(self._take, 0))
        keys.add(Keys.Any, save_before=lambda event: not event.is_repeat)(self._type)
        keys.add("backspace")(self._backspace)
        keys.add("up")(partial(self._recall, -1))
        keys.add("down")(partial(self._recall, 1))
        keys.add(Keys.BracketedPaste)(self._paste)
        keys.add("enter")(self._enter)
        keys.add("c-c")(lambda _: self._show(Line("")) if self._buffer.text else self._app.exit())
        keys.add("c-d", filter=Condition(lambda: not self._buffer.text))(lambda _: self._app.exit())
        return keys

    @property
    def _line(self) -> Line:
        return Line(self._buffer.document.text_before_cursor, self._buffer.document.text_after_cursor)

    def _show(self, line: Line, keys: int | None = None) -> None:
        """Put a line in the buffer. That counts as one key, however much it changes."""
        keys = self._keys + 1 if keys is None else keys
        self._buffer.document = Document(line.before + line.after, len(line.before))
        self._keys = keys if self._buffer.text else 0

    def _count_key(self, buffer: Buffer) -> None:
        self._keys += max(1, len(buffer.text) - self._length)  # pasting saves nothing
        self._length = len(buffer.text)
        self._corrections = [each for each in self._corrections if each.meant in buffer.text]

    def _edit(self, edit: Callable[[Line], Line], keys: int | None = None) -> None:
        try:
            self._show(edit(self._line), keys)
        except InputError as error:
            self._fail(error)
        if correction := self._editor.last(self._line).correction:
            self._corrections.append(correction)

    def _type(self, event: KeyPressEvent) -> None:
        if self._busy:  # /train has the keyboard to itself
            self._buffer.insert_text(event.data)
        else:
            self._edit(partial(self._editor.type, key=event.data))

    def _take(self, slot: int, _: KeyPressEvent) -> None:
        offer = self._answer()
        for word in offer.emoji[:1] if slot == SLOTS else [each.word for each in offer.words[slot : slot + 1]]:
            self._keys_before_word = self._keys
            self._edit(partial(self._editor.take, word=word))

    def _backspace(self, _: KeyPressEvent) -> None:
        last = self._editor.last(self._line)
        keys = self._keys_before_word if last.took_word else None
        if last.correction:
            del self._corrections[-1:]
        if last.undone and not self._buffer.text:  # Enter made the correction
            self._entered.put_nowait("")
            keys = len("".join(last.undone))
        self._edit(self._editor.backspace, keys)

    def _recall(self, step: int, _: KeyPressEvent) -> None:
        if 0 <= self._recalled + step < len(self._history):
            if self._recalled == len(self._history) - 1:
                self._history[-1] = self._buffer.text
            self._recalled += step
            self._show(Line(self._history[self._recalled]), len(self._history[self._recalled]))

    def _paste(self, event: KeyPressEvent) -> None:
        self._buffer.insert_text(" ".join(event.data.replace("\t", " ").splitlines()))

    def _enter(self, _: KeyPressEvent) -> None:
        self._edit(self._send)

    def _send(self, typed: Line) -> Line:
        line = (self._buffer.text if self._busy or self._session.asking else self._editor.send(typed)).strip()
        if line.split(maxsplit=1)[:1] == ["/quit"]:
            self._app.exit()
        elif line:
            self._entered.put_nowait(line)
            self._history[-1:] = [line, ""]
            if not line.startswith("/"):
                self._chars_entered += len(self._buffer.text)
                self._keys_saved += self._saved_on_this_line
        self._recalled = len(self._history) - 1
        return Line("")

    def _fail(self, error: InputError) -> None:
        if not self._busy:
            self._busy = True
            self._app.exit(exception=error)

    async def _obey_lines(self) -> None:
        while True:
            line = await self._entered.get()
            self.tell(f"> {line[:_SHOWN_CHARS]}{'…' * (len(line) > _SHOWN_CHARS)}" if line else "", "")
            self._busy = True
            try:
                self.tell(await self._session.enter(line))
            finally:
                self._busy = False
                self._entered.task_done()

    # The screen

    def _answer(self) -> _Offer:
        line = self._line
        if line.before.startswith("/"):
            return _Offer([Suggestion(name, 1.0, False) for name in self._commands()], [], [])
        if self._busy or self._session.asking:
            return _Offer([], [], [])
        if self._answered is None or self._answered[0] != line:
            started = time.perf_counter()
            try:
                self._answered = (line, self._offer(line))
            except InputError as error:
                self._fail(error)
                return _Offer([], [], [])
            self._latency = time.perf_counter() - started
        return self._answered[1]

    def _offer(self, line: Line) -> _Offer:
        keyboard = self._session.keyboard
        emoji = keyboard.emoji(line.to_end_of_word)
        if line.search and emoji:
            return _Offer([Suggestion(each, 1.0, False) for each in emoji], [], [])
        words = keyboard.suggestions(line.to_end_of_word)
        words = [each._replace(word=self._editor.offered(line, each.word)) for each in words]
        return _Offer(words, emoji, keyboard.next_chars(line.before))

    def _commands(self) -> list[str]:
        text = self._line.to_end_of_word
        return [name for name in COMMANDS if text.startswith("/") and name.startswith(text[1:])]

    @property
    def _saved_on_this_line(self) -> int:
        return max(0, self._length - self._keys)

    def _transcript_text(self) -> StyleAndTextTuples:
        rows, columns = self._app.output.get_size()
        heights = accumulate(1 + max(0, len(text) - 1) // columns for _, text in reversed(self._transcript))
        shown = self._transcript[-max(1, sum(height <= rows - 9 for height in heights)) :]
        return [(style, text + "\n" * (index < len(shown) - 1)) for index, (style, text) in enumerate(shown)]

    def _ghost(self) -> str:
        words = self._answer().words
        return self._line.ghost(words[0].word) if words and not self._app.is_done else ""

    def _strip(self) -> StyleAndTextTuples:
        strip: StyleAndTextTuples = [("class:dim", "  training…")] if self._busy else []
        for key, (word, _, personal) in zip(_SLOT_KEYS.values(), self._answer().words, strict=False):
            style, shown = ("class:own", f"{word}*") if personal else ("class:word", word)
            strip += [("class:dim", f"  {key} "), (style, f"{shown:<12}")]
        for emoji in self._answer().emoji[:1]:
            strip += [("class:dim", "  Ctrl-O "), ("class:word", emoji)]
        return strip

    def _next_chars(self) -> StyleAndTextTuples:
        if commands := self._commands():
            return [("class:dim", "  " + (" ".join(commands) if commands[1:] else COMMANDS[commands[0]].does))]
        chars = "   ".join(f"{_CHAR_NAMES.get(char, char)} {chance:.0%}" for char, chance in self._answer().next_chars)
        return [("class:dim", f"  next: {chars}" if chars else "")]

    def _corrected(self) -> StyleAndTextTuples:
        changes = ", ".join(f"{typed} → {meant}" for typed, meant, _ in self._corrections[-2:])
        undo = " (Backspace undoes it)" if self._editor.last(self._line).correction else ""
        return [("class:dim", "  corrected: "), ("class:reply", changes), ("class:dim", undo)]

    def _status(self) -> str:
        session, phone = self._session, self._session.phone
        saved, chars = self._keys_saved + self._saved_on_this_line, self._chars_entered + self._length
        mode = "incognito" if session.incognito else "shared only" if session.shared_only else "learning"
        facts = [f"{saved} keys saved ({saved / max(chars, 1):.0%})", f"{1000 * self._latency:.1f} ms", mode]
        facts += [] if session.keyboard.dictionary else ["no dictionary"]
        facts += [] if self._editor.automatic else ["no autocorrect"]
        facts.append("/help")
        federation, sending = [], []
        if phone and phone.model:
            federation.append(f"model of round {phone.model.version}")
        if phone and session.contributing:
            federation.append("masked" if phone.masked else "not masked")
            sending.append(_sending(phone, incognito=session.incognito))
        if phone and phone.averaged_in:
            federation.append(f"your report was averaged in round {phone.averaged_in}")
        return "\n".join(" " + " · ".join(row) for row in (facts, federation, sending) if row)


def _sending(phone: "OwnPhone", *, incognito: bool) -> str:
    """Say why nothing is being sent, or how far the waiting lines have come."""
    if count := phone.lines_waiting:
        return f"{count} line{'s' * (count != 1)} to send: {phone.hindrance or phone.awaited}"
    return f"nothing to send: {phone.hindrance or ('you are incognito' if incognito else 'enter a line')}"
