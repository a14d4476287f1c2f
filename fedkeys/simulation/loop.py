"""The driver for simulated time. Messages and training are real; how long they count as taking is modelled."""

import asyncio
import math
from collections.abc import Iterable
from itertools import count

from fedkeys.broker.client.link import Send, Subscribe, Unsubscribe
from fedkeys.broker.masking.graph import FEWEST_REPORTS
from fedkeys.broker.protocol.messages import Invite
from fedkeys.coordinator import outbox
from fedkeys.coordinator.machine import Coordinator
from fedkeys.coordinator.outbox import ClosedRound
from fedkeys.device_sim.fleet.availability import DAY
from fedkeys.device_sim.fleet.fleet import Fleet, phone_number
from fedkeys.device_sim.fleet.states import PhoneStates
from fedkeys.device_sim.phone import machine as phone_machine
from fedkeys.device_sim.phone.download import one_copy
from fedkeys.device_sim.phone.jobs import Trained
from fedkeys.device_sim.phone.machine import Phone, StartWork, StopWork
from fedkeys.device_sim.workers.pools import Pool
from fedkeys.errors import RunError, named
from fedkeys.simulation.events import Arrives, ComesOnline, FinishesTraining, GoesOffline, IsMissed, OnlinePhone, World
from fedkeys.simulation.hindsight import carried_over, waited_for, with_what_only_phones_know
from fedkeys.simulation.network import SimulatedNetwork, recipient
from fedkeys.simulation.prefetch import Prefetcher
from fedkeys.simulation.transport import Transport

_KEEPALIVE = 5.0
_PATIENCE_DAYS = 60
_PHONES_IN_A_TURN = 500
_CONNECTED_EARLY = 32


