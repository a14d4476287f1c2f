"""The embedded broker treats paho as Mosquitto does, and outlives whatever it is sent."""

import socket
from contextlib import ExitStack, suppress

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from paho.mqtt.client import MQTTv5
from support.party import WAIT, Party

from fedkeys.broker.server.launch import LAUNCHERS

CONNECT = b"\x10\x0d\0\4MQTT\4\2\0\0\0\1x"
CONNACK = b"\x20\2\0\0"


@pytest.fixture(params=LAUNCHERS)
def join(request):
    if request.param == "mosquitto":
        request.getfixturevalue("mosquitto")
    with LAUNCHERS[request.param](for_anyone=True) as running, ExitStack() as stack:

        def party(*arguments):
            stack.callback((joined := Party(running.address, *arguments)).close)
            return joined

        yield party


def test_messages_of_any_size_and_qos_reach_those_who_subscribe(join):
    sender, listener = join(), join().subscribe("a/+", "é/#")
    for qos, size in enumerate([0, 122, 123, 16_378, 16_379, 3_000_000]):
        sender.publish("b/1", b"for nobody")
        sender.publish("a/1", b"x" * size, qos % 3)
        assert listener.next() == ("a/1", b"x" * size, False)
    listener.client.unsubscribe("a/+")
    assert listener.next() == "done"
    sender.publish("a/1", b"too late")
    sender.publish("é/1/2", b"last")
    assert listener.next() == ("é/1/2", b"last", False)


def test_the_last_retained_message_waits_until_it_is_cleared(join):
    sender = join()
    for topic, payload in [("a/1", b"old"), ("a/1", b"new"), ("a/2", b"gone"), ("a/2", b"")]:
        sender.publish(topic, payload, retain=True)
    listener = join().subscribe("a/+")
    sender.publish("a/3", b"live", retain=True)
    assert [listener.next(), listener.next()] == [("a/1", b"new", True), ("a/3", b"live", False)]


def test_a_will_fires_once_unless_the_client_says_goodbye(join):
    listener = join().subscribe("wills")
    join("polite", ("wills", b"polite")).close()
    join("cut off", ("wills", b"cut off")).client.socket().shutdown(socket.SHUT_RDWR)
    assert listener.next() == ("wills", b"cut off", False)
    join("twin", ("wills", b"replaced"))
    join("twin").publish("wills", b"end")
    assert [listener.next()[1], listener.next()[1]] == [b"replaced", b"end"]


def test_another_version_of_mqtt_is_refused_by_name(broker):
    (party := Party(broker, protocol=MQTTv5)).close()
    assert party.greeting == "Unsupported protocol version"


def test_a_packet_may_come_a_byte_at_a_time(broker):
    with socket.create_connection((broker.host, broker.port), WAIT) as line:
        line.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        for byte in CONNECT + b"\x32\x85\1\0\1t\0\7" + bytes(128) + b"\xc0\0":
            line.send(bytes([byte]))
        assert line.makefile("rb").read(10) == CONNACK + b"\x40\2\0\7" + b"\xd0\0"


def test_no_bytes_from_one_client_harm_another(broker):
    other = Party(broker).subscribe("still/here")
    packets = st.builds(
        lambda first, body: bytes([first, len(body)]) + body, st.integers(0, 255), st.binary(max_size=9)
    )

    @settings(max_examples=150)
    @given(st.sampled_from([b"", CONNECT]), st.lists(packets | st.binary(max_size=6), max_size=3))
    def send(greeting, rest):
        with socket.create_connection((broker.host, broker.port), WAIT) as line, suppress(OSError):
            line.sendall(greeting + b"".join(rest))
            line.shutdown(socket.SHUT_WR)
            line.makefile("rb").read()
        other.publish("still/here", b"yes")
        assert other.next() == ("still/here", b"yes", False)

    send()
    other.close()
