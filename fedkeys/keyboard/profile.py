"""A profile: a folder, private to its owner, that holds one SQLite database.

SQLite gives what a profile needs: a kill in mid-write loses nothing, two keyboards can share it, and it
opens at once however large it is.
"""

import hashlib
import sqlite3
import weakref
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from platformdirs import user_data_path

from fedkeys.errors import InputError, RunError, trying_to

FORMAT = 1
DATABASE = "profile.sqlite"

_TABLES = (
    # What followed each context of no, one or two words. Weights grow with time, which favours the recent.
    """CREATE TABLE words (context TEXT, folded TEXT, form TEXT, count INTEGER, weight REAL,
                           PRIMARY KEY (context, folded, form)) WITHOUT ROWID""",
    "CREATE INDEX heaviest ON words (context, weight)",
    "CREATE TABLE contexts (context TEXT PRIMARY KEY, weight REAL) WITHOUT ROWID",
    "CREATE TABLE clock (unit REAL)",
    "INSERT INTO clock VALUES (1.0)",
    "CREATE TABLE messages (id INTEGER PRIMARY KEY, text TEXT)",  # VACUUM may renumber a bare rowid
    "CREATE TABLE forgotten (sha256 BLOB PRIMARY KEY) WITHOUT ROWID",
    "CREATE TABLE networks (base_sha256 BLOB PRIMARY KEY, onnx BLOB)",
    f"PRAGMA user_version = {FORMAT}",
)


def default_profile() -> Path:
    return user_data_path("fedkeys", appauthor=False) / "profile"


class Profile:
    def __init__(self, folder: Path | None) -> None:
        """Open the profile in a folder, or make it. Without a folder, it lives in memory."""
        self.folder = folder
        with trying_to(f"use {folder} as a profile"):
            file = _private_file(folder) if folder else ":memory:"
        with self.reading():
            self.database = sqlite3.connect(file, timeout=30, isolation_level=None, check_same_thread=False)
            weakref.finalize(self, self.database.close)
            self.database.execute("PRAGMA secure_delete = ON")
            format = self._checked_format()
            tables = {name for (name,) in self.database.execute("SELECT name FROM sqlite_master")}
            if tables and not tables >= {"words", "clock", "forgotten"}:
                raise InputError(f"{file} belongs to another program. Choose another folder for the profile.")
            if format == 0:
                self._create()
            self._seen = self.database.execute("PRAGMA data_version").fetchone()
        if folder:
            with suppress(OSError):  # a read-only copy can still be typed on
                (folder / DATABASE).chmod(0o600)

    def changed_elsewhere(self) -> bool:
        """Whether another keyboard has written since this was last asked."""
        now = self.database.execute("PRAGMA data_version").fetchone()
        if now == self._seen:
            return False
        self._checked_format()
        self._seen = now
        return True

    @contextmanager
    def reading(self) -> Iterator[None]:
        """Turn a failure to read the database into an InputError."""
        try:
            yield
        except sqlite3.DatabaseError as error:
            raise InputError(
                f"Can't read the profile in {self.folder}: {error}. Move it away to start anew."
            ) from error

    @contextmanager
    def changing(self) -> Iterator[sqlite3.Connection]:
        """Open a transaction: all or nothing, and one writer at a time."""
        try:
            with self.database:
                self.database.execute("BEGIN IMMEDIATE")
                self._checked_format()
                yield self.database
        except sqlite3.DatabaseError as error:
            raise RunError(f"Can't write to the profile in {self.folder}: {error}. It is as it was.") from error

    def erase_traces(self) -> None:
        """Rebuild the file, since an index can keep a deleted key as a signpost."""
        try:
            self.database.execute("VACUUM")
        except sqlite3.DatabaseError as error:
            raise RunError(f"It is deleted, but traces may remain in {self.folder}: {error}. Try again.") from error

    def wipe(self) -> None:
        with self.changing() as database:
            for table in ("words", "contexts", "messages", "forgotten", "networks"):
                database.execute(f"DELETE FROM {table}")
            database.execute("UPDATE clock SET unit = 1.0")
        self.erase_traces()

    def messages(self) -> list[str]:
        with self.reading():
            return [text for (text,) in self.database.execute("SELECT text FROM messages ORDER BY id")]

    def switches(self) -> dict[str, bool]:
        """Give the switches that the owner has set. Their table is made along with the first."""
        with self.reading():
            has_any = self.database.execute("SELECT 1 FROM sqlite_master WHERE name = 'switches'").fetchone()
            return {name: bool(on) for name, on in self.database.execute("SELECT * FROM switches")} if has_any else {}

    def switch(self, name: str, on: bool) -> None:
        with self.changing() as database:
            database.execute("CREATE TABLE IF NOT EXISTS switches (name TEXT PRIMARY KEY, is_on INTEGER)")
            database.execute("REPLACE INTO switches VALUES (?, ?)", [name, on])

    def network(self, base: bytes) -> bytes | None:
        """The owner's fine-tuned copy of a shared model."""
        digest = hashlib.sha256(base).digest()
        row = self.database.execute("SELECT onnx FROM networks WHERE base_sha256 = ?", [digest]).fetchone()
        return row[0] if row else None

    def keep_network(self, base: bytes, onnx: bytes) -> None:
        with self.changing() as database:
            database.execute("REPLACE INTO networks VALUES (?, ?)", [hashlib.sha256(base).digest(), onnx])

    def _checked_format(self) -> int:
        """Refuses a newer one. It is asked again at each use, since a newer fedkeys may upgrade an open profile."""
        format: int = self.database.execute("PRAGMA user_version").fetchone()[0]
        if format > FORMAT:
            raise InputError(
                f"The profile in {self.folder} was made by a newer fedkeys (format {format}). Please upgrade."
            )
        return format

    def _create(self) -> None:
        with self.changing() as database:
            if self._checked_format() == 0:  # another keyboard may have been quicker
                for statement in _TABLES:
                    database.execute(statement)


def _private_file(folder: Path) -> Path:
    folder.mkdir(0o700, parents=True, exist_ok=True)
    if not any(folder.iterdir()):  # a folder that holds other things isn't ours to lock up
        folder.chmod(0o700)
    with suppress(FileExistsError):
        (folder / DATABASE).touch(0o600, exist_ok=False)
    return folder / DATABASE
