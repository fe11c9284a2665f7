import bz2
import gc
import gzip
import io
import pickle
import shutil
import threading
import zipfile

import dask.array as da
import dask.dataframe as dd
import fsspec
import numpy as np
import pandas as pd
import pytest
import zarr
from distributed import Client
from numpy.testing import assert_array_equal

from isc_dask.io.files import delimited, read, spill
from isc_dask.io.files.read import read_table
from isc_dask.io.inputs import as_table

NAN = np.nan
CLEAN = "name,höhe,weight\nZoë,1.5,1234.5\nBob,-0.25,\nEve,0.125,7\n"
ROWS = CLEAN.partition("\n")[2]
VALUES = np.array([[1.5, 1234.5], [-0.25, NAN], [0.125, 7]])
FRAME = pd.read_csv(io.StringIO(CLEAN))
GERMAN = CLEAN.replace(",", ";").replace(".", ",")


@pytest.fixture
def save(tmp_path):
    def save(content, name="table.csv"):
        path = tmp_path / name
        path.parent.mkdir(exist_ok=True)
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return save


@pytest.fixture
def small_blocks(monkeypatch):
    """Make a file of some kilobytes take the way of one of gigabytes."""
    monkeypatch.setattr(read, "IN_MEMORY_BYTES", 4000)
    monkeypatch.setattr(delimited, "_BLOCK_BYTES", 2000)
    monkeypatch.setattr(spill, "_BLOCK_BYTES", 8000)


def values_of(table, part=0):
    return np.asarray(table.parts[part].values)


def assert_clean(table):
    assert table.columns == ("höhe", "weight")
    assert_array_equal(values_of(table), VALUES)


SAVED = {
    "clean": CLEAN,
    "byte-order mark": "\ufeff" + CLEAN,
    "windows": CLEAN.replace("\n", "\r\n"),
    "old mac": CLEAN.replace("\n", "\r"),
    "mixed line ends": CLEAN.replace("\n", "\r\n", 2),
    "tabs": CLEAN.replace(",", "\t"),
    "single spaces": CLEAN.replace(",", " "),
    "aligned with spaces": CLEAN.replace(",\n", ",NA\n").replace(",", " \t  ").replace("B", " B"),
    "decimal commas between spaces": GERMAN.replace(";\n", ";NA\n").replace(";", " "),
    "quotes between spaces": CLEAN.replace(",\n", ",NA\n")
    .replace(",", "  ")
    .replace("Bob", '"B b"'),
    "comments among the rows": CLEAN.replace("Bob", "# run two\n#3\n# one, two, three\nBob")
    + "# end",
    "a long preface": "# column one, in words\n" * 300 + CLEAN,
    "formula error": CLEAN.replace(",\n", ",#DIV/0!\n"),
    "row names that begin with #": CLEAN.replace("Bob", "#2").replace("Eve", "# 3"),
    "line break after text": CLEAN.replace("Eve", '"Eve\n"'),
    "bars": CLEAN.replace(",", "|"),
    "decimal commas": GERMAN,
    "quoted decimal commas": '"' + GERMAN.replace(";", '","').replace("\n", '"\n"')[:-1],
    "thousands points": GERMAN.replace("1234", "1.234"),
    "thousands spaces": GERMAN.replace("1234", "1\u00a0234"),
    "thousands commas": CLEAN.replace("1234.5", '"1,234.5"'),
    "spaces": CLEAN.replace(",", " , "),
    "blank rows": "\n" + CLEAN.replace("Bob", "\n  \n,,\nBob") + ",,\n\n",
    "title": "Report\n\n" + CLEAN,
    "padded title": "Report,,\nRows,3,\n,,\n" + CLEAN.replace("1234.5", "1234.50"),
    "comments": "# made by us, today, here\n# version 2\n" + CLEAN,
    "separator line": "sep=;\r\n" + GERMAN.replace("\n", "\r\n"),
    "group names": "Who,Body,\n" + CLEAN,
    "separator after each row": CLEAN.replace("\n", ",\n"),
    "separator after data rows": "name,höhe,weight\n" + ROWS.replace("\n", ",\n"),
    "separator after the header": "name,höhe,weight,\n" + ROWS,
    "row names from R": "höhe,weight\n" + ROWS,
    "NA": CLEAN.replace(",\n", ",NA\n"),
    "question mark": CLEAN.replace(",\n", ",?\n"),
    "minus sign": CLEAN.replace("-", "\u2212"),
    "decomposed accent": CLEAN.replace("ö", "o\u0308"),
    "line break in text": CLEAN.replace("Bob", '"Bob,\n""B"""'),
}


