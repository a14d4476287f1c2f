"""Autocorrect: choose the word that is likeliest to have been meant, among which is the word as typed.

A candidate's score is its probability in the context, times the chance that it comes out as what was typed.
"""

import math
import re
from collections.abc import Callable
from dataclasses import dataclass
from itertools import product

from fedkeys.keyboard.dictionary import Dictionary
from fedkeys.keyboard.personal import TIMES_TO_LEARN, PersonalModel
from fedkeys.keyboard.typos import MISSING_SPACE, one_edit_away, typo_chance
from fedkeys.keyboard.with_dictionary import weighed
from fedkeys.models.word_search import WordModel
from fedkeys.models.words import (
    LONGEST_WORD,
    WORD,
    cased_like,
    folded,
    in_capitals,
    in_lower_case,
    is_shouted,
    last_tokens,
    opens_sentence,
)

# Before a word, in the same run of characters, these mark an address, a number, a tag, an emoticon or code.
_NOT_PROSE = re.compile(r"([\d@#$%&/\\_=<>{}\[\]|^+:;]|\w[.(]|(?<!\w)-)\S*$")
_ABOVE_SPACE = "zxcvbnm"
_DRAWN_OUT = re.compile(r"(.)\1\1|(..)\2")  # sooo, hahah
# What stands before an apostrophe in place of a whole word, where a vowel follows.
_ELISIONS = {
    "fr": "c d j l m n qu s t jusqu lorsqu puisqu",
    "it": "c d l un all dall dell nell sull quell quest",
    "ca": "d l m n s t",
}
# Counts can't tell which of them lost an apostrophe, since dune and selle are words. These never are.
_ELIDED = {"fr": "c'est c'était d'accord d'un j'ai j'aime j'avais j'étais n'est qu'elle qu'il qu'ils qu'on s'il"}
# Words that are written for each other because they sound alike.
_CONFUSED = "their there they're, your you're, its it's, whose who's, to too, then than, of have, lose loose"

# The numbers were chosen on the tuning slice. An unlisted word is real with probability _NEW_WORD * p ** _TRUST, where
# p is the network's probability for its spelling, and never less than _A_LETTER for each letter.
_NEW_WORD, _TRUST, _A_LETTER = 3e-6, 0.5, 0.04
_NO_CHECKED_LIST, _NO_DICTIONARY = 100.0, 1_000.0
_COUNTED_WORD = 0.3
# Chat has more names and abbreviations than the text that was counted: for each letter more or fewer than _SHORT,
# _LONGER or _SHORTER times as many again. That text was mostly read over, so its slips are rarer than a typist's.
_IN_CHAT, _SHORT, _LONGER, _SHORTER = 2e-2, 4, 0.1, 3.0
_COUNTED_SLIPS, _UNCOUNTED = 0.004, 1e-10
# How much likelier a word is to be meant if it has a capital in mid-sentence, is in capitals, follows a hyphen, or is
# spelled right. One that is spelled right and is commoner than _RARE waits for the next word.
_NAME, _ACRONYM, _SUFFIX, _SPELLED_RIGHT, _RARE = 100.0, 10.0, 10.0, 30.0, 1e-5
# The owner's word stays unless they type its correction this many times as often, as people do with teh and the.
_USUAL_SLIP = 20
_OWN_WORD = 1e-4
_COMMON_WORD = 1e-4
# The chance that an apostrophe was left out. In mid-sentence, a common word such as its mostly waits for the next.
_LOST_APOSTROPHE, _WAITING = 0.3, 3.0
# A name that is rarer than this may well be something else, so it gets no capital.
_KNOWN_NAME = 2e-5
# The word before gives way to one that is this many times likelier, given the chance of its slip or its confusion.
_REVISION, _LIKELY_SLIP, _CONFUSION, _BARE = 5.0, 1e-3, 0.1, 2.5


