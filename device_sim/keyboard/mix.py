"""Mix the shared model's words with the owner's."""

from collections import defaultdict
from dataclasses import dataclass

from fedkeys.device_sim.keyboard.personal import PersonalModel
from fedkeys.device_sim.keyboard.strip import Candidates
from fedkeys.models.word_search import Completions
from fedkeys.models.words import folded

# Once may be a typing error, or something not meant to be kept.
TIMES_TO_LEARN = 2


@dataclass(frozen=True)
class Mix:
    """For contexts of no, one and two words. Chosen on a slice of the training text."""

    shares: tuple[float, float, float] = (0.08, 0.12, 0.2)
    """The most of the probability that each may take."""
    doubts: tuple[float, float, float] = (100.0, 6.0, 3.0)
    """How often a context must have been seen to get half of its share."""
    familiar: float = 1.5
    """The factor for a shared word that the owner has typed before."""

    def __call__(self, shared: Completions, personal: PersonalModel, context: str, typed: str) -> Candidates:
        own: dict[str, float] = defaultdict(float)
        for followers, share, doubt in zip(personal.followers(context, typed), self.shares, self.doubts, strict=True):
            for form, weight in followers.words.items():
                own[form] += share * weight / (followers.total + doubt)
        shared_form = {folded(word): word for word in sorted(shared.words, key=shared.words.__getitem__)}
        times = personal.times_typed({*shared_form, *map(folded, own)})
        words = {word: p * (self.familiar if folded(word) in times else 1) for word, p in shared.words.items()}
        mass = shared.mass + sum(words.values()) - sum(shared.words.values())
        lead = {key: -words[word] for key, word in shared_form.items()}
        for form, probability in own.items():
            key = folded(form)
            if probability > 0 and (key in shared_form or times.get(key, 0) >= TIMES_TO_LEARN):
                word = _in_fitting_case(form, typed, shared_form.get(key))
                words[word] = words.get(word, 0) + probability
                lead[key] = lead.get(key, 0) + probability
                mass += probability
        return Candidates(words, mass, frozenset(key for key, margin in lead.items() if margin > 0))


def _in_fitting_case(form: str, typed: str, shared_form: str | None) -> str:
    """The shared model knows where sentences start. A name that only the owner knows keeps its capital."""
    if typed and form.startswith(typed):
        return form
    if shared_form:
        return shared_form
    return typed + form[len(typed) :] if typed[:1].isupper() and folded(form[: len(typed)]) == folded(typed) else form
