"""Find out what the defaults depend on: the phones' texts, and the shape of the model that a run starts from."""

from fedkeys.config import Config
from fedkeys.config.defaults import fold
from fedkeys.config.facts import Facts
from fedkeys.config.resolve import corpus_for
from fedkeys.corpora.corpora import Corpus, load_corpus
from fedkeys.corpora.fingerprint import Fingerprint
from fedkeys.corpora.text import PhoneText, Population, phone_texts
from fedkeys.models.public_start import starting_weights
from fedkeys.models.weights import Architecture, load_weights


class Texts:
    """Reads the corpus that some settings name, and shares it out as they say."""

    def __init__(self, given: Config) -> None:
        values = fold(given, Facts())
        self._settings = settings = corpus_for(values, Facts())
        self._sharing = (given.devices, settings.split, values.seed)
        self._corpus: Corpus = load_corpus(
            settings.corpus,
            person_column=settings.person_column,
            text_column=settings.text_column,
            encoding=settings.encoding,
            resuming=bool(given.resume),
        )
        self.population = Population.of(self._corpus, settings.tuning)

    def of_phones(self) -> list[PhoneText]:
        return phone_texts(self.population, *self._sharing)

    def fingerprint(self) -> Fingerprint | None:
        return Fingerprint.of(self._corpus, *self._sharing, self._settings.tuning)


def shape_of_start(given: Config, facts: Facts) -> Architecture | None:
    """Read the size of the LSTM that `init` names. A run that has stored its own no longer needs that folder."""
    values = fold(given, facts)
    if (given.resume and given.hidden and given.embedding and given.layers) or not facts.trains(values):
        return None
    file = starting_weights(given.init)
    return Architecture.of(load_weights(file)) if file and facts.has_lstm(values) else None
