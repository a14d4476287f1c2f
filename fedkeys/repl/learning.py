"""`type --learn-from`: teach a profile one person's messages."""

import unicodedata
from contextlib import closing
from pathlib import Path

from fedkeys.corpora.corpora import Corpus
from fedkeys.errors import InputError
from fedkeys.keyboard.personal import PersonalModel
from fedkeys.keyboard.profile import Profile
from fedkeys.keyboard.secrets import SecretFilter
from fedkeys.view.formats import printable

_NAMES_SHOWN = 12


def learn_as(name: str | None, corpus: Corpus, folder: Path) -> str:
    """Teach a profile one person's messages, without secrets and forgotten words, and give what to tell them."""
    person, secrets = _person(name, corpus), SecretFilter(keeps_numbers=False)
    pieces = (piece for message in corpus.people[person] for piece in secrets.without_secrets(message))
    profile = Profile(folder)
    with closing(profile.database):
        new, held = PersonalModel(profile).catch_up(pieces)
    already = f" The profile already had {held:,}." if held else ""
    return f"Learned {new:,} new lines from {printable(person)}'s {len(corpus.people[person]):,} messages.{already}"


def _person(name: str | None, corpus: Corpus) -> str:
    if name is not None and name in corpus.people:
        return name
    matching = [each for each in corpus.people if name is None or _loosely(each) == _loosely(name)]
    if len(matching) == 1:
        return matching[0]
    choices = sorted(matching or corpus.people, key=lambda each: -len(corpus.people[each]))
    listed = ", ".join(map(repr, choices[:_NAMES_SHOWN]))
    more = f" and {len(choices) - _NAMES_SHOWN:,} more" if len(choices) > _NAMES_SHOWN else ""
    problem = "Several people could be you." if matching else f"Nobody in the export is called {name!r}."
    raise InputError(f"{problem} Say who you are with --as NAME: {listed}{more}.")


def _loosely(name: str) -> str:
    return "".join(unicodedata.normalize("NFKC", name).casefold().split()).lstrip("~")
