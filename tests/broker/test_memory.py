"""The broker without sockets matches topics as MQTT does."""

from itertools import product

from paho.mqtt.client import topic_matches_sub

from fedkeys.broker.client.memory import MemoryBroker


def paths(levels, lengths):
    return ["/".join(each) for length in lengths for each in product(levels, repeat=length)]


def test_a_subscription_covers_the_topics_that_paho_says():
    broker, topics = MemoryBroker(), paths(["a", "b", "$c", ""], (1, 2, 3))
    for topic in topics:
        broker.route(topic, b"kept", retain=True)
    patterns = paths(["a", "$c", "+", ""], (1, 2, 3))
    for pattern in ["#", *patterns, *(f"{each}/#" for each in patterns)]:
        covered = [topic for topic, _ in broker.retained(pattern)]
        assert covered == [topic for topic in topics if topic_matches_sub(pattern, topic)], pattern
