"""Carry each visitor's messages to and from the broker, so that the coordinator sees one more phone."""

import asyncio
from collections.abc import Callable
from contextlib import suppress

import msgspec
from aiohttp import web

from fedkeys.broker.client.link import Dial
from fedkeys.broker.protocol import messages
from fedkeys.broker.protocol.errors import ProtocolError
from fedkeys.broker.protocol.messages import seal, unseal
from fedkeys.broker.protocol.progress import Standing
from fedkeys.deployment.watcher import Follower
from fedkeys.recording.observer import Observer
from fedkeys.web.site import remote_address
from fedkeys.web.visitors import Visitor, Visitors

OnVisitors = Callable[[dict[str, Standing]], None]

_SECRET_LENGTHS = range(20, 65)
_QUEUED_EVENTS = 40
_PATIENCE_SECONDS = 30


class Gateway(Follower):
    """Besides the protocol's messages, a page gets `joined`, `replaced` and a short form of `progress`."""

    def __init__(self, dial: Dial, run_id: str, on_visitors: OnVisitors) -> None:
        super().__init__(dial, run_id, Observer())
        self._visitors, self._on_visitors = Visitors(), on_visitors

    async def down(self, request: web.Request) -> web.StreamResponse:
        """Stream a visitor's messages, until the page leaves or another tab of theirs takes over."""
        visitor = self._visitors.admit(_secret(request), remote_address(request))
        visitor.allowance.spend()
        visitor.tell(self._event({"type": "replaced"}))
        self._leave(visitor)
        stream = visitor.stream = asyncio.Queue(_QUEUED_EVENTS)
        response = web.StreamResponse(headers={"Content-Type": "text/event-stream"})
        try:
            await self.link.subscribe(self.topics.down(visitor.name))
            await response.prepare(request)
            await response.write(self._event({"type": "joined", "name": visitor.name}))
            with suppress(TimeoutError, ConnectionError):
                while visitor.stream is stream or not stream.empty():
                    async with asyncio.timeout(_PATIENCE_SECONDS):
                        await response.write(await stream.get())
        finally:
            if visitor.stream is stream:
                self._leave(visitor)
        return response

    async def up(self, request: web.Request) -> web.Response:
        """Publish one message on its sender's own topic."""
        visitor = self._visitors.by_secret.get(_secret(request))
        if not (visitor and visitor.stream):
            raise web.HTTPForbidden(text="This phone hasn't joined.")
        visitor.allowance.spend()
        try:
            async with asyncio.timeout(_PATIENCE_SECONDS):
                _, message = unseal(await request.read())
        except (ProtocolError, TimeoutError):
            raise web.HTTPBadRequest(text="This is no message of the protocol.") from None
        if not (isinstance(message, messages.FromPhone) and visitor.stream):
            raise web.HTTPBadRequest(text="A phone can't send this.")
        if isinstance(message, messages.CheckIn):
            visitor.connection = message.connection
        self._publish(visitor, message)
        return web.Response(status=204)

    def received(self, topic: str, payload: bytes) -> None:
        visitor = self._visitors.by_name.get(topic.rpartition("/")[2])
        if visitor is None:
            return super().received(topic, payload)
        _, message = unseal(payload)
        if isinstance(message, messages.Invite):
            visitor.standing = Standing.TRAINING
        elif isinstance(message, messages.Outcome):
            visitor.standing = Standing.LATE if message.refusal else Standing.REPORTED
        return visitor.tell(self._event(message))

    def heard(self, message: messages.Message) -> None:
        if not isinstance(message, messages.Progress):
            return
        standings = {visitor.name: visitor.standing for visitor in self._visitors.present}
        self._on_visitors(standings)
        online = message.fleet.replace(Standing.OFFLINE, "")
        event = self._event({"type": "progress", "model": message.model, "fleet": online, "visitors": standings})
        for visitor in self._visitors.present:
            visitor.tell(event)

    def _leave(self, visitor: Visitor) -> None:
        if visitor.connection:
            self._publish(visitor, messages.Gone(visitor.connection))
        visitor.stream, visitor.connection, visitor.standing = None, None, Standing.IDLE

    def _publish(self, visitor: Visitor, message: messages.Message) -> None:
        self.link.publish(self.topics.up(visitor.name), seal(self.stamp, message))

    def _event(self, message: object) -> bytes:
        """Write a server-sent event. A chunk's bytes become base64 in its field `data`."""
        return b"data:%s\n\n" % msgspec.json.encode({"stamp": self.stamp, "message": message})


def _secret(request: web.Request) -> str:
    secret = request.headers.get("Authorization", "").removeprefix("Bearer ")
    if len(secret) not in _SECRET_LENGTHS:
        raise web.HTTPForbidden(text="A phone must give its secret.")
    return secret
