"""The weighted sum of the reports, and their mean: FedAvg is `Mean(Sum())`."""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from fedkeys.aggregators.interface import Aggregator, Opened, Terms, Total, Upload
from fedkeys.aggregators.memory import Memory
from fedkeys.algorithms.checks import decoded
from fedkeys.algorithms.interface import Algorithm, Decode, Weighting
from fedkeys.broker.protocol.errors import ProtocolError, Refusal
from fedkeys.broker.protocol.messages import Encoding, Invite
from fedkeys.broker.protocol.transfers import encode_sparse, encode_vector, encoded_size
from fedkeys.errors import InputError
from fedkeys.models.symbols import SYMBOLS
from fedkeys.models.weights import Array, Shapes, Weights, shapes_of, size_of, unflatten

# Sums are kept in 64-bit integers, in which this stands for 1.
_ONE = 2.0**24
_CAPACITY = 2.0**62
# This weight gives extras eight more bits, since both ends keep totals of them.
_EXTRAS_WEIGHT = 256


@dataclass
class Mean(Aggregator):
    """Divides a total by its weight: sum(weight * change) / sum(weight). A weight is a phone's amount of text."""

    inner: Aggregator

    def close(self, number: int) -> Total | None:
        total = self.inner.close(number)
        if total is None or not total.weight:
            return total
        return replace(total, change=total.change / total.weight, weight=1)


class Sum(Aggregator):
    """Adds each report as it comes, so memory doesn't grow with the cohort."""

    name, weighs, masks, noise = "The mean", True, None, None

    @staticmethod
    def on_phone(change: Array, invite: Invite, rng: np.random.Generator) -> tuple[Encoding, bytes]:
        """Encode a change, without its zeros where that is allowed and shorter."""
        if invite.sparse and _is_sparse(change, invite.model.trainable):
            data = encode_sparse(change, invite.encoding, rng)
            if len(data) < encoded_size(len(change), invite.encoding):
                return Encoding.SPARSE, data
        return invite.encoding, encode_vector(change, invite.encoding, rng)

    def start(self, memory: Memory) -> None:
        pass

    def admits(self, phone: str, round: int) -> bool:
        return True

    def open(self, terms: Terms) -> Terms:
        self._terms, self._phones = terms, set[str]()
        self._changes, self._extras = FixedPoint(terms.length), FixedPoint(size_of(terms.extras))
        return terms

    def add(self, upload: Upload) -> Opened:
        opened = upload.opened(self._terms)
        if opened.weight:
            self._add_change(upload.phone, opened)
        if len(opened.extras):  # whatever the weight, since the phone's state moves on with every accepted report
            self._extras.add(opened.extras, _EXTRAS_WEIGHT)
        self._phones.add(upload.phone)
        return opened

    def close(self, number: int) -> Total | None:
        if not self._phones:
            return None
        changes, terms = self._changes, self._terms
        extras = unflatten((self._extras.total / _EXTRAS_WEIGHT).astype(np.float32), terms.extras)
        return Total(changes.total, changes.weight, self._phones, extras, terms.max_weight)

    def _add_change(self, phone: str, opened: Opened) -> None:
        self._changes.add(opened.change, opened.weight, opened.scale)


def _is_sparse(change: Array, shapes: Shapes) -> bool:
    """Tell whether a change has more zeros than plain training leaves, which are in the rows of rare symbols."""
    for tensor in unflatten(change, shapes).values():
        by_symbol = tensor.shape[:1] == (SYMBOLS,)
        if np.count_nonzero(tensor) <= (0 if by_symbol else tensor.size / 2):
            return True
    return int(np.count_nonzero(change)) <= len(change) / 8


@dataclass
class Decoded(Aggregator):
    """Has reports travel in an algorithm's own encoding."""

    inner: Aggregator
    decode: Decode
    name = "An algorithm's own encoding"

    @staticmethod
    def on_phone(change: Weights, algorithm: Algorithm | None, rng: np.random.Generator) -> bytes:
        """Encode a change, and try decoding it: the server would blame a mistake in either on the phone."""
        if not (algorithm and algorithm.encode and algorithm.decode):
            raise ProtocolError(Refusal.WRONG_TYPE)
        shapes, data = shapes_of(change), algorithm.encode(change, rng)
        most = encoded_size(size_of(shapes), Encoding.OWN)
        if not (isinstance(data, bytes) and 0 < len(data) <= most):
            raise InputError(f"encode must return bytes: at least one, and for this model {most:,} at most.")
        decoded(algorithm.decode, data, shapes)
        return data

    def open(self, terms: Terms) -> Terms:
        return self.inner.open(replace(terms, encoding=Encoding.OWN, sparse=False, decode=self.decode))


@dataclass
class Weighted(Aggregator):
    """Gives each report the weight that a script's function says."""

    inner: Aggregator
    weighting: Weighting
    name = "A replaced weighting"

    def open(self, terms: Terms) -> Terms:
        return self.inner.open(replace(terms, weighting=self.weighting))


class FixedPoint:
    """A weighted sum of vectors in integers, where their order doesn't matter."""

    def __init__(self, length: int) -> None:
        self._sum = np.zeros(length, np.int64)
        self._weight = 0
        self._largest_possible = 0.0

    @property
    def total(self) -> NDArray[np.float64]:
        return self._sum / _ONE

    @property
    def weight(self) -> float:
        return self._weight / _ONE

    def add(self, vector: Array, weight: float, scale: float = 1.0) -> None:
        """Add a vector, times its `scale` and its weight. If the sum could overflow, add nothing and raise."""
        weight = round(weight * _ONE)
        largest = self._largest_possible + max(float(vector.max()), -float(vector.min())) * weight
        if largest >= _CAPACITY:
            raise ProtocolError(Refusal.ABSURD_WEIGHT)
        term = vector * np.float32(scale * weight)
        np.add(self._sum, np.rint(term, out=term), out=self._sum, dtype=np.int64, casting="unsafe")
        self._weight += weight
        self._largest_possible = largest
