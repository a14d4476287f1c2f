"""How many masked rounds are lost when phones vanish, each by itself, after they have dealt their shares.

python benchmarks/lost_rounds.py [DRAWS]

It uses the coordinator's graph and thresholds, and leaves the cryptography out. A test holds it to real rounds.
"""

import sys

import numpy as np

from fedkeys.broker.masking.graph import HararyGraph, least_reports, least_shares

DROPOUTS = (0.2, 0.3, 0.35, 0.4, 0.45)


def lost(graph, stays):
    """Tell for each row of `stays`, which marks the seats that report and reveal, whether the round is lost."""
    joined = np.zeros((graph.seats, graph.seats), np.float32)
    for seat in range(graph.seats):
        joined[seat, list(graph.around(seat))] = 1
    holders = joined.sum(axis=0).astype(int)
    survivors_near = stays @ joined
    reveals = stays & (survivors_near >= [least_reports(each) for each in holders])
    lacking = (survivors_near > 0) & (reveals @ joined < [least_shares(each) for each in holders])
    connected = [graph.connects(set(np.flatnonzero(row).tolist())) for row in stays]
    return lacking.any(axis=1) | (stays.sum(axis=1) < least_reports(graph.seats)) | np.logical_not(connected)


if __name__ == "__main__":
    draws = int(sys.argv[1]) if sys.argv[1:] else 10_000
    print("invited  neighbours" + "".join(f"{share:>9.0%}" for share in DROPOUTS))
    for invited in (13, 130, 1_300):
        chances = np.random.default_rng(0).random((draws, invited))
        graph = HararyGraph.of(invited)
        shares = "".join(f"{lost(graph, chances >= share).mean():>9.2%}" for share in DROPOUTS)
        print(f"{invited:>7}{len(graph.around(0)) - 1:>12}{shares}", flush=True)
