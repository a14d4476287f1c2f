"""The owner's own words and short phrases, favouring the recent."""

import hashlib
import json
import re
import sqlite3
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable
from functools import cache, lru_cache
from typing import NamedTuple

from fedkeys.keyboard.profile import Profile
from fedkeys.models.words import (
    EMOJI,
    LONGEST_WORD,
    WORD,
    folded,
    last_tokens,
    prose_words,
    words_in_context,
)

HALF_LIFE_MESSAGES = 500
_LARGEST_UNIT = 1e100
_WORDS_A_CONTEXT = 8
TIMES_TO_LEARN = 2
ANY_FORM = ""
# The words that the owner added, and their emoji, stand under these contexts, which no text has.
_ADDED, _EMOJI = "+", ":"
_EMOJI_KNOWN = 64
_RECENT_MESSAGES, _RECENT_CHARS, _RECENT_DECAY = 16, 1_000, 0.8

_HEAVIEST = "SELECT form, weight FROM words INDEXED BY heaviest WHERE context = ? ORDER BY weight DESC LIMIT ?"
_BEGINNING_WITH = (
    "SELECT form, weight FROM words WHERE context = ? AND folded >= ? AND folded < ? ORDER BY +weight DESC LIMIT ?"
)
_SPELLINGS = """SELECT folded, form, count,
                (SELECT coalesce(sum(count), 0) FROM words AS opening WHERE context IN (' ^ ', ' . ', ' ! ', ' ? ')
                 AND opening.folded = words.folded AND opening.form = words.form)
                FROM json_each(?) CROSS JOIN words ON context = '' AND folded = value"""
_WORDS = """SELECT form, added FROM (
            SELECT form, max(count), sum(count) AS times, sum(weight) AS weight,
                   EXISTS (SELECT 1 FROM words AS added WHERE context = ? AND added.folded = words.folded) AS added
            FROM words WHERE context = '' GROUP BY folded) WHERE times >= ? ORDER BY added DESC, weight DESC"""
_UNCOUNT = """UPDATE words SET weight = weight * (count - 1) / count, count = count - 1
              WHERE context = ? AND folded = ? AND form = ? AND count > 0"""


class Followers(NamedTuple):
    """What followed one context. A weight of 1 is one occurrence in the newest message."""

    words: dict[str, float]
    total: float


