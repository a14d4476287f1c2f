"""The network's weights as numpy arrays, so that only training needs torch."""

import hashlib
import math
from collections.abc import Callable, Container, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import TypeVar

import msgspec
import numpy as np
import safetensors.numpy
from numpy.typing import NDArray

from fedkeys.errors import InputError, named
from fedkeys.models.files import refuse_newer
from fedkeys.models.lineage import Source
from fedkeys.models.seeds import generator
from fedkeys.models.symbols import SYMBOLS

Array = NDArray[np.float32]
Weights = dict[str, Array]
"""In the order of the wire."""
Shapes = dict[str, tuple[int, ...]]
T = TypeVar("T")

FORMAT = 1
_FORMAT_KEY = "fedkeys_format"
_SOURCES_KEY = "fedkeys_sources"


class Architecture(msgspec.Struct, frozen=True):
    """The sizes of the built-in LSTM."""

    embedding: int = 32
    hidden: int = 256
    layers: int = 1

    @property
    def shapes(self) -> Shapes:
        """The shape of each tensor. Gates are stacked as in torch: i, f, g, o."""
        shapes: Shapes = {"embedding.weight": (SYMBOLS, self.embedding)}
        for layer in range(self.layers):
            inputs = self.hidden if layer else self.embedding
            shapes[f"lstm.weight_ih_l{layer}"] = (4 * self.hidden, inputs)
            shapes[f"lstm.weight_hh_l{layer}"] = (4 * self.hidden, self.hidden)
            shapes[f"lstm.bias_ih_l{layer}"] = (4 * self.hidden,)
            shapes[f"lstm.bias_hh_l{layer}"] = (4 * self.hidden,)
        return shapes | {"output.weight": (SYMBOLS, self.hidden), "output.bias": (SYMBOLS,)}

    @property
    def size(self) -> int:
        return size_of(self.shapes)

    @classmethod
    def fitting(cls, shapes: Shapes) -> "Architecture | None":
        """Find the LSTM that has these shapes, or None for another network's."""
        embedding, hidden = ((shapes.get(name) or (0,))[-1] for name in ("embedding.weight", "output.weight"))
        guess = cls(embedding, hidden, layers=sum(name.startswith("lstm.weight_hh") for name in shapes))
        return guess if guess.layers and guess.shapes == shapes else None

    @classmethod
    def of(cls, weights: Weights) -> "Architecture":
        architecture = cls.fitting(shapes_of(weights))
        assert architecture, "whatever reads a model has checked it"
        return architecture

    def unflatten(self, vector: Array) -> Weights:
        return unflatten(vector, self.shapes)


def shapes_of(weights: Weights) -> Shapes:
    return {name: tensor.shape for name, tensor in weights.items()}


def size_of(shapes: Shapes) -> int:
    return sum(map(math.prod, shapes.values()))


def flatten(weights: Weights) -> Array:
    vectors = [tensor.ravel() for tensor in weights.values()]
    return np.concatenate(vectors or [np.empty(0, np.float32)], dtype=np.float32)


def unflatten(vector: Array, shapes: Shapes) -> Weights:
    """Give named views of a flat vector."""
    pieces = np.split(vector, np.cumsum([math.prod(shape) for shape in shapes.values()])[:-1]) if shapes else []
    return {name: piece.reshape(shape) for (name, shape), piece in zip(shapes.items(), pieces, strict=True)}


def without(names: Container[str], tensors: Mapping[str, T]) -> dict[str, T]:
    return {name: each for name, each in tensors.items() if name not in names}


def read_only(arrays: Weights) -> Weights:
    """Give views that can't be written to, for a researcher's code: others still need these arrays."""
    views = {name: np.asarray(array).view() for name, array in arrays.items()}
    for view in views.values():
        view.flags.writeable = False
    return views


def is_inner_matrix(tensor: Array) -> bool:
    """Tell whether a tensor is a matrix, other than a table with a row for each symbol."""
    return tensor.ndim == 2 and len(tensor) != SYMBOLS


