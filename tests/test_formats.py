"""Parquet, Feather, Zarr, AnnData and astronomers' tables, as their own tools write them."""

import io

import anndata
import dask
import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pytest
import scipy.sparse
import xarray as xr
import zarr
from astropy import units
from astropy.io import fits
from astropy.table import MaskedColumn, QTable, Table
from astropy.time import Time
from numpy.testing import assert_allclose, assert_array_equal

from isc_dask import ISC, read_table
from isc_dask.io.inputs import as_table
from isc_dask.io.placeholders import placeholder_notes, suspects

pytestmark = pytest.mark.filterwarnings("ignore:Consolidated metadata")

PLAIN = pd.DataFrame(np.random.default_rng(0).random((40, 2)).round(3), columns=["a", "b"])
FIRST, SECOND = PLAIN[:25], PLAIN[25:]
PATIENTS = pd.Index(np.arange(40) * 7 % 40, name="patient")


def values_of(table):
    return np.asarray(table.parts[0].values)


def assert_plain(table, expected=PLAIN):
    assert table.columns == tuple(expected.columns)
    assert_allclose(values_of(table), expected, rtol=1e-12)


def write_parts(folder, parts):
    for name, content in parts.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content if isinstance(content, bytes) else content.to_parquet())
    return folder


FOLDERS = {
    "spark": {
        "part-0.parquet": FIRST,
        "part-1.parquet": SECOND,
        "_temporary/0/part-0.parquet": FIRST,
        ".part-0.parquet.crc": b"crc",
        "_SUCCESS": b"",
    },
    "hive": {"000000_0": FIRST, "000001_0.parquet": SECOND, "README": b"About"},
    "reordered": {"0.parquet": FIRST, "1.parquet": SECOND[["b", "a"]]},
}


@pytest.mark.parametrize("parts", FOLDERS.values(), ids=FOLDERS)
def test_a_parquet_folder_gives_each_row_once(tmp_path, parts):
    assert_plain(read_table(write_parts(tmp_path, parts)))


@pytest.mark.parametrize(
    ("other", "message"),
    [
        ({"_delta_log/0.json": b"{}"}, "Delta Lake"),
        ({"metadata/v1.metadata.json": b"{}"}, "Iceberg"),
        ({"1.parquet": SECOND[["a"]]}, "1.parquet has other columns"),
        ({"000001_0": SECOND.to_parquet()[:200]}, "[Pp]arquet"),
    ],
)
def test_a_folder_that_would_give_wrong_rows_is_refused(tmp_path, other, message):
    with pytest.raises(ValueError, match=message):
        read_table(write_parts(tmp_path, {"0.parquet": FIRST, **other}))


def test_partition_keys_are_columns(tmp_path):
    frame = PLAIN.assign(year=[2020] * 25 + [2021] * 15, town="São Paulo/SP")
    frame.to_parquet(tmp_path / "pandas", partition_cols=["year", "town"], index=False)
    pl.from_pandas(frame).write_parquet(tmp_path / "polars", partition_by=["year", "town"])
    for name in ("pandas", "polars"):
        table = read_table(tmp_path / name, id="town")
        assert_plain(table, frame[["a", "b", "year"]])
        assert set(table.parts[0].ids["town"].to_pylist()) == {"São Paulo/SP"}


@pytest.mark.parametrize("index", [PATIENTS, pd.RangeIndex(5, 85, 2, name="patient")])
def test_what_pandas_keeps_as_integers_is_no_measurement(tmp_path, index):
    months = pd.period_range("2020-01", periods=40, freq="M")[::-1]
    frame = PLAIN.assign(month=months, ward=pd.Categorical([1, 5] * 20), bed_id=7).set_index(index)
    frame.to_parquet(tmp_path / "table.parquet")
    frame.to_feather(tmp_path / "table.feather")
    for name in ("table.parquet", "table.feather"):
        table = read_table(tmp_path / name)
        assert_plain(table, frame[["a", "b", "ward"]].astype(float))
        assert as_table(table).reading.levels == {"ward": (("1",), ("5",))}
        assert table.skipped == as_table(frame).skipped | {"patient": "id"}
        assert table.parts[0].ids.to_pydict() == {"patient": list(index)}


def test_dask_and_polars_files(tmp_path):
    dd.from_pandas(PLAIN.set_axis(range(0, 80, 2)), npartitions=3).to_parquet(tmp_path / "dask")
    pl.from_pandas(PLAIN).write_ipc(tmp_path / "file.arrow", compression="zstd")
    pl.from_pandas(PLAIN).write_ipc_stream(tmp_path / "stream.arrow")
    for name in ("dask", "file.arrow", "stream.arrow"):
        assert_plain(read_table(tmp_path / name))