class PersonalModel:
    """Reads and writes the counts in a profile."""

    def __init__(self, profile: Profile) -> None:
        self._profile, self._database = profile, profile.database

    def followers(self, context: str, typed: str) -> list[Followers]:
        """Find the words that begin with `typed`: after any text, after the last word, and after the last two."""
        [unit] = self._database.execute("SELECT unit FROM clock").fetchone()
        key, found = folded(typed), []
        for each in _contexts(*last_tokens(context)):
            total = self._database.execute("SELECT weight FROM contexts WHERE context = ?", [each]).fetchone()
            if total is None:
                found.append(Followers({}, 0.0))
                continue
            query, bounds = (_BEGINNING_WITH, [key, key + "\U0010ffff"]) if key else (_HEAVIEST, [])
            rows = self._database.execute(query, [each, *bounds, _WORDS_A_CONTEXT])
            found.append(Followers({form: weight / unit for form, weight in rows}, total[0] / unit))
        return found

    def spellings(self, keys: Iterable[str]) -> dict[str, Counter[str]]:
        """Count how often each of these folded words was typed, by form.

        A capital that opened a sentence says nothing about the word, so such times count under `ANY_FORM`.
        """
        found = defaultdict[str, Counter[str]](Counter)
        for key, form, count, opening in self._database.execute(_SPELLINGS, [json.dumps(list(keys))]):
            opening *= form[1:] == form[1:].lower() and form[0].isupper()
            found[key].update({form: count - opening, ANY_FORM: opening})
        return found

    def is_added(self, word: str) -> bool:
        """Whether the owner added the word, or took back its correction."""
        query = "SELECT 1 FROM words WHERE context = ? AND folded = ?"
        return bool(self._database.execute(query, [_ADDED, folded(word)]).fetchone())

    def words(self) -> list[tuple[str, bool]]:
        """Give the owner's words in their usual forms, and whether each was added. The most used lately come first."""
        return [(form, bool(added)) for form, added in self._database.execute(_WORDS, [_ADDED, TIMES_TO_LEARN])]

    def emoji(self, after: str = "") -> list[str]:
        """Give the owner's emoji, or those that followed a word. The most used lately come first."""
        context = f"{_EMOJI} {folded(after)} " if after else _EMOJI
        return [form for form, _ in self._database.execute(_HEAVIEST, [context, _EMOJI_KNOWN])]

    def recent(self) -> dict[str, float]:
        """Give each folded word's share of the last few messages."""
        rows = self._database.execute("SELECT text FROM messages ORDER BY id DESC LIMIT ?", [_RECENT_MESSAGES])
        return _recent(tuple(text[:_RECENT_CHARS] for (text,) in rows))

    def starting_with_any(self, beginnings: Iterable[str]) -> dict[str, float]:
        """Folded words that were typed more than once, with their share of all that was typed."""
        query = """SELECT folded, sum(words.weight) / contexts.weight FROM json_each(?) AS beginning
                   CROSS JOIN words ON words.context = '' AND folded >= value AND folded < value || char(1114111)
                   CROSS JOIN contexts ON contexts.context = '' GROUP BY folded HAVING sum(count) > 1"""
        return dict(self._database.execute(query, [json.dumps(list(beginnings))]))

    def is_forgotten(self, word: str) -> bool:
        """Whether the owner asked never to see the word again."""
        return bool(self._database.execute("SELECT 1 FROM forgotten WHERE sha256 IN (?, ?)", _digests(word)).fetchone())

    def learn(self, texts: Iterable[str]) -> list[str]:
        """Count and store texts, and give them back without their forgotten words."""
        with self._profile.changing() as database:
            kept = [piece for text in texts for piece in _without(text, self.is_forgotten)]
            for piece in kept:
                _count(database, piece)
        return kept

    def unlearn(self, texts: Iterable[str]) -> None:
        """Take back what `learn` gave."""
        with self._profile.changing() as database:
            for text in texts:
                newest = "DELETE FROM messages WHERE id = (SELECT max(id) FROM messages WHERE text = ?)"
                if database.execute(newest, [text]).rowcount:
                    _uncount(database, _counted_in(text))

    def add(self, word: str) -> None:
        """Make a word the owner's at once, even one that was forgotten."""
        with self._profile.changing() as database:
            database.execute("DELETE FROM forgotten WHERE sha256 IN (?, ?)", _digests(word))
            [unit] = database.execute("SELECT unit FROM clock").fetchone()
            _add_up(database, [(_ADDED, word), *[("", word)] * TIMES_TO_LEARN], unit)

    def catch_up(self, texts: Iterable[str]) -> tuple[int, int]:
        """Learn texts, except as often as each is already held. Returns how many were new, and how many held."""
        new = held = 0
        is_forgotten = cache(self.is_forgotten)
        with self._profile.changing() as database:
            stored = Counter(self._profile.messages())
            for text in texts:
                pieces = _without(text, is_forgotten)
                missing = _not_among(stored, pieces)
                for piece in missing:
                    _count(database, piece)
                new, held = new + bool(missing), held + bool(pieces and not missing)
        return new, held

    def forget(self, word: str) -> list[str]:
        """Erase a word, and give the forms that were known. A hash stays, so that it is never learned again."""
        key, erased = folded(word), []
        with self._profile.changing() as database:
            database.execute("REPLACE INTO forgotten VALUES (?)", [_digest(key)])
            known = database.execute("SELECT DISTINCT folded FROM words WHERE context = '' AND instr(folded, ?)", [key])
            for form in sorted({key, *(form for (form,) in known.fetchall() if self.is_forgotten(form))}):
                rows = database.execute("SELECT form FROM words WHERE context = '' AND folded = ?", [form])
                erased += [each for (each,) in rows]
                database.execute("DELETE FROM words WHERE folded = ? OR instr(context, ?)", [form, f" {form} "])
                database.execute("DELETE FROM contexts WHERE instr(context, ?)", [f" {form} "])
            for row, text in database.execute("SELECT id, text FROM messages").fetchall():
                if key in folded(text) and (rest := _without(text, self.is_forgotten)) != [text]:
                    database.execute("UPDATE messages SET text = ? WHERE id = ?", [" ".join(rest), row])
                    database.execute("DELETE FROM networks")  # they may have learned it
            database.execute("DELETE FROM messages WHERE text = ''")
        self._profile.erase_traces()
        return erased

    def erase(self, text: str) -> bool:
        """Erase any text from the lines and the counts, and say whether it was there."""
        unwanted = re.compile(r"\s+".join(map(re.escape, text.split())), re.IGNORECASE)
        with self._profile.changing() as database:
            rows = database.execute("SELECT id, text FROM messages").fetchall()
            holding = {row: message for row, message in rows if unwanted.search(message)}
            for row, message in holding.items():
                rest = " ".join(unwanted.sub(" ", message).split())
                database.execute("UPDATE messages SET text = ? WHERE id = ?", [rest, row])
                _uncount(database, (Counter(_seen_in(message)) - Counter(_seen_in(rest))).elements())
                database.execute("DELETE FROM networks")  # they may have learned it
            database.execute("DELETE FROM messages WHERE text = ''")
        self._profile.erase_traces()
        return bool(holding)


