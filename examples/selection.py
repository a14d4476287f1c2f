"""Another selection rule: of a random few, invite those whose loss was highest (after Cho et al. 2020)."""

import math
from collections.abc import Sequence

import numpy as np

import fedkeys


def highest_loss(phones: Sequence[fedkeys.Candidate], count: int, rng: np.random.Generator) -> list[fedkeys.Candidate]:
    """Draw only from `rng`, and the run repeats. A phone that has never reported has no loss, and goes first."""
    few = [phones[index] for index in rng.permutation(len(phones))[: 3 * count]]
    return sorted(few, key=lambda phone: -math.inf if phone.loss is None else -phone.loss)[:count]


def main(config: fedkeys.Config) -> fedkeys.Summary:
    summary = fedkeys.simulate(config, selection=highest_loss, on_round=lambda record: print(record.describe()))
    print(f"{summary.accuracy:.1%} from {summary.phones_averaged} phones, in {summary.folder}")
    return summary


if __name__ == "__main__":
    main(fedkeys.Config(rounds=60))
