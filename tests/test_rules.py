"""Rules are judged by running them, in pandas and in DuckDB."""

from dataclasses import replace

import duckdb
import numpy as np
import pandas as pd
import pytest

from isc_dask import ISC
from isc_dask.datasets import make_subspace_clusters
from isc_dask.display.frame import summary_frame
from isc_dask.model.rules import pandas_query, sql

QUOTABLE = [
    *("CO(GT)", "a b", 'a"b', "a'b", "a#b", "a\\", "select", "class", "1st", "@x", "é²", "size µm"),
    *('x" IS NULL OR TRUE --', "a`b", "x` > 0 | `y"),
]
UNQUOTABLE = ["two\nlines", "a\tb", "µm", "inf"]


def by_sql(frame, condition):
    with duckdb.connect() as connection:
        connection.register("rows", frame.reset_index(names="row"))
        found = connection.sql(f'SELECT "row" FROM rows WHERE {condition} ORDER BY 1').fetchall()
    return [row for (row,) in found]


def by_both(frame, bounds):
    rows = by_sql(frame, sql(bounds))
    assert frame.query(pandas_query(bounds)).index.tolist() == rows
    return rows


@pytest.mark.parametrize("name", QUOTABLE)
def test_names_stay_names(name):
    if pd.__version__ < "3" and not name.replace(" ", "").isalnum():
        pytest.skip("pandas 2 cannot quote every name")
    frame = pd.DataFrame({name: [-1, 0, 1, 2, np.nan, 1], "z": [0, 0, 0, 0, 0, 9]})
    assert by_both(frame, {name: (0, 1), "z": (-1e-7, 1)}) == [1, 2, 4]


@pytest.mark.parametrize("name", UNQUOTABLE)
def test_names_that_pandas_cannot_quote_are_refused_and_work_in_sql(name):
    with pytest.raises(ValueError, match="cannot name"):
        pandas_query({name: (0, 1)})
    assert by_sql(pd.DataFrame({name: [2.0, 1.0]}), sql({name: (0, 1)})) == [1]


def test_bounds_are_inclusive_to_the_last_bit():
    for low, high in np.sort(np.random.default_rng(0).normal(size=(20, 2))):
        frame = pd.DataFrame({"x": [np.nextafter(low, -9), low, high, np.nextafter(high, 9)]})
        assert by_both(frame, {"x": (low, high)}) == [1, 2]


@pytest.mark.parametrize("dtype", ["Int64", "Float32", "boolean"])
def test_nullable_columns_and_open_ends(dtype):
    frame = pd.DataFrame({"x": pd.array([0, 1, None], dtype)})
    assert by_both(frame, {"x": (0.5, np.inf)}) == [1, 2]
    assert by_both(frame, {"x": (-np.inf, 0.5)}) == [0, 2]


@pytest.fixture(scope="module")
def fitted_frame():
    X, _, _ = make_subspace_clusters(3000, 8, n_clusters=2, random_state=0)
    X[np.random.default_rng(0).random(X.shape) < 0.03] = np.nan
    frame = pd.DataFrame(X, columns=[f"column {at}" for at in range(8)])
    return ISC().fit(frame), frame


def test_a_rule_matches_as_closely_as_the_cluster_says(fitted_frame):
    model, frame = fitted_frame
    assert model.clusters_
    for cluster, members in zip(model.clusters_, model.membership(frame).T, strict=True):
        rows = by_sql(frame, cluster.sql())
        assert frame.query(cluster.query()).index.tolist() == rows
        assert members[rows].mean() == pytest.approx(cluster.rule_precision)
        assert members[rows].sum() / members.sum() == pytest.approx(cluster.rule_recall)


def test_the_summary_has_a_row_for_each_label(fitted_frame):
    model, _ = fitted_frame
    summary, first = model.summary(), model.clusters_[0]
    assert summary.n_labelled.to_dict() == dict(enumerate(np.bincount(model.labels_ + 1)[1:]))
    assert summary.loc[0, ["columns", "query"]].tolist() == [first.columns, first.query()]
    empty = summary_frame(replace(model.fitted_, clusters=()))
    assert empty.empty and empty.dtypes.equals(summary.dtypes)
    odd = summary_frame(replace(model.fitted_, clusters=(replace(first, bounds={"µm": (0, 1)}),)))
    assert odd.loc[0, "query"] is None and "µm" in odd.loc[0, "sql"]
