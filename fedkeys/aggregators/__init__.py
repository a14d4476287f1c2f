"""How a round's reports become one, a page for each way. Aggregators wrap each other:

    Mean(Clipped(Noised(Masked(Sum()), noise), norm))

Only a sum can be masked or noised, so any other aggregator is refused there without being listed anywhere.
"""

from collections.abc import Callable
from typing import Any

from fedkeys.aggregators.interface import Aggregator
from fedkeys.aggregators.krum import Krum
from fedkeys.aggregators.median import Median
from fedkeys.aggregators.sum import Sum
from fedkeys.aggregators.trimmed_mean import TrimmedMean

# The choices of --aggregator. Each makes the innermost aggregator from the settings that it reads.
AGGREGATORS: dict[str, Callable[[Any], Aggregator]] = {
    "mean": lambda settings: Sum(),
    "median": lambda settings: Median(),
    "trimmed-mean": lambda settings: TrimmedMean(settings.trim),
    "krum": lambda settings: Krum(settings.trim),
}
