"""Files on a web server of our own, which offers no ranges and no listings, and in archives."""

import shutil
import threading
import zipfile
from contextlib import suppress
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import numpy as np
import pandas as pd
import pytest
import xarray as xr
import zarr
from numpy.testing import assert_array_equal

from isc_dask import read_table
from isc_dask.cli import main

pytestmark = pytest.mark.filterwarnings("ignore:Consolidated metadata")

FRAME = pd.DataFrame(np.random.default_rng(0).random((5000, 2)).round(3), columns=["a", "b"])


class Plain(SimpleHTTPRequestHandler):
    def send_head(self):
        return self.send_error(403) if "private" in self.path else super().send_head()

    def list_directory(self, path):
        self.send_error(404)

    def copyfile(self, source, target):
        with suppress(ConnectionError):  # a client that only asks for the size hangs up
            super().copyfile(source, target)

    def log_message(self, *unused):
        pass


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("served")
    FRAME.to_csv(folder / "table.csv.gz", index=False)
    FRAME.to_csv(folder / "table.csv.zip", index=False)
    FRAME.to_parquet(folder / "table.parquet")
    np.save(folder / "table.npy", FRAME)
    zarr.create_array(folder / "table.zarr", data=FRAME.to_numpy(), chunks=(1000, 2))
    xr.DataArray(FRAME, dims=["row", "column"], name="v").to_zarr(folder / "labelled.zarr")
    shutil.make_archive(folder / "table.zarr", "zip", folder / "table.zarr")
    shutil.make_archive(folder.parent / "all", "zip", folder)
    shutil.move(folder.parent / "all.zip", folder)
    return folder


@pytest.fixture(scope="module")
def address(folder):
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(Plain, directory=folder)) as server:
        threading.Thread(target=server.serve_forever).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


NAMES = ["table.csv.gz", "table.parquet", "table.npy", "table.zarr", "labelled.zarr"]


@pytest.mark.parametrize(
    "name", [*NAMES, "labelled.zarr/v", "table.csv.zip", "table.zarr.zip", "table.parquet?key=a*b"]
)
def test_a_plain_web_server_is_enough(address, name, tmp_path):
    table = read_table(f"{address}/{name}", spill_dir=tmp_path)
    assert not list(tmp_path.iterdir())
    assert_array_equal(table.parts[0].values, FRAME)


@pytest.mark.parametrize(
    ("name", "message"),
    [("private.csv", "403 Forbidden"), ("private.zarr", "403"), ("absent.csv", "No such file")],
)
@pytest.mark.parametrize("query", ["", "?token=secret"])
def test_a_refusal_is_named_without_the_secret(address, name, message, query):
    for prefix in ("", "zip://table.csv::"):
        with pytest.raises(OSError, match=f"{name}.*{message}") as raised:
            read_table(f"{prefix}{address}/{name}{query}")
        assert "secret" not in str(raised.value)


@pytest.mark.parametrize("name", NAMES)
def test_a_member_of_an_archive(folder, address, name):
    for archive in folder / "all.zip", f"{address}/all.zip":
        assert_array_equal(read_table(f"zip://{name}::{archive}").parts[0].values, FRAME)


def test_archives_with_members_of_one_name_are_all_read(tmp_path):
    for value in (1, 2):
        with zipfile.ZipFile(tmp_path / f"{value}.zip", "w") as archive:
            archive.writestr("table.csv", f"a,b\n{value},0.5\n")
            archive.writestr("__MACOSX/._table.csv", "")
    for prefix in ("", "zip://table.csv::"):
        table = read_table([f"{prefix}{tmp_path}/{value}.zip" for value in (1, 2)])
        assert [part.values[0, 0] for part in table.parts] == [1, 2]


def test_a_result_never_replaces_the_archive_that_is_read(folder, capsys):
    archive = folder / "all.zip"
    assert main(["fit", f"zip://table.parquet::{archive}", f"--report={archive}", "--overwrite"])
    assert "also uses" in capsys.readouterr().err
