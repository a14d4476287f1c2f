"""What keys do to a line, as on a phone: taking a word, autocorrect, sentence capitals, and undoing each."""

import re
from typing import NamedTuple

from fedkeys.keyboard import Keyboard
from fedkeys.keyboard.emoji import SEARCH
from fedkeys.models.words import (
    EMOJI,
    LONGEST_WORD,
    WORD,
    capitalised,
    folded,
    in_lower_case,
    split_last_word,
    wants_a_space,
)

_HUGS_ITS_WORD = tuple(",.!?):;…")
_ENDS_A_WORD = (*_HUGS_ITS_WORD, " ", '"', "”")
_ADDRESS = re.compile(r"\w[.:]\w|:/|[@_]")
# What shows that a colon was punctuation: a space, or a word, which D and PP are not.
_AFTER_PUNCTUATION = re.compile(r" ?|(?:[aiI]|(\w)(?!\1*\W?$)\S+)\W?")


class Line(NamedTuple):
    """The text on either side of the cursor."""

    before: str
    after: str = ""

    @property
    def to_end_of_word(self) -> str:
        """The text up to the end of the word that the cursor is in."""
        typed = _last_word(self.before)
        whole = WORD.match(typed + self.after[:LONGEST_WORD]) if typed else None
        return self.before + whole[0][len(typed) :] if whole else self.before

    def adding(self, text: str) -> "Line":
        """Insert text at the cursor."""
        return Line(self.before + text, self.after)

    @property
    def search(self) -> str:
        """The search for an emoji that ends at the cursor, with its colon, if there is one."""
        found = SEARCH.search(self.before[-2 * LONGEST_WORD :])
        return found[0] if found else ""

    def taking(self, word: str) -> "Line":
        """Replace the whole word that the cursor is in, and move past a space. An emoji follows the word instead."""
        start = split_last_word(self.before + " " * wants_a_space(self.before))[0]
        if not word[0].isalpha():
            start = self.before.removesuffix(self.search) if self.search else self.to_end_of_word.rstrip() + " "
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
    teaches: str = ""
    """The word that becomes the owner's if they undo it."""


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

    def __init__(self, keyboard: Keyboard) -> None:
        self._keyboard = keyboard
        self.automatic = True
        """Whether words are corrected, and sentences get their capitals."""
        self.spared: dict[str, str] = {}
        """What each undone correction teaches, by the folded word."""
        self._last = Edit(Line(""))
        self._capitalised: str | None = None  # the text up to and with the last automatic capital
        self._loose: str | None = None  # the text up to and with a colon that may yet begin an emoticon

    def last(self, line: Line) -> Edit:
        """Give the edit that led to this line."""
        return self._last if self._last.line == line else Edit(line)

    def offered(self, line: Line, word: str) -> str:
        """Write a suggestion as it would be taken: at the start of a sentence, with a capital."""
        opening = self.automatic and self._keyboard.opens_sentence(line.before + " " * wants_a_space(line.before))
        return capitalised(word, self._keyboard.language) if opening else word

    def take(self, line: Line, word: str) -> Line:
        """Take a suggestion."""
        before, after = line.taking(word)
        revised, correction = self._revised(before.removesuffix(" "))
        taken = Line(revised + " " * before.endswith(" "), after)
        self._last = Edit(taken, undone=line, took_word=True, correction=correction)
        return taken

    def send(self, line: Line) -> str:
        """End the message, as a space ends a word. Backspace on the next, empty line undoes any correction."""
        edit = Edit(line) if line.before.startswith("/") else self._ending_word(line, "")
        self._last = edit._replace(line=Line(""))
        return "".join(edit.line)

    def type(self, line: Line, key: str) -> Line:
        """Type a character."""
        last = self.last(line)
        if last.took_word and key == " ":
            self._last = Edit(Line(line.before.removesuffix(" ") + " ", line.after))
        elif line.before.startswith("/"):
            self._last = Edit(line.adding(key))
        elif (last.took_word or last.owes_space) and key in ":;":
            self._last = Edit(line.adding(" " * last.owes_space + key))
            self._loose = self._last.line.before
        elif (last.took_word or last.owes_space) and key in _HUGS_ITS_WORD:
            after = f" {line.after}" if line.after and line.before.endswith(" ") else line.after
            self._last = Edit(Line(line.before.removesuffix(" ") + key, after), owes_space=True)
        elif last.owes_space and key.isalnum():
            self._last = self._letter(Edit(line.adding(" ")), key)._replace(undone=line)
        elif key in _ENDS_A_WORD or EMOJI.match(key):
            self._last = self._ending_word(line, key)
        else:
            self._last = self._letter(last, key)
        return self._last.line

    def backspace(self, line: Line) -> Line:
        """Undo what the keyboard just did by itself, or else delete a character."""
        last = self.last(line)
        if last.correction:
            self.spared[folded(last.correction.typed)] = last.correction.teaches
        end = line.before[-LONGEST_WORD:]
        deleted = next((each[0] for each in EMOJI.finditer(end) if each.end() == len(end)), end[-1:])
        rest = Line(line.before.removesuffix(deleted), line.after)
        self._last = Edit(last.undone or rest, declined_capital=deleted * (line.before == self._capitalised))
        return self._last.line

    def _ending_word(self, line: Line, key: str) -> Edit:
        if self._loose and line.before.startswith(self._loose):
            rest = line.before[len(self._loose) :]
            if _AFTER_PUNCTUATION.fullmatch(rest[: 2 * LONGEST_WORD] + key):
                line = Line(self._loose[:-1].rstrip() + f"{self._loose[-1]} {rest}".rstrip(), line.after)
        typed, dictionary = _last_word(line.before), self._keyboard.dictionary
        is_abbreviation = key == "." and dictionary and dictionary.is_abbreviation(typed)
        if not (self.automatic and typed) or line.to_end_of_word != line.before or is_abbreviation:
            return Edit(line.adding(key))
        corrected = line.before if folded(typed) in self.spared else self._keyboard.correct(line.before)
        if corrected == line.before:  # a key changes one word at most, so that Backspace undoes just that
            corrected, correction = self._revised(line.before)
        else:
            start = line.before.removesuffix(typed)
            teaches = typed.lower() if self._keyboard.opens_sentence(start) else typed
            correction = Correction(typed, corrected[len(start) :], teaches)
        return Edit(Line(corrected + key, line.after), line if correction else None, correction=correction)

    def _revised(self, text: str) -> tuple[str, Correction | None]:
        """Mend the last word but one."""
        before, last = split_last_word(text[-3 * LONGEST_WORD :])
        typed = _last_word(before.removesuffix(" "))
        revised = self._keyboard.revise(text) if self.automatic and folded(typed) not in self.spared else text
        return revised, None if revised == text else Correction(typed, _last_word(revised.removesuffix(f" {last}")))

    def _letter(self, last: Edit, key: str) -> Edit:
        line, upper = last.line, capitalised(key, self._keyboard.language)
        if self.automatic and upper not in (key, last.declined_capital) and self._keyboard.opens_sentence(line.before):
            self._capitalised = line.before + upper
            return Edit(line.adding(upper))
        # Only this key shows that a word was the start of an address or of code, which must stand as it was typed.
        if last.correction and last.undone and not last.took_word and _ADDRESS.search(line.before[-2:] + key):
            line = last.undone.adding(line.before[-1])
        before, capital = line.before + key, self._capitalised
        if capital and before.startswith(capital):
            rest = before[len(capital) - 1 :]
            if " " not in rest and _ADDRESS.search(rest):
                before = capital[:-1] + in_lower_case(rest[0], self._keyboard.language) + rest[1:]
        return Edit(Line(before, line.after))


def _last_word(text: str) -> str:
    return split_last_word(text[-2 * LONGEST_WORD :])[1]
