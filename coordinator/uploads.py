"""Only a few phones upload at once, so that memory and the broker's queue don't grow with the cohort."""

import math
from dataclasses import dataclass

from fedkeys.broker import limits
from fedkeys.broker.chunks import Assembly, chunk_count
from fedkeys.broker.messages import Chunk, Grant, Report


@dataclass
class _Upload:
    report: Report
    assembly: Assembly
    expires: float


class Uploads:
    """A grant lapses when no chunk comes for `patience` seconds, and its phone goes to the back of the queue."""

    def __init__(self, report_size: int, patience: float) -> None:
        self._slots = max(1, min(limits.UPLOADS_AT_ONCE, limits.CHUNKS_IN_FLIGHT // chunk_count(report_size)))
        self._patience = patience
        self._queue: dict[str, Report] = {}
        self._granted: dict[str, _Upload] = {}

    @property
    def wake_at(self) -> float:
        """A grant that nobody else is waiting for needn't lapse."""
        return min((upload.expires for upload in self._granted.values()), default=math.inf) if self._queue else math.inf

    def request(self, phone: str, report: Report) -> Grant | None:
        """A phone that asks again while it holds a grant is told what is still missing."""
        if upload := self._granted.get(phone):
            return Grant(report.assignment, upload.assembly.missing)
        self._queue.setdefault(phone, report)
        return None

    def add(self, phone: str, chunk: Chunk, now: float) -> tuple[Report, bytes] | None:
        upload = self._granted.get(phone)
        if upload is None:
            return None
        if chunk.index not in upload.assembly.pieces:
            upload.expires = now + self._patience
        whole = upload.assembly.add(chunk)
        return None if whole is None else (upload.report, whole)

    def forget(self, phone: str) -> None:
        self._queue.pop(phone, None)
        self._granted.pop(phone, None)

    def grant(self, now: float) -> dict[str, Grant]:
        grants = {}
        for phone in list(self._queue)[: self._slots]:
            if len(self._granted) == self._slots and not self._revoke_one(now):
                break
            report = self._queue.pop(phone)
            upload = self._granted[phone] = _Upload(report, Assembly(report.transfer), now + self._patience)
            grants[phone] = Grant(report.assignment, upload.assembly.missing)
        return grants

    def _revoke_one(self, now: float) -> bool:
        for phone, upload in self._granted.items():
            if upload.expires <= now:
                self._queue[phone] = self._granted.pop(phone).report
                return True
        return False
