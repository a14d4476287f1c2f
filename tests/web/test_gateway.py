"""`fedkeys serve` as a command, and its gateway as any program meets it."""

import shutil
import signal
import ssl
from collections import Counter
from pathlib import Path

import numpy as np
import pytest
import trustme
from aiohttp import web
from support.browser import Client, link_of
from support.processes import PHONES, fedkeys, metrics, wait_until

from fedkeys import Candidate, Keyboard
from fedkeys.broker.protocol.limits import MESSAGE_BYTES
from fedkeys.web import visitors
from fedkeys.web.listener import on_lan


def test_only_the_link_gets_in_and_only_from_the_page(server):
    client = Client(server.link)
    page = client.ask("", method="GET")
    assert page.status == 200 and "default-src 'none'" in page.headers["Content-Security-Policy"]
    assert client.url.hostname == "127.0.0.1"
    for path in ("/", "/index.html", "/wrong/", "/wrong/dictionary.json", "%2e%2e/site.py", "keyboard/rules.d.ts"):
        assert client.ask(path, method="GET").status == 404, path
    assert client.ask("/wrong/down").status == 404
    assert client.ask("", method="GET", Host="example.org").status == 421
    assert client.ask("down", Origin="http://example.org").status == 403
    assert client.ask("down", Authorization="").status == 403
    assert client.ask("up", b"{}").status == 403


def test_rubbish_floods_and_poses_touch_only_their_sender(server):
    honest, rogue = Client(server.link).join(), Client(server.link).join()
    assert honest.say("checkin", connection="mine") == 204
    invite = honest.hear("invite")

    for rubbish in (b"", b"\xff" * 99, b"[" * 50_000, b'{"version": 1, "stamp": {}, "message": {"type": "gone"}}'):
        assert rogue.ask("up", rubbish).status == 400
    assert rogue.ask("up", **{"Content-Length": str(MESSAGE_BYTES + 1)}).status == 413
    assert rogue.say("status", state="finished") == 400
    assert rogue.say("gone", connection="mine", phone=honest.name) == 204
    assert rogue.say("decline", assignment=invite["assignment"], reason="diverged", phone=honest.name) == 204
    wait_until(lambda: 429 in {rogue.say("gone", connection="mine") for _ in range(50)})

    assert honest.say("decline", assignment=invite["assignment"], reason="stale") == 204
    assert honest.hear("outcome")["refusal"] != "diverged"
    assert honest.hear("invite")["assignment"] > invite["assignment"]  # it is still checked in
    honest.leave()
    server.says(f"{honest.name} has left.")


def test_a_secret_is_one_phone_and_its_newest_connection_holds_it(server):
    first, second = Client(server.link).join(), Client(server.link)
    second.secret = first.secret
    assert second.join().name == first.name
    first.hear("replaced")


def test_the_number_of_visitors_is_limited():
    everyone = visitors.Visitors()
    for number in range(visitors.FROM_ONE_ADDRESS):
        everyone.admit(f"near {number}", "10.0.0.1")
    with pytest.raises(web.HTTPServiceUnavailable):
        everyone.admit("one more", "10.0.0.1")
    for number in range(visitors.AT_ONCE):
        everyone.admit(f"present {number}", None).stream = [number]
    with pytest.raises(web.HTTPServiceUnavailable):
        everyone.admit("late", "10.0.0.2")
    assert everyone.admit("present 0", None).stream == [0]


def test_visitors_get_half_of_the_seats_and_one_whose_rounds_fail_seldom_gets_any():
    fleet, rng = [Candidate(f"phone-{number}", 0, 0, 0) for number in range(40)], np.random.default_rng(0)
    crowd = [Candidate(f"visitor-{number}", 9, 9, 9) for number in range(30)]
    select = visitors.VisitorsFirst()
    assert Counter(each in crowd for each in select(fleet + crowd, 12, rng)) == {True: 6, False: 6}
    failing, mended = Candidate("visitor-1", 17, 9, 9), Candidate("visitor-2", 18, 10, 9)
    seated = Counter(each for _ in range(200) for each in select([*fleet, failing, mended], 12, rng))
    assert seated[mended] == 200 and 0 < seated[failing] < 20


def test_it_serves_https_stops_at_ctrl_c_resumes_and_leaves_its_start_alone(programs, small_run):
    start = Path(shutil.copytree(small_run, "start"))
    before = {path: path.read_bytes() for path in start.iterdir()}
    authority, tls = trustme.CA(), ssl.create_default_context()
    authority.issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path("cert.pem")
    authority.configure_trust(tls)
    lan = {"host": "127.0.0.1", "port": 0, "out": "run", **PHONES}

    server = programs.fedkeys("serve", start, "--lan", cert_file="cert.pem", pause=0, **lan)
    assert Client(link_of(server), tls).join().name == "visitor-1"
    server.reaches(2).send_signal(signal.SIGINT)
    server.says("serve --lan --host 127.0.0.1 --cert-file cert.pem --corpus shakespeare --devices 14").wait()
    assert "▀" in server.output and "will warn" not in server.output and "Traceback" not in server.output

    rounds = len(metrics("run")) + 2
    resumed = programs.fedkeys("serve", "--resume", "--lan", rounds=rounds, **lan).says("will warn")
    resumed.ends_with(0)
    assert [each["round"] for each in metrics("run")] == [*range(1, rounds + 1)]
    assert Keyboard.load("run").suggest("thank yo")[0] == "you"
    assert {path: path.read_bytes() for path in start.iterdir()} == before


def test_a_busy_port_and_a_wrong_certificate_are_named(server):
    busy = fedkeys("serve", port=Client(server.link).url.port)
    assert busy.returncode == 2 and "Address already in use" in busy.stderr and not Path("runs").exists()
    Path("cert.pem").write_text("no certificate")
    with pytest.raises(Exception, match=r"cert\.pem: it must be PEM"):
        on_lan("127.0.0.1", 0, Path("cert.pem"), None)