@pytest.mark.parametrize("zarr_format", [2, 3])
def test_zarr_from_xarray_keeps_its_scale_gaps_and_names(tmp_path, zarr_format):
    holed, store = PLAIN.mask(PLAIN < 0.2), tmp_path / "packed.zarr"
    dataset = xr.Dataset({"v": (("row", "column"), holed.to_numpy())}, {"column": ["a", "b"]})
    packing = {"dtype": "int16", "scale_factor": 0.001, "_FillValue": -9999, "chunks": (10, 2)}
    dataset.to_zarr(store, encoding={"v": packing}, zarr_format=zarr_format)
    for table in read_table(store), read_table(store / "v"), as_table(zarr.open(store)["v"]):
        assert table.parts[0].values.numblocks == (4, 1)
        assert_plain(table, holed)
    with pytest.raises(ValueError, match=r"scale_factor.*whole store"):
        as_table(zarr.open(store / "v"))
    holed.to_xarray().to_zarr(store, mode="w", zarr_format=zarr_format)
    assert_plain(read_table(store), holed)


def test_reading_a_zarr_site_touches_none_of_its_rows(tmp_path):
    rows = np.vstack([PLAIN, [[0.5, -999]] * 3])
    zarr.create_array(tmp_path / "site.zarr", data=rows, attributes={"columns": ["a", "b"]})
    with dask.config.set(scheduler=lambda *_, **__: pytest.fail("computed")):
        for chunk in (tmp_path / "site.zarr/c/0").iterdir():
            chunk.write_bytes(b"only the site can read this")
        table = as_table(read_table(tmp_path / "site.zarr"))
    assert table.parts[0].in_place and table.notes == ()
    assert suspects(rows) == [(1, -999)]
    assert "-999 looks like a placeholder in 'b'" in placeholder_notes("ab", [suspects(rows)])[0]


def test_the_fit_points_out_a_zarr_sites_placeholders(tmp_path):
    rows = np.vstack([PLAIN, [[0.5, -999]] * 3])
    zarr.create_array(tmp_path / "site.zarr", data=rows, attributes={"columns": ["a", "b"]})
    model = ISC().fit(read_table(tmp_path / "site.zarr"))
    assert "-999 looks like a placeholder in 'b'" in model.notes_[0]


def test_archives_of_numpy_and_scipy(tmp_path):
    scipy.sparse.save_npz(tmp_path / "sparse.npz", scipy.sparse.csc_array(PLAIN.to_numpy()))
    assert_array_equal(values_of(read_table(tmp_path / "sparse.npz")), PLAIN)
    np.savez(tmp_path / "two.npz", X=PLAIN, y=PATIENTS)
    with pytest.raises(ValueError, match=r"'X', 'y'.*--sheet"):
        read_table(tmp_path / "two.npz")
    assert_array_equal(values_of(read_table(tmp_path / "two.npz", sheet="X")), PLAIN)
    np.save(tmp_path / "objects.npy", PLAIN.to_numpy(object))
    with pytest.raises(ValueError, match="save it as floats"):
        read_table(tmp_path / "objects.npy")


def cells():
    names = pd.Index([f"cell{at}" for at in range(40)], dtype=object)
    return anndata.AnnData(
        scipy.sparse.csr_matrix(PLAIN.to_numpy()),
        obs=pd.DataFrame({"donor": pd.Categorical([7, 9] * 20)}, index=names),
        var=pd.DataFrame(index=pd.Index(["a", "b"], dtype=object)),
        layers={"doubled": 2 * PLAIN.to_numpy()},
        obsm={"X_pca": -PLAIN.to_numpy()},
    )


def test_anndata_in_memory_and_in_files(tmp_path):
    cells().write_h5ad(tmp_path / "cells.h5ad")
    cells().write_zarr(tmp_path / "cells.zarr")
    backed = anndata.read_h5ad(tmp_path / "cells.h5ad", backed="r")
    for data in cells(), backed:
        assert_plain(as_table(data))
    for source in cells(), tmp_path / "cells.h5ad", tmp_path / "cells.zarr":
        assert_plain(read_table(source))
        assert_plain(read_table(source, layer="doubled", exclude="a"), 2 * PLAIN[["b"]])
        table = read_table(source, obsm="X_pca", id=["obs_names", "donor"])
        assert_plain(table, -PLAIN.set_axis(["X_pca_0", "X_pca_1"], axis=1))
        assert table.parts[0].ids.to_pylist()[1] == {"obs_names": "cell1", "donor": 9}
        with pytest.raises(ValueError, match=r"no layer 'raw'.*'doubled'"):
            read_table(source, layer="raw")


