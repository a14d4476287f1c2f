"""Phones that follow the protocol over a real broker, and report a fixed change instead of training."""

import asyncio
import threading
from contextlib import contextmanager, suppress

import numpy as np
from support.federation import trained

from fedkeys.broker.client.address import Address
from fedkeys.broker.client.mqtt import MqttBroker
from fedkeys.broker.protocol.messages import CheckIn, RunState, Stamp, seal, unseal
from fedkeys.broker.protocol.topics import Topics
from fedkeys.deployment.phone import LivePhone
from fedkeys.device_sim.phone.download import decode_model
from fedkeys.models.weights import flatten


@contextmanager
def scripted_phones(broker, count, *, name="good", change=1e-4, on_model=lambda _: None):
    async def work(start):
        model = flatten(decode_model(start.invite.model, start.model_data))
        on_model(model)
        return trained(start.invite, np.full(len(model), change), 100)

    dial = MqttBroker((Address.parse(str(broker)),)).dial
    loop, stop = asyncio.new_event_loop(), asyncio.Event()

    async def run():
        phones = [LivePhone(f"{name}-{number}", "default", dial, work, lambda _: None) for number in range(count)]

        def on_status(_topic, payload):
            if unseal(payload)[1].state is RunState.RUNNING:  # the coordinator may have reconnected
                for phone in phones:
                    phone.check_in()

        follower = await dial("scripted-fleet", None, on_status)
        await follower.subscribe(Topics("default").status)
        online = asyncio.gather(*(phone.stay_online() for phone in phones))
        await stop.wait()
        follower.close()
        online.cancel()
        with suppress(asyncio.CancelledError):
            await online

    thread = threading.Thread(target=loop.run_until_complete, args=[run()], daemon=True)
    thread.start()
    try:
        yield
    finally:
        loop.call_soon_threadsafe(stop.set)
        thread.join()
        loop.close()


def check_in_and_fall_silent(broker, count):
    async def run():
        link = await MqttBroker((broker,)).dial("silent", None, print)
        for number in range(count):
            link.publish(Topics("default").up(f"silent-{number}"), seal(Stamp("default"), CheckIn("first")))
        await link.flush()
        link.close()

    asyncio.run(run())
