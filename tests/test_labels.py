import dask.array as da
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from isc_dask.io.files.read import read_table
from isc_dask.io.inputs import as_table
from isc_dask.io.labels import write_labels
from isc_dask.model.table import Part, Table

IDS = ["5537738593028843009", "007", "5537738593028843011"]


def with_ids(ids, name="id"):
    part = Part(None, np.zeros((len(ids), 1)), ids=pa.table({name: ids}))
    return Table(("a",), (part,), id_columns=(name,))


def read_back(path):
    if path.suffix == ".parquet":
        return pd.read_parquet(path).astype(str).to_dict("list")
    return pd.read_csv(path, dtype=str, sep="\t" if path.suffix == ".tsv" else ",").to_dict("list")


@pytest.mark.parametrize("name", ["out.csv", "out.tsv", "out.csv.gz", "out.parquet"])
@pytest.mark.parametrize("wrap", [np.array, lambda labels: da.from_array(np.array(labels), 2)])
def test_rows_keep_their_order_site_and_id(tmp_path, name, wrap):
    (tmp_path / "north.csv").write_text(f"id,a\n{IDS[0]},1.5\n")
    (tmp_path / "south.csv").write_text(f"a,id\n2.5,{IDS[1]}\n3.5,{IDS[2]}\n")
    write_labels(read_table(tmp_path / "*th.csv"), wrap([1, -1, 0]), tmp_path / name)
    assert read_back(tmp_path / name) == {
        "id": IDS,
        "site": ["north", "south", "south"],
        "label": ["1", "-1", "0"],
    }


def test_several_columns_identify_a_row(tmp_path):
    (tmp_path / "in.csv").write_text("plate,a,label\n07,1.5,3\n08,2.5,3\n")
    table = read_table(tmp_path / "in.csv", id=["label", "plate"])
    write_labels(table, [1, 0], tmp_path / "out.csv")
    assert table.columns == ("a",)
    assert read_back(tmp_path / "out.csv") == {
        "input_label": ["3", "3"],
        "plate": ["07", "08"],
        "label": ["1", "0"],
    }


def test_many_blocks_of_unknown_size(tmp_path):
    rows = da.arange(100, chunks=3)
    odd = rows[rows % 2 == 1]
    write_labels(as_table(odd[:, None]), odd, tmp_path / "out.csv")
    assert read_back(tmp_path / "out.csv") == {"label": [str(i) for i in range(1, 100, 2)]}


def test_formulas_stay_text_in_csv_and_unchanged_in_parquet(tmp_path):
    formulas, harmless = ["=1+1", "+A1", "-A1", "@SUM(A1)", " =1", "\tx"], ["-5", "a=b"]
    table = with_ids(formulas + harmless, "=id")
    for name in ("out.csv", "out.parquet"):
        write_labels(table, np.zeros(8, int), tmp_path / name)
    assert read_back(tmp_path / "out.csv")["'=id"] == [f"'{text}" for text in formulas] + harmless
    assert read_back(tmp_path / "out.parquet")["=id"] == formulas + harmless


def test_an_id_named_label_is_not_lost(tmp_path):
    write_labels(with_ids([2**62 + 1], "label"), [3], tmp_path / "out.csv")
    assert read_back(tmp_path / "out.csv") == {"input_label": [str(2**62 + 1)], "label": ["3"]}


def test_only_a_whole_file_replaces_the_old_one_and_only_on_request(tmp_path):
    path = tmp_path / "out.csv"
    path.write_text("old")
    with pytest.raises(FileExistsError, match="--overwrite"):
        write_labels(with_ids(IDS), [0, 1, 2], path)
    for labels in ([0, 1], [0, 1, 2, 3]):
        with pytest.raises(ValueError, match="3 rows"):
            write_labels(with_ids(IDS), labels, path, overwrite=True)
    assert (list(tmp_path.iterdir()), path.read_text()) == ([path], "old")
    write_labels(with_ids(IDS), [0, 1, 2], path, overwrite=True)
    assert read_back(path)["id"] == IDS


@pytest.mark.parametrize(("name", "message"), [("out.xlsx", "must end"), ("a/b.csv", "no folder")])
def test_a_bad_path_is_named(tmp_path, name, message):
    with pytest.raises((ValueError, OSError), match=message):
        write_labels(with_ids(IDS), [0, 1, 2], tmp_path / name)