class Simulation:
    """Drives a coordinator and its phones, moving the clock from one event to the next."""

    def __init__(
        self, coordinator: Coordinator, fleet: Fleet, transport: Transport, pool: Pool, states: PhoneStates
    ) -> None:
        self.world = World(fleet.text_crc32())
        self._coordinator, self._fleet, self._transport = coordinator, fleet, transport
        self._network = SimulatedNetwork(self.world, fleet, transport, coordinator.stamp)
        self._prefetcher = Prefetcher(fleet, pool, states)
        self._phones_handled = count(1)

    async def populate(self, names: Iterable[str]) -> None:
        """Schedule each phone's first session."""
        for name in names:
            self._schedule_session(name, 0.0)
            await self._take_turns()

    async def restore(self, world: World) -> None:
        """Go on from a checkpoint's world, with the text that the fleet has now."""
        world.text_crc32, world.fingerprint = self.world.text_crc32, self.world.fingerprint
        self.world = world
        self._network = SimulatedNetwork(world, self._fleet, self._transport, self._coordinator.stamp)
        for phone in world.online.values():
            phone.machine.stamp = self._coordinator.stamp  # they were saved together, so all share the new epoch
            await self._connect(phone, phone.machine.connection)

    async def next_round(self, pause: float) -> ClosedRound:
        """Run until a round closes, after the `pause` before it. Between calls, `world` is all the state."""
        world, coordinator = self.world, self._coordinator
        give_up_at = world.now + pause + _PATIENCE_DAYS * DAY
        while True:
            waits_to_mask = coordinator.plan.aggregator.masks and not coordinator.round
            if world.now > give_up_at and waits_to_mask and len(world.online) < FEWEST_REPORTS:
                needs = f"{named('secure', True)} needs {FEWEST_REPORTS} phones online at once"
                raise RunError(f"{needs}, and waited {_PATIENCE_DAYS} days.")
            if coordinator.wake_at <= world.next_event_at and coordinator.wake_at < math.inf:
                world.now = max(world.now, coordinator.wake_at)
                effects = coordinator.tick(world.now)
            elif world.next_event_at < math.inf:
                effects = await self._next_event()
            else:
                raise RunError(
                    f"No phone will ever be online again. Use more {named('devices')}, "
                    f"or {named('availability', 'always')}."
                )
            sends = [effect for effect in effects if isinstance(effect, Send)]
            invites = {recipient(send): send.message for send in sends if isinstance(send.message, Invite)}
            if invites:
                world.abandoned |= {name: each.assignment for name, each in invites.items() if name not in world.online}
                self._prefetch(invites)
                await asyncio.sleep(0)  # lets the jobs reach the workers
                self._connect_those_to_come()
            for send in sends:
                self._network.send_down(send)
            for effect in effects:
                if isinstance(effect, ClosedRound):
                    self._prefetcher.keep_only(carried_over(coordinator))
                    return with_what_only_phones_know(effect, world, coordinator.state.roster)

    def totals(self) -> dict[str, float]:
        """Give the simulated time so far, and the work done in it, as a round's record names them."""
        world = self.world
        going_on = sum(world.now - phone.training_since for phone in world.online.values() if phone.model_data)
        return {
            "simulated_seconds": round(world.now, 3),
            "training_seconds": round(world.training_seconds + going_on, 3),
            "chars_computed": world.chars_computed,
        }

    async def _next_event(self) -> list[outbox.Effect]:
        world = self.world
        sequence, event = world.advance()
        if isinstance(event, ComesOnline):
            await self._come_online(event.phone, _connection(sequence))
        elif isinstance(event, IsMissed):
            will = Phone(event.phone, self._coordinator.stamp).will(event.connection)
            return self._coordinator.receive(will.topic, will.payload, world.now)
        elif isinstance(event, Arrives):
            return await self._hand_over(sequence, event)
        elif phone := world.still_connected(event):
            if isinstance(event, GoesOffline):
                self._go_offline(phone, event.away_until)
            elif phone.model_data and phone.machine.invite == event.invite:
                await self._finish_training(phone, event.invite, phone.model_data)
        return []

    # Coming and going

    def _schedule_session(self, name: str, after: float) -> None:
        if session := self._fleet.availability.next_session(phone_number(name), after):
            self.world.schedule_return(max(session[0], after), name)

    async def _come_online(self, name: str, connection: str) -> None:
        world, number = self.world, phone_number(name)
        session = self._fleet.availability.next_session(number, world.now)
        text_size = self._fleet.text(number).training_chars
        machine = Phone(name, self._coordinator.stamp, text_size, can_run=self._fleet.can_run)
        phone = world.online[name] = OnlinePhone(machine, leaves_at=session[1] if session else world.now)
        world.schedule(phone.leaves_at, name, GoesOffline(name, connection, away_until=phone.leaves_at))
        await self._connect(phone, connection)
        self._obey(phone, machine.connected(connection, world.now))

    async def _connect(self, phone: OnlinePhone, connection: str) -> None:
        name, topics = phone.machine.name, self._coordinator.topics
        if name in self.world.have_frozen:
            offer = self._coordinator.offer
            phone.machine.frozen = one_copy(offer.data[: offer.ref.transfer.frozen_size])
        await self._transport.connect(name, [topics.down(name)], phone.machine.will(connection))
        await self._take_turns()

    def _connect_those_to_come(self) -> None:
        """Connect the next phones while the workers train, or the workers would wait for that between rounds."""
        stamp, topics = self._coordinator.stamp, self._coordinator.topics
        for _, name, sequence in self.world.offline.soon(_CONNECTED_EARLY):
            self._transport.connect_early(name, [topics.down(name)], Phone(name, stamp).will(_connection(sequence)))

    async def _take_turns(self) -> None:
        """Now and then let the live view and Ctrl-C through, since a large fleet takes minutes to come online."""
        if next(self._phones_handled) % _PHONES_IN_A_TURN == 0:
            await asyncio.sleep(0)

    def _go_offline(self, phone: OnlinePhone, away_until: float) -> None:
        name = phone.machine.name
        if invite := phone.machine.invite:
            self.world.abandoned[name] = invite.assignment
        self._obey(phone, phone.machine.go_offline(self.world.now))
        self._transport.drop(name)
        del self.world.online[name]
        self.world.schedule(self.world.now + _KEEPALIVE, name, IsMissed(name, phone.machine.connection))
        self._schedule_session(name, away_until)

    # Messages

    async def _hand_over(self, sequence: int, event: Arrives) -> list[outbox.Effect]:
        if (arrived := await self._network.collect(sequence, event)) is None:
            return []
        topic, payload = arrived
        if event.route == "up":
            return self._coordinator.receive(topic, payload, self.world.now)
        phone = self.world.online[event.phone]
        self._obey(phone, phone.machine.receive(payload, self.world.now))
        return []

    def _obey(self, phone: OnlinePhone, effects: list[phone_machine.Effect]) -> None:
        for effect in effects:
            match effect:
                case Send():
                    self._network.send_up(phone, effect)
                case Subscribe():
                    phone.listens_for_model = True
                case Unsubscribe():
                    phone.listens_for_model = False
                case StartWork():
                    self._start_training(phone, effect)
                case StopWork():
                    self.world.stop_training(phone)

    # Training

    def _prefetch(self, invites: dict[str, Invite]) -> None:
        """Train while the model is still crossing the broker, skipping work that the round won't wait for."""
        model_data, forecasts, chars = self._coordinator.offer.data, {}, {}
        for name, invite in invites.items():
            phone, number = self.world.online.get(name), phone_number(name)
            if phone and not self._fleet.dropout(number, invite):
                chars[name], hardware = self._fleet.chars_to_train(number, invite), self._fleet.hardware(number)
                size = len(model_data) - invite.model.transfer.frozen_size
                ends = self.world.now + size / hardware.bytes_down_per_second
                ends += chars[name] / self._fleet.speed(number, invite)
                if ends < phone.leaves_at:
                    forecasts[name] = (ends, ends + size / hardware.bytes_up_per_second)
        needed = waited_for(self._coordinator, forecasts)
        self._prefetcher.expect({name: StartWork(invites[name], model_data) for name in needed}, chars)

    def _start_training(self, phone: OnlinePhone, work: StartWork) -> None:
        world, name, connection = self.world, phone.machine.name, phone.machine.connection
        seconds = self._fleet.training_seconds(phone_number(name), work.invite)
        phone.model_data, phone.training_since = work.model_data, world.now
        world.had_model[name] = (work.invite.assignment, world.now)
        if phone.machine.frozen:
            world.have_frozen.add(name)
        if dropout := self._fleet.dropout(phone_number(name), work.invite):
            leaves = world.now + dropout.share_done * seconds
            world.schedule(leaves, name, GoesOffline(name, connection, leaves + dropout.seconds_away))
        else:
            world.schedule(world.now + seconds, name, FinishesTraining(name, connection, work.invite))

    async def _finish_training(self, phone: OnlinePhone, invite: Invite, model_data: bytes) -> None:
        answer = await self._prefetcher.answer(phone.machine.name, StartWork(invite, model_data))
        self.world.stop_training(phone)
        self.world.chars_computed += answer.report.chars if isinstance(answer, Trained) else 0
        self._obey(phone, phone.machine.worked(answer, self.world.now))


def _connection(sequence: int) -> str:
    """Name a connection after the event with which its phone comes online."""
    return f"c{sequence}"
