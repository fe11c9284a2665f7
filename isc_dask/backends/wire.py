"""How questions and answers travel between our own processes: narrowed, pickled, compressed."""

import io
import pickle
import zlib
from dataclasses import is_dataclass
from functools import cached_property
from typing import Any

import numpy as np

SMALL = 64  # cells; a smaller array is not worth the work


def _rebuild(planes: bytes, narrow: str, dtype: str, shape: tuple, steps: bool) -> np.ndarray:
    cells = np.frombuffer(planes, np.uint8).reshape(np.dtype(narrow).itemsize, -1).T.copy()
    array = cells.view(narrow).reshape(shape).astype(dtype, copy=False)
    return array.cumsum(dtype=dtype) if steps else array


def _mirror(upper: np.ndarray, n: int) -> np.ndarray:
    square = np.empty((n, n), upper.dtype)
    square[np.triu_indices(n)] = square.T[np.triu_indices(n)] = upper
    return square


class _Packer(pickle.Pickler):
    """Writes arrays so that they compress well: sorted keys as steps, and like bytes together."""

    def reducer_override(self, value: Any) -> Any:
        if is_dataclass(type(value)) and hasattr(value, "__dict__"):
            # Cached properties are often larger than the fields that they come from.
            state = {
                name: held
                for name, held in vars(value).items()
                if not isinstance(getattr(type(value), name, None), cached_property)
            }
            return object.__new__, (type(value),), state
        if not (type(value) is np.ndarray and value.dtype.kind in "iuf" and value.size > SMALL):
            return NotImplemented
        if value.shape == (len(value),) * 2 and value.tobytes() == value.T.tobytes():
            return _mirror, (value[np.triu_indices(len(value))], len(value))
        cells, steps = value.ravel(), False
        if value.dtype.kind != "f":
            steps = value.ndim == 1 and bool((cells[1:] >= cells[:-1]).all())
            if steps:
                cells = np.diff(cells, prepend=cells.dtype.type(0))
            narrow = np.result_type(*map(np.min_scalar_type, (cells.min(), cells.max())))
            if narrow.itemsize < cells.itemsize:
                cells = cells.astype(narrow)
        planes = cells.view(np.uint8).reshape(len(cells), -1).T.tobytes()
        return _rebuild, (planes, cells.dtype.str, value.dtype.str, value.shape, steps)


def pack(message: Any) -> bytes:
    stream = io.BytesIO()
    _Packer(stream, protocol=4).dump(message)
    # Counts have runs of zeros but no longer repeats, so looking for runs only is small and quick.
    squeezer = zlib.compressobj(strategy=zlib.Z_RLE)
    return squeezer.compress(stream.getvalue()) + squeezer.flush()


def unpack(packed: bytes) -> Any:
    return pickle.loads(zlib.decompress(packed))