@pytest.mark.parametrize("content", SAVED.values(), ids=SAVED)
def test_a_file_as_people_save_it_gives_the_clean_result(save, content):
    assert_clean(read_table(save(content)))


@pytest.mark.parametrize(
    ("content", "message", "option"),
    [
        (CLEAN.encode("cp1252"), "--encoding", {"encoding": "cp1252"}),
        (CLEAN.encode("utf-16"), "--encoding", {"encoding": "utf-16"}),
        (CLEAN.replace("Zoë", ",m,kg\nZoë"), "'m' in data row 1.*--header", {"header": 2}),
        (CLEAN.replace("Zoë", ",-,-\nZoë"), "--header 2", {"header": 2}),
        (CLEAN.replace(",\n", ",lost\n"), "'weight'.*'lost' in data row 2", {"missing": "lost"}),
        ("a,b,c\n1,2,3\nTable 2\n" + CLEAN, "--skip-rows", {"skip_rows": 3}),
        (CLEAN.replace(",", ":"), "no numeric column.*--separator", {"separator": ":"}),
    ],
)
def test_an_unclear_file_names_the_option_that_settles_it(save, content, message, option):
    with pytest.raises(ValueError, match=message):
        read_table(save(content))
    assert_clean(read_table(save(content), **option))


@pytest.mark.parametrize("mark", ".,")
def test_three_digits_after_a_mark_need_the_decimal_option(save, mark):
    path = save(f"a;b\n1{mark}250;3\n2{mark}500;4\n")
    with pytest.raises(ValueError, match="--decimal"):
        read_table(path)
    assert values_of(read_table(path, decimal=mark))[0, 0] == 1.25
    assert values_of(read_table(path, decimal=".,".replace(mark, "")))[0, 0] == 1250


@pytest.mark.parametrize("content", [ROWS, GERMAN.partition("\n")[2]])
def test_a_file_without_header_keeps_its_first_row(save, content):
    table = read_table(save(content))
    assert (table.columns, table.named) == (("x1", "x2"), False)
    assert_array_equal(values_of(table), VALUES)


def test_decimal_commas_are_not_taken_for_separators(save):
    assert values_of(read_table(save("3,5;2,5\n3,5;4,5\n"))).tolist() == [[3.5, 2.5], [3.5, 4.5]]
    for top in ("Report\na;b;c\n", '"a";"b";"c"\n', ""):
        assert values_of(read_table(save(top + '3,5;"p";2,5\n' * 3))).tolist() == [[3.5, 2.5]] * 3
    with pytest.raises(ValueError, match="--separator"):
        read_table(save("a\n1,5\n2,5\n"))


def test_spaces_in_text_are_not_taken_for_separators(save):
    table = read_table(save("bus line,stops\nRoute 5,3\nRoute 7,4\n"))
    assert (table.columns, values_of(table).tolist()) == (("stops",), [[3], [4]])
    assert values_of(read_table(save("3,5 2,5\n3,5 4,5\n"))).tolist() == [[3.5, 2.5], [3.5, 4.5]]


def test_names_that_are_numbers(save):
    path = save("site,2020,2021\np,3.5,1.5\nq,0.5,2.5\n")
    with pytest.raises(ValueError, match="--header 1"):
        read_table(path)
    assert read_table(path, header=1).columns == ("2020", "2021")
    assert len(values_of(read_table(path, header=0))) == 3
    assert_array_equal(values_of(read_table(save(pd.DataFrame(VALUES).to_csv()))), VALUES)


def test_reasons_for_skipped_columns(save):
    content = (
        "UserID,source,day,price,none,flag,label,drop\n"
        "007,5537738593028843009,2020-01-31,$5,,TRUE,1,1\n"
        "008,5537738593028843011,2020-02-01,$6,NA,false,2,1\n"
    )
    table = read_table(save(content), exclude="drop")
    assert table.columns == ("flag", "label")
    assert values_of(table).tolist() == [[1, 1], [0, 2]]
    assert table.skipped == {
        "UserID": "id",
        "source": "id",
        "day": "dates or times",
        "price": "text, with too many different values for a category",
        "none": "empty",
        "drop": "excluded",
    }
    assert table.parts[0].ids.to_pydict() == {"UserID": ["007", "008"]}
    chosen = read_table(save(content), columns=["none", "UserID"], id="source")
    assert_array_equal(values_of(chosen), [[NAN, 7], [NAN, 8]])
    assert chosen.parts[0].ids["source"][0].as_py() == "5537738593028843009"


