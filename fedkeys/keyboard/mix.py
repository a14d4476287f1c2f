"""Mix the shared words with the owner's."""

from collections import Counter, defaultdict

from fedkeys.keyboard.dictionary import Dictionary
from fedkeys.keyboard.personal import ANY_FORM, TIMES_TO_LEARN, PersonalModel
from fedkeys.keyboard.strip import Candidates, by_folded_word
from fedkeys.models.slips import LIKELIEST_SLIP, finger_slips
from fedkeys.models.word_search import UNLIKELY, Completions
from fedkeys.models.words import capitalised, cased_like, folded, opens_sentence

_TELLING_LETTERS = 3
# Chosen on the tuning slice. For contexts of no, one and two words: the most of the probability that each may take,
# and how often it must have been seen to get half of that.
_SHARES = (0.03, 0.08, 0.15)
_DOUBTS = (100.0, 4.0, 2.0)
_RECENT_SHARE = 0.03


def mix(
    shared: Completions, personal: PersonalModel, dictionary: Dictionary | None, context: str, typed: str
) -> Candidates:
    """Add the owner's words to the shared ones, and write each in the form that the owner would."""
    own = _owners_words(personal, context, typed, may_be_slip=shared.mass < UNLIKELY)
    if not any(own.values()):
        return Candidates(*shared)
    forms = by_folded_word(shared.words)
    spellings = personal.spellings({*forms, *own})
    opening = not typed and opens_sentence(context)
    language = dictionary.language if dictionary else "none"
    words, owners, mass = {}, set(), shared.mass
    for key in {**forms, **own}:
        from_shared, from_owner = sum(forms[key].values()), own[key]
        listed = dictionary.forms(key)[0] if dictionary and dictionary.frequency(key) else None
        if from_shared or listed or spellings[key].total() >= TIMES_TO_LEARN:  # a word typed once may be a slip
            known = forms[key] or ({cased_like(typed, listed, language): 1.0} if listed else {})
            word = _fitting_form(key, known, +spellings[key], typed, language)
            words[capitalised(word, language) if opening else word] = from_shared + from_owner
            mass += from_owner
        if from_owner > from_shared:
            owners.add(key)
    return Candidates(words, mass, frozenset(owners))


def _owners_words(personal: PersonalModel, context: str, typed: str, *, may_be_slip: bool) -> dict[str, float]:
    own, begun = defaultdict[str, float](float), folded(typed)
    for followers, share, doubt in zip(personal.followers(context, typed), _SHARES, _DOUBTS, strict=True):
        for form, weight in followers.words.items():
            own[folded(form)] += share * weight / (followers.total + doubt)
    if typed:  # what the talk is about says which word is meant, but not whether one fits here
        for key, share in personal.recent().items():
            if key.startswith(begun):
                own[key] += _RECENT_SHARE * share
    if not own and may_be_slip and len(typed) >= _TELLING_LETTERS:
        for key, share in personal.starting_with_any(finger_slips(begun)).items():
            own[key] = _SHARES[0] * share * LIKELIEST_SLIP
    return own


def _fitting_form(key: str, shared: dict[str, float], own: Counter[str], typed: str, language: str) -> str:
    """The shared model knows where capitals go, and the owner's habits outvote it: i or I, lol or LOL."""
    scores = {form: 2 * probability / sum(shared.values()) for form, probability in shared.items()}
    for form in own.keys() - {ANY_FORM}:
        scores[form] = scores.get(form, 0) + 3 * own[form] / (own.total() - own[ANY_FORM] + 1)
    word = max(sorted(scores), key=lambda form: (form.startswith(typed), scores[form]), default=key)
    return word if word.startswith(typed) or typed.islower() else cased_like(typed, word, language)
