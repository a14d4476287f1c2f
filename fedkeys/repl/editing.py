"""What taking a word does to a line."""

from typing import NamedTuple

from fedkeys.models.words import WORD, split_last_word, wants_a_space

HUGS_ITS_WORD = ",.!?"


class Line(NamedTuple):
    """The text on either side of the cursor."""

    before: str
    after: str = ""

    @property
    def context(self) -> str:
        """The text that a taken word follows."""
        return self.before + " " * wants_a_space(self.before)

    def taking(self, word: str) -> "Line":
        """Replaces the whole word that the cursor is in, and moves past a space."""
        start, typed = split_last_word(self.context)
        whole = WORD.match(typed + self.after) if typed else None
        rest = self.after[max(0, whole.end() - len(typed)) :] if whole else self.after
        if rest.startswith(tuple(HUGS_ITS_WORD)):
            return Line(start + word, rest)
        return Line(f"{start}{word} ", rest.removeprefix(" "))

    def ghost(self, word: str) -> str:
        """What to show in grey after the end of the line."""
        if self.after:
            return ""
        taken = self.taking(word).before.rstrip()
        return taken[len(self.before) :] if taken.startswith(self.before) else f" → {word}"
