"""Text and category columns: reading, searching, describing and storing them."""

import sqlite3

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from figures import agreement

from isc_dask import ISC, read_table
from isc_dask.cli import main
from isc_dask.io import levels
from isc_dask.io.inputs import as_table
from isc_dask.stepping import Stepper

LETTERS = np.array(list("abcdefghijklmnop"))
CHOICES = {
    "contract": ["monthly", "yearly", "two years"],
    "payment": ["cheque", "card", "transfer", "cash"],
    "line": ["fibre", "copper", "none"],
    "support": ["no", "phone", "desk"],
    "bill": ["paper", "mail", "app"],
}


def customers(n_rows=900, seed=0, choices=CHOICES):
    rng = np.random.default_rng(seed)
    y, columns = rng.integers(3, size=n_rows), {}
    for name, own in choices.items():
        strays = rng.integers(len(own), size=n_rows)
        columns[name] = np.array(own)[np.where(rng.random(n_rows) < 0.88, y, strays)]
    return pd.DataFrame(columns).assign(tenure=rng.normal(10 + 12 * y, 8).round(1)), y


@pytest.fixture(scope="module")
def fitted():
    frame, y = customers()
    return frame, y, ISC(strategy="exact").fit(frame)


@pytest.mark.parametrize("n_clusters", ["auto", 3])
@pytest.mark.parametrize("n_rows", [600, 4000])
def test_categories_alone_make_clusters(n_rows, n_clusters):
    frame, y = customers(n_rows)
    model = ISC(n_clusters=n_clusters).fit(frame.drop(columns="tenure"))
    assert len(model.clusters_) == 3
    assert agreement(model.labels_, y) > 0.93


