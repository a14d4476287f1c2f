"""`fedkeys eval`: what a keyboard is worth in keys, beside keyboards that merely count words."""

import asyncio
import time
from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from importlib.resources import files
from itertools import accumulate
from pathlib import Path
from typing import Any

import spylls.hunspell

from fedkeys.config import Config
from fedkeys.config.defaults import with_defaults
from fedkeys.config.file import read_config
from fedkeys.corpora.text import Population
from fedkeys.device_sim.workers.jobs import Answer, Scored, Typed, TypeJob
from fedkeys.device_sim.workers.process_pool import WorkerPool
from fedkeys.errors import InputError
from fedkeys.evaluation.baselines import WordNgram
from fedkeys.keyboard import Keyboard
from fedkeys.keyboard.predictor import Predictor
from fedkeys.keyboard.trial import Trial
from fedkeys.keyboard.typist import Effort, Person, Suggest, type_all
from fedkeys.keyboard.with_dictionary import WithDictionary
from fedkeys.keyboard.word_lists import load_dictionary
from fedkeys.models.inference import OnnxModel
from fedkeys.models.scores import Score
from fedkeys.models.seeds import generator
from fedkeys.models.words import WORD, folded
from fedkeys.recording.fairness import percentiles
from fedkeys.recording.paths import CONFIG
from fedkeys.setup.facts import Texts

_PEOPLE_A_JOB = 40
_LATENCY_CHARS = 1_500
# Someone with less text than this says little about the spread across people.
LEAST_CHARS = 200


def people_of(run: Path, given: Config) -> tuple[Config, Population]:
    """Read the text to score a run on: its own, unless another corpus is given. Gives the settings that were used."""
    trained_on = read_config(run / CONFIG).given() if (run / CONFIG).exists() else {}
    if "devices" in trained_on and not (given.corpus or trained_on.get("corpus")):
        raise InputError("A script gave this run its texts, and they aren't stored. Name some with --corpus.")
    inherited = ["tuning", *([] if given.corpus else ["corpus", "person_column", "text_column", "encoding"])]
    config = with_defaults(
        Config(**{name: trained_on[name] for name in inherited if name in trained_on} | given.given())
    )
    is_its_own = trained_on.get("corpus") == config.corpus
    population = Texts(replace(config, resume=is_its_own)).population  # a file that a run began on is never doubted
    if is_its_own:
        population = population.sampled(trained_on.get("devices"), trained_on.get("seed", 0))
    return config, population


def fleet_of(population: Population) -> list[Person]:
    """Give the phones' owners as typists, who have typed their training text and will type the rest."""
    return [Person(_texts(owner.training), _texts(owner.held_out)) for owner in population.owners]


@dataclass(frozen=True)
class Evaluation:
    """Scores a model on everyone, and has a sample of people type on every keyboard."""

    model: OnnxModel
    language: str
    population: Population
    sample: int | None
    """About how many of the fleet's characters to type, and half as many of the strangers'. None: all."""
    seed: int
    workers: int

    async def run(self, on_progress: Callable[[float], None]) -> dict[str, Any]:
        """Give the figures, as `eval --json` prints them."""
        keyboard = Keyboard(self.model, language=self.language)  # first, so that the workers find its dictionary made
        fleet = fleet_of(self.population)
        strangers = [Person([], _texts(messages)) for messages in self.population.strangers]
        groups = {"fleet": fleet, "strangers": strangers}
        typed = {"fleet": self._sampled(fleet, 1.0), "strangers": self._sampled(strangers, 0.5)}
        total, done = sum(_chars(person) for people in typed.values() for person in people), 0

        async with WorkerPool(self.workers) as pool:

            async def ask(people: list[Person], typing: bool) -> Answer:
                nonlocal done
                job = TypeJob("keyboard", people, typing, self.language, self.seed)
                answer = await pool.submit(job, self.model.serialised)
                done += typing * sum(map(_chars, people))
                on_progress(done / max(total, 1))
                return answer

            async def measure(name: str) -> tuple[list[Score], list[Trial]]:
                everyone = groups[name]
                batches = (everyone[start : start + _PEOPLE_A_JOB] for start in range(0, len(everyone), _PEOPLE_A_JOB))
                answers = await asyncio.gather(
                    *(ask(batch, False) for batch in batches), *(ask([person], True) for person in typed[name])
                )
                scores = [score for each in answers if isinstance(each, Scored) for score in each.scores]
                return scores, [trial for each in answers if isinstance(each, Typed) for trial in each.trials]

            *measured, baselines = await asyncio.gather(
                measure("fleet"), measure("strangers"), self._baselines(fleet, typed)
            )

        sampled = any(len(typed[name]) < len(groups[name]) for name in groups)
        report: dict[str, Any] = {"format": 1, "seed": self.seed, "sampled": sampled, "language": self.language}
        texts = (text for person in fleet + strangers for text in person.history + person.messages)
        in_corpus = {word for text in texts for word in WORD.findall(folded(text))}
        for name, (scores, trials) in zip(groups, measured, strict=True):
            efforts = [trial.efforts | others for trial, others in zip(trials, baselines[name], strict=True)]
            report[name] = None
            if groups[name]:
                report[name] = _group_report(scores, typed[name], efforts) | {
                    "invented_words": _invented_share(trials, in_corpus) if self.language == "en" else None,
                    "correction": _correction_scores(trials),
                }
        headline = {key: report["fleet"][key] for key in ("accuracy", "bits_per_char")}
        sizes = {"file_bytes": len(self.model.serialised), "latency_ms": latencies(keyboard, typed["fleet"])}
        return headline | report | sizes

    async def _baselines(
        self, fleet: list[Person], typed: dict[str, list[Person]]
    ) -> dict[str, list[dict[str, Effort]]]:
        """Type on the keyboards that count words. The pooled ones read everyone's text, as no federated model may."""
        pooled = [message for person in fleet for message in person.history]
        frequencies, trigram = [await asyncio.to_thread(WordNgram, order, pooled) for order in (1, 3)]
        keyboards: dict[str, Suggest | None] = {"word_frequency": frequencies.suggest, "trigram": trigram.suggest}
        if dictionary := load_dictionary(self.language):
            keyboards["trigram_dictionary"] = Predictor(WithDictionary(trigram, dictionary), dictionary).suggest
        keyboards["ceiling"] = None
        efforts: dict[str, list[dict[str, Effort]]] = {group: [] for group in typed}
        for group, people in typed.items():
            for person in people:
                own = WordNgram(3, person.history)
                effort = {name: type_all(person.messages, suggest) for name, suggest in keyboards.items()}
                efforts[group].append(effort | {"own_words": type_all(person.messages, own.suggest, own.learn)})
                await asyncio.sleep(0)  # the workers need their next jobs
        return efforts

    def _sampled(self, people: list[Person], share: float) -> list[Person]:
        """Draw whole people, so that personal learning sees each one's text in order."""
        if self.sample is None:
            return people
        shuffled = [people[index] for index in generator(self.seed, "evaluation").permutation(len(people))]
        return shuffled[: 1 + sum(total < share * self.sample for total in accumulate(map(_chars, shuffled)))]


