"""What keys do to a line, as on a phone: taking a word, autocorrect, sentence capitals, and undoing each."""

import re
from collections.abc import Callable
from typing import NamedTuple

from fedkeys.models.words import WORD, capitalised, folded, opens_sentence, split_last_word, wants_a_space

_HUGS_ITS_WORD = tuple(",.!?):;")
_ENDS_A_WORD = (*_HUGS_ITS_WORD, " ", '"', "”")
_ADDRESS = re.compile(r"\w[.:]\w|:/|[@_]")


class Line(NamedTuple):
    """The text on either side of the cursor."""

    before: str
    after: str = ""

    @property
    def to_end_of_word(self) -> str:
        """The text up to the end of the word that the cursor is in."""
        start, typed = split_last_word(self.before)
        whole = WORD.match(typed + self.after) if typed else None
        return start + whole[0] if whole and whole.end() > len(typed) else self.before

    def adding(self, text: str) -> "Line":
        """Insert text at the cursor."""
        return Line(self.before + text, self.after)

    def taking(self, word: str) -> "Line":
        """Replace the whole word that the cursor is in, and move past a space."""
        start = split_last_word(self.before + " " * wants_a_space(self.before))[0]
        rest = self.after[len(self.to_end_of_word) - len(self.before) :]
        if rest.startswith(_HUGS_ITS_WORD):
            return Line(start + word, rest)
        return Line(f"{start}{word} ", rest.removeprefix(" "))

    def ghost(self, word: str) -> str:
        """Give what to show in grey after the end of the line."""
        if self.after:
            return ""
        taken = self.taking(word).before.rstrip()
        return taken[len(self.before) :] if taken.startswith(self.before) else f" → {word}"


class Correction(NamedTuple):
    typed: str
    meant: str


class Edit(NamedTuple):
    """What a key left. It matters to the next key only while the line is still the same."""

    line: Line
    undone: Line | None = None
    """What Backspace brings back, where it does more than delete a character."""
    took_word: bool = False
    owes_space: bool = False
    """A mark took back a word's space, so the next word gets one."""
    correction: Correction | None = None
    declined_capital: str = ""
    """The letter whose automatic capital was just deleted."""


class Editor:
    """Works out the line that each key leaves."""

    def __init__(self, correct: Callable[[str], str]) -> None:
        self._correct = correct
        self.automatic = True
        """Whether words are corrected, and sentences get their capitals."""
        self.spared: dict[str, str] = {}
        """The words whose correction was undone, by their folded form."""
        self._last = Edit(Line(""))
        self._capitalised: str | None = None  # the text up to and with the last automatic capital

    def last(self, line: Line) -> Edit:
        """Give the edit that led to this line."""
        return self._last if self._last.line == line else Edit(line)

    def offered(self, line: Line, word: str) -> str:
        """Write a suggestion as it would be taken: at the start of a sentence, with a capital."""
        opening = self.automatic and opens_sentence(line.before + " " * wants_a_space(line.before))
        return capitalised(word) if opening else word

    def take(self, line: Line, word: str) -> Line:
        """Take a suggestion."""
        self._last = Edit(line.taking(word), undone=line, took_word=True)
        return self._last.line

    def type(self, line: Line, key: str) -> Line:
        """Type a character."""
        last = self.last(line)
        if last.took_word and key == " ":
            self._last = Edit(Line(line.before.removesuffix(" ") + " ", line.after))
        elif line.before.startswith("/"):
            self._last = Edit(line.adding(key))
        elif (last.took_word or last.owes_space) and key in _HUGS_ITS_WORD:
            self._last = _hugging(last, key)
        elif last.owes_space and key.isalnum():
            self._last = self._letter(Edit(line.adding(" ")), key)._replace(undone=line)
        elif key in _ENDS_A_WORD:
            self._last = self._ending_word(line, key)
        else:
            self._last = self._letter(last, key)
        return self._last.line

    def backspace(self, line: Line) -> Line:
        """Undo what the keyboard just did by itself, or else delete a character."""
        last = self.last(line)
        if last.correction and last.undone:
            start, word = split_last_word(last.undone.before)
            self.spared[folded(word)] = word.lower() if opens_sentence(start) else word
        declined = line.before[-1].lower() if line.before == self._capitalised else ""
        self._last = Edit(last.undone or Line(line.before[:-1], line.after), declined_capital=declined)
        return self._last.line

    def _ending_word(self, line: Line, key: str) -> Edit:
        start, typed = split_last_word(line.before)
        whole = typed and line.to_end_of_word == line.before
        wanted = self.automatic and whole and folded(typed) not in self.spared
        corrected = self._correct(line.before) if wanted else line.before
        if corrected == line.before:
            return Edit(line.adding(key))
        return Edit(Line(corrected + key, line.after), line, correction=Correction(typed, corrected[len(start) :]))

    def _letter(self, last: Edit, key: str) -> Edit:
        line = last.line
        if self.automatic and key.islower() and key != last.declined_capital and opens_sentence(line.before):
            self._capitalised = line.before + capitalised(key)
            return Edit(line.adding(capitalised(key)))
        # Only this key shows that a word was the start of an address or of code, which must stand as it was typed.
        if last.correction and last.undone and _ADDRESS.search(line.before[-2:] + key):
            line = last.undone.adding(line.before[-1])
        before, capital = line.before + key, self._capitalised
        if capital and before.startswith(capital):
            rest = before[len(capital) - 1 :]
            if " " not in rest and _ADDRESS.search(rest):
                before = capital[:-1] + rest[0].lower() + rest[1:]
        return Edit(Line(before, line.after))


def _hugging(last: Edit, mark: str) -> Edit:
    """Put a mark straight after the word that was taken."""
    before, after = last.line
    if last.owes_space and before[-1] + mark in (":)", ";)") and before[-2].isalpha():  # an emoticon stands apart
        return Edit(Line(f"{before[:-1]} {before[-1]}{mark}", after), owes_space=True)
    after = f" {after}" if after and before.endswith(" ") else after
    return Edit(Line(before.removesuffix(" ") + mark, after), owes_space=True)
