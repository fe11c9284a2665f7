"""How questions and answers travel between our own processes: narrowed, pickled, compressed."""

import io
import pickle
import zlib
from typing import Any

import numpy as np


def _widen(array: np.ndarray, dtype: str) -> np.ndarray:
    return array.astype(dtype)


class _Narrower(pickle.Pickler):
    def reducer_override(self, value: Any) -> Any:
        if not (isinstance(value, np.ndarray) and value.dtype.kind in "iu" and value.size > 64):
            return NotImplemented
        narrow = np.result_type(*map(np.min_scalar_type, (value.min(), value.max())))
        if narrow.kind in "iu" and narrow.itemsize < value.itemsize:
            return _widen, (value.astype(narrow), value.dtype.str)
        return NotImplemented


def pack(message: Any) -> bytes:
    stream = io.BytesIO()
    _Narrower(stream, protocol=4).dump(message)
    return zlib.compress(stream.getvalue(), 2)


def unpack(packed: bytes) -> Any:
    return pickle.loads(zlib.decompress(packed))
