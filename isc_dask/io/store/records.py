"""Turn frozen records into JSON and a few flat arrays, and back, by their type hints.

The hints alone say which class to build: a file never names one.
"""

import math
import operator
from collections import Counter, defaultdict
from collections.abc import Mapping
from dataclasses import fields, is_dataclass
from functools import cache
from numbers import Integral, Real
from types import NoneType, UnionType
from typing import Any, get_args, get_origin, get_type_hints

import numpy as np

_NUMERIC_KINDS = "biuf"
# A deep model has a hundred thousand values, and only a few hints.
_origin, _arguments = cache(get_origin), cache(get_args)


@cache
def _field_hints(record: Any) -> dict[str, Any]:
    hints = get_type_hints(record)
    return {field.name: hints[field.name] for field in fields(record)}


def _unless_none(hint: Any) -> Any:
    (other,) = (member for member in _arguments(hint) if member is not NoneType)
    return other


def _with_hints(items: Any, hint: Any) -> Any:
    """Pair a tuple's items with their hints."""
    hints = _arguments(hint)
    return zip(items, hints[:1] * len(items) if hints[-1] is ... else hints, strict=True)


class Packer:
    """Encodes values as strict JSON, and lays their arrays end to end by type."""

    def __init__(self) -> None:
        self._arrays: dict[str, list[np.ndarray]] = defaultdict(list)
        self._lengths: Counter[str] = Counter()

    def pools(self) -> dict[str, np.ndarray]:
        return {dtype: np.concatenate(arrays) for dtype, arrays in self._arrays.items()}

    def pack(self, value: Any, hint: Any) -> Any:
        if hint is float:
            return float(value) if math.isfinite(value) else str(float(value))
        if hint is int:
            return operator.index(value)
        if hint in (str, bool):
            return hint(value)
        if hint is np.ndarray:
            return self._pack_array(value)
        if hint is Any:
            return self._pack_untyped(value)
        if isinstance(hint, type) and is_dataclass(hint):
            hints = _field_hints(hint)
            return {name: self.pack(getattr(value, name), own) for name, own in hints.items()}
        origin = _origin(hint)
        if origin is UnionType:
            return None if value is None else self.pack(value, _unless_none(hint))
        if origin is tuple:
            return [self.pack(*pair) for pair in _with_hints(value, hint)]
        if origin in (dict, Mapping):  # as pairs, which keep their order and their keys' type
            return [list(map(self.pack, pair, _arguments(hint))) for pair in value.items()]
        raise TypeError(f"A field of type {hint} cannot be stored.")

    def _pack_array(self, array: np.ndarray) -> dict[str, Any]:
        if array.dtype.kind not in _NUMERIC_KINDS:
            raise TypeError(f"An array of type {array.dtype} cannot be stored.")
        dtype = array.dtype.name
        start = self._lengths[dtype]
        self._arrays[dtype].append(array.ravel())
        self._lengths[dtype] += array.size
        return {"dtype": dtype, "start": start, "shape": list(array.shape)}

    def _pack_untyped(self, value: Any) -> Any:
        if isinstance(value, np.ndarray | np.generic):
            if value.dtype.kind not in _NUMERIC_KINDS:
                return self._pack_untyped(value.tolist())
            return {"numpy": self._pack_array(np.asarray(value))}
        if value is None or isinstance(value, bool | str):
            return value
        if isinstance(value, Integral):
            return int(value)
        if isinstance(value, Real):
            return float(value) if math.isfinite(value) else {"float": self.pack(value, float)}
        if isinstance(value, list):
            return [self._pack_untyped(item) for item in value]
        if isinstance(value, tuple):
            return {"tuple": self.pack(value, tuple[Any, ...])}
        if isinstance(value, Mapping):
            return {"dict": self.pack(value, dict[Any, Any])}
        raise TypeError(f"A parameter of type {type(value).__name__} cannot be stored.")


def unpack(packed: Any, hint: Any, pools: Mapping[str, np.ndarray]) -> Any:
    """Undo `Packer.pack`. A field that the file lacks takes its default; others are passed over."""
    if hint in (float, int, str, bool):
        return hint(packed)
    if hint is np.ndarray:
        start, shape = packed["start"], packed["shape"]
        return pools[packed["dtype"]][start : start + math.prod(shape)].reshape(shape)
    if hint is Any:
        return _unpack_untyped(packed, pools)
    if isinstance(hint, type) and is_dataclass(hint):
        hints = ((name, own) for name, own in _field_hints(hint).items() if name in packed)
        return hint(**{name: unpack(packed[name], own, pools) for name, own in hints})
    origin = _origin(hint)
    if origin is UnionType:
        return None if packed is None else unpack(packed, _unless_none(hint), pools)
    if origin is tuple:
        return tuple(unpack(item, own, pools) for item, own in _with_hints(packed, hint))
    keys, values = _arguments(hint)
    return {unpack(key, keys, pools): unpack(value, values, pools) for key, value in packed}


def _unpack_untyped(packed: Any, pools: Mapping[str, np.ndarray]) -> Any:
    if isinstance(packed, list):
        return [_unpack_untyped(item, pools) for item in packed]
    if not isinstance(packed, dict):
        return packed
    ((tag, content),) = packed.items()
    hints = {"numpy": np.ndarray, "float": float, "tuple": tuple[Any, ...], "dict": dict[Any, Any]}
    value = unpack(content, hints[tag], pools)
    return value[()] if tag == "numpy" else value  # a scalar was stored without dimensions
