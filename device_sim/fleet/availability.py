"""When phones can train: idle, charging and on Wi-Fi.

The daily rhythm is fitted to the phones of Yang et al. (WWW 2021): available 8.1% of the time, 12.0% at
04:00 and 5.7% at 13:00; 29% of phones never, the median phone 4%, the 90th percentile 22%. When sessions start and how
long they last follow their recording of when phones charge: benchmarks/rhythm.py compares the two.
"""

import math
import struct
from bisect import bisect
from collections.abc import Iterator
from hashlib import blake2b
from itertools import accumulate, count
from statistics import NormalDist
from typing import NamedTuple, Protocol

HOUR = 3_600.0
DAY = 24 * HOUR


class Session(NamedTuple):
    start: float
    end: float


class Availability(Protocol):
    def next_session(self, phone: int, after: float) -> Session | None:
        """Find the phone's first session that ends later than `after` (in seconds), or None if it has no more."""


class Always:
    def next_session(self, phone: int, after: float) -> Session | None:
        return Session(0.0, math.inf)


class Diurnal:
    """Draws a daily rhythm: mostly short sessions by day or evening, and some late ones that last until morning.

    It stores nothing: a phone's habits and days are drawn again whenever they are asked for, so any fleet fits.
    """

    MEAN_SHARE = 0.081
    _NEVER = 0.29
    _LOG_SHARE = NormalDist(math.log(0.074), 1.0)
    _MAX_SHARE = 0.5
    _LOG_MINUTES = NormalDist(3.28, 1.22)
    _WAKING_HOUR = NormalDist(7.4, 1.2)
    # For each two hours from the phone's own midnight: how often sessions start, and the share that last the night.
    _PERIOD = 2 * HOUR
    _START_RATES = (0.85, 0.38, 0.28, 0.60, 0.76, 1.02, 1.10, 1.28, 1.38, 1.46, 1.56, 1.46)
    _OVERNIGHT = (0.43, 0.40, 0.33, 0, 0, 0, 0, 0, 0, 0, 0.055, 0.22)
    _STARTED_BY = (0.0, *accumulate(_START_RATES))
    _MEAN_SECONDS = 83 * 60
    # Hours ahead of the run's clock: most phones share a continent, and a few are far away.
    _TIME_ZONES = (0, 1, 2, 3, -1, 7, 8, -8)
    _TIME_ZONE_EDGES = tuple(accumulate((0.45, 0.15, 0.15, 0.05, 0.10, 0.04, 0.03)))

    def __init__(self, seed: int) -> None:
        self._seed = seed

    def time_zone(self, phone: int) -> int:
        return self._habits(phone)[1]

    def next_session(self, phone: int, after: float) -> Session | None:
        share, time_zone = self._habits(phone)
        if share == 0:
            return None
        # Overlapping sessions merge, so a share s takes a load of -ln(1 - s).
        per_day = -math.log1p(-share) * DAY / self._MEAN_SECONDS
        found: Session | None = None
        day = int((after + time_zone * HOUR) // DAY) - 1
        while True:
            midnight = day * DAY - time_zone * HOUR
            if found and found.end < midnight:
                return found
            for start, end in self._sessions(phone, day, per_day):
                if found is None:
                    found = Session(midnight + start, midnight + end) if midnight + end > after else None
                elif midnight + start <= found.end:
                    found = Session(found.start, max(found.end, midnight + end))
                else:
                    return found
            day += 1

    def _habits(self, phone: int) -> tuple[float, int]:
        """The share of the time that this phone is available, and its time zone."""
        draws = _uniform_draws(f"{self._seed} habits {phone}")
        time_zone = self._TIME_ZONES[bisect(self._TIME_ZONE_EDGES, next(draws))]
        if next(draws) < self._NEVER:
            return 0.0, time_zone
        return min(math.exp(self._LOG_SHARE.inv_cdf(next(draws))), self._MAX_SHARE), time_zone

    def _sessions(self, phone: int, day: int, per_day: float) -> Iterator[tuple[float, float]]:
        """In order, in seconds from midnight: a Poisson process, stretched to fit the rates."""
        draws, whole_day, reached = _uniform_draws(f"{self._seed} sessions {phone} {day}"), self._STARTED_BY[-1], 0.0
        while (reached := reached - math.log(next(draws)) * whole_day / per_day) < whole_day:
            period = bisect(self._STARTED_BY, reached) - 1
            start = (period + (reached - self._STARTED_BY[period]) / self._START_RATES[period]) * self._PERIOD
            end = start + min(60 * math.exp(self._LOG_MINUTES.inv_cdf(next(draws))), DAY)
            if next(draws) < self._OVERNIGHT[period]:
                end = max(end, HOUR * self._WAKING_HOUR.inv_cdf(next(draws)) + DAY * (start > DAY / 2))
            yield start, end


def _uniform_draws(key: str) -> Iterator[float]:
    """Between 0 and 1, never either. A hash, because starting a numpy generator costs more than a whole day's draws."""
    for block in count():
        for number in struct.unpack("<16I", blake2b(f"{key} {block}".encode()).digest()):
            yield (number + 0.5) / 2**32
