"""From the settings to a way of dialling a broker."""

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from fedkeys.broker.client.address import DEFAULT_URL, Login, parse_addresses, tls_context
from fedkeys.broker.client.cluster import Cluster
from fedkeys.broker.client.link import Dial
from fedkeys.broker.client.memory import MemoryBroker
from fedkeys.broker.client.mqtt import MqttBroker
from fedkeys.broker.server.launch import LAUNCHERS
from fedkeys.broker.server.mosquitto_config import Listener, mosquitto_files
from fedkeys.config import Config
from fedkeys.device_sim.fleet.fleet import phone_name
from fedkeys.errors import InputError
from fedkeys.files import read_text

DEFAULT_RUN_ID = "default"
PASSWORD_VARIABLE = "FEDKEYS_PASSWORD"


def check_broker(config: Config) -> None:
    """Before the settings are stored, since a URL with a password in it must never be."""
    if config.broker not in (None, "memory", *LAUNCHERS):
        parse_addresses(str(config.broker))


def running_broker(config: Config) -> Cluster:
    """The broker that separate programs share."""
    if config.broker in ("memory", *LAUNCHERS):
        raise InputError(f"--broker {config.broker} works only in `run`. Start `fedkeys broker`, and give its URL.")
    broker = Cluster(parse_addresses(config.broker or DEFAULT_URL), _login(config))
    encrypted = broker.nodes[0].tls
    files = [Path(file) if file else None for file in (config.ca_file, config.cert_file, config.key_file)]
    if any(files) and not encrypted:
        raise InputError("Certificates are used only with an mqtts:// URL, and this one would be unencrypted.")
    return replace(broker, tls=tls_context(*files)) if encrypted else broker


@contextmanager
def any_broker(config: Config) -> Iterator[tuple[Dial, str | None]]:
    """A way to dial, and a URL if there is one. A broker started here is stopped here."""
    if config.broker == "memory":
        yield MemoryBroker().dial, None
    elif config.broker in LAUNCHERS:
        with LAUNCHERS[config.broker]() as started:
            yield MqttBroker(started.address, ours=config.broker == "embedded").dial, str(started.address)
    else:
        broker = running_broker(config)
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
    if not tls_files and listener.host not in ("127.0.0.1", "::1", "localhost"):
        raise InputError("Passwords would cross the network in the clear. Give --cert-file and --key-file.")
    if tls_files:
        tls_context(listener.client_ca_file, listener.cert_file, listener.key_file)  # to refuse unusable files now
    files = mosquitto_files(folder.absolute(), listener, [phone_name(number) for number in range(devices)])
    if any((folder / name).exists() for name in files):
        raise InputError(f"{folder} already holds a configuration, whose passwords would be lost. Choose another.")
    try:
        folder.mkdir(0o700, parents=True, exist_ok=True)
        for name, text in files.items():
            (folder / name).touch(0o600)
            (folder / name).write_text(text, encoding="utf-8")
    except OSError as error:
        raise InputError(f"Can't write in {folder}: {error.strerror}.") from error


def _login(config: Config) -> Login | None:
    if config.username is None:
        if config.password_file:
            raise InputError("--password-file needs --username.")
        return None
    if config.password_file:
        password = read_text(Path(config.password_file)).strip("\r\n")
        if re.search(rf"^{re.escape(config.username)}:\$\w+\$", password, re.MULTILINE):
            raise InputError(
                f"{config.password_file} is a broker's list of hashes. --password-file holds one password."
            )
        return Login(config.username, password)
    return Login(config.username, os.environ.get(PASSWORD_VARIABLE))
