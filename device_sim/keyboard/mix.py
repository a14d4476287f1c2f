"""Mix the shared model's words with the owner's."""

from collections import Counter, defaultdict

from fedkeys.device_sim.keyboard.personal import PersonalModel
from fedkeys.device_sim.keyboard.strip import Candidates
from fedkeys.models.slips import LIKELIEST_SLIP, finger_slips
from fedkeys.models.word_search import UNLIKELY, Completions
from fedkeys.models.words import folded

TIMES_TO_LEARN = 2
_TELLING_LETTERS = 3
# Chosen on a slice of the training text. For contexts of no, one and two words: the most of the probability that each
# may take, and how often it must have been seen to get half of that.
_SHARES = (0.06, 0.15, 0.3)
_DOUBTS = (100.0, 4.0, 2.0)
# The factor for an unknown word that was typed only once, and may be a slip. A name must come twice.
_ONCE = 0.2


def mix(shared: Completions, personal: PersonalModel, context: str, typed: str) -> Candidates:
    own: dict[str, float] = defaultdict(float)
    for followers, share, doubt in zip(personal.followers(context, typed), _SHARES, _DOUBTS, strict=True):
        for form, weight in followers.words.items():
            own[folded(form)] += share * weight / (followers.total + doubt)
    if not own and shared.mass < UNLIKELY and len(typed) >= _TELLING_LETTERS:
        for key, share in personal.starting_with_any(finger_slips(folded(typed))).items():
            own[key] = _SHARES[0] * share * LIKELIEST_SLIP
    if not any(own.values()):
        return Candidates(*shared)
    forms: dict[str, dict[str, float]] = defaultdict(dict)
    for word, probability in shared.words.items():
        forms[folded(word)][word] = probability
    spellings = personal.spellings({*forms, *own})
    words, owners, mass = {}, set(), shared.mass
    for key in {**forms, **own}:
        from_shared, from_owner = sum(forms[key].values()), own[key]
        if not from_shared and spellings[key].total() < TIMES_TO_LEARN:
            plain_word = all(map(str.islower, spellings[key]))
            from_owner *= _ONCE if plain_word and len(typed) >= _TELLING_LETTERS else 0
        if from_shared + from_owner > 0:
            words[_fitting_form(forms[key], spellings[key], typed)] = from_shared + from_owner
            mass += from_owner
        if from_owner > from_shared:
            owners.add(key)
    return Candidates(words, mass, frozenset(owners))


def _fitting_form(shared: dict[str, float], own: Counter[str], typed: str) -> str:
    """The shared model knows where capitals go, and the owner's habits outvote it: i or I, lol or LOL."""
    scores = {form: 2 * probability / sum(shared.values()) for form, probability in shared.items()}
    for form, count in own.items():
        may_have_begun_a_sentence = len(form) > 1 and form[0].isupper() and form[1:].islower()
        if not (shared and may_have_begun_a_sentence):
            scores[form] = scores.get(form, 0) + 3 * count / (own.total() + 1)
    word = max(scores, key=lambda form: (form.startswith(typed), scores[form]))
    if typed[:1].isupper() and not word.startswith(typed) and folded(word[: len(typed)]) == folded(typed):
        return word.upper() if len(typed) > 1 and typed.isupper() else typed + word[len(typed) :]
    return word
