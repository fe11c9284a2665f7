import subprocess
import sys
from decimal import Decimal

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import scipy.sparse
import xarray as xr
import zarr
from numpy.testing import assert_array_equal

from isc_dask.io.inputs import as_table

VALUES = np.random.default_rng(0).normal(size=(12, 3))
FRAME = pd.DataFrame(VALUES, columns=["a", "b", "c"])


def values_of(table, part=0):
    return np.asarray(dask.compute(table.parts[part].values)[0])


def refuse_to_compute(*args, **kwargs):
    raise AssertionError("lazy input was computed")


@pytest.mark.parametrize(
    "X", [VALUES, VALUES.astype("f4"), np.asfortranarray(VALUES), VALUES[::2, 1:], FRAME]
)
def test_floats_are_not_copied(X):
    assert np.shares_memory(as_table(X).parts[0].values, np.asarray(X))


def test_memmap_is_not_copied(tmp_path):
    np.save(tmp_path / "x.npy", VALUES)
    mapped = np.load(tmp_path / "x.npy", mmap_mode="r")
    assert np.shares_memory(as_table(mapped).parts[0].values, mapped)


@pytest.mark.parametrize(
    ("X", "dtype"),
    [
        (np.array([[1, 0]], bool), "f4"),
        (np.array([[1, -(2**15)]], "i2"), "f4"),
        (np.array([[1, 2**24 + 1]]), "f8"),
        (np.array([[1, 0.1]], ">f8"), "f8"),
        (np.array([[1, 0.5]], "f2"), "f4"),
        (np.array([[1, 0.1]], object), "f8"),
        ([[1, 0.1]], "f8"),
    ],
)
def test_other_types_become_the_narrowest_exact_float(X, dtype):
    table = as_table(X)
    assert values_of(table).dtype == dtype
    assert values_of(table).tolist() == np.asarray(X, "f8").tolist()
    assert (table.columns, table.named) == (("x0", "x1"), False)


def test_masked_cells_and_none_are_missing():
    masked = np.ma.masked_equal([[1, -9], [3, 4]], -9)
    for X in (masked, da.from_array(masked, asarray=False), [[1, None], [3, 4]]):
        assert_array_equal(values_of(as_table(X)), [[1, np.nan], [3, 4]])


def test_pandas_keeps_numbers_of_every_type_and_says_what_it_skips():
    frame = pd.DataFrame(
        {
            "int": pd.array([1, None], "Int64"),
            "name": ["x", "y"],
            "flag": pd.array([True, None], "boolean"),
            "arrow": pd.array([None, 2.5], "float64[pyarrow]"),
            "decimal": [Decimal("0.5"), pd.NA],
            "day": pd.to_datetime(["2020-01-01", "2020-01-02"]),
            "kind": pd.Categorical([1, 2]),
            "mixed": [1.5, "?"],
            "none": [None, None],
        },
        index=["p", "q"],
    )
    table = as_table(frame)
    assert table.columns == ("int", "flag", "arrow", "decimal")
    assert_array_equal(values_of(table), [[1, 1, np.nan, 0.5], [np.nan, np.nan, 2.5, np.nan]])
    assert table.skipped == {
        "name": "text, with too many different values for a category",
        "day": "dates or times",
        "kind": "text, with too many different values for a category",
        "mixed": "not all numbers",
        "none": "empty",
    }


@pytest.mark.parametrize(
    "X",
    [
        pl.from_pandas(FRAME).with_columns(name=pl.lit("x")),
        pl.from_pandas(FRAME).lazy(),
        pa.Table.from_pandas(FRAME),
        FRAME.to_records(index=False),
        xr.DataArray(VALUES, dims=["row", "column"], coords={"column": ["a", "b", "c"]}),
        FRAME.assign(name="x").to_xarray(),
        as_table(FRAME),
    ],
)
def test_named_containers_agree(X):
    table = as_table(X)
    assert table.columns == ("a", "b", "c")
    assert_array_equal(values_of(table), VALUES)


def lazy_inputs():
    array = da.from_array(VALUES, chunks=((5, 0, 7), (1, 2)))
    stored = zarr.create_array({}, data=VALUES, chunks=(5, 2))
    return [
        array,
        array[array[:, 0] < 99],
        dd.from_pandas(FRAME.convert_dtypes().assign(name="x"), npartitions=3),
        xr.DataArray(array),
        FRAME.to_xarray().chunk(5),
        stored,
    ]


