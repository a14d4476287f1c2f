"""When phones can train: idle, charging and on Wi-Fi.

The daily rhythm is fitted to the phones of Yang et al. (WWW 2021): available 8.1% of the time, 12.0% at
04:00 and 5.7% at 13:00; 29% of phones never, the median phone 4%, the 90th percentile 22%.
"""

import math
from functools import lru_cache
from typing import NamedTuple, Protocol

import numpy as np

from fedkeys.models.seeds import generator

HOUR = 3_600.0
DAY = 24 * HOUR


class Session(NamedTuple):
    start: float
    end: float


class Availability(Protocol):
    def next_session(self, phone: int, after: float) -> Session | None:
        """The phone's first session that ends later than `after` (in seconds), or None if it has no more."""


class Always:
    def next_session(self, phone: int, after: float) -> Session | None:
        return Session(0.0, math.inf)


class Diurnal:
    """Sessions start at random, more often in the phone's own evening, and last a log-normal time."""

    MEAN_SHARE = 0.081
    _NEVER = 0.29
    _LOG_SHARE = (math.log(0.0705), 1.06)
    _MAX_SHARE = 0.5
    _LOG_MINUTES = (3.49, 1.40)
    _MEAN_SECONDS = 60 * math.exp(3.49 + 1.40**2 / 2)
    _START_HOURS = (0, 3, 6, 9, 12, 18, 21, 24)
    _START_RATES = (1.55, 1.80, 0.95, 0.58, 0.58, 0.78, 1.10, 1.55)
    # Hours ahead of the run's clock: most phones share a continent, and a few are far away.
    _TIME_ZONES = (0, 1, 2, 3, -1, 7, 8, -8)
    _TIME_ZONE_SHARES = (0.45, 0.15, 0.15, 0.05, 0.10, 0.04, 0.03, 0.03)

    def __init__(self, seed: int) -> None:
        self._seed = seed
        self._habits = lru_cache(maxsize=4096)(self._draw_habits)
        self._sessions = lru_cache(maxsize=4096)(self._draw_sessions)

    def time_zone(self, phone: int) -> int:
        return self._habits(phone)[1]

    def next_session(self, phone: int, after: float) -> Session | None:
        if self._habits(phone)[0] == 0:
            return None
        found: Session | None = None
        day = int(after // DAY) - 1
        while found is None or found.end >= day * DAY:
            for session in self._sessions(phone, day):
                if found is None:
                    found = session if session.end > after else None
                elif session.start <= found.end:
                    found = Session(found.start, max(found.end, session.end))
            day += 1
        return found

    def _draw_habits(self, phone: int) -> tuple[float, int]:
        """The share of the time that this phone is available, and its time zone."""
        rng = generator(self._seed, "habits", phone)
        share = 0.0 if rng.random() < self._NEVER else min(rng.lognormal(*self._LOG_SHARE), self._MAX_SHARE)
        return share, int(rng.choice(self._TIME_ZONES, p=self._TIME_ZONE_SHARES))

    def _draw_sessions(self, phone: int, day: int) -> list[Session]:
        share, time_zone = self._habits(phone)
        rng = generator(self._seed, "sessions", phone, day)
        # Overlapping sessions merge, so a share s takes a load of -ln(1 - s).
        per_day = -math.log1p(-share) * DAY / self._MEAN_SECONDS
        peak = max(self._START_RATES)
        starts = np.sort(rng.uniform(0, DAY, rng.poisson(per_day * peak)))
        rates = np.interp((starts / HOUR + time_zone) % 24, self._START_HOURS, self._START_RATES)
        starts = starts[rng.uniform(0, peak, len(starts)) < rates] + day * DAY
        lengths = np.minimum(60 * rng.lognormal(*self._LOG_MINUTES, len(starts)), DAY)
        return list(map(Session, starts.tolist(), (starts + lengths).tolist()))
