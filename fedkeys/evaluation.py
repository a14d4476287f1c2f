"""`fedkeys eval`: what a keyboard is worth in keys, beside keyboards that merely count words."""

import asyncio
import time
from collections.abc import Callable
from dataclasses import dataclass
from itertools import accumulate
from typing import Any

from fedkeys.device_sim.data.text import Population
from fedkeys.device_sim.keyboard import Keyboard
from fedkeys.device_sim.keyboard.baselines import WordNgram
from fedkeys.device_sim.keyboard.typist import Effort, Person, type_all, type_message
from fedkeys.device_sim.workers.jobs import Answer, Scored, Typed, TypeJob
from fedkeys.device_sim.workers.process_pool import WorkerPool
from fedkeys.models.inference import OnnxModel
from fedkeys.models.scores import Score
from fedkeys.models.seeds import generator
from fedkeys.recording.fairness import percentiles

KEYBOARDS = {
    "shared": "fedkeys, shared model",
    "personal": "fedkeys, personal learning",
    "word_frequency": "word-frequency list",
    "trigram": "pooled word trigram",
    "own_words": "own words alone",
    "ceiling": "ceiling (always right)",
}
BASELINES = ("word_frequency", "trigram", "own_words")
_PEOPLE_A_JOB = 40
_LATENCY_CHARS = 1_500
# Someone with less text than this says little about the spread across people.
LEAST_CHARS = 200


@dataclass(frozen=True)
class Evaluation:
    model: OnnxModel
    population: Population
    sample: int | None
    """About how many of the fleet's characters to type, and half as many of the strangers'. None: all."""
    seed: int
    workers: int

    async def run(self, on_progress: Callable[[float], None]) -> dict[str, Any]:
        fleet = [Person(_texts(owner.training), _texts(owner.held_out)) for owner in self.population.owners]
        strangers = [Person([], _texts(messages)) for messages in self.population.strangers]
        groups = {"fleet": fleet, "strangers": strangers}
        typed = {"fleet": self._sampled(fleet, 1.0), "strangers": self._sampled(strangers, 0.5)}
        total, done = sum(_chars(person) for people in typed.values() for person in people), 0

        async with WorkerPool(self.workers) as pool:

            async def ask(people: list[Person], typing: bool) -> Answer:
                nonlocal done
                answer = await pool.submit(TypeJob("keyboard", people, typing), self.model.serialised)
                done += typing * sum(map(_chars, people))
                on_progress(done / max(total, 1))
                return answer

            async def measure(name: str) -> tuple[list[Score], list[tuple[Effort, Effort]]]:
                everyone = groups[name]
                batches = (everyone[start : start + _PEOPLE_A_JOB] for start in range(0, len(everyone), _PEOPLE_A_JOB))
                answers = await asyncio.gather(
                    *(ask(batch, False) for batch in batches), *(ask([person], True) for person in typed[name])
                )
                scores = [score for each in answers if isinstance(each, Scored) for score in each.scores]
                return scores, [effort for each in answers if isinstance(each, Typed) for effort in each.efforts]

            *measured, baselines = await asyncio.gather(
                measure("fleet"), measure("strangers"), _baselines(fleet, typed)
            )

        sampled = any(len(typed[name]) < len(groups[name]) for name in groups)
        report: dict[str, Any] = {"format": 1, "seed": self.seed, "sampled": sampled}
        for name, (scores, efforts) in zip(groups, measured, strict=True):
            ours = {"shared": [pair[0] for pair in efforts], "personal": [pair[1] for pair in efforts]}
            report[name] = _group_report(scores, typed[name], ours | baselines[name]) if groups[name] else None
        headline = {key: report["fleet"][key] for key in ("accuracy", "bits_per_char")}
        sizes = {
            "file_bytes": len(self.model.serialised),
            "latency_ms": latencies(Keyboard(self.model), typed["fleet"]),
        }
        return headline | report | sizes

    def _sampled(self, people: list[Person], share: float) -> list[Person]:
        """Whole people, so that personal learning sees each one's text in order."""
        if self.sample is None:
            return people
        shuffled = [people[index] for index in generator(self.seed, "evaluation").permutation(len(people))]
        return shuffled[: 1 + sum(total < share * self.sample for total in accumulate(map(_chars, shuffled)))]


def latencies(keyboard: Keyboard, people: list[Person], chars: int = _LATENCY_CHARS) -> dict[str, float]:
    """Milliseconds for a suggestion after each key of the people's first messages."""
    times: list[float] = []
    for message in (message for person in people for message in person.messages):
        for length in range(len(message)):
            started = time.perf_counter()
            keyboard.suggest(message[:length])
            times.append(1000 * (time.perf_counter() - started))
        if len(times) >= chars:
            break
    return percentiles(times, (50, 99))


async def _baselines(fleet: list[Person], typed: dict[str, list[Person]]) -> dict[str, dict[str, list[Effort]]]:
    """The pooled ones read everyone's training text, which no federated model may."""
    pooled = {"word_frequency": WordNgram(1, []), "trigram": WordNgram(3, [])}
    for person in fleet:
        for baseline in pooled.values():
            for message in person.history:
                baseline.learn(message)
        await asyncio.sleep(0)
    efforts: dict[str, dict[str, list[Effort]]] = {}
    for group, people in typed.items():
        efforts[group] = {name: [] for name in (*BASELINES, "ceiling")}
        for person in people:
            for name, baseline in pooled.items():
                efforts[group][name].append(type_all(person.messages, baseline.suggest))
            own = WordNgram(3, person.history)
            efforts[group]["own_words"].append(type_all(person.messages, own.suggest, own.learn))
            efforts[group]["ceiling"].append(sum((type_message(each, None) for each in person.messages), Effort()))
            await asyncio.sleep(0)
    return efforts


def _group_report(scores: list[Score], typed: list[Person], efforts: dict[str, list[Effort]]) -> dict[str, Any]:
    total = sum(scores, Score())
    return {
        "people": len(scores),
        "symbols": total.symbols,
        "accuracy": total.accuracy,
        "accuracy_spread": _spread([(score.symbols, score.accuracy) for score in scores]),
        "bits_per_char": total.bits_per_char,
        "typed_people": len(typed),
        "typed_chars": sum(map(_chars, typed)),
        "keystroke_savings": {name: sum(each, Effort()).savings for name, each in efforts.items()},
        "keystroke_savings_spread": {
            name: _spread([(effort.chars, effort.savings) for effort in each]) for name, each in efforts.items()
        },
    }


def _spread(people: list[tuple[int, float | None]]) -> dict[str, float]:
    least = min(LEAST_CHARS, max(chars for chars, _ in people))
    return percentiles([value or 0.0 for chars, value in people if chars >= least])


def _texts(messages: list[bytes]) -> list[str]:
    return [message.decode() for message in messages]


def _chars(person: Person) -> int:
    return sum(map(len, person.messages))
