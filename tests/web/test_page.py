"""The page in Chromium, as a phone with touch."""

import json

import numpy as np
import pytest
from support.browser import PHONE, Visitor, expect


@pytest.fixture
def visit(browser, server):
    visitors = []

    def one_more(context=None, **options):
        context = context or browser.new_context(**PHONE | {"viewport": {"width": 320, "height": 568}})
        visitors.append(Visitor(context, server.link, **options))
        return visitors[-1]

    yield one_more
    assert [error for visitor in visitors for error in visitor.errors] == []
    for visitor in visitors:
        assert all(request.url.startswith(server.link) for request in visitor.requests)
        visitor.context.close()


def sent_by(visitor):
    """Give each message that the page sent, with the bytes that follow it."""
    bodies = [request.post_data_buffer.partition(b"\n") for request in visitor.requests if request.url.endswith("/up")]
    return [(json.loads(line)["message"], data) for line, _, data in bodies]


def stored(visitor):
    return visitor.page.evaluate("JSON.stringify(localStorage)")


def test_it_types_as_a_phones_keyboard_does_and_without_the_server(visit):
    visitor = visit()
    page, holds = visitor.page, expect(visitor.field).to_have_value
    assert page.evaluate("document.documentElement.scrollWidth") == 320
    expect(visitor.field).to_have_attribute("inputmode", "none")
    visitor.context.set_offline(True)

    visitor.type("thank y")
    visitor.strip.get_by_role("button", name="you", exact=True).tap()
    visitor.type(",")
    holds("Thank you, ")
    visitor.type("see you tomorow")
    expect(page.locator("[data-correction]")).to_have_attribute("data-correction", "tomorrow")
    visitor.type(" ")
    holds("Thank you, see you tomorrow ")
    visitor.touch("delete")
    visitor.type("  ")
    holds("Thank you, see you tomorow. ")

    visitor.field.fill("some pizza ")
    visitor.strip.get_by_role("button", name="🍕").tap()
    visitor.touch("emoji")
    page.locator("#keys").get_by_role("button", name="😂").tap()
    holds("some pizza 🍕😂")
    page.get_by_role("button", name="Backspace").tap()
    holds("some pizza 🍕")
    page.get_by_role("button", name="Letters").tap()

    visitor.clear()
    for name in ("Shift", "o", "Shift", "K", "Digits", "!", "Space"):  # as a screen reader presses them
        page.locator("#keys").get_by_role("button", name=name, exact=True).dispatch_event("click")
    holds("oK! ")

    visitor.clear()
    page.keyboard.type("teh end teh")
    holds("the end teh")
    page.keyboard.press("Enter")
    expect(page.locator("#chat .own")).to_have_text(["the end the"])


def test_where_the_finger_landed_decides_a_correction(visit):
    visitor = visit()
    for across, meant in ((-0.45, "fair"), (0.45, "hair")):
        visitor.field.fill("a ")
        visitor.touch("g", across)
        visitor.type("air ")
        expect(visitor.field).to_have_value(f"a {meant} ")


def test_it_keeps_its_owners_words_but_no_secret_and_sends_none_of_them(visit):
    visitor = visit()
    visitor.page.keyboard.type("ask zorblat and quenbit\nzorblat met quenbit\nmy password is swordfish\n")
    expect(visitor.page.locator("#chat .receipt")).to_have_text(["What looks secret wasn't learned"])
    visitor.page.reload()
    visitor.wait_until_loaded()
    visitor.type("so zorb")
    expect(visitor.strip).to_contain_text("zorblat")
    assert "swordfish" not in stored(visitor)

    visitor.strip.get_by_role("button", name="zorblat").dispatch_event("pointerdown")  # and it stays down
    visitor.page.get_by_role("button", name="Forget", exact=True).tap()
    visitor.shows("words", "quenbit")
    expect(visitor.strip).not_to_contain_text("zorblat")
    assert "zorblat" not in stored(visitor) and "quenbit" in stored(visitor)
    with visitor.panel() as panel:
        panel.get_by_role("button", name="Forget everything").tap()
        visitor.page.get_by_role("button", name="Forget", exact=True).tap()
        expect(panel.locator("#words")).to_be_empty()
    assert "quenbit" not in stored(visitor)
    assert {(*message, message["type"], data) for message, data in sent_by(visitor)} == {
        ("type", "version", "chunks", "fetch", b"")
    }


def test_a_shared_line_counts_once_and_leaves_only_under_masks(visit):
    visitor = visit()
    visitor.share()
    visitor.send("so zorblat")
    visitor.page.keyboard.type("what a zorblat day\n")
    expect(visitor.page.locator("#chat .receipt")).to_have_text(["Counted ✓"] * 2)
    assert not any(b"zorblat" in (request.post_data_buffer or b"") for request in visitor.requests)
    reports = [(message, data) for message, data in sent_by(visitor) if message["type"] in ("report", "chunk")]
    assert {message["transfer"]["encoding"] for message, data in reports if not data} == {"masked"}
    for data in (data for _, data in reports if data):
        counts = np.bincount(np.frombuffer(data, np.uint8))
        assert counts.max() < 1.5 * counts.mean()  # whereas a bare change is mostly bytes near 0 and 255


def test_a_line_waits_through_lost_wifi_a_locked_screen_and_a_second_tab_unless_it_is_withdrawn(visit):
    first = visit()
    first.share()
    first.context.route("**/up", lambda route: route.abort())
    first.send("never mind")
    first.shows("waiting", "1")
    with first.panel():
        first.page.tap("#sharing")
    first.shows("waiting", "0")

    first.share()
    first.send("keep this")
    first.page.reload()
    first.shows("waiting", "1")
    for locked, status in (("true", "Away."), ("false", "Waiting for a round…")):
        first.page.evaluate(f"Object.defineProperty(document, 'hidden', {{value: {locked}, configurable: true}})")
        first.page.dispatch_event("body", "visibilitychange")
        first.shows("status", status)
    second = visit(first.context, wait=False)
    expect(first.page.locator("#status")).to_contain_text("another tab")
    first.context.unroute("**/up")
    second.shows("counted", "1")
    first.shows("waiting", "0")
    first.shows("counted", "0")


def test_a_line_whose_outcome_was_lost_is_not_sent_again(visit):
    visitor = visit()
    visitor.page.evaluate("import('./main.js').then(({phone}) => { phone.end = () => {}; })")
    visitor.share()
    with visitor.page.expect_request(lambda request: b'"reveal"' in (request.post_data_buffer or b"")[:200]):
        visitor.send("just once")
    visitor.page.reload()
    visitor.wait_until_loaded()
    visitor.shows("waiting", "0")
    visitor.shows("status", "Sharing is on.")
    assert len({message["of"] for message, data in sent_by(visitor) if data}) == 1


def test_a_browser_without_cryptography_types_and_is_told_why_it_cannot_share(visit):
    visitor = visit(prepare=lambda page: page.add_init_script("delete Crypto.prototype.subtle"))
    visitor.type("thank y")
    expect(visitor.strip).to_contain_text("you")
    expect(visitor.page.locator("#sharing")).to_be_disabled()
    expect(visitor.page.locator("#note")).to_contain_text("lacks the cryptography")