def test_a_frame_gets_the_verdict_of_its_file(save):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(
        {
            "CatName": np.arange(1, 301),
            "hash": -(2**60) - rng.permutation(300),
            "source_id": np.where(rng.random(300) < 0.1, NAN, 5),
            "none": None,
            "rank": rng.permutation(300),
            "almost": np.r_[0:299, 7],
            "late": np.r_[[NAN] * 299, 1.5],
            "fluid_id": rng.random(300),
        }
    )
    counter = "id, as it counts the rows"
    for table in as_table(frame), read_table(save(frame.to_csv(index=False))):
        assert table.columns == ("rank", "almost", "late", "fluid_id")
        assert table.skipped == {
            "CatName": counter,
            "hash": "id",
            "source_id": "id",
            "none": "empty",
        }
    assert as_table({"long": frame[:290], "short": frame[290:]}).columns[0] == "rank"
    assert as_table(frame, columns=["CatName", "hash"]).columns == ("CatName", "hash")
    assert as_table(frame.assign(none=NAN)).columns[0] == "none"  # a later batch may fill it
    assert len(as_table(pd.DataFrame(frame.to_numpy(float))).columns) == 8
    assert as_table(dd.from_pandas(frame[["rank"]].assign(ID=3))).skipped == {"ID": "id"}


@pytest.mark.usefixtures("small_blocks")
def test_a_counter_is_the_id_only_if_it_counts_to_the_end(save):
    frame = pd.DataFrame({"CatName": np.arange(1, 1001), "a": np.arange(1000) / 3})
    table = read_table(save(frame.to_csv(index=False)))
    assert (table.columns, table.id_columns) == (("a",), ("CatName",))
    assert table.parts[0].ids["CatName"].to_pylist() == frame.CatName.astype(str).tolist()
    assert read_table(save(frame.to_csv(index=False)), columns="a").id_columns == ("CatName",)
    table = read_table(save(frame.to_csv(index=False) + "5,0.5\n"))
    assert (table.columns, table.id_columns) == (("CatName", "a"), ())


def test_ids_survive_an_empty_first_column(save):
    rows = [["", "ID", "a"], ["", 17.0, 1.5], ["", 4.0, 2.5]]
    for path in save(workbook({"Data": rows}), "book.ods"), save(",ID,a\n,17,1.5\n,4,2.5\n"):
        assert read_table(path).parts[0].ids.to_pydict() == {"ID": ["17", "4"]}


@pytest.mark.parametrize(
    "content",
    [
        "a b\n10 200\n20 300\n",
        "# run one\na   b\n 10  200\n# run two\n\n20\t300\n",
        "#1 first\n# made in 2020\n#  a  b\n# -- --\n10 200\n#15 250\n20 300\n",
        '"a" "b"\n"first row" 10 200\n"2nd" 20 300\n',
    ],
)
def test_spaces_part_numbers_and_group_none(save, content):
    for options in {}, {"separator": "whitespace"}:
        table = read_table(save(content, "table.dat"), **options)
        assert (table.columns, values_of(table).tolist()) == (("a", "b"), [[10, 200], [20, 300]])


ROW = "1.5\tx\t2.5\n"


@pytest.mark.parametrize(
    "closing", ['1.5\tthe "best" one\t2.5\n', '1.5\t5"\t2.5\n', '1"\tx\t2\n', ""]
)
@pytest.mark.parametrize(("before", "between"), [(300, 50), (300, 0), (3, 50)])
def test_a_stray_quote_swallows_no_row(save, closing, before, between):
    rows = before * ROW + '1.5\t"large\t2.5\n' + between * ROW + closing + 9 * ROW
    with pytest.raises(ValueError, match=rf"(line|Row) {before + 2}\b"):
        read_table(save("a\tnote\tb\n" + rows))


