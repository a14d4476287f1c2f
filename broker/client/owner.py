"""The login of a broker that fedkeys starts: a new password each time, in a file that only its owner can read.

The file is named for the broker's port, so the owner's programs find it by the URL alone. A password that outlived its
broker could be collected by whoever listens on that port next.
"""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from platformdirs import user_cache_path

from fedkeys.broker.client.address import Login

OWNER = "owner"


def password_file(port: int) -> Path:
    return user_cache_path("fedkeys") / "brokers" / f"{port}.password"


def owners_login(port: int) -> Login | None:
    """Give the login of this user's broker on a port of 127.0.0.1, if there is one."""
    with suppress(OSError):
        return Login(OWNER, password_file(port).read_text("ascii", "replace"))
    return None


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