@dataclass(frozen=True)
class Autocorrect:
    """Corrects one word at a time."""

    model: WordModel
    dictionary: Dictionary | None
    personal: PersonalModel
    allows: Callable[[str, str], bool]
    language: str

    def correct(self, context: str, typed: str) -> str:
        """Give the word, or the two words, that should stand in place of `typed`."""
        if not self._may_change(context, typed) or typed in context.split():  # its owner has just let it stand
            return typed
        elided, apostrophe, rest = typed.replace("’", "'").partition("'")
        if apostrophe and elided.lower() in _ELISIONS.get(self.language, "").split():
            start = typed.removesuffix(typed[-len(rest) :])
            return start + self.correct(f"{context}{elided} ", typed[len(start) :])
        meant = self._in_any_case(context, typed)
        return typed if meant == typed or self._is_owners(typed, meant) else meant

    def revise(self, context: str, typed: str, following: str) -> str:
        """Give the word that should stand in place of a rightly spelled one, now that the next is known."""
        key, next_key, dictionary = folded(typed), folded(following), self.dictionary
        if not (dictionary and dictionary.is_checked(key) and dictionary.is_checked(next_key)):
            return typed
        is_name = not typed.islower() and not opens_sentence(context)
        if is_name or len(key) == 1 or not self._may_change(context, typed):
            return typed
        chances = {word: chance for word, chance in dictionary.near(key).items() if chance >= _LIKELY_SLIP}
        chances |= dict.fromkeys(dictionary.with_apostrophe(key), _BARE)
        for alike in map(str.split, _CONFUSED.split(", ")):
            chances |= {word: _CONFUSION for word in alike if key in alike and word != key}

        def by_dictionary(word: str) -> float:
            first, second = dictionary.entries(context, [word]), dictionary.entries(f"{context}{word} ", [next_key])
            return chances.get(word, 1) * first[word].probability * second[next_key].probability

        rival = max(filter(dictionary.is_checked, chances), key=by_dictionary, default=key)
        meant, odds = cased_like(typed, dictionary.forms(rival)[0]), by_dictionary(rival) / by_dictionary(key)
        # The network is slow, and leaves out apostrophes as the fleet does, so it judges only promising slips.
        if key not in (rival, rival.replace("'", "")) and odds * _REVISION > 1:
            odds = chances[rival] * self._in_turn(context, meant, following) / self._in_turn(context, typed, following)
        return meant if odds > _REVISION and self.allows(meant, typed) else typed

    def _may_change(self, context: str, typed: str) -> bool:
        """Not a word in an address, between backticks, or of the owner's own."""
        is_prose = not (_NOT_PROSE.search(context[-4 * LONGEST_WORD :]) or context.count("`") % 2)
        is_word = WORD.fullmatch(typed) and len(typed) <= LONGEST_WORD
        return bool(is_word and is_prose and not self.personal.is_added(typed))

    def _in_turn(self, context: str, first: str, second: str) -> float:
        """The probability that these two words come next."""
        [start] = self.model.probabilities(context, [first])
        [end] = self.model.probabilities(f"{context}{first} ", [second])
        return start * end

    def _in_any_case(self, context: str, typed: str) -> str:
        quiet, language = in_lower_case(typed, self.language), self.language
        if typed[1:] == in_lower_case(typed[1:], language):
            caution = _NAME if typed != quiet and not opens_sentence(context) else 1
            return self._with_capital(self._likeliest(context, typed, caution * _SUFFIX ** context.endswith("-")))
        if not self.dictionary:
            return typed
        if is_shouted(typed):
            among_capitals = is_shouted(last_tokens(context)[1])
            if not among_capitals and (len(typed) < 3 or self.dictionary.is_checked(folded(quiet))):
                return typed
            meant = self._likeliest(in_lower_case(context, language), quiet, 1 if among_capitals else _ACRONYM)
            return typed if meant == quiet else in_capitals(meant, language)
        # Shift was let go a letter late, as in THe. IDs and TVs are plurals.
        least = _COMMON_WORD if typed[2:] == "s" else 0
        if typed[:2].isupper() and typed[2:].islower() and self.dictionary.frequency(folded(quiet)) > least:
            return cased_like(typed[0], self.dictionary.forms(folded(quiet))[0], language)
        return typed

    def _likeliest(self, context: str, typed: str, caution: float) -> str:
        key, dictionary = folded(typed, self.language), self.dictionary
        if dictionary and (marked := _with_lost_apostrophe(dictionary, context, key)) != key:
            return cased_like(typed, dictionary.forms(marked)[0], self.language)
        if dictionary and dictionary.is_checked(key):
            if dictionary.frequency(key) > _RARE or len(key) < _SHORT:
                return typed
            caution *= _SPELLED_RIGHT
        stem, _, ending = key.partition("'")
        if dictionary and ending and dictionary.frequency(stem) and (ending == "s" or self.language != "en"):
            return typed  # any word may take such an ending: Mei's, or the Turkish Ankara'da
        if len(key) == 1 or (_DRAWN_OUT.search(key) and self._is_drawn_out(key)):
            return typed
        scores = self._owners_words(typed) | self._shared_words(context, typed) | self._two_words(context, typed)
        scores = {word: score for word, score in scores.items() if all(self.allows(w, typed) for w in word.split())}
        best = max(scores, key=scores.__getitem__, default=typed)
        return best if scores and scores[best] > self._as_typed(context, typed, best, caution) else typed

    def _is_drawn_out(self, key: str) -> bool:
        """Whether letters were repeated for effect. Three where the word has two are a slip: realllly, but not alll."""
        if re.fullmatch(r"\w?(?=.?[hjlx])(..)\1+\w?|\w*(..)\2\2\w*", key):
            return True
        once = re.sub(r"(.)\1\1", r"\1\1", key, count=1)
        return once != key and not (self.dictionary and self.dictionary.is_checked(once) and key[-1] != key[-2])

    def _as_typed(self, context: str, typed: str, rival: str, caution: float) -> float:
        """The probability that the word is meant just as it stands."""
        key, dictionary = folded(typed, self.language), self.dictionary
        if dictionary and key == folded(rival).replace("'", "") and not dictionary.attested(key):
            return 0.0  # the fleet leaves out apostrophes so often that the network takes the result for a word
        [probability] = self.model.probabilities(context, [typed])
        if dictionary and (dictionary.is_checked(key) or (dictionary.language != "en" and dictionary.frequency(key))):
            return caution * probability
        doubt = _NO_DICTIONARY if not dictionary else 1 if dictionary.language == "en" else _NO_CHECKED_LIST
        spelling = max(probability, _A_LETTER ** (len(key) + 1))
        counted = _in_chat(dictionary, key) if dictionary else 0
        if dictionary and not dictionary.attested(key) and not dictionary.forms(folded(rival))[0].islower():
            caution = 1  # Thrusday
        return caution * max(probability * _COUNTED_WORD, doubt * _NEW_WORD * math.pow(spelling, _TRUST), counted)

    def _shared_words(self, context: str, typed: str) -> dict[str, float]:
        key = folded(typed, self.language)
        if self.dictionary:
            return weighed(self.model, self.dictionary, context, typed, self.dictionary.near(key))
        # The network's own search allows for slips, and its best word must stand out to count as one.
        chances = {word: typo_chance(folded(word), key, 1) for word in self.model.completions(context, typed).words}
        words = [word for word, chance in chances.items() if 0 < chance < 1]
        probabilities = self.model.probabilities(context, words)
        return {word: p * chances[word] for word, p in zip(words, probabilities, strict=True)}

    def _owners_words(self, typed: str) -> dict[str, float]:
        key, scores = folded(typed), {}
        for word, spellings in self.personal.spellings(one_edit_away(key)).items():
            if spellings.total() >= TIMES_TO_LEARN and not (self.dictionary and self.dictionary.frequency(word)):
                form = max(spellings, key=lambda form: (bool(form and spellings[form]), spellings[form])) or word
                scores[cased_like(typed, form, self.language)] = _OWN_WORD * typo_chance(word, key)
        return scores

    def _two_words(self, context: str, typed: str) -> dict[str, float]:
        """Two words without their space, or with a key from just above the space bar in its place."""
        if not (dictionary := self.dictionary) or dictionary.is_checked(folded(typed)):
            return {}
        key, splits = folded(typed, self.language), dict[tuple[str, str], float]()
        cuts = [(key[:cut], key[cut:], MISSING_SPACE) for cut in range(1, len(key))]
        cuts += [(start, rest[1:], chance / 5) for start, rest, chance in cuts if rest[0] in _ABOVE_SPACE]
        for start, rest, chance in cuts:
            splits |= dict.fromkeys(product(_whole_words(dictionary, start), _whole_words(dictionary, rest)), chance)
        scores = {}
        for pair in sorted(splits, key=lambda pair: -math.prod(map(dictionary.frequency, pair)) * splits[pair])[:2]:
            first = cased_like(typed, dictionary.forms(pair[0])[0], self.language)
            second = dictionary.forms(pair[1])[0]
            scores[f"{first} {second}"] = self._in_turn(context, first, second) * splits[pair]
        return scores

    def _with_capital(self, word: str) -> str:
        key, dictionary = folded(word), self.dictionary
        if not (dictionary and word.islower() and dictionary.frequency(key) > _KNOWN_NAME):
            return word
        form = cased_like(word, dictionary.forms(key)[0])
        return word if form.islower() else form

    def _is_owners(self, typed: str, meant: str) -> bool:
        """Whether the owner writes it so on purpose."""
        spellings = self.personal.spellings({folded(typed), folded(meant)})
        as_typed, as_meant = spellings[folded(typed)], spellings[folded(meant)]
        same_word = as_typed is as_meant
        times, rival = (as_typed[typed], as_typed[meant]) if same_word else (as_typed.total(), as_meant.total())
        return times >= TIMES_TO_LEARN and rival < _USUAL_SLIP * times