@pytest.mark.parametrize(
    "note", ["one, two\nthree", 'x\n"y"\nz', "Main St 5,\nOslo, Norway", "x\n"]
)
@pytest.mark.parametrize("columns", [["a", "note"], ["note", "a"], ["a", "note", "b"]])
def test_line_breaks_in_quotes_are_text(save, note, columns):
    frame = pd.DataFrame({"a": np.arange(500) + 0.5, "note": note, "b": 2.5})[columns]
    table = read_table(save(frame.to_csv(index=False)))
    assert_array_equal(values_of(table), frame.drop(columns="note"))


def test_a_format_that_is_not_read_is_not_taken_for_an_encoding(save):
    with pytest.raises(ValueError, match="Export it as CSV or Parquet"):
        read_table(save(b"\x89HDF\r\n\x1a\n", "table.h5"))


def test_a_model_remembers_what_meant_missing(save):
    table = read_table(save("a,b\n1.5,-200\n2.5,3\n"), missing=[-200, "lost"])
    as_fitted = {"columns": table.columns, "reading": as_table(table).reading}
    for X in [[1.5, -200]], read_table(save("a,b\n1.5,-200\n")):
        assert_array_equal(values_of(as_table(X, **as_fitted)), [[1.5, NAN]])


def test_a_placeholder_is_pointed_out_and_can_be_removed(save):
    path = save("a,b\n" + "".join(f"{i / 4},{i - 9}\n" for i in range(20)) + "-200.0,3\n" * 3)
    (note,) = read_table(path).notes
    assert "-200 looks like a placeholder in 'a'." in note
    table = read_table(path, missing=-200)
    assert (np.isnan(values_of(table)).sum(), table.notes) == (3, ())


def test_several_files_are_sites_matched_by_name(save, tmp_path):
    save("a,b\n1,2\n", "site2.csv")
    save(gzip.compress(b"c;a;b\n3;4;\n"), "site10.csv.gz")
    table = read_table(tmp_path / "site*")
    assert [part.site for part in table.parts] == ["site2", "site10"]
    assert_array_equal([values_of(table, 0), values_of(table, 1)], [[[1, 2, NAN]], [[4, NAN, 3]]])
    assert read_table(tmp_path / "site*", columns=["c", "a"]).columns == ("c", "a")
    same_name = read_table([save(CLEAN, "north/t.csv"), save(CLEAN, "south [1]/t.csv")])
    assert [part.site for part in same_name.parts] == ["north/t", "south [1]/t"]


def test_the_columns_of_a_model_are_read_by_name_or_by_count(save):
    swapped = read_table(save(CLEAN + "Al,1,2\n"), columns=["weight", "höhe"])
    assert_array_equal(values_of(swapped)[:3], VALUES[:, ::-1])
    for content, columns, named in [(ROWS, ["p", "q"], True), (CLEAN, ["x0", "x1"], False)]:
        table = as_table(read_table(save(content), columns=columns), columns=columns, named=named)
        assert_array_equal(values_of(table), VALUES)


@pytest.mark.parametrize(
    ("content", "options", "message"),
    [
        ("", {}, "no rows"),
        ("a,b\n", {}, "no rows"),
        ("a,b\np,q\n", {}, "no numeric column"),
        ("a,a\n1,2\n", {}, "Duplicate column names: 'a'"),
        (CLEAN + "Al,1\n", {}, "Row 5 has 2 field"),
        ('a, b\n1, "p, q"\n2, "r, s"\n', {}, "space before a quoted field"),
        (CLEAN + "Total,1.375,1241.5\n", {}, "totals"),
        (CLEAN.replace("-0.25", "(0.25)"), {}, "'höhe'.*data row 2"),
        ('a,b\n1,p\n2,"q\n3,r\n', {}, "quote.*never closed"),
        (CLEAN, {"columns": ["höhe", "age"]}, "Missing columns: 'age'.*'weight'"),
        (CLEAN, {"columns": ["name"]}, "'name'.*'Zoë'"),
        (CLEAN, {"exclude": ["lable"]}, "Cannot exclude 'lable'"),
        (CLEAN, {"id": "key"}, "no id column 'key'"),
        (CLEAN + "#4,1\n", {}, "Row 5 has 2 field"),
        ('a\tb\n1.5\t"\n2.5\t"\n3.5\ty\n', {}, "quote.*in line 2 "),
        (CLEAN, {"arcsinh": 0}, "positive number"),
        (CLEAN, {"arcsinh": {"age": 5}}, "arcsinh names 'age'"),
        ("a b\n1 2\n3 4\n\n5\n6 7\n", {}, "Row 5 has 1 field"),
        (CLEAN, {"encoding": "nope"}, "Unknown encoding"),
        (CLEAN, {"separator": "::"}, "one ASCII character"),
        pytest.param("1," * 20_000 + "1\n", {}, "limit is 20,000", id="wide"),
        pytest.param("1" * 2_000_001, {}, "limit of 2,000,000", id="long"),
    ],
)
def test_bad_files_get_one_clear_line(save, content, options, message):
    with pytest.raises(ValueError, match=message) as raised:
        read_table(save(content), **options)
    assert "\n" not in str(raised.value)


