"""Only a few phones upload at once, so that memory and the broker's queue don't grow with the cohort."""

import math
from itertools import islice

import msgspec

from fedkeys.broker.protocol import limits
from fedkeys.broker.protocol.messages import Chunk, Grant, Report
from fedkeys.broker.protocol.transfers import Assembly, chunk_count

# A report that is repeated sooner than this after its grant may only have crossed it.
_REPEAT_SECONDS = 2.5
_LONGEST_PATIENCE = 60.0


class _Upload(msgspec.Struct):
    report: Report
    assembly: Assembly
    expires: float
    repeat_at: float = 0.0


class Uploads(msgspec.Struct):
    """Grants turns to upload. A phone that sends no chunk for `patience` seconds goes to the back of the queue."""

    slots: int
    patience: float
    queue: dict[str, Report] = {}
    granted: dict[str, _Upload] = {}
    lapsed: list[str] = []
    """Those in the queue that have had a grant."""

    @classmethod
    def of(cls, report_size: int, patience: float) -> "Uploads":
        return cls(max(1, min(limits.UPLOADS_AT_ONCE, limits.CHUNKS_IN_FLIGHT // chunk_count(report_size))), patience)

    @property
    def wake_at(self) -> float:
        """When the next grant lapses. One that nobody else is waiting for needn't."""
        return min((upload.expires for upload in self.granted.values()), default=math.inf) if self.queue else math.inf

    def request(self, phone: str, report: Report, now: float) -> Grant | None:
        """Queue a phone or, if it holds a grant and its upload has stood still, tell it what is missing."""
        upload = self.granted.get(phone)
        if upload is None:
            self.queue.setdefault(phone, report)
        elif now >= upload.repeat_at:
            upload.repeat_at = now + _REPEAT_SECONDS
            return Grant(report.assignment, upload.assembly.missing)
        return None

    def add(self, phone: str, chunk: Chunk, now: float) -> tuple[Report, bytes] | None:
        """Take a chunk, and give the report with its bytes once they are complete."""
        if phone in self.lapsed and len(self.granted) < 2 * self.slots:  # it was slow, and not stalled
            self.patience = max(self.patience, min(2 * self.patience, _LONGEST_PATIENCE))
            self._admit(phone, now)
        upload = self.granted.get(phone)
        if upload is None:
            return None
        if chunk.index not in upload.assembly.pieces:
            self._keep(upload, now)
        whole = upload.assembly.add(chunk)
        return None if whole is None else (upload.report, whole)

    def postpone(self, now: float) -> None:
        """Note that the coordinator's link is congested, so any upload may be waiting in it."""
        for upload in self.granted.values():
            self._keep(upload, now)

    def forget(self, phone: str) -> None:
        self.queue.pop(phone, None)
        self.granted.pop(phone, None)
        self.lapsed = [each for each in self.lapsed if each != phone]

    def grant(self, now: float) -> dict[str, Grant]:
        grants = {}
        for phone in list(islice(self.queue, self.slots)):
            if not self._make_room(now):
                break
            upload = self._admit(phone, now)
            grants[phone] = Grant(upload.report.assignment, upload.assembly.missing)
        return grants

    def _admit(self, phone: str, now: float) -> _Upload:
        report = self.queue[phone]
        self.forget(phone)
        upload = self.granted[phone] = _Upload(report, Assembly(report.transfer), now)
        self._keep(upload, now)
        return upload

    def _keep(self, upload: _Upload, now: float) -> None:
        upload.expires, upload.repeat_at = now + self.patience, now + _REPEAT_SECONDS

    def _make_room(self, now: float) -> bool:
        for phone in [phone for phone, upload in self.granted.items() if upload.expires <= now]:
            if len(self.granted) >= self.slots:
                self.queue[phone] = self.granted.pop(phone).report
                self.lapsed.append(phone)
        return len(self.granted) < self.slots
