"""Only a few phones upload at once, so that memory and the broker's queue don't grow with the cohort."""

import math
from itertools import islice

import msgspec

from fedkeys.broker.protocol import limits
from fedkeys.broker.protocol.messages import Chunk, Grant, Report
from fedkeys.broker.protocol.transfers import Assembly, chunk_count


class _Upload(msgspec.Struct):
    report: Report
    assembly: Assembly
    expires: float


class Uploads(msgspec.Struct):
    """Grants turns to upload. A phone that sends no chunk for `patience` seconds goes to the back of the queue."""

    slots: int
    patience: float
    queue: dict[str, Report] = {}
    granted: dict[str, _Upload] = {}

    @classmethod
    def of(cls, report_size: int, patience: float) -> "Uploads":
        return cls(max(1, min(limits.UPLOADS_AT_ONCE, limits.CHUNKS_IN_FLIGHT // chunk_count(report_size))), patience)

    @property
    def wake_at(self) -> float:
        """A grant that nobody else is waiting for needn't lapse."""
        return min((upload.expires for upload in self.granted.values()), default=math.inf) if self.queue else math.inf

    def request(self, phone: str, report: Report) -> Grant | None:
        """Queue a phone or, if it holds a grant already, tell it what is still missing."""
        if upload := self.granted.get(phone):
            return Grant(report.assignment, upload.assembly.missing)
        self.queue.setdefault(phone, report)
        return None

    def add(self, phone: str, chunk: Chunk, now: float) -> tuple[Report, bytes] | None:
        upload = self.granted.get(phone)
        if upload is None:
            return None
        if chunk.index not in upload.assembly.pieces:
            upload.expires = now + self.patience
        whole = upload.assembly.add(chunk)
        return None if whole is None else (upload.report, whole)

    def forget(self, phone: str) -> None:
        self.queue.pop(phone, None)
        self.granted.pop(phone, None)

    def grant(self, now: float) -> dict[str, Grant]:
        grants = {}
        for phone in list(islice(self.queue, self.slots)):
            if len(self.granted) == self.slots and not self._revoke_one(now):
                break
            report = self.queue.pop(phone)
            upload = self.granted[phone] = _Upload(report, Assembly(report.transfer), now + self.patience)
            grants[phone] = Grant(report.assignment, upload.assembly.missing)
        return grants

    def _revoke_one(self, now: float) -> bool:
        for phone, upload in self.granted.items():
            if upload.expires <= now:
                self.queue[phone] = self.granted.pop(phone).report
                return True
        return False