def _digest(key: str) -> bytes:
    return hashlib.sha256(key.encode()).digest()


def _digests(word: str) -> list[bytes]:
    return [_digest(folded(word)), _digest(_stem(word))]


@lru_cache(maxsize=4)
def _recent(newest_first: tuple[str, ...]) -> dict[str, float]:
    words = defaultdict[str, float](float)
    for age, message in enumerate(newest_first):
        for word in prose_words(message):
            words[folded(word)] += _RECENT_DECAY**age
    total = sum(words.values())
    return {word: weight / total for word, weight in words.items()}


def _stem(word: str) -> str:
    """Forgetting Ann forgets Ann's and Ann'll, but forgetting Don leaves don't."""
    stem, _, ending = folded(word).partition("'")
    return folded(word) if ending == "t" else stem


def _contexts(before_last: str, last: str) -> tuple[str, str, str]:
    return "", folded(f" {last} "), folded(f" {before_last} {last} ")


def _without(text: str, unwanted: Callable[[str], bool]) -> list[str]:
    pieces = WORD.sub(lambda word: "\0" if unwanted(word[0]) else word[0], text).split("\0")
    return [piece.strip() for piece in pieces if WORD.search(piece) or EMOJI.search(piece)]


def _not_among(stored: Counter[str], pieces: list[str]) -> list[str]:
    """Uses up those that are. Forgetting a word leaves the pieces around it stored as one text."""
    missing, start = [], 0
    while start < len(pieces):
        end = next((end for end in range(len(pieces), start, -1) if stored[" ".join(pieces[start:end])]), None)
        if end is None:
            missing.append(pieces[start])
        else:
            stored[" ".join(pieces[start:end])] -= 1
        start = end or start + 1
    return missing


def _count(database: sqlite3.Connection, text: str) -> None:
    [unit] = database.execute("SELECT unit FROM clock").fetchone()
    unit *= 2 ** (1 / HALF_LIFE_MESSAGES)
    if unit > _LARGEST_UNIT:
        for table in ("words", "contexts"):
            database.execute(f"UPDATE {table} SET weight = weight / ?", [unit])
        unit = 1.0
    database.execute("UPDATE clock SET unit = ?", [unit])
    database.execute("INSERT INTO messages (text) VALUES (?)", [text])
    _add_up(database, _counted_in(text), unit)


def _seen_in(text: str) -> list[tuple[str, str]]:
    """Give each word and each emoji of a text with each of its contexts."""
    seen = [(context, word) for *before, word in words_in_context(text) for context in _contexts(*before)]
    for emoji in EMOJI.finditer(text):
        before = text[max(0, emoji.start() - LONGEST_WORD) : emoji.start()]
        contexts = [_EMOJI, *(f"{_EMOJI} {folded(word)} " for word in prose_words(before)[-1:])]
        seen += [(context, emoji[0]) for context in contexts]
    return [(context, word) for context, word in seen if len(word) <= LONGEST_WORD]


def _counted_in(text: str) -> list[tuple[str, str]]:
    meant = {*prose_words(text), *EMOJI.findall(text)}
    return [(context, word) for context, word in _seen_in(text) if word in meant]


def _uncount(database: sqlite3.Connection, seen: Iterable[tuple[str, str]]) -> None:
    rows = [(context, folded(word), word) for context, word in seen]
    database.executemany(_UNCOUNT, rows)
    database.executemany("DELETE FROM words WHERE context = ? AND folded = ? AND form = ? AND count = 0", rows)
    unused = "DELETE FROM contexts WHERE context = ?1 AND NOT EXISTS (SELECT 1 FROM words WHERE context = ?1)"
    database.executemany(unused, [row[:1] for row in rows])


def _add_up(database: sqlite3.Connection, seen: list[tuple[str, str]], unit: float) -> None:
    database.executemany(
        "INSERT INTO words VALUES (?, ?, ?, 1, ?) "
        "ON CONFLICT DO UPDATE SET count = count + 1, weight = weight + excluded.weight",
        [(context, folded(word), word, unit) for context, word in seen],
    )
    database.executemany(
        "INSERT INTO contexts VALUES (?, ?) ON CONFLICT DO UPDATE SET weight = weight + excluded.weight",
        [(context, times * unit) for context, times in Counter(context for context, _ in seen).items()],
    )
