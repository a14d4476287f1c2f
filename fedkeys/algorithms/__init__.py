"""The algorithms, a page each, and the names by which settings and workers find their parts.

They are pure functions of arrays. The coordinator runs the server's half, and a worker the phone's.
"""

from fedkeys.algorithms import fedavg, fedopt, fedsgd, tuned
from fedkeys.algorithms.interface import Selection, ServerStep

ALGORITHMS = {"tuned": tuned.ALGORITHM, "fedavg": fedavg.ALGORITHM, "fedsgd": fedsgd.ALGORITHM}
SELECTIONS: dict[str, Selection] = {"random": fedavg.at_random, "freshest": tuned.freshest_first}
SERVER_STEPS: dict[str, ServerStep] = {
    "sgd": fedavg.server_step,
    "momentum": fedopt.Momentum(),
    "adam": fedopt.Adam(),
    "yogi": fedopt.Yogi(),
    "muon": tuned.Muon(),
}