def _whole_words(dictionary: Dictionary, key: str) -> list[str]:
    """The words that a part of a run-together string may be."""
    is_common = len(key) > 1 and dictionary.frequency(key) > _COMMON_WORD
    if dictionary.language != "en":  # many languages join words on purpose, but seldom two common ones
        return [key] * is_common
    bare = [key] * (is_common or len(key) > 2 or key in ("a", "i"))
    return list(filter(dictionary.is_checked, bare + dictionary.with_apostrophe(key)))


def _in_chat(dictionary: Dictionary, key: str) -> float:
    """How common a word is in chat, by the part of its count that slips of other words don't explain."""
    slips = sum(dictionary.frequency(word) * chance for word, chance in dictionary.near(key).items())
    counted = dictionary.attested(key) or _UNCOUNTED
    meant = counted / (counted + _COUNTED_SLIPS * slips)
    by_length = (_LONGER if len(key) > _SHORT else _SHORTER) ** abs(len(key) - _SHORT)
    return _IN_CHAT * math.sqrt(counted) * meant**3 * by_length


def _with_lost_apostrophe(dictionary: Dictionary, context: str, key: str) -> str:
    """Choose between its and it's. The fleet leaves out apostrophes too, so only the dictionary can tell."""
    for elided in _ELIDED.get(dictionary.language, "").split():
        if elided.replace("'", "") == key:
            return elided
    counted, clause = dictionary.attested(key), context.rpartition(", ")[2]
    marked = [
        word
        for word in dictionary.with_apostrophe(key)
        if dictionary.is_checked(word) or 0 < counted < dictionary.frequency(word) / 10
    ]
    lifts = {word: entry.lift for word, entry in dictionary.entries(clause, [key, *marked]).items()}
    waits = counted > _COMMON_WORD and not opens_sentence(context)
    scores = {key: counted * lifts.get(key, 1) * _WAITING**waits}
    scores |= {word: _LOST_APOSTROPHE * dictionary.frequency(word) * lifts[word] for word in marked}
    return max(scores, key=scores.__getitem__)
