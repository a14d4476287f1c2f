"""The algorithms, a page each, and the names by which settings and workers find their parts.

They are pure functions of arrays. The coordinator runs the server's half, and a worker the phone's.
"""

from collections.abc import Iterable
from functools import partial

from fedkeys.algorithms import (
    ditto,
    fedavg,
    fedopt,
    fedper,
    fedprox,
    fedsgd,
    krum,
    median,
    scaffold,
    trimmed_mean,
    tuned,
)
from fedkeys.algorithms.interface import Aggregate, Algorithm, Selection, ServerStep
from fedkeys.errors import InputError, named
from fedkeys.importing import imported

ALGORITHMS = {
    "tuned": tuned.ALGORITHM,
    "fedavg": fedavg.ALGORITHM,
    "fedsgd": fedsgd.ALGORITHM,
    "fedprox": fedprox.ALGORITHM,
    "scaffold": scaffold.ALGORITHM,
    "fedper": fedper.ALGORITHM,
    "ditto": ditto.ALGORITHM,
}
SELECTIONS: dict[str, Selection] = {"random": fedavg.at_random, "freshest": tuned.freshest_first}
SERVER_STEPS: dict[str, ServerStep] = {
    "sgd": fedavg.server_step,
    "momentum": fedopt.Momentum(),
    "adam": fedopt.Adam(),
    "yogi": fedopt.Yogi(),
    "muon": tuned.Muon(),
}


def aggregator(name: str, trim: float) -> Aggregate | None:
    """Find a built-in aggregator. The mean is None: it needs no list of updates, since they stream into a sum."""
    return {
        "mean": None,
        "median": median.aggregate,
        "trimmed-mean": partial(trimmed_mean.aggregate, trim=trim),
        "krum": partial(krum.aggregate, trim=trim),
    }[name]


def algorithm_named(name: str, folders: Iterable[str] | None = None) -> Algorithm:
    """Find a built-in algorithm, or import a `module:name`."""
    found = ALGORITHMS.get(name) or imported("algorithm", name, folders)
    if not isinstance(found, Algorithm):
        raise InputError(f"{named('algorithm')} {name} must name a fedkeys.Algorithm, not a {type(found).__name__}.")
    return found


def runs_on_any_phone(algorithm: Algorithm) -> bool:
    """Tell whether an invitation's `work` says all that a phone must do, as it does for FedAvg and FedProx."""
    plain = algorithm.client_update in (None, fedavg.client_update, fedprox.client_update)
    return plain and not (algorithm.broadcast or algorithm.extra_shapes)
