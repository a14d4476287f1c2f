"""From the settings to a way of dialling a broker."""

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from fedkeys.broker.client.address import Address, Login, parse_addresses, tls_context
from fedkeys.broker.client.link import Dial
from fedkeys.broker.client.memory import MemoryBroker
from fedkeys.broker.client.mqtt import MqttBroker
from fedkeys.broker.client.owner import OWNER
from fedkeys.broker.server.launch import LAUNCHERS
from fedkeys.broker.server.mosquitto_config import Listener, mosquitto_files, write_privately
from fedkeys.config.settings import BrokerSettings
from fedkeys.device_sim.fleet.fleet import phone_name
from fedkeys.errors import InputError, named, trying_to
from fedkeys.files import read_text

PASSWORD_VARIABLE = "FEDKEYS_PASSWORD"


def check_broker(broker: str | None) -> None:
    """Refuse a URL that can't be dialled, or that holds a password."""
    if broker not in (None, "memory", *LAUNCHERS):
        parse_addresses(str(broker))


def running_broker(settings: BrokerSettings) -> MqttBroker:
    """Describe the running broker that separate programs share."""
    if settings.broker in ("memory", *LAUNCHERS):
        raise InputError(
            f"{named('broker', settings.broker)} works only in `run`. Start `fedkeys broker`, and give its URL."
        )
    broker = MqttBroker(parse_addresses(settings.broker), _login(settings))
    encrypted = broker.nodes[0].tls
    files = (settings.ca_file, settings.cert_file, settings.key_file)
    if any(files) and not encrypted:
        raise InputError("Certificates are used only with an mqtts:// URL, and this one would be unencrypted.")
    return replace(broker, tls=tls_context(*files)) if encrypted else broker


@contextmanager
def any_broker(settings: BrokerSettings) -> Iterator[tuple[Dial, str | None]]:
    """Give a way to dial the broker, and its URL if it has one. A broker started here is stopped here."""
    if settings.broker == "memory":
        yield MemoryBroker().dial, None
    elif settings.broker in LAUNCHERS:
        with LAUNCHERS[settings.broker]() as started:
            own = MqttBroker((started.address,), Login(OWNER, started.password), own=settings.broker == "embedded")
            yield own.dial, str(started.address)
    else:
        broker = running_broker(settings)
        yield broker.dial, broker.url


def read_logins(path: Path) -> dict[str, Login]:
    logins = {}
    for number, line in enumerate(read_text(path).splitlines(), 1):
        name, _, password = (part.strip() for part in line.partition(":"))
        if name and not name.startswith("#"):
            if not password:  # the line isn't quoted, since it may be a password
                raise InputError(f"Line {number} of {path} isn't of the form name:password.")
            logins[name] = Login(name, password)
    if not logins:
        raise InputError(f"{path} holds no logins.")
    return logins


def write_mosquitto_config(folder: Path, listener: Listener, devices: int) -> None:
    tls_files = [file for file in (listener.cert_file, listener.key_file, listener.client_ca_file) if file]
    if tls_files and not (listener.cert_file and listener.key_file):
        raise InputError("TLS needs both --cert-file and --key-file.")
    if Address(listener.host, listener.port, tls=bool(tls_files)).can_be_overheard:
        raise InputError("Passwords would cross the network in the clear. Give --cert-file and --key-file.")
    if tls_files:
        tls_context(listener.client_ca_file, listener.cert_file, listener.key_file)  # to refuse unusable files now
    files = mosquitto_files(folder.absolute(), listener, [phone_name(number) for number in range(devices)])
    if any((folder / name).exists() for name in files):
        raise InputError(f"{folder} already holds a configuration, whose passwords would be lost. Choose another.")
    with trying_to(f"write in {folder}"):
        write_privately(folder, files)


def _login(settings: BrokerSettings) -> Login | None:
    if settings.username is None:
        if settings.password_file:
            raise InputError(f"{named('password_file')} needs {named('username')}.")
        return None
    if settings.password_file:
        password = read_text(settings.password_file).strip("\r\n")
        if re.search(rf"^{re.escape(settings.username)}:\$\w+\$", password, re.MULTILINE):
            raise InputError(
                f"{settings.password_file} is a broker's list of hashes. {named('password_file')} holds one password."
            )
        return Login(settings.username, password)
    return Login(settings.username, os.environ.get(PASSWORD_VARIABLE))
