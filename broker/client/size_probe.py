"""Find out before a run whether the broker passes its largest message. MQTT 3.1.1 has no way to ask."""

import asyncio
import secrets
import time
from contextlib import closing, suppress

from fedkeys.broker.client.link import Dial, Link
from fedkeys.broker.protocol import limits
from fedkeys.broker.protocol.errors import BrokerError, BrokerRefused
from fedkeys.broker.protocol.messages import Claim, Stamp, seal
from fedkeys.broker.protocol.topics import Topics

_ATTEMPTS = 3
_ECHO_SECONDS = 1.0
# More than a chunk's line of JSON ever takes.
_HEADER_BYTES = 250


async def check_message_size(dial: Dial, topics: Topics, transfer_bytes: int) -> None:
    """Raise BrokerRefused if the broker keeps passing a small message, and losing one of a chunk's size."""
    size = _HEADER_BYTES + min(transfer_bytes, limits.CHUNK_BYTES)
    for _ in range(_ATTEMPTS):
        if not await _loses(dial, topics, size):
            return
    raise BrokerRefused(
        f"The broker passes small messages, but not one of {size:,} bytes, which this network needs. Raise its limit "
        f"to {limits.MESSAGE_BYTES:,} bytes. In Mosquitto, that is message_size_limit and max_packet_size."
    )


async def _loses(dial: Dial, topics: Topics, size: int) -> bool:
    """Any other trouble proves nothing about sizes, and is left to the run's own connection."""
    heard: set[bytes] = set()
    with suppress(BrokerError):
        link = await dial(f"fedkeys-{secrets.token_hex(6)}", None, lambda _topic, payload: heard.add(payload))
        with closing(link):
            await link.subscribe(topics.claims)
            return await _echoes(link, topics, 0, heard) and not await _echoes(link, topics, size, heard)
    return False


async def _echoes(link: Link, topics: Topics, size: int, heard: set[bytes]) -> bool:
    """Send a claim to nothing, padded with spaces, so that whoever else listens can read it."""
    payload = seal(Stamp(topics.run), Claim(secrets.token_hex(6), "probe", [], settled=False)).ljust(size)
    link.publish(topics.claims, payload)
    with suppress(BrokerError):
        await link.flush()
        give_up_at = time.monotonic() + _ECHO_SECONDS
        while payload not in heard and (link.busy or time.monotonic() < give_up_at):
            await asyncio.sleep(0.005)
    return payload in heard
