"""A plain paho client, whose events a test takes one at a time."""

from queue import Queue

from paho.mqtt.client import Client
from paho.mqtt.enums import CallbackAPIVersion

WAIT = 30


class Party:
    def __init__(self, address, name="", will=None, **options):
        self.client, self.events = (
            Client(CallbackAPIVersion.VERSION2, name, reconnect_on_failure=False, **options),
            Queue(),
        )
        self.client.on_message = lambda _client, _data, m: self.events.put((m.topic, m.payload, bool(m.retain)))
        self.client.on_connect = lambda _client, _data, _flags, code, _properties: self.events.put(str(code))
        self.client.on_subscribe = self.client.on_unsubscribe = lambda *_: self.events.put("done")
        if will:
            self.client.will_set(*will)
        self.client.connect(address.host, address.port)
        self.client.loop_start()
        self.greeting = self.next()

    def next(self):
        return self.events.get(timeout=WAIT)

    def subscribe(self, *filters):
        self.client.subscribe([(each, 0) for each in filters])
        assert self.next() == "done"
        return self

    def publish(self, topic, payload, qos=1, retain=False):
        (sent := self.client.publish(topic, payload, qos, retain)).wait_for_publish(WAIT)
        assert sent.is_published()

    def close(self):
        self.client.disconnect()
        self.client.loop_stop()