def initial_weights(architecture: Architecture, seed: int, forget_bias: float = 0.0, gain: float = 1.0) -> Weights:
    """Draw Glorot and orthogonal matrices: with torch's defaults, federated training barely starts.

    `gain` scales the matrices that symbols enter and leave by.
    """
    weights: Weights = {}
    for name, shape in architecture.shapes.items():
        rng = generator(seed, "initial weights", name)
        if name == "embedding.weight":
            values = rng.standard_normal(shape)
        elif "weight_hh" in name:
            values = np.linalg.qr(rng.standard_normal(shape)).Q
        elif len(shape) == 2:
            is_outer = "_l0" in name or name == "output.weight"
            values = rng.uniform(-1, 1, shape) * math.sqrt(6 / sum(shape)) * (gain if is_outer else 1)
        else:
            values = np.zeros(shape)
            if "bias_ih" in name:
                values[architecture.hidden : 2 * architecture.hidden] = forget_bias
        weights[name] = np.ascontiguousarray(values, np.float32)
    return weights


def weights_sha256(weights: Weights) -> str:
    return hashlib.sha256(flatten(weights).astype("<f4").tobytes()).hexdigest()


def weights_file(weights: Weights, sources: Sequence[Source] = ()) -> bytes:
    metadata = {_FORMAT_KEY: str(FORMAT)}
    if sources:
        metadata[_SOURCES_KEY] = msgspec.json.encode(sources).decode()
    return safetensors.numpy.save(weights, metadata=metadata)


def sources_in(path: Path) -> list[Source]:
    """Read the runs that a model has learned in. There are none if its file doesn't say."""
    with (
        suppress(OSError, safetensors.SafetensorError, msgspec.DecodeError),
        safetensors.safe_open(path, "numpy") as file,
    ):
        return msgspec.json.decode((file.metadata() or {}).get(_SOURCES_KEY, "[]"), type=list[Source])
    return []


def _tensors_in(path: Path) -> Weights:
    try:
        with path.open("rb"), safetensors.safe_open(path, "numpy") as file:  # the first gives the plainer error
            format = int((file.metadata() or {}).get(_FORMAT_KEY, FORMAT))
            weights = {name: file.get_tensor(name) for name in file.keys() if format <= FORMAT}  # noqa: SIM118
    except OSError as error:
        raise InputError(f"Can't read {path}: {error.strerror or error}.") from error
    except (safetensors.SafetensorError, ValueError, TypeError) as error:
        raise InputError(f"{path} is damaged, or doesn't hold a fedkeys model.") from error
    refuse_newer(path, format, FORMAT)
    return {name: tensor.astype(np.float32) for name, tensor in weights.items()}


def load_weights(path: Path, shapes: Shapes | None = None) -> Weights:
    """Read the weights of a network of these shapes or, without any, of the built-in LSTM at any size."""
    weights = _tensors_in(path)
    if shapes is None and (lstm := Architecture.fitting(shapes_of(weights))):
        shapes = lstm.shapes
    if shapes is None or shapes_of(weights) != shapes:
        expected = (
            "this network" if shapes else f"the built-in LSTM. If its run had another {named('network')}, name that"
        )
        raise InputError(f"The tensors in {path} aren't those of {expected}.")
    return {name: weights[name] for name in shapes}


def filled_from(path: Path, first: Weights, warn: Callable[[str], None]) -> Weights:
    """Replace each of a network's first tensors by the file's of the same name and shape, and tell of the others."""
    stored, shapes = _tensors_in(path), shapes_of(first)
    matching = {name: tensor for name, tensor in stored.items() if tensor.shape == shapes.get(name)}
    left, unused = ", ".join(without(matching, first)), ", ".join(without(matching, stored))
    if not matching:
        raise InputError(f"No tensor in {path} has the name and shape of one of this network's. It holds {unused}.")
    if left:
        warn(f"{named('init')} has no match for these tensors, which start as the network made them: {left}.")
    if unused:
        warn(f"The network has no match for these tensors of {named('init')}, which go unused: {unused}.")
    return first | matching
