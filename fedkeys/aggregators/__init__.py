"""How a round's reports become one, a page for each way. Aggregators wrap each other:

    Mean(Clipped(Noised(Masked(Sum()), noise), norm))

Only a sum can be masked or noised, so any other aggregator is refused there without being listed anywhere.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

from fedkeys.aggregators import krum, median, trimmed_mean
from fedkeys.aggregators.held import Held
from fedkeys.aggregators.interface import Aggregator
from fedkeys.aggregators.sum import Sum

# The choices of --aggregator. Each makes the innermost aggregator from the settings that it reads.
AGGREGATORS: dict[str, Callable[[Any], Aggregator]] = {
    "mean": lambda settings: Sum(),
    "median": lambda settings: Held(median.median, "The median"),
    "trimmed-mean": lambda settings: Held(partial(trimmed_mean.trimmed_mean, settings.trim), "The trimmed mean"),
    "krum": lambda settings: Held(partial(krum.krum, settings.trim), "Krum"),
}