def test_categories_that_do_not_agree_make_none():
    rng, n = np.random.default_rng(1), 2000
    city, bell = rng.integers(12, size=n), rng.normal(size=(n, 1)) + rng.normal(size=(n, 4))
    tables = {
        "alone": {"a": LETTERS[city], "x": bell[:, 0]},
        "independent": {f"q{k}": LETTERS[rng.integers(k, size=n)] for k in range(2, 10)},
        "restated": {f"q{k}": LETTERS[city // k] for k in (1, 3, 6)},
        "a cut through a bell": {
            "a": LETTERS[1 * (bell[:, 0] > 0)],
            **dict(zip("wxyz", bell.T, strict=True)),
        },
    }
    found = {name: len(ISC().fit(pd.DataFrame(one)).clusters_) for name, one in tables.items()}
    assert found == dict.fromkeys(tables, 0)


@pytest.mark.parametrize("n_clusters", ["auto", 3])
def test_a_few_categories_do_not_cut_across_the_groups_of_numbers(n_clusters):
    rng = np.random.default_rng(2)
    y, sex = rng.integers(3, size=600), rng.integers(2, size=600)
    numbers = 7 * np.eye(4)[y] + rng.normal(size=(600, 4)) + sex[:, None]
    frame = pd.DataFrame(numbers).add_prefix("x").assign(sex=LETTERS[sex], home=LETTERS[y // 2])
    assert agreement(ISC(n_clusters=n_clusters).fit(frame).labels_, y) > 0.95


def _arff(frame, path):
    kinds = {name: "{" + ",".join(map(repr, own)) + "}" for name, own in CHOICES.items()}
    head = "".join(f"@attribute {name} {kinds.get(name, 'numeric')}\n" for name in frame)
    path.write_text(f"@relation r\n{head}@data\n{frame.to_csv(index=False, header=False)}")
    return path


def test_every_source_and_partitioning_gives_the_same_labels(fitted, tmp_path):
    frame, _, model = fitted
    typed = frame.astype(dict.fromkeys(CHOICES, "category"))
    frame.to_csv(tmp_path / "t.csv", index=False)
    typed.to_parquet(tmp_path / "t.parquet")
    files = tmp_path / "t.csv", tmp_path / "t.parquet", _arff(frame, tmp_path / "t.arff")
    sites = {"a": frame[:100], "b": typed[100:500], "c": dd.from_pandas(frame[500:], 2)}
    for X in (typed, pa.table(typed), dd.from_pandas(frame, 3), sites, *map(read_table, files)):
        np.testing.assert_array_equal(ISC(strategy="exact").fit(X).labels_, model.labels_)
        np.testing.assert_array_equal(model.predict(X), model.labels_)


def test_polars_text_is_searched(fitted):
    frame, _, model = fitted
    X = pytest.importorskip("polars").from_pandas(frame)
    np.testing.assert_array_equal(ISC(strategy="exact").fit(X).labels_, model.labels_)


def test_the_order_of_rows_and_columns_does_not_matter(fitted):
    frame, _, model = fitted
    turned = ISC(strategy="exact").fit(frame.iloc[::-1, ::-1])
    np.testing.assert_array_equal(turned.labels_[::-1], model.labels_)


def test_case_and_spaces_make_no_level_and_rare_ones_are_pooled():
    cells = ["Yes"] * 400 + [" yes "] * 50 + ["no"] * 500 + ["a", "b", "b", "c", "?", None]
    table = as_table(pd.DataFrame({"q": cells}))
    assert table.reading.levels == {"q": (("no",), ("Yes", " yes "), ("a", "b", "c"))}
    values = np.asarray(table.parts[0].values)[:, 0]
    np.testing.assert_array_equal(values[[0, 400, 450, -4, -2, -1]], [1, 1, 0, 2, np.nan, np.nan])


def test_a_level_never_seen_is_missing(fitted, tmp_path):
    frame, _, model = fitted
    new, gone = frame.assign(contract="weekly"), frame.assign(contract=None)
    np.testing.assert_array_equal(model.predict_proba(new), model.predict_proba(gone))
    frame[:2].to_csv(tmp_path / "two.csv", index=False)
    assert model.predict(read_table(tmp_path / "two.csv")).tolist() == model.labels_[:2].tolist()


@pytest.mark.parametrize("as_file", [False, True])
def test_free_text_ids_and_answers_are_skipped_with_the_reason(as_file, tmp_path):
    frame, y = customers(1500)
    X = frame.assign(
        note=[f"call {at}" for at in range(1500)],
        name=[f"name {at // 2}" for at in range(1500)],
        shop_id=LETTERS[y],
        Class=LETTERS[y],
    )
    if as_file:
        X.to_csv(tmp_path / "t.csv", index=False)
        X = read_table(tmp_path / "t.csv")
    table = as_table(X)
    assert table.columns == tuple(frame)
    assert table.skipped == {
        "note": "text, with too many different values for a category",
        "name": "text, with too many different values for a category",
        "shop_id": "id",
        "Class": "text, named like an answer",
    }


def test_counting_stops_at_free_text():
    blocks = iter([{f"{block} {at}": 1 for at in range(600)} for block in range(5)])
    assert levels.added(blocks) is None
    assert len(list(blocks)) == 3


def test_without_categories_text_is_skipped(fitted):
    frame = fitted[0]
    model = ISC(categories=False).fit(frame)
    assert model.fitted_.columns == ("tenure",)
    assert set(model.fitted_.skipped) == set(CHOICES)
    np.testing.assert_array_equal(model.predict(frame), model.labels_)


@pytest.mark.parametrize("wish", [{"eps": {"line": 1}}, {"include": {1: ["line"]}}])
def test_a_category_has_no_window(fitted, wish):
    with pytest.raises(ValueError, match="'line', a category"):
        ISC(**wish).fit(fitted[0])


def test_a_column_is_text_at_all_sites_or_none(fitted):
    frame = fitted[0]
    with pytest.raises(ValueError, match="'line' is numeric at some sites but not at 'a'"):
        ISC().fit({"a": frame, "b": frame.assign(line=1.5)})


def test_rules_keep_levels_as_text_in_pandas_and_sql():
    odd = ['it\'s `a` & "b"', "@x | y\\", "1", "<b>=2"]
    frame, _ = customers(choices=dict.fromkeys(CHOICES, odd))
    frame.loc[::7, "bill"] = frame["bill"][::7].str.upper() + " "
    frame.loc[::11, "line"] = None
    model = ISC(n_clusters=3).fit(frame)
    with sqlite3.connect(":memory:") as base:
        frame.to_sql("t", base)
        for label, cluster in enumerate(model.clusters_):
            chosen, members = cluster.rule.selects(frame), model.labels_ == label
            rows = np.flatnonzero(chosen).tolist()
            assert any(one.levels for one in cluster.rule.conditions)
            assert frame.query(cluster.query()).index.tolist() == rows
            found = base.execute(f'SELECT "index" FROM t WHERE {cluster.sql()} ORDER BY 1')
            assert [row for (row,) in found] == rows
            assert cluster.rule_precision == pytest.approx(members[chosen].mean())
            assert cluster.rule_recall == pytest.approx(chosen[members].mean())
            assert min(cluster.rule_precision, cluster.rule_recall) > 0.8
    base.close()


def test_the_profile_has_each_labels_commonest_level(fitted):
    frame, _, model = fitted
    profile, own = model.profile(), frame["contract"][model.labels_ == 0]
    assert profile["level"]["contract"][0] == own.mode()[0]
    assert profile["level_share"]["contract"][0] == pytest.approx(
        (own == own.mode()[0]).mean(), 1e-3
    )
    assert profile["median"]["contract"].isna().all()
    assert "contract" not in model.clusters_[0].bounds
    assert model.clusters_[0].usual_levels["contract"][0] == own.mode()[0]


def test_the_store_keeps_levels(fitted, tmp_path):
    frame, _, model = fitted
    model.save(tmp_path / "m.zarr")
    loaded = ISC.load(tmp_path / "m.zarr")
    assert loaded.clusters_ == model.clusters_
    np.testing.assert_array_equal(loaded.predict(frame), model.labels_)


def test_later_batches_may_bring_new_levels():
    frame, y = customers(2400)
    frame.loc[1200::9, "payment"] = "voucher"
    model = ISC()
    for start in range(0, 2400, 600):
        model.partial_fit(frame[start : start + 600])
    assert model.fitted_.reading.levels["payment"][-1] == ("voucher",)
    assert model.fitted_.n_rows == 2400
    assert agreement(model.predict(frame), y) > 0.9


def test_alignment_leaves_levels_alone():
    frame, y = customers(1200)
    other = frame[600:].assign(tenure=frame["tenure"][600:] + 100)
    model = ISC(align_sites=True).fit({"a": frame[:600], "b": other})
    assert (model.fitted_.alignment.scales[:, :-1] == 1).all()
    assert agreement(model.labels_, y) > 0.9
    levels = model.profile(by_site=True)["level"]["contract"]
    assert levels["a"][0] == levels["b"][0]


def test_the_stepper_ends_with_the_same_fit(fitted):
    frame, _, model = fitted
    with Stepper(frame, strategy="exact") as stepper:
        np.testing.assert_array_equal(stepper.finish().labels_, model.labels_)


def test_neighbours_are_as_far_from_any_other_level(fitted):
    frame = fitted[0].drop(columns="tenure")
    model = ISC().fit(frame)
    found = model.neighbors(frame, frame.iloc[0], n_neighbors=len(frame))
    columns = list(model.clusters_[found.cluster].columns)
    unlike = (frame[columns] != frame[columns].iloc[0]).sum(axis=1).to_numpy()
    np.testing.assert_allclose(found.distances**2, unlike[found.indices])


def test_the_command_writes_levels_as_text(tmp_path, capsys):
    pytest.importorskip("matplotlib")
    frame, _ = customers(choices=dict.fromkeys(CHOICES, ("<script>", "=1+1", "$x^$")))
    frame.to_csv(source := tmp_path / "t.csv", index=False)
    page, profile, store = (str(tmp_path / name) for name in ("r.html", "p.csv", "m.zarr"))
    assert not main(["fit", str(source), "--report", page, "--profile", profile, "-o", store])
    assert ' in ("<script>")' in capsys.readouterr().out
    html = (tmp_path / "r.html").read_text()
    assert "&lt;script&gt;" in html
    assert "<script>" not in html
    assert "'=1+1" in set(pd.read_csv(profile)["level"])
    assert not main(["predict", store, str(source), "--labels", str(tmp_path / "l.csv")])
    assert pd.read_csv(tmp_path / "l.csv")["label"].tolist() == ISC.load(store).labels_.tolist()
