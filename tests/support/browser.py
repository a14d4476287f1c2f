"""Chromium as a phone with touch, and a `fedkeys serve` for it to visit."""

import json
import re
import secrets
import shutil
from contextlib import contextmanager
from functools import partial
from http.client import HTTPConnection, HTTPSConnection
from urllib.parse import urljoin, urlsplit

from playwright.sync_api import expect, sync_playwright
from support.processes import PATIENCE

PHONE = {"viewport": {"width": 390, "height": 664}, "has_touch": True, "is_mobile": True}
_QUIET = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update"]
expect.set_options(timeout=1000 * PATIENCE / 2)


def find_chromium():
    return next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)


@contextmanager
def chromium():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=find_chromium(), args=_QUIET)


def link_of(server):
    return re.search(r"Open (\S+)", server.says("Open http").output)[1]


class Visitor:
    """A page, driven only by touches and read only from its screen."""

    def __init__(self, context, link, prepare=lambda page: None, wait=True):
        self.context, self.page, self.errors, self.requests = context, context.new_page(), [], []
        self.page.on("pageerror", lambda error: self.errors.append(str(error)))
        self.page.on("console", lambda line: "Content Security" in line.text and self.errors.append(line.text))
        self.page.on("request", lambda request: self.requests.append(request))
        prepare(self.page)
        self.page.goto(link)
        self.field, self.strip = self.page.locator("#field"), self.page.locator("#strip")
        if wait:
            self.wait_until_loaded()

    def wait_until_loaded(self):
        self.page.evaluate("import('./main.js').then((main) => main.loaded)")
        expect(self.page.locator("#models")).to_contain_text("Models that came")
        self._boxes = {}

    def touch(self, key, across=0.0):
        """Touch a key, in its middle or so many key widths to its right."""
        if key not in self._boxes:
            self._boxes[key] = self.page.locator(f'#keys [data-key="{key}" i]').bounding_box()
        box = self._boxes[key]
        self.page.touchscreen.tap(box["x"] + (0.5 + across) * box["width"], box["y"] + box["height"] / 2)

    def type(self, text):
        for key in text:
            self.touch(key)

    def send(self, text):
        self.type(text)
        self.touch("send")
        expect(self.field).to_have_value("")

    def clear(self):
        self.field.fill("")

    def suggestions(self):
        """Give the words that show, once the keyboard has caught up."""
        self.page.evaluate("import('./main.js').then((main) => main.keyboard.correct('', []))")
        self.page.evaluate("import('./main.js').then((main) => main.keyboard.correct('', []))")
        return [word for word in self.strip.locator("button").all_text_contents() if word]

    @contextmanager
    def panel(self):
        self.page.tap("#show-panel")
        yield self.page.locator("#panel")
        self.page.tap("#show-panel")

    def share(self):
        with self.panel():
            self.page.tap("#sharing")
            self.page.get_by_role("button", name="Share", exact=True).tap()
            expect(self.page.locator("#sharing")).to_be_checked()

    def shows(self, id, text):
        expect(self.page.locator(f"#{id}")).to_have_text(text)


class Client:
    """Talks to the gateway without a browser, as a visitor who may send anything."""

    def __init__(self, link, tls=None):
        self.url, self.secret, self._tls = urlsplit(link), secrets.token_hex(12), tls
        self._stream = None

    def ask(self, name, body=None, method="POST", **headers):
        """Give the response, whose body is still to be read."""
        usual = {"Origin": f"{self.url.scheme}://{self.url.netloc}", "Authorization": f"Bearer {self.secret}"}
        kind = partial(HTTPSConnection, context=self._tls) if self._tls else HTTPConnection
        connection = kind(self.url.netloc, timeout=PATIENCE)
        connection.request(method, urljoin(self.url.path, name), body, usual | headers | {"Connection": "close"})
        return connection.getresponse()

    def join(self):
        self._stream = self.ask("down")
        self.name = self.hear("joined")["name"]
        return self

    def hear(self, kind):
        for line in self._stream:
            if line.strip() and (event := json.loads(line.removeprefix(b"data:")))["message"]["type"] == kind:
                self.stamp = event["stamp"]
                return event["message"]
        raise AssertionError(f"the stream ended before any {kind}")

    def say(self, kind, **fields):
        envelope = {"version": 1, "stamp": self.stamp, "message": {"type": kind, **fields}}
        return self.ask("up", json.dumps(envelope)).status

    def leave(self):
        self._stream.close()
