"""Open the formats that hold one matrix: NumPy, Zarr and AnnData."""

import posixpath
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from fsspec.core import OpenFile
from fsspec.implementations.local import LocalFileSystem

from isc_dask.extras import require
from isc_dask.io.annotated import from_anndata, with_cell_ids
from isc_dask.io.files.source import Options, choose_sheet, contents
from isc_dask.io.inputs import convert
from isc_dask.io.labelled_arrays import from_xarray, from_zarr, has_dimensions, open_dataset
from isc_dask.model.table import Table
from isc_dask.model.text import listing

ZARR_MARKS = ("zarr.json", ".zarray", ".zgroup")


def read_numpy(file: OpenFile, options: Options) -> Table:
    mapped = isinstance(file.fs, LocalFileSystem) and not file.compression
    try:
        loaded = np.load(file.path, mmap_mode="r") if mapped else np.load(contents(file))
        if not isinstance(loaded, np.ndarray):
            with loaded:
                loaded = _from_archive(file, loaded, options)
    except ValueError as error:
        if "pickle" not in str(error) and "Python objects" not in str(error):
            raise
        raise ValueError(
            "This is no NumPy file of numbers. An array of objects is not read, as that could "
            "run code: save it as floats."
        ) from error
    return convert(loaded)


def _from_archive(file: OpenFile, archive: Any, options: Options) -> Any:
    if {"format", "shape", "data"} <= set(archive.files):
        from scipy.sparse import load_npz

        return load_npz(contents(file))
    return archive[_chosen_array(archive.files, options)]


def _chosen_array(names: Sequence[str], options: Options) -> str:
    if not names:
        raise ValueError("Expected one 2D array, found none. Give the path of the array itself.")
    if len(names) > 1 and options.sheet is None:
        raise ValueError(f"Expected one 2D array, found {listing(names)}. Choose with --sheet.")
    return names[choose_sheet(names, options, "2D array")]


def is_zarr(file: OpenFile) -> bool:
    return any(file.fs.exists(posixpath.join(file.path, mark)) for mark in ZARR_MARKS)


def _open_zarr(file: OpenFile, path: str) -> Any:
    import zarr
    from zarr.storage import FsspecStore

    if isinstance(file.fs, LocalFileSystem):
        return zarr.open(path, mode="r")
    absent = FileNotFoundError, IsADirectoryError, NotADirectoryError, KeyError  # zip's is the last
    store = FsspecStore.from_mapper(file.fs.get_mapper(path), True, absent)
    return zarr.open(store, mode="r")


def read_zarr(file: OpenFile, options: Options) -> Table:
    import zarr

    node = _open_zarr(file, file.path)
    if node.attrs.get("encoding-type") == "anndata":
        return read_anndata(require("anndata", "anndata").read_zarr(node), options)
    if isinstance(node, zarr.Group):
        table = _from_group(node, options)
    else:
        parent, name = posixpath.split(file.path.rstrip("/"))
        if has_dimensions(node) and is_zarr(OpenFile(file.fs, parent)):
            node = _open_zarr(file, parent)[name]  # the names of its columns lie beside it
        table = from_zarr(node)
    return replace(table, parts=(replace(table.parts[0], in_place=True),))


def _from_group(group: Any, options: Options) -> Table:
    arrays = dict(group.arrays())
    if arrays and all(array.ndim < 2 and has_dimensions(array) for array in arrays.values()):
        return from_xarray(open_dataset(group.store, ""), options.columns)
    names = sorted(name for name, array in arrays.items() if array.ndim == 2)
    return from_zarr(arrays[_chosen_array(names, options)])


def read_h5ad(file: OpenFile, options: Options) -> Table:
    anndata = require("anndata", "anndata")
    with file as stream:
        try:
            data = anndata.read_h5ad(stream)
        except (OSError, KeyError, TypeError) as error:
            raise ValueError(f"This is not a readable AnnData file: {error}") from error
    return read_anndata(data, options)


def read_anndata(data: Any, options: Options) -> Table:
    return with_cell_ids(from_anndata(data, options.reading, options.columns), data, options.id)
