"""The web server: the page's files, and the checks that every request passes."""

import gzip
import logging
import secrets
from collections import defaultdict
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager
from pathlib import Path

from aiohttp import web
from aiohttp.typedefs import Handler

from fedkeys.broker.protocol.limits import MESSAGE_BYTES
from fedkeys.web.listener import Listener
from fedkeys.web.visitors import Allowance

PAGE = Path(__file__).with_name("page")
_TYPES = {
    ".html": "text/html",
    ".css": "text/css",
    ".js": "text/javascript",
    ".json": "application/json",
    ".svg": "image/svg+xml",
}
_HEADERS = {
    "Content-Security-Policy": "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; "
    "connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}
# Each start has another token in the path, so nothing that a browser keeps can be out of date.
_FILE_HEADERS = {"Content-Encoding": "gzip", "Cache-Control": "private, max-age=86400"}


@asynccontextmanager
async def serving(listener: Listener, tables: Mapping[str, bytes], posts: Mapping[str, Handler]) -> AsyncIterator[str]:
    """Serve the page, its gzipped tables and some handlers under a new token, and give the link."""
    token = secrets.token_urlsafe(12)
    paths = (path for path in PAGE.rglob("*") if path.suffix in _TYPES)
    files = {path.relative_to(PAGE).as_posix(): gzip.compress(path.read_bytes()) for path in paths}
    files |= tables
    allowances = defaultdict[str, Allowance](Allowance)

    def check(request: web.Request) -> None:
        if address := remote_address(request):
            allowances[address].spend()
        origin = f"{request.scheme}://{request.host}"
        if origin not in listener.origins:  # such as another site whose name was pointed here
            raise web.HTTPMisdirectedRequest(text="This server has another name.")
        if request.method == "POST" and request.headers.get("Origin") != origin:
            raise web.HTTPForbidden(text="Only the page itself may ask this.")
        if not secrets.compare_digest(request.match_info["token"].encode(errors="replace"), token.encode()):
            raise web.HTTPNotFound(text="This link isn't the server's. Ask for its new one.")
        if (request.content_length or 0) > MESSAGE_BYTES:
            raise web.HTTPRequestEntityTooLarge(MESSAGE_BYTES, request.content_length or 0)

    async def handle(request: web.Request) -> web.StreamResponse:
        check(request)
        name = request.match_info["name"] or "index.html"
        if request.method == "POST" and name in posts:
            return await posts[name](request)
        if request.method != "GET" or name not in files:
            raise web.HTTPNotFound
        return web.Response(body=files[name], content_type=_TYPES[Path(name).suffix], headers=_FILE_HEADERS)

    async def add_headers(_: web.Request, response: web.StreamResponse) -> None:
        response.headers.update(_HEADERS)

    app = web.Application(client_max_size=MESSAGE_BYTES)
    app.router.add_route("*", "/{token}/{name:.*}", handle)
    app.on_response_prepare.append(add_headers)
    # aiohttp would log a traceback for every request that isn't HTTP.
    quiet = logging.Logger("unheard", logging.CRITICAL)
    runner = web.AppRunner(
        app, handler_cancellation=True, shutdown_timeout=0.1, auto_decompress=False, access_log=None, logger=quiet
    )
    await runner.setup()
    try:
        await web.SockSite(runner, listener.socket, ssl_context=listener.tls).start()
        yield f"{listener.origins[0]}/{token}/"
    finally:
        await runner.cleanup()


def remote_address(request: web.Request) -> str | None:
    """Give the address that a request came from, or None if that is the server's own."""
    own = request.get_extra_info("sockname")
    return None if own and request.remote == own[0] else request.remote
