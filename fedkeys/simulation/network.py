"""How long a simulation's messages count as taking: each phone's links carry one after another, at its own speeds."""

from fedkeys.broker.client.link import Send
from fedkeys.broker.protocol.messages import Chunk, Message, Stamp, seal
from fedkeys.broker.protocol.topics import Topics
from fedkeys.device_sim.fleet.fleet import Fleet, phone_number
from fedkeys.simulation.events import Arrives, OnlinePhone, Route, World
from fedkeys.simulation.transport import COORDINATOR, FLEET, Delivery, Transport

# A fixed size for every message's JSON, so that the length of a run's id can't change its result.
_HEADER_BYTES = 250


class SimulatedNetwork:
    def __init__(self, world: World, fleet: Fleet, transport: Transport, stamp: Stamp) -> None:
        self._world, self._fleet, self._transport = world, fleet, transport
        self._stamp, self._topics = stamp, Topics(stamp.run)
        self._deliveries: dict[int, Delivery] = {}
        """By the sequence number of their arrival."""

    def send_down(self, send: Send) -> None:
        online = self._world.online
        if send.topic == self._topics.model:
            delivery = self._post(FLEET, "model", send.message)
            for phone in online.values():
                if phone.listens_for_model:
                    self._schedule(phone, "model", send, delivery)
        else:
            delivery = self._post(recipient(send), "down", send.message)
            if delivery.recipient in online:
                self._schedule(online[delivery.recipient], "down", send, delivery)

    def send_up(self, phone: OnlinePhone, send: Send) -> None:
        self._schedule(phone, "up", send, self._post(phone.machine.name, "up", send.message))

    async def collect(self, sequence: int, event: Arrives) -> tuple[str, bytes] | None:
        """Take the topic and the bytes from the broker, unless the phone has left or stopped listening."""
        delivery, phone = self._deliveries.pop(sequence, None), self._world.still_connected(event)
        if phone is None or (event.route == "model" and not phone.listens_for_model):
            if delivery and delivery.recipient != FLEET:
                self._transport.forget(delivery)
            return None
        if delivery is None:  # it was in flight when the checkpoint was written
            delivery = self._post(event.phone, event.route, event.message)
        return delivery.topic, await self._transport.collect(delivery)

    def _schedule(self, phone: OnlinePhone, route: Route, send: Send, delivery: Delivery) -> None:
        name, now = phone.machine.name, self._world.now
        hardware = self._fleet.hardware(phone_number(name))
        size = _HEADER_BYTES + (len(send.message.data) if isinstance(send.message, Chunk) else 0)
        if route == "up":
            sent = phone.uplink_free_at = max(now, phone.uplink_free_at) + size / hardware.bytes_up_per_second
        else:
            sent = phone.downlink_free_at = max(now, phone.downlink_free_at) + size / hardware.bytes_down_per_second
        event = Arrives(name, phone.machine.connection, route, send.message)
        self._deliveries[self._world.schedule(sent + hardware.latency, delivery.sender, event)] = delivery

    def _post(self, phone: str, route: Route, message: Message) -> Delivery:
        payload = seal(self._stamp, message)
        if route == "up":
            return self._transport.post(phone, COORDINATOR, self._topics.up(phone), payload)
        if route == "down":
            return self._transport.post(COORDINATOR, phone, self._topics.down(phone), payload)
        return self._transport.post(COORDINATOR, FLEET, self._topics.model, payload)


def recipient(send: Send) -> str:
    return send.topic.rpartition("/")[2]
