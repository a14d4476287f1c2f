"""Find out before a run whether the broker passes its largest message. MQTT 3.1.1 has no way to ask."""

import asyncio
import secrets
import time
from contextlib import closing, suppress

from fedkeys.broker.client.link import Dial, Link
from fedkeys.broker.protocol import limits
from fedkeys.broker.protocol.errors import BrokerError, BrokerRefused

_ATTEMPTS = 3
_ECHO_SECONDS = 1.0
# More than a chunk's line of JSON ever takes.
_HEADER_BYTES = 250


async def check_message_size(dial: Dial, topic: str, transfer_bytes: int) -> None:
    """Raise BrokerRefused if the broker keeps passing a small message on `topic`, and losing a transfer's chunk."""
    size = _HEADER_BYTES + min(transfer_bytes, limits.CHUNK_BYTES)
    for _ in range(_ATTEMPTS):
        if not await _loses(dial, topic, size):
            return
    raise BrokerRefused(
        f"The broker passes small messages, but not one of {size:,} bytes, which this network needs. Raise its limit "
        f"to {limits.MESSAGE_BYTES:,} bytes. In Mosquitto, that is message_size_limit and max_packet_size."
    )


async def _loses(dial: Dial, topic: str, size: int) -> bool:
    """Any other trouble proves nothing about sizes, and is left to the run's own connection."""
    heard: set[bytes] = set()
    with suppress(BrokerError):
        link = await dial(f"fedkeys-{secrets.token_hex(6)}", None, lambda _topic, payload: heard.add(payload))
        with closing(link):
            await link.subscribe(topic)
            return await _echoes(link, topic, 16, heard) and not await _echoes(link, topic, size, heard)
    return False


async def _echoes(link: Link, topic: str, size: int, heard: set[bytes]) -> bool:
    payload = secrets.token_urlsafe(size)[:size].encode()
    link.publish(topic, payload)
    with suppress(BrokerError):
        await link.flush()
        give_up_at = time.monotonic() + _ECHO_SECONDS
        while payload not in heard and (link.busy or time.monotonic() < give_up_at):
            await asyncio.sleep(0.005)
    return payload in heard