def latencies(keyboard: Keyboard, people: list[Person], chars: int = _LATENCY_CHARS) -> dict[str, float]:
    """Time a suggestion after each key of the people's first messages, in milliseconds."""
    times: list[float] = []
    for message in (message for person in people for message in person.messages):
        for length in range(len(message)):
            started = time.perf_counter()
            keyboard.suggest(message[:length])
            times.append(1000 * (time.perf_counter() - started))
        if len(times) >= chars:
            break
    return percentiles(times, (50, 99))


def _group_report(scores: list[Score], typed: list[Person], efforts: list[dict[str, Effort]]) -> dict[str, Any]:
    total, by_keyboard = sum(scores, Score()), {name: [each[name] for each in efforts] for name in efforts[0]}
    return {
        "people": len(scores),
        "symbols": total.symbols,
        "accuracy": total.accuracy,
        "accuracy_spread": _spread([(score.symbols, score.accuracy) for score in scores]),
        "bits_per_char": total.bits_per_char,
        "typed_people": len(typed),
        "typed_chars": sum(map(_chars, typed)),
        "keystroke_savings": {name: sum(each, Effort()).savings for name, each in by_keyboard.items()},
        "keystroke_savings_spread": {
            name: _spread([(effort.chars, effort.savings) for effort in each]) for name, each in by_keyboard.items()
        },
    }


def _invented_share(trials: list[Trial], in_corpus: set[str]) -> float | None:
    """The share of the shown suggestions that neither Hunspell nor the corpus has."""
    shown = _summed(trial.shown for trial in trials)
    hunspell = spylls.hunspell.Dictionary.from_files(str(files("spylls") / "hunspell/data/en/en_US"))
    invented = (word for word in shown.keys() - in_corpus if not any(map(hunspell.lookup, (word, word.upper()))))
    return _ratio(sum(shown[word] for word in invented), shown.total())


def _correction_scores(trials: list[Trial]) -> dict[str, float | None]:
    words = _summed(trial.corrections for trial in trials)
    typos = words["mended"] + words["missed"] + words["mangled"]
    changes = words["mended"] + words["mangled"] + words["changed"]
    return {
        "typos": typos,
        "precision": _ratio(words["mended"], changes),
        "recall": _ratio(words["mended"], typos),
        "changed": _ratio(words["changed"], words["changed"] + words["kept"]),
    }


def _summed(counts: Iterable[dict[str, int]]) -> Counter[str]:
    total = Counter[str]()
    for each in counts:
        total.update(each)
    return total


def _ratio(part: int, whole: int) -> float | None:
    return part / whole if whole else None


def _spread(people: list[tuple[int, float | None]]) -> dict[str, float]:
    least = min(LEAST_CHARS, max(chars for chars, _ in people))
    return percentiles([value or 0.0 for chars, value in people if chars >= least])


def _texts(messages: list[bytes]) -> list[str]:
    return [message.decode() for message in messages]


def _chars(person: Person) -> int:
    return sum(map(len, person.messages))
