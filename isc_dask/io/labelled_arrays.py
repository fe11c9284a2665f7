"""Zarr arrays and xarray's objects as tables."""

import posixpath
import uuid
from typing import Any

from isc_dask.extras import require
from isc_dask.io.arrays import from_array, is_instance
from isc_dask.io.frames import Wanted, from_dask_frame, from_pandas
from isc_dask.model.table import Table

_ENCODING = ("scale_factor", "add_offset", "_FillValue", "missing_value", "_ARRAY_DIMENSIONS")


def has_dimensions(array: Any) -> bool:
    """Whether xarray may have written it, and so put names and scales beside the values."""
    names = getattr(array.metadata, "dimension_names", None) or [None]
    return all(names) or "_ARRAY_DIMENSIONS" in array.attrs


def from_zarr(array: Any) -> Table:
    import dask.array as da

    if has_dimensions(array) and array.path and "columns" not in array.attrs:
        group, name = posixpath.split(array.path)
        variables = open_dataset(array.store, group)
        if name in variables:
            return from_xarray(variables[name], None)
    if encoding := [key for key in _ENCODING if key in array.attrs]:
        raise ValueError(
            f"The array's attribute {encoding[0]} shows that it must be decoded, which takes its "
            "group: give the path of the whole store to read_table or to xarray.open_zarr."
        )
    # Dask's own key would stay the same after the store is rewritten.
    values = da.from_zarr(array, name=f"zarr-{uuid.uuid4().hex}")
    return from_array(values, array.attrs.get("columns"))


def open_dataset(store: Any, group: str) -> Any:
    """A group as xarray decodes it, lazily, and without reading the rows' index."""
    import zarr

    xarray = require("xarray", "xarray")
    consolidated = zarr.open_group(store, mode="r").metadata.consolidated_metadata is not None
    variables = xarray.open_dataset(
        store,
        engine="zarr",
        group=group or None,
        consolidated=consolidated,
        cache=False,
        create_default_indexes=False,
    )
    chunks: dict[str, int] = {}
    for variable in variables.data_vars.values():
        chunks |= variable.encoding.get("preferred_chunks", {})
    ordered = variables[sorted(variables.data_vars)]  # a store lists its arrays in any order
    return ordered.chunk(chunks, token=uuid.uuid4().hex)


def from_xarray(X: Any, wanted: Wanted) -> Table:
    if is_instance(X, "xarray", "Dataset"):
        variables = list(X.data_vars.values())
        if len(variables) == 1 and variables[0].ndim == 2:
            return from_xarray(variables[0], wanted)
        if len({variable.dims for variable in variables}) != 1 or variables[0].ndim != 1:
            raise ValueError(
                "A Dataset must hold one 2D variable, or 1D variables along one dimension."
            )
        X = X[list(X.data_vars)]  # drops coordinates along other dimensions
        if any(variable.chunks for variable in variables):
            rows = X.drop_vars(list(X.coords)).unify_chunks()
            return from_dask_frame(rows.to_dask_dataframe()[list(X.data_vars)], wanted)
        return from_pandas(X.to_dataframe()[list(X.data_vars)], wanted)
    labelled = X.ndim == 2 and X.dims[1] in X.coords
    return from_array(X.data, X[X.dims[1]].compute().to_index().tolist() if labelled else None)
