"""What a coordinator tells everyone: its status, and its progress for the live view."""

import asyncio
import math
import time
from collections.abc import Callable, Sequence
from functools import cached_property
from itertools import islice

from msgspec.structs import replace

from fedkeys.broker.client.link import Will
from fedkeys.broker.client.reconnecting import ReconnectingLink
from fedkeys.broker.protocol.messages import Progress, RunState, Status, seal
from fedkeys.broker.protocol.progress import Curves, OpenRound, RoundRecord, Standing, averaged_down
from fedkeys.coordinator.round import Stage
from fedkeys.keyboard import Keyboard
from fedkeys.models.inference import OnnxModel
from fedkeys.models.languages import language_in
from fedkeys.recording.recorder import Recorder

PROMPTS = ("how are y", "thank ", "what is your fav", "I don't k")
_EVERY_SECONDS = 0.25
# Through a broker that others share, whose links may be slow.
_PUBLISH_SECONDS, _CONGESTED_SECONDS, _RETAIN_SECONDS = 1.0, 5.0, 3.0
_COMPLETE_EVERY_SECONDS = 5.0
_CURVE_POINTS = 120
_PHONES_SHOWN = 4_000
_RECENT_ROUNDS = 12
# What a private run publishes of a round. Any other field, a future one too, may come from someone's text.
_PUBLIC_FIELDS = (
    *("round", "wanted", "invited", "reported", "dropped", "late", "rejected", "online"),
    *("wall_seconds", "simulated_seconds", "bytes_up", "bytes_down", "epsilon"),
)


