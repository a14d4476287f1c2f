"""The login of a broker that fedkeys starts: a new password each time, in a file that only its owner can read.

The file is named for the broker's port, so the owner's programs find it by the URL alone. A password that outlived its
broker could be collected by whoever listens on that port next.
"""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from platformdirs import user_cache_path

from fedkeys.broker.client.address import LOOPBACK, Address, Login

OWNER = "owner"


def password_file(port: int) -> Path:
    return user_cache_path("fedkeys") / "brokers" / f"{port}.password"


def as_owner(address: Address, login: Login | None) -> tuple[Address, Login | None]:
    """Log in as the owner of a broker that this user started here, unless a password was given."""
    is_here = address.host in (LOOPBACK, "localhost") and not address.tls
    if is_here and not (login and login.password):
        with suppress(OSError):
            password = password_file(address.port).read_text("ascii", "replace")
            # As `localhost`, another user's socket on ::1 could answer.
            return Address(LOOPBACK, address.port), Login(OWNER, password)
    return address, login


@contextmanager
def left_for_owner(port: int, password: str) -> Iterator[None]:
    """Keep a broker's password in its file. A run goes on where the cache can't be written, though nobody can watch."""
    path = password_file(port)
    with suppress(OSError):
        path.unlink(missing_ok=True)  # a killed broker's
        if password:
            path.parent.mkdir(0o700, parents=True, exist_ok=True)
            path.touch(0o600, exist_ok=False)
            path.write_text(password, "ascii")
    try:
        yield
    finally:
        with suppress(OSError):
            path.unlink()
