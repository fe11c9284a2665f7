"""NumPy, SciPy and Dask arrays as tables of floats."""

import sys
from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np

from isc_dask.io.columns import (
    check_unique,
    check_width,
    default_names,
)
from isc_dask.model.table import Deferred, Part, Table, changed

_FLOATS = (np.dtype(np.float64), np.dtype(np.float32))


def from_array(X: Any, labels: Sequence[Any] | None = None) -> Table:
    values = _lazy_floats(X) if is_instance(X, "dask.array", "Array") else _floats(X)
    if labels is None:
        return Table(default_names(values.shape[1]), (Part(None, values),), named=False)
    if len(labels) != values.shape[1]:
        raise ValueError(f"There are {len(labels)} column names for {values.shape[1]} columns.")
    names, named = text_names(labels)
    return Table(names, (Part(None, values),), named)


def text_names(labels: Sequence[Any]) -> tuple[tuple[str, ...], bool]:
    """Return column names as text, and whether they are more than positions."""
    if all(isinstance(label, int) and label == i for i, label in enumerate(labels)):
        return default_names(len(labels)), False
    names = tuple(map(str, labels))
    check_unique(names)
    return names, True


def float_type(dtype: np.dtype) -> np.dtype:
    """Return the narrowest float that holds every value of this type."""
    return np.dtype(np.float32 if np.can_cast(dtype, np.float32) else np.float64)


def check_kind(dtype: np.dtype) -> None:
    if dtype.kind == "c":
        raise ValueError("Complex data not supported: use real and imaginary parts as columns.")
    if dtype.kind not in "biufO":
        raise ValueError(f"The table has no numeric column: its type is {dtype}.")


def check_rows(n_rows: float) -> None:
    if n_rows == 0:
        raise ValueError("The table has no rows: found 0 sample(s), while 1 is the minimum.")


def _floats(X: Any) -> np.ndarray | Deferred:
    from sklearn.utils import check_array  # a second's import, which reading a file does not need

    if is_sparse(X) and X.ndim == 2:
        return by_rows(X.tocsr())
    if isinstance(X, np.ma.MaskedArray):
        X = _fill_masked(X)
    values = check_array(X, dtype=None, ensure_all_finite=False, ensure_min_samples=0)
    check_kind(values.dtype)
    check_rows(len(values))
    check_width(values.shape[1])
    if values.dtype in _FLOATS:
        return values
    dtype = float_type(values.dtype)
    if values.dtype.kind == "O":  # now, so that a cell that is no number is refused before the fit
        return _from_objects(values)
    return changed(values, partial(np.asarray, dtype=dtype), values.shape[1], dtype)


def _from_objects(values: np.ndarray) -> np.ndarray:
    try:
        return values.astype(np.float64)
    except ValueError:
        for (row, column), cell in np.ndenumerate(values):
            try:
                np.array([cell], object).astype(np.float64).item()
            except ValueError:
                raise ValueError(
                    f"Column {column} has {cell!r:.40} in row {row:,}, which is no number. Put NaN "
                    "there, or pass a DataFrame, whose text columns are skipped."
                ) from None
        raise


def by_rows(matrix: Any) -> Deferred:
    """A sparse or stored matrix, which becomes dense a slice of rows at a time."""
    check_kind(matrix.dtype)
    n_rows, n_columns = matrix.shape
    check_rows(n_rows)
    check_width(n_columns)
    dtype = float_type(matrix.dtype)
    return Deferred(partial(_dense_rows, matrix, dtype), range(n_rows), n_columns, dtype)


def _dense_rows(matrix: Any, dtype: np.dtype, rows: slice) -> np.ndarray:
    return _dense(matrix[rows], dtype)


def _dense(block: Any, dtype: np.dtype) -> np.ndarray:
    return np.asarray(block.toarray() if is_sparse(block) else block, dtype)


def _fill_masked(block: np.ma.MaskedArray) -> np.ndarray:
    check_kind(block.dtype)
    return np.ma.filled(block.astype(float_type(block.dtype), copy=False), np.nan)


def _lazy_floats(X: Any) -> Any:
    from dask.array.utils import meta_from_array

    if X.ndim != 2:
        raise ValueError(f"Expected a 2D array of rows and columns, got a {X.ndim}D array.")
    check_kind(X.dtype)
    check_rows(X.shape[0])
    if np.isnan(X.shape[1]):
        raise ValueError("The number of columns is unknown: call X.compute_chunk_sizes() first.")
    check_width(X.shape[1])
    dtype = float_type(X.dtype)
    block = meta_from_array(X)
    if isinstance(block, np.ma.MaskedArray):
        X = X.map_blocks(_fill_masked, meta=np.empty((0, 0), dtype))
    elif is_sparse(block):
        X = X.map_blocks(partial(_dense, dtype=dtype), meta=np.empty((0, 0), dtype))
    elif not isinstance(block, np.ndarray):
        raise ValueError(
            f"Blocks must be NumPy or SciPy arrays, not {type(block).__name__}: "
            "convert them with X.map_blocks."
        )
    X = X.astype(dtype)
    return X if X.numblocks[1] == 1 else X.rechunk({1: -1})


def is_instance(X: Any, module: str, *classes: str) -> bool:
    """Test the type without importing its library: an instance implies the import."""
    library = sys.modules.get(module)
    return any(isinstance(X, getattr(library, name, ())) for name in classes)


def is_sparse(X: Any) -> bool:
    return is_instance(X, "scipy.sparse", "sparray", "spmatrix")