class StatusPublisher:
    """Publishes a coordinator's status and progress."""

    def __init__(self, recorder: Recorder, now: Callable[[], float], fleet: Sequence[str] | None = None) -> None:
        """`fleet` names the phones of a simulation. Otherwise they are the ones heard of."""
        self._recorder, self._coordinator, self._now, self._fleet = recorder, recorder.coordinator, now, fleet
        self._language = language_in(recorder.settings.stored.given())
        self._shown, self._heard_of = list(fleet[:_PHONES_SHOWN]) if fleet else [], 0
        self._completions: dict[str, list[str]] = {}
        self._completed = (-1, -math.inf)
        self._published_at, self._retained_at, self._rounds_published = -math.inf, -math.inf, 0

    def will(self) -> Will:
        return Will(self._coordinator.topics.status, self.status(RunState.PAUSED), retain=True)

    def announce(self, link: ReconnectingLink, state: RunState) -> None:
        link.publish(self._coordinator.topics.status, self.status(state), retain=True)

    def post(self, link: ReconnectingLink, *, final: bool = False) -> None:
        """Show the progress to the observer, and publish it if that is due."""
        progress, now, rounds = self._progress(final), time.monotonic(), len(self._recorder.records)
        self._recorder.observer.progress(progress)
        wait = 0 if link.own else min(_PUBLISH_SECONDS + link.lag, _CONGESTED_SECONDS)
        if final or now >= self._published_at + wait or rounds >= self._rounds_published + _RECENT_ROUNDS // 2:
            # Never two in a row, since only the others carry the status.
            retain = final or (now >= self._retained_at + _RETAIN_SECONDS and self._published_at > self._retained_at)
            self._published_at, self._rounds_published = now, rounds
            self._retained_at = now if retain else self._retained_at
            public = replace(progress, status=None if retain else self._status(RunState.RUNNING))
            if self._coordinator.plan.aggregator.noise:
                public = _without_unnoised_figures(public)
            link.publish(self._coordinator.topics.progress, seal(self._coordinator.stamp, public), retain=retain)

    def finish(self, link: ReconnectingLink) -> None:
        """Send the last model to whoever follows the run, and then the word that it is over."""
        coordinator = self._coordinator
        coordinator.offer_final_model(self._recorder.model)
        self.post(link, final=True)
        for chunk in coordinator.offer.chunks():
            link.publish(coordinator.topics.model, seal(coordinator.stamp, chunk))
        self.announce(link, RunState.FINISHED)

    async def keep_posting(self, link: ReconnectingLink) -> None:
        while True:
            self.post(link)
            await asyncio.sleep(_EVERY_SECONDS)

    def status(self, state: RunState) -> bytes:
        return seal(self._coordinator.stamp, self._status(state))

    def _status(self, state: RunState) -> Status:
        plan = self._coordinator.plan
        masked, noised = bool(plan.aggregator.masks), bool(plan.aggregator.noise)
        return Status(state, noised, self._epsilon, masked, plan.cohort.group or plan.cohort.size, self._language)

    @cached_property
    def _epsilon(self) -> float | None:
        plan = self._coordinator.plan
        noise = plan.aggregator.noise
        spent = noise.spent_in_all(plan.rounds) if noise and noise.asked.protects else None
        return spent.epsilon if spent else None

    def _progress(self, final: bool) -> Progress:
        coordinator, records = self._coordinator, self._recorder.records
        roster = coordinator.state.roster
        counts = +roster.standings
        counts[Standing.OFFLINE] += len(self._fleet) - roster.size if self._fleet else 0
        accuracies = [record.cohort_accuracy for record in records if record.cohort_accuracy is not None]
        reported = [record.reported / record.invited for record in records if record.invited]
        return Progress(
            algorithm=self._recorder.settings.name,
            rounds=coordinator.plan.rounds,
            model=coordinator.offer.ref,
            clock=self._now() if self._fleet else None,
            seconds_left=self._seconds_left(),
            open_round=self._open_round(),
            fleet="".join(map(roster.standing, self._phones_shown())),
            counts={standing.value: count for standing, count in counts.items()},
            recent=[replace(record, measures={}) for record in records[-_RECENT_ROUNDS:]],
            accuracy=next((record.accuracy for record in reversed(records) if record.accuracy is not None), None),
            curves=Curves(averaged_down(accuracies, _CURVE_POINTS), averaged_down(reported, _CURVE_POINTS)),
            completions=self._sample_completions(final),
        )

    def _phones_shown(self) -> list[str]:
        """Name a simulation's first phones, or else the first by name of those heard of."""
        members = self._coordinator.state.roster.members
        if not self._fleet and len(members) > self._heard_of:
            newcomers = islice(reversed(members), len(members) - self._heard_of)
            self._shown, self._heard_of = sorted([*self._shown, *newcomers])[:_PHONES_SHOWN], len(members)
        return self._shown

    def _open_round(self) -> OpenRound | None:
        round = self._coordinator.round
        if round is None:
            return None
        deadline = round.deadline - round.opened if round.deadline < math.inf else None
        elapsed = max(0.0, self._now() - round.opened)
        return OpenRound(round.wanted, len(round.assignments), round.stages[Stage.ACCEPTED], elapsed, deadline)

    def _seconds_left(self) -> float | None:
        recent = self._recorder.records[-150:]
        if len(recent) < 2:
            return None
        pace = (recent[-1].wall_seconds - recent[0].wall_seconds) / (len(recent) - 1)
        return pace * (self._coordinator.plan.rounds - recent[-1].round)

    def _sample_completions(self, final: bool) -> dict[str, list[str]]:
        state, (steps, when) = self._coordinator.state, self._completed
        model = self._recorder.settings.model
        if model and state.steps != steps and (final or time.monotonic() - when > _COMPLETE_EVERY_SECONDS):
            keyboard = Keyboard(OnnxModel(model.network.export(self._recorder.model)))
            self._completions = {prompt: keyboard.suggest(prompt) for prompt in PROMPTS}
            self._completed = (state.steps, time.monotonic())
        return self._completions


def _without_unnoised_figures(progress: Progress) -> Progress:
    """Leave out all that was measured on people's text, since every phone can read the progress."""
    recent = [
        RoundRecord(
            **{name: getattr(record, name) for name in _PUBLIC_FIELDS},
            refusals={},
            train_loss=None,
            cohort_accuracy=None,
            chars_trained=0,
            chars_computed=0,
        )
        for record in progress.recent
    ]
    return replace(progress, recent=recent, accuracy=None, curves=Curves(reported=progress.curves.reported))