@pytest.mark.parametrize(
    "suffix",
    [
        "csv.gz",
        "parquet",
        "xlsx",
        "fcs",
        "npy",
        "npz",
        "arff",
        "zip",
        "feather",
        "fits",
        "vot",
        "h5ad",
    ],
)
@pytest.mark.parametrize("content", [b"", gzip.compress(CLEAN.encode(), mtime=0)[:30]])
def test_a_damaged_file_is_named(save, suffix, content):
    with pytest.raises((ValueError, OSError), match="broken"):
        read_table(save(content, f"broken.{suffix}"))


def test_a_refused_file_leaves_no_thread_behind(save):
    before = set(threading.enumerate())
    with pytest.raises(ValueError, match="--decimal") as raised:
        read_table(save("a;b\n1.250;3\n2.500;4\n"))
    assert raised.tb and set(threading.enumerate()) <= before


def test_an_absent_file_is_named(tmp_path):
    for name in ("absent.csv", "absent*.csv", "absent.zarr"):
        with pytest.raises(FileNotFoundError, match="absent"):
            read_table(tmp_path / name)


def test_compressed_files_and_urls(save, tmp_path):
    assert_clean(read_table(save(bz2.compress(CLEAN.encode()), "table.CSV.BZ2")))
    with zipfile.ZipFile(tmp_path / "table.zip", "w") as archive:
        archive.writestr("table.csv", CLEAN)
    assert_clean(read_table(tmp_path / "table.zip"))
    assert_clean(read_table(f"zip://table.csv::{tmp_path / 'table.zip'}"))
    with fsspec.open("memory://isc-dask-test/table.csv", "wb") as file:
        file.write(CLEAN.encode())
    assert_clean(read_table("memory://isc-dask-test/*.csv"))


def test_parquet_files_and_folders(tmp_path):
    frame = FRAME.assign(star_id=2**62 + 1, day=pd.Timestamp(0))
    frame.to_parquet(tmp_path / "table.parquet")
    (tmp_path / "parts").mkdir()
    for row, number in enumerate((1, 2, 10)):
        frame[row : row + 1].to_parquet(tmp_path / f"parts/part.{number}.parquet", index=False)
    for name in ("table.parquet", "parts"):
        table = read_table(tmp_path / name)
        assert_clean(table)
        assert table.parts[0].ids["star_id"].to_pylist() == [2**62 + 1] * 3


def test_numpy_and_zarr(tmp_path):
    stored = np.column_stack([np.nan_to_num(VALUES, nan=-9), [1, 2, 3]])
    np.save(tmp_path / "table.npy", stored)
    np.savez(tmp_path / "table.npz", stored)
    for name in ("table.npy", "table.npz"):
        assert_array_equal(values_of(read_table(tmp_path / name, exclude="x2", missing=-9)), VALUES)
    names = {"columns": ["höhe", "weight", "label"]}
    zarr.create_array(tmp_path / "store", data=stored, chunks=(2, 1), attributes=names)
    table = read_table(tmp_path / "store", exclude="label", missing=-9)
    assert isinstance(table.parts[0].values, da.Array)
    assert_clean(table)


def test_arff(save):
    content = (
        "% A comment\n@RELATION people\n@attribute name string\n@attribute 'höhe' REAL\n"
        "@attribute weight numeric % kg\n@attribute class {1, 2}\n\n@data\n"
        "'Zo\\'ë, 5%',1.5,1234.5,1\n% a,1,2,1\n\"Bob\", -0.25, ?, 2\nEve,0.125,7,1 % last\n"
    )
    table = read_table(save(content, "table.arff"))
    assert_clean(table)
    assert table.skipped == {
        "name": "text, with too many different values for a category",
        "class": "text, named like an answer",
    }
    weighted = read_table(save(content.replace("7,1 %", "7,1, {5} %"), "table.arff"))
    assert_clean(weighted)
    assert "weights" in weighted.notes[0]
    with pytest.raises(ValueError, match="sparse"):
        read_table(save(content + "{1 2.5}\n", "table.arff"))