def test_a_model_remembers_its_layer(tmp_path):
    cells().write_h5ad(tmp_path / "cells.h5ad")
    fitted = ISC().fit(read_table(cells(), layer="doubled")).fitted_
    for X in cells(), read_table(tmp_path / "cells.h5ad"):
        assert_plain(as_table(X, columns=fitted.columns, reading=fitted.reading), 2 * PLAIN)


def test_all_genes_are_too_many_but_some_can_be_chosen():
    data = anndata.AnnData(scipy.sparse.eye(3, 30_000, format="csr"))
    with pytest.raises(ValueError, match=r"30,000 variables.*--obsm"):
        as_table(data)
    assert values_of(read_table(data, columns=["2", "0"])).tolist() == [[0, 1], [0, 0], [1, 0]]


def stars():
    return Table(
        {
            "source_id": 2**62 + PATIENTS.to_numpy(),
            "name": np.array([b"star"] * 40),
            "a": PLAIN.a.to_numpy() * units.deg,
            "n": MaskedColumn(np.arange(40) % 3, mask=PLAIN.a < 0.2, fill_value=-99),
            "flux": PLAIN.to_numpy(),
        }
    )


STARS = pd.DataFrame(
    {
        "a": PLAIN.a,
        "n": (PLAIN.index % 3).where(PLAIN.a >= 0.2),
        "flux_0": PLAIN.a,
        "flux_1": PLAIN.b,
    }
)


@pytest.mark.parametrize("name", ["stars.fits", "stars.fits.gz", "stars.vot", "stars.xml"])
def test_fits_and_votable(tmp_path, name):
    stars().write(tmp_path / name, format="fits" if "fits" in name else "votable")
    table = read_table(tmp_path / name)
    assert_plain(table, STARS)
    assert table.parts[0].ids["source_id"].to_pylist() == stars()["source_id"].tolist()


def test_astropy_tables_in_memory_and_as_ecsv(tmp_path):
    dated = QTable(stars())
    dated["seen"] = Time(["2020-01-01"] * 40)
    for rows in stars(), dated:
        assert_plain(as_table(rows), STARS)
    assert_plain(as_table(fits.table_to_hdu(Table.from_pandas(PLAIN)).data))
    stars()["name", "a", "n"].write(tmp_path / "stars.ecsv")
    assert_plain(read_table(tmp_path / "stars.ecsv"), STARS[["a", "n"]])


def test_a_scaled_fits_column_keeps_its_gaps(tmp_path):
    column = fits.Column("a", "I", array=np.array([1, -99, -198]), null=-99)
    fits.BinTableHDU.from_columns([column]).writeto(tmp_path / "scaled.fits")
    fits.setval(tmp_path / "scaled.fits", "TSCAL1", value=0.5, ext=1)
    assert_array_equal(values_of(read_table(tmp_path / "scaled.fits"))[:, 0], [0.5, np.nan, -99])


def test_fits_files_that_need_a_word(tmp_path):
    path, tables = tmp_path / "stars.fits", [stars(), Table.from_pandas(PLAIN)]
    units = [fits.BinTableHDU(one, name=name) for one, name in zip(tables, "AB", strict=True)]
    fits.HDUList([fits.PrimaryHDU(), *units]).writeto(path)
    with pytest.raises(ValueError, match="--sheet: 'A', 'B'"):
        read_table(path)
    assert_plain(read_table(path, sheet="B"))
    path.write_bytes(path.read_bytes()[:6000])
    with pytest.raises(ValueError, match="cut short"):
        read_table(path)
    fits.PrimaryHDU(np.eye(3)).writeto(path, overwrite=True)
    with pytest.raises(ValueError, match="no table"):
        read_table(path)


def test_a_votable_makes_us_fetch_nothing(tmp_path):
    content = io.BytesIO()
    stars().write(content, format="votable", tabledata_format="binary2")
    linked = content.getvalue().replace(b"<STREAM ", b'<STREAM href="file:absent" ')
    (tmp_path / "stars.vot").write_bytes(linked)
    with pytest.raises(ValueError, match="links to its rows"):
        read_table(tmp_path / "stars.vot")
