"""The owner's own words and short phrases, favouring the recent."""

import hashlib
import json
import sqlite3
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable
from functools import cache
from typing import NamedTuple

from fedkeys.device_sim.keyboard.profile import Profile
from fedkeys.models.words import LONGEST_WORD, WORD, folded, last_tokens, words_in_context

HALF_LIFE_MESSAGES = 500
_LARGEST_UNIT = 1e100
_WORDS_A_CONTEXT = 8

_HEAVIEST = "SELECT form, weight FROM words INDEXED BY heaviest WHERE context = ? ORDER BY weight DESC LIMIT ?"
_BEGINNING_WITH = (
    "SELECT form, weight FROM words WHERE context = ? AND folded >= ? AND folded < ? ORDER BY +weight DESC LIMIT ?"
)


class Followers(NamedTuple):
    """What followed one context. A weight of 1 is one occurrence in the newest message."""

    words: dict[str, float]
    total: float


class PersonalModel:
    def __init__(self, profile: Profile) -> None:
        self._profile, self._database = profile, profile.database

    def followers(self, context: str, typed: str) -> list[Followers]:
        """After any text, after the last word, and after the last two."""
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
        """How often each of these folded words was typed, by form."""
        wanted, found = list(keys), defaultdict[str, Counter[str]](Counter)
        query = (
            f"SELECT folded, form, count FROM words WHERE context = '' AND folded IN ({','.join('?' * len(wanted))})"
        )
        for key, form, count in self._database.execute(query, wanted):
            found[key][form] = count
        return found

    def starting_with_any(self, beginnings: Iterable[str]) -> dict[str, float]:
        """Folded words that were typed more than once, with their share of all that was typed."""
        query = """SELECT folded, sum(words.weight) / contexts.weight FROM json_each(?) AS beginning
                   CROSS JOIN words ON words.context = '' AND folded >= value AND folded < value || char(1114111)
                   CROSS JOIN contexts ON contexts.context = '' GROUP BY folded HAVING sum(count) > 1"""
        return dict(self._database.execute(query, [json.dumps(list(beginnings))]))

    def is_forgotten(self, word: str) -> bool:
        digests = [_digest(key) for key in (folded(word), _stem(word))]
        return bool(self._database.execute("SELECT 1 FROM forgotten WHERE sha256 IN (?, ?)", digests).fetchone())

    def learn(self, texts: Iterable[str]) -> list[str]:
        """Returns them without their forgotten words."""
        with self._profile.changing() as database:
            kept = [piece for text in texts for piece in _without(text, self.is_forgotten)]
            for piece in kept:
                _count(database, piece)
        return kept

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

    def forget(self, word: str) -> None:
        """Only a hash stays behind, so that the word is never learned or offered again."""
        key = folded(word)
        with self._profile.changing() as database:
            database.execute("REPLACE INTO forgotten VALUES (?)", [_digest(key)])
            known = database.execute("SELECT DISTINCT folded FROM words WHERE context = '' AND instr(folded, ?)", [key])
            for form in [form for (form,) in known.fetchall() if self.is_forgotten(form)]:
                database.execute("DELETE FROM words WHERE folded = ? OR instr(context, ?)", [form, f" {form} "])
                database.execute("DELETE FROM contexts WHERE instr(context, ?)", [f" {form} "])
            for row, text in database.execute("SELECT id, text FROM messages").fetchall():
                if key in folded(text) and (rest := _without(text, self.is_forgotten)) != [text]:
                    database.execute("UPDATE messages SET text = ? WHERE id = ?", [" ".join(rest), row])
                    database.execute("DELETE FROM networks")  # they may have learned it
            database.execute("DELETE FROM messages WHERE text = ''")
        self._profile.erase_traces()


def _digest(key: str) -> bytes:
    return hashlib.sha256(key.encode()).digest()


def _stem(word: str) -> str:
    """Forgetting Ann forgets Ann's and Ann'll, but forgetting Don leaves don't."""
    stem, _, ending = folded(word).partition("'")
    return folded(word) if ending == "t" else stem


def _contexts(before_last: str, last: str) -> tuple[str, str, str]:
    return "", folded(f" {last} "), folded(f" {before_last} {last} ")


def _without(text: str, unwanted: Callable[[str], bool]) -> list[str]:
    pieces = WORD.sub(lambda word: "\0" if unwanted(word[0]) else word[0], text).split("\0")
    return [piece.strip() for piece in pieces if WORD.search(piece)]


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
    seen = [
        (context, word)
        for before_last, last, word in words_in_context(text)
        if len(word) <= LONGEST_WORD
        for context in _contexts(before_last, last)
    ]
    database.execute("UPDATE clock SET unit = ?", [unit])
    database.execute("INSERT INTO messages (text) VALUES (?)", [text])
    database.executemany(
        "INSERT INTO words VALUES (?, ?, ?, 1, ?) "
        "ON CONFLICT DO UPDATE SET count = count + 1, weight = weight + excluded.weight",
        [(context, folded(word), word, unit) for context, word in seen],
    )
    database.executemany(
        "INSERT INTO contexts VALUES (?, ?) ON CONFLICT DO UPDATE SET weight = weight + excluded.weight",
        [(context, times * unit) for context, times in Counter(context for context, _ in seen).items()],
    )
