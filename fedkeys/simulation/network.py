"""How long a simulation's messages count as taking: each phone's links carry one after another, at its own speeds."""

from fedkeys.broker.protocol.effects import Send
from fedkeys.broker.protocol.envelope import Stamp, seal
from fedkeys.broker.protocol.messages import Chunk
from fedkeys.broker.protocol.topics import Topics
from fedkeys.device_sim.fleet.fleet import Fleet, phone_number
from fedkeys.simulation.events import Arrives, OnlinePhone, Route, World
from fedkeys.simulation.transport import COORDINATOR, Courier, Parcel

# A fixed size for every message's JSON, so that the length of a run's id can't change its result.
_HEADER_BYTES = 250


class Transit:
    def __init__(self, world: World, fleet: Fleet, courier: Courier, stamp: Stamp) -> None:
        self._world, self._fleet, self._courier = world, fleet, courier
        self._stamp, self._topics = stamp, Topics(stamp.run)
        self._parcels: dict[int, Parcel] = {}
        """By the sequence number of their arrival."""

    def send_down(self, send: Send) -> None:
        online = self._world.online
        route: Route = "model" if send.topic == self._topics.model else "down"
        if route == "model":
            names = [name for name, phone in online.items() if phone.listens_for_model]
        else:
            names = [name] if (name := recipient(send)) in online else []
        for parcel in self._courier.post(COORDINATOR, names, send.topic, seal(self._stamp, send.message)):
            self._schedule(online[parcel.recipient], route, send, parcel)

    def send_up(self, phone: OnlinePhone, send: Send) -> None:
        payload = seal(phone.machine.stamp, send.message)
        [parcel] = self._courier.post(phone.machine.name, [COORDINATOR], send.topic, payload)
        self._schedule(phone, "up", send, parcel)

    async def collect(self, sequence: int, event: Arrives) -> tuple[str, bytes] | None:
        """The topic and the bytes that came through the broker, unless the phone has left or stopped listening."""
        parcel, phone = self._parcels.pop(sequence, None), self._world.still_connected(event)
        if phone is None or (event.route == "model" and not phone.listens_for_model):
            if parcel:
                self._courier.forget(parcel)
            return None
        parcel = parcel or self._post_again(event)
        return parcel.topic, await self._courier.collect(parcel)

    def _schedule(self, phone: OnlinePhone, route: Route, send: Send, parcel: Parcel) -> None:
        name, now = phone.machine.name, self._world.now
        hardware = self._fleet.hardware(phone_number(name))
        size = _HEADER_BYTES + (len(send.message.data) if isinstance(send.message, Chunk) else 0)
        if route == "up":
            sent = phone.uplink_free_at = max(now, phone.uplink_free_at) + size / hardware.bytes_up_per_second
        else:
            sent = phone.downlink_free_at = max(now, phone.downlink_free_at) + size / hardware.bytes_down_per_second
        event = Arrives(name, phone.machine.connection, route, send.message)
        self._parcels[self._world.schedule(sent + hardware.latency, parcel.sender, event)] = parcel

    def _post_again(self, event: Arrives) -> Parcel:
        """A message that was in flight when the checkpoint was written."""
        name, topics = event.phone, self._topics
        sender, receiver = (name, COORDINATOR) if event.route == "up" else (COORDINATOR, name)
        topic = {"up": topics.up(name), "down": topics.down(name), "model": topics.model}[event.route]
        return self._courier.post(sender, [receiver], topic, seal(self._stamp, event.message))[0]


def recipient(send: Send) -> str:
    return send.topic.rpartition("/")[2]