@pytest.mark.parametrize("X", lazy_inputs())
def test_lazy_input_stays_lazy(X):
    with dask.config.set(scheduler=refuse_to_compute):
        table = as_table(X, categories=False)
    assert table.parts[0].values.chunks[1] == (3,)
    assert_array_equal(values_of(table), VALUES)


@pytest.mark.parametrize("wrap", [lambda frame: frame, lambda frame: dd.from_pandas(frame, 2)])
def test_sites_are_matched_by_name(wrap):
    table = as_table({"north": FRAME[["a", "b"]], "south": wrap(FRAME[["c", "a"]])})
    assert table.columns == ("a", "b", "c")
    assert [part.site for part in table.parts] == ["north", "south"]
    assert_array_equal(values_of(table, 0), VALUES * [1, 1, np.nan])
    assert_array_equal(values_of(table, 1), VALUES * [1, np.nan, 1])


def test_prediction_matches_by_name_or_else_by_count():
    shuffled = FRAME[["c", "a", "b"]].assign(extra=1j)
    assert_array_equal(values_of(as_table(shuffled, columns=["a", "b", "c"])), VALUES)
    assert as_table(VALUES, columns=["a", "b", "c"]).columns == ("a", "b", "c")
    by_count = as_table(FRAME, columns=["x0", "x1", "x2"], named=False)
    assert_array_equal(values_of(by_count), VALUES)


@pytest.mark.parametrize(
    ("X", "message"),
    [
        (FRAME[["a"]], "Missing columns: 'b', 'c'"),
        (FRAME.assign(b="x"), "'b' is needed, but is not numeric: text"),
        (VALUES[:, :2], "X has 2 features, but ISC is expecting 3 features as input"),
    ],
)
def test_prediction_names_what_is_missing(X, message):
    with pytest.raises(ValueError, match=message):
        as_table(X, columns=["a", "b", "c"])


@pytest.mark.parametrize(
    ("X", "message"),
    [
        (VALUES[:0], "no rows"),
        (FRAME[:0], "no rows"),
        (da.zeros((0, 3)), "no rows"),
        ({}, "no rows"),
        (VALUES[:, :0], "0 feature"),
        (pd.DataFrame({"name": ["x"]}), "no numeric column.*name: text"),
        (np.array([["x"]]), "no numeric column"),
        (FRAME[["a", "a"]], "Duplicate column names: 'a'"),
        (VALUES[0], "Expected 2D"),
        (da.zeros(3), "Expected a 2D"),
        (np.zeros((2, 2, 2)), "dim 3"),
        (VALUES * 1j, "Complex"),
        (FRAME * 1j, "Complex"),
        (np.array([[1, "tall"]], object), "Column 1 has 'tall' in row 0.*DataFrame"),
        (np.zeros((1, 20_001)), "limit is 20,000"),
        ("table.csv", "read_table"),
        ({"p": VALUES, "q": VALUES[:0]}, "Site 'q'.*no rows"),
        ({"p": VALUES, "q": VALUES[:, :2]}, "cannot be matched"),
        ({"p": FRAME, "q": FRAME.assign(b="x")}, "'b' is numeric at some sites but not at 'q'"),
    ],
)
def test_bad_input_is_named(X, message):
    with pytest.raises(ValueError, match=message):
        as_table(X)


@pytest.mark.parametrize(
    "wrap",
    [
        scipy.sparse.csr_matrix,
        scipy.sparse.csc_array,
        scipy.sparse.coo_array,
        scipy.sparse.dok_array,
        lambda counts: da.from_array(counts, (5, 2)).map_blocks(scipy.sparse.csr_matrix),
    ],
)
def test_sparse_matrices_give_their_dense_values(wrap):
    counts = (VALUES * 3).clip(0).astype(int)
    assert_array_equal(values_of(as_table(wrap(counts))), counts)


def test_a_sparse_matrix_is_never_dense_as_a_whole():
    huge = scipy.sparse.eye(5_000_000, 20_000, format="csr")  # 800 GB if dense
    assert_array_equal(np.asarray(as_table(huge).parts[0].values[2:4]), np.eye(4, 20_000)[2:])


def test_an_array_imports_no_optional_library():
    script = (
        "import sys; from isc_dask.io.inputs import as_table; as_table([[1.0]]);"
        "print(*{'polars', 'xarray', 'zarr', 'dask.dataframe', 'anndata', 'astropy'}"
        " & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == ""