def workbook(sheets):
    """Write an OpenDocument spreadsheet, the simplest format that the Excel reader takes."""

    def cell(value):
        kind = "string" if isinstance(value, str) else "float"
        attribute = "string-value" if kind == "string" else "value"
        return f'<table:table-cell office:value-type="{kind}" office:{attribute}="{value}"/>'

    tables = "".join(
        f'<table:table table:name="{name}">'
        + "".join(f"<table:table-row>{''.join(map(cell, row))}</table:table-row>" for row in rows)
        + "</table:table>"
        for name, rows in sheets.items()
    )
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w") as archive:
        archive.writestr("mimetype", "application/vnd.oasis.opendocument.spreadsheet")
        archive.writestr("META-INF/manifest.xml", "<manifest:manifest/>")
        archive.writestr("content.xml", f"<office:spreadsheet>{tables}</office:spreadsheet>")
    return content.getvalue()


def test_workbooks(save):
    rows = [
        ["Report"],
        list(FRAME.columns),
        *FRAME.astype(object).where(FRAME.notna(), "NA").to_numpy().tolist(),
    ]
    assert_clean(read_table(save(workbook({"Notes": [["Hello"]], "Data": rows}), "book.ods")))
    path = save(workbook({"Notes": [["Year", 2020]], "Data": rows}), "book.ods")
    with pytest.raises(ValueError, match="--sheet: 'Notes', 'Data'"):
        read_table(path)
    assert_clean(read_table(path, sheet="Data"))


def long_table():
    rows = np.arange(1000)
    late = np.where(rows > 900, rows / 8, NAN)
    return pd.DataFrame({"id": rows + 2**62, "a": rows / 4, "late": late, "name": "p"})


@pytest.mark.usefixtures("small_blocks")
def test_a_large_file_is_parsed_once_and_its_folder_removed(save, tmp_path):
    frame, folder = long_table(), tmp_path / "spill"
    folder.mkdir()
    path = save(frame.to_csv(index=False))
    table = read_table(path, spill_dir=folder)
    path.unlink()
    assert table.parts[0].ids["id"].to_pylist() == frame["id"].astype(str).tolist()
    derived = table.parts[0].values + 0
    del table
    pickle.loads(pickle.dumps(derived))
    gc.collect()
    assert derived.shape == (1000, 2)
    assert derived.numblocks[0] > 1
    assert_array_equal(derived.compute(), frame[["a", "late"]])
    with Client(
        processes=False, protocol="tcp://", host="127.0.0.1", dashboard_address="127.0.0.1:0"
    ):
        assert_array_equal(derived.compute(), frame[["a", "late"]])
    del derived
    gc.collect()
    assert not list(folder.iterdir())


@pytest.mark.usefixtures("small_blocks")
@pytest.mark.parametrize("dtypes", ["f4 f4 f4", "f4 f8 f4", "f8 f4 f2"])
def test_parts_of_several_precisions_are_spilled_without_loss(tmp_path, dtypes):
    rng = np.random.default_rng(0)
    parts = [rng.random((200, 2)).astype(dtype) for dtype in dtypes.split()]
    for at, part in enumerate(parts):
        part[at, 0] = NAN
        pd.DataFrame(part, columns=["a", "b"]).to_parquet(tmp_path / f"{at}.parquet")
    table = read_table(tmp_path)
    assert table.lazy
    assert_array_equal(values_of(table), np.concatenate(parts), strict=True)


@pytest.mark.usefixtures("small_blocks")
def test_a_bad_cell_in_the_last_block_is_refused(save, tmp_path):
    path = save(long_table().to_csv(index=False) + "1,oops,2,p\n")
    with pytest.raises(ValueError, match=r"'a' has 1 cell.*'oops' in data row 1,001"):
        read_table(path, spill_dir=tmp_path)
    assert list(tmp_path.iterdir()) == [path]


@pytest.mark.usefixtures("small_blocks")
def test_a_worker_that_cannot_see_the_folder_says_so(save, tmp_path):
    table = read_table(save(long_table().to_csv(index=False)), spill_dir=tmp_path)
    shutil.rmtree(next(tmp_path.glob("isc-dask-*")))
    with pytest.raises(OSError, match="--spill-dir"):
        values_of(table)
