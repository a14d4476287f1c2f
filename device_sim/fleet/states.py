"""What an algorithm keeps on each phone from one round to the next.

A state may be as large as a model, so each is a file, named for its phone and the assignment that made it. A job reads
the one that its invitation names as last accepted, and its result goes into a new file. So work that is started
early, repeated, late or refused changes nothing, and a checkpoint need only list the files.
"""

import os
import re
from collections import defaultdict, deque
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path

import safetensors
from msgspec.structs import replace
from zlib_ng.zlib_ng import crc32

from fedkeys.broker.protocol.messages import Invite
from fedkeys.device_sim.phone.jobs import Declined, Trained, decode_state
from fedkeys.errors import RunError, trying_to
from fedkeys.files import sync_folder

Listing = dict[str, dict[int, int]]
"""By phone and assignment, each file's CRC-32."""


class PhoneStates:
    """Keeps phones' states in a folder, which is made when the first one comes."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._using = partial(trying_to, f"keep the phones' states in {folder}", RunError)
        self._live: Listing = defaultdict(dict)
        for path in self._files():
            phone, _, assignment = path.stem.rpartition(".")
            self._live[phone][int(assignment)] = 0
        self._unsynced: set[Path] = set()
        self._in_checkpoints: deque[set[Path]] = deque(maxlen=2)

    def read(self, phone: str, assignment: int | None) -> bytes:
        """Read the state that came of an assignment. It is empty if there was none, or if a kill cut it short."""
        if assignment not in self._live.get(phone, ()):
            return b""
        with self._using():
            data = self._path(phone, assignment).read_bytes()
        if not self._live[phone][assignment or 0]:  # a fleet's earlier life wrote it, so its checksum isn't known
            try:
                decode_state(data)
            except safetensors.SafetensorError:
                return b""
        return data

    def take_from(self, answer: object, phone: str, invite: Invite) -> Trained | Declined:
        """Store a job's new state beside the one that it began with, and give the answer without it."""
        assert isinstance(answer, Trained | Declined)
        if isinstance(answer, Declined) or not (answer.state or phone in self._live):
            return answer
        self._keep_only(phone, invite.last_accepted)
        if answer.state:
            path = self._path(phone, invite.assignment)
            with self._using():
                self._folder.mkdir(0o700, parents=True, exist_ok=True)
                path.write_bytes(answer.state)
            self._live[phone][invite.assignment] = crc32(answer.state)
            self._unsynced.add(path)
        return replace(answer, state=b"")

    def delete(self, phones: Collection[str] | None = None) -> None:
        """Delete these phones' states, or all, and the folder if nothing else is in it."""
        for phone in self._live.keys() & set(self._live if phones is None else phones):
            self._keep_only(phone, None)
        with suppress(OSError):
            self._folder.rmdir()

    @contextmanager
    def checkpoint(self, accepted: Callable[[str], int | None], at_work: Collection[str]) -> Iterator[Listing]:
        """Bring the new files to the disk, and list all for a checkpoint. Once it is written, delete the outdated."""
        for phone in self._live.keys() - set(at_work):
            self._keep_only(phone, accepted(phone))
        with self._using():
            for path in self._unsynced:
                with path.open("ab") as file:
                    os.fsync(file.fileno())
            if self._unsynced:
                sync_folder(self._folder)
        self._unsynced.clear()
        yield self._live
        self._in_checkpoints.append(self._paths())
        with self._using():
            for path in self._files().difference(*self._in_checkpoints):
                path.unlink()

    def damaged(self, listing: Listing) -> Path | None:
        """Find a file that a checkpoint lists, and that isn't whole."""
        for phone, files in listing.items():
            for assignment, checksum in files.items():
                path = self._path(phone, assignment)
                if not (path.is_file() and crc32(path.read_bytes()) == checksum):
                    return path
        return None

    def restore(self, listing: Listing) -> None:
        """Go back to the states that a checkpoint lists."""
        self._live = defaultdict(dict, listing)
        self._in_checkpoints.append(self._paths())

    def _keep_only(self, phone: str, kept: int | None) -> None:
        for assignment in self._live[phone].keys() - {kept}:
            del self._live[phone][assignment]
            path = self._path(phone, assignment)
            self._unsynced.discard(path)
            if not any(path in paths for paths in self._in_checkpoints):
                with self._using():
                    path.unlink(missing_ok=True)

    def _files(self) -> set[Path]:
        """List the states in the folder, and no file that anyone else put there."""
        return {
            path for path in self._folder.glob("phone-*") if re.fullmatch(r"phone-\d+\.\d+\.safetensors", path.name)
        }

    def _paths(self) -> set[Path]:
        return {self._path(phone, assignment) for phone, files in self._live.items() for assignment in files}

    def _path(self, phone: str, assignment: int | None) -> Path:
        return self._folder / f"{phone}.{assignment}.safetensors"
