"""The algorithms, a page each, and the names by which settings and workers find their parts.

They are pure functions of arrays. The coordinator runs the server's half, and a worker the phone's.
"""

from collections.abc import Iterable

from fedkeys.algorithms import ditto, fedavg, fedopt, fedper, fedprox, fedsgd, quantised, scaffold, top_k, tuned
from fedkeys.algorithms.interface import Algorithm, Selection, ServerStep
from fedkeys.errors import InputError, named
from fedkeys.importing import imported

# The choices of --algorithm, --selection and --server-optimizer.
ALGORITHMS = {
    "tuned": tuned.ALGORITHM,
    "fedavg": fedavg.ALGORITHM,
    "fedsgd": fedsgd.ALGORITHM,
    "fedprox": fedprox.ALGORITHM,
    "scaffold": scaffold.ALGORITHM,
    "fedper": fedper.ALGORITHM,
    "ditto": ditto.ALGORITHM,
    "top-k": top_k.ALGORITHM,
    "quantised": quantised.ALGORITHM,
}
# Those that are built on `tuned`, and so share the defaults that suit it.
TUNED = [name for name, each in ALGORITHMS.items() if each.defaults.items() >= tuned.DEFAULTS.items()]
SELECTIONS: dict[str, Selection] = {"random": fedavg.at_random, "freshest": tuned.freshest_first}
# Each with the rate that suits it.
SERVER_STEPS: dict[str, tuple[ServerStep, float]] = {
    "sgd": (fedavg.server_step, 1.0),
    "momentum": (fedopt.Momentum(), 1.0),
    "adam": (fedopt.Adam(), 0.02),
    "yogi": (fedopt.Yogi(), 0.02),
    "muon": (tuned.Muon(), 0.055),
}


def algorithm_named(name: str, folders: Iterable[str] | None = None) -> Algorithm:
    """Find a built-in algorithm, or import a `module:name`."""
    found = ALGORITHMS.get(name) or imported("algorithm", name, folders)
    if not isinstance(found, Algorithm):
        raise InputError(f"{named('algorithm')} {name} must name a fedkeys.Algorithm, not a {type(found).__name__}.")
    return found


def trains_by_plain_sgd(algorithm: Algorithm) -> bool:
    return algorithm.client_update in (None, fedavg.client_update, fedprox.client_update)


def runs_on_any_phone(algorithm: Algorithm) -> bool:
    """Tell whether an invitation's `work` says all that a phone must do, as it does for FedAvg and FedProx."""
    further = (algorithm.broadcast, algorithm.extra_shapes, algorithm.loss, algorithm.encode)
    return trains_by_plain_sgd(algorithm) and not any(further)
