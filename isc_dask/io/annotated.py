"""One matrix of an AnnData as a table."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from isc_dask.io.arrays import by_rows, from_array, is_instance, is_sparse
from isc_dask.io.columns import MAX_COLUMNS
from isc_dask.io.frames import Wanted, from_pandas
from isc_dask.model.reading import Reading
from isc_dask.model.table import Part, Table, is_dask
from isc_dask.model.text import listing


def is_anndata(X: Any) -> bool:
    return is_instance(X, "anndata", "AnnData")


def from_anndata(data: Any, reading: Reading, wanted: Wanted) -> Table:
    """Cells are rows. The columns are the variables, or those of the `obsm` entry."""
    from anndata.utils import make_index_unique

    matrix = _matrix(data, reading)
    if is_instance(matrix, "pandas", "DataFrame"):
        return from_pandas(matrix, wanted)
    if reading.obsm is not None:
        names = [f"{reading.obsm}_{position}" for position in range(matrix.shape[1])]
    else:
        names = make_index_unique(data.var_names.astype(str)).tolist()
    kept = [position for position, name in enumerate(names) if wanted and name in wanted]
    if len(names) > MAX_COLUMNS and kept:
        matrix, names = matrix[:, kept], [names[position] for position in kept]
    if len(names) > MAX_COLUMNS:
        raise ValueError(
            f"There are {len(names):,} variables; the limit is {MAX_COLUMNS:,}. Keep the highly "
            f"variable ones, or choose --columns or --obsm.{_others(data)}"
        )
    if isinstance(matrix, np.ndarray) or is_sparse(matrix) or is_dask(matrix):
        return from_array(matrix, names)
    return Table(tuple(names), (Part(None, by_rows(matrix)),))  # backed by its file


def _matrix(data: Any, reading: Reading) -> Any:
    if reading.obsm is not None:
        matrix, name = data.obsm.get(reading.obsm), f"obsm entry {reading.obsm!r}"
    elif reading.layer is not None:
        matrix, name = data.layers.get(reading.layer), f"layer {reading.layer!r}"
    else:
        matrix, name = data.X, "X, so choose --layer or --obsm"
    if matrix is None:
        raise ValueError(f"The AnnData has no {name}.{_others(data)}")
    return matrix


def _others(data: Any) -> str:
    kinds = {"layers": filter(None, data.layers), "obsm entries": data.obsm}
    return "".join(f" Its {kind}: {listing(names) or 'none'}." for kind, names in kinds.items())


def with_cell_ids(table: Table, data: Any, names: Sequence[str]) -> Table:
    """Identify rows by these columns of `obs`, or else by its index."""
    import pyarrow as pa

    index = data.obs.index.name or "obs_names"
    known = {index: data.obs.index, **dict(data.obs.items())}
    if absent := [name for name in names if name not in known]:
        raise ValueError(f"There is no id column {listing(absent)}. obs has {listing(known)}.")
    ids = pa.table({name: pa.array(known[name]) for name in names or [index]})
    part = replace(table.parts[0], ids=ids)
    return replace(table, parts=(part,), id_columns=tuple(ids.column_names))
