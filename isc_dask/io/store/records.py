"""How values become strict JSON and a few flat arrays, and come back.

The schema alone says which class to build: a file never names one.
"""

import math
import operator
from collections import Counter, defaultdict
from collections.abc import Callable, Mapping
from numbers import Integral, Real
from typing import Any, NamedTuple

import numpy as np

_NUMERIC_KINDS = "biuf"
Pools = Mapping[str, np.ndarray]


class Packer:
    """Lays arrays end to end by type."""

    def __init__(self) -> None:
        self._arrays: dict[str, list[np.ndarray]] = defaultdict(list)
        self._lengths: Counter[str] = Counter()

    def pools(self) -> dict[str, np.ndarray]:
        return {dtype: np.concatenate(arrays) for dtype, arrays in self._arrays.items()}

    def add(self, array: np.ndarray) -> dict[str, Any]:
        if array.dtype.kind not in _NUMERIC_KINDS:
            raise TypeError(f"An array of type {array.dtype} cannot be stored.")
        dtype = array.dtype.name
        start = self._lengths[dtype]
        self._arrays[dtype].append(array.ravel())
        self._lengths[dtype] += array.size
        return {"dtype": dtype, "start": start, "shape": list(array.shape)}


class Codec(NamedTuple):
    """One type's way into a store and back."""

    write: Callable[[Any, Packer], Any]
    read: Callable[[Any, Pools], Any]


def plain(write: Callable[[Any], Any], read: Callable[[Any], Any]) -> Codec:
    """A type that holds no array."""
    return Codec(lambda value, _: write(value), lambda stored, _: read(stored))


def _read_array(stored: Any, pools: Pools) -> np.ndarray:
    if isinstance(stored, np.ndarray):  # a migration made it
        return stored
    start, shape = stored["start"], stored["shape"]
    return pools[stored["dtype"]][start : start + math.prod(shape)].reshape(shape)


INT, STR, BOOL = plain(operator.index, int), plain(str, str), plain(bool, bool)
FLOAT = plain(lambda value: float(value) if math.isfinite(value) else str(float(value)), float)
ARRAY = Codec(lambda array, packer: packer.add(array), _read_array)


def optional(codec: Codec) -> Codec:
    return Codec(
        lambda value, packer: None if value is None else codec.write(value, packer),
        lambda stored, pools: None if stored is None else codec.read(stored, pools),
    )


def tuple_of(codec: Codec) -> Codec:
    return Codec(
        lambda values, packer: [codec.write(value, packer) for value in values],
        lambda stored, pools: tuple(codec.read(item, pools) for item in stored),
    )


def dict_of(keys: Codec, values: Codec) -> Codec:
    """As pairs, which keep their order and their keys' type."""
    return Codec(
        lambda mapping, packer: [
            [keys.write(key, packer), values.write(value, packer)] for key, value in mapping.items()
        ],
        lambda stored, pools: {
            keys.read(key, pools): values.read(value, pools) for key, value in stored
        },
    )


def record(kind: Callable[..., Any], /, **keys: Codec) -> Codec:
    """An object with these keys, each of them the field of `kind` that has its name.

    A key that a store lacks leaves its field at the default. Unknown keys are passed over.
    """
    return Codec(
        lambda value, packer: {
            key: codec.write(getattr(value, key), packer) for key, codec in keys.items()
        },
        lambda stored, pools: kind(
            **{key: codec.read(stored[key], pools) for key, codec in keys.items() if key in stored}
        ),
    )


def _write_parameter(value: Any, packer: Packer) -> Any:
    if isinstance(value, np.ndarray | np.generic):
        if value.dtype.kind not in _NUMERIC_KINDS:
            return _write_parameter(value.tolist(), packer)
        return {"numpy": packer.add(np.asarray(value))}
    if value is None or isinstance(value, bool | str):
        return value
    if isinstance(value, Integral):
        return int(value)
    if isinstance(value, list):
        return [_write_parameter(item, packer) for item in value]
    if isinstance(value, Real) and math.isfinite(value):
        return float(value)
    for tag, kind in ("float", Real), ("tuple", tuple), ("dict", Mapping):
        if isinstance(value, kind):
            return {tag: _TAGGED[tag].write(value, packer)}
    raise TypeError(f"A parameter of type {type(value).__name__} cannot be stored.")


def _read_parameter(stored: Any, pools: Pools) -> Any:
    if isinstance(stored, list):
        return [_read_parameter(item, pools) for item in stored]
    if not isinstance(stored, dict):
        return stored
    ((tag, content),) = stored.items()
    value = _TAGGED[tag].read(content, pools)
    return value[()] if tag == "numpy" else value  # a scalar was stored without dimensions


PARAMETER = Codec(_write_parameter, _read_parameter)  # whatever a user may pass, with its type
_TAGGED = {
    "numpy": ARRAY,
    "float": FLOAT,
    "tuple": tuple_of(PARAMETER),
    "dict": dict_of(PARAMETER, PARAMETER),
}
