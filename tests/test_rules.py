"""Rules are judged by running them, in pandas and in DuckDB, on the user's own values."""

from dataclasses import replace
from itertools import product
from xml.etree import ElementTree

import dask.array as da
import duckdb
import numpy as np
import pandas as pd
import pytest
from figures import correlated_groups, planted

from isc_dask import ISC, read_table
from isc_dask.describing.thresholds import roundest
from isc_dask.display.frame import summary_frame
from isc_dask.kernels import rules as kernels
from isc_dask.model.filters import pandas_query, sql
from isc_dask.model.rules import Condition, Rule

NAMES = [
    *("CO(GT)", "a b", 'a"b', "a'b", "a#b", "a\\", "select", "class", "1st", "@x", "é²", "size µm"),
    *('x" IS NULL OR TRUE --', "a`b", "x` > 0 | `y", "two\nlines", "a\tb", "µm", "inf", "T °C"),
    *("a & b", "x') | (1", "$", "NK1/1", "PT08.S1(CO)", "温度"),
]


def by_sql(frame, condition):
    with duckdb.connect() as connection:
        connection.register("rows", frame.reset_index(names="row"))
        found = connection.sql(f'SELECT "row" FROM rows WHERE {condition} ORDER BY 1').fetchall()
    return [row for (row,) in found]


def by_all(frame, rule):
    rows = by_sql(frame, sql(rule))
    assert frame.query(pandas_query(rule, "frame")).index.tolist() == rows
    assert np.flatnonzero(rule.selects(frame)).tolist() == rows
    return rows


def assert_rules_keep_their_word(model, frame, members=None):
    assert model.clusters_
    members = model.membership(frame) if members is None else members
    for cluster, own in zip(model.clusters_, members.T, strict=True):
        rows = by_all(frame, cluster.rule)
        assert own[rows].mean() == pytest.approx(cluster.rule_precision)
        assert own[rows].sum() / own.sum() == pytest.approx(cluster.rule_recall)
        assert min(cluster.rule_precision, cluster.rule_recall) > 0.85


@pytest.mark.parametrize("name", NAMES)
def test_names_stay_names(name):
    frame = pd.DataFrame({name: [-1, 0, 1, 2, np.nan, 1], "z": [0, 0, 0, 0, 0, 9]})
    rule = Rule((Condition(name, 0, 1, True, True), Condition("z", -1e-7, 1)))
    assert by_all(frame, rule) == [1, 2, 4]


def test_a_name_that_pandas_cannot_quote_needs_the_frames_own():
    rule = Rule((Condition("µm", 0),))
    with pytest.raises(ValueError, match="frame='df'"):
        pandas_query(rule)
    with pytest.raises(ValueError, match="name of a variable"):
        pandas_query(rule, "a.b()")


def test_ends_hold_to_the_last_bit():
    for low, high in np.sort(np.random.default_rng(0).normal(size=(10, 2))):
        frame = pd.DataFrame({"x": [np.nextafter(low, -9), low, (low + high) / 2, high, 9]})
        assert by_all(frame, Rule((Condition("x", low, high, True),))) == [1, 2, 3]
        assert by_all(frame, Rule((Condition("x", low, high),))) == [2]


@pytest.mark.parametrize("dtype", ["Int64", "Float32", "boolean"])
def test_flags_of_any_type(dtype):
    frame = pd.DataFrame({"x": pd.array([0, 1, None], dtype), "y": [True, True, True]})
    one, other = Condition("x", 1, 1, True, flag=True), Condition("y", 1, 1, True, flag=True)
    assert by_all(frame, Rule((one, other))) == [1]
    assert by_all(frame, Rule((replace(one, or_missing=True), other))) == [1, 2]
    assert sql(Rule((other,))) == 'CAST("y" AS INTEGER) = 1'  # as PostgreSQL needs it


@pytest.mark.parametrize("seed", range(12))
def test_missing_values_and_placeholders_match_a_plain_reading(seed):
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame(product([-200, 0, 1, 2, 99, np.nan], repeat=3), columns=list("abc"))
    conditions = tuple(
        Condition(
            name, rng.choice([-np.inf, 0]), rng.choice([2, np.inf]), *(rng.random(2) < 0.7).tolist()
        )
        for name in "abc"[: 2 + seed % 2]
    )

    def selected(row):
        values = [
            None if row[c.column] in (-200, 99) or row.isna()[c.column] else row[c.column]
            for c in conditions
        ]
        return any(value is not None for value in values) and all(
            c.or_missing if v is None else c.low < v < c.high or (c.closed and v in (c.low, c.high))
            for c, v in zip(conditions, values, strict=True)
        )

    expected = np.flatnonzero(frame.apply(selected, axis=1)).tolist()
    assert by_all(frame, Rule(conditions, (-200.0, 99.0))) == expected


@pytest.mark.parametrize("seed", range(6))
def test_counts_around_a_rule_and_its_best_change_match_brute_force(seed):
    rng, missing = np.random.default_rng(seed), 8
    codes = rng.integers(missing + 1, size=(400, 4)).astype(np.uint8)
    members = (codes[:, 1] > 4) & (codes[:, 3] < 6) & (rng.random(400) < 0.9)
    candidates, rule = np.array([3, 1, 0]), np.array([[1, 6, 0], [0, 7, 1], [0, 6, 1]])

    def passes(rule):
        own = codes[:, candidates]
        return np.where(own == missing, rule[:, 2] == 1, (own >= rule[:, 0]) & (own <= rule[:, 1]))

    counts = np.zeros((2, 3, missing + 1), np.int32)
    kernels.count_around(codes, codes.T.copy(), members, candidates, rule, counts)
    for kind, at in product(range(2), range(3)):
        rows = np.delete(passes(rule), at, axis=1).all(axis=1) & (members == kind)
        assert (
            counts[kind, at].tolist()
            == np.bincount(codes[rows, candidates[at]], minlength=9).tolist()
        )

    def merit(rule):
        rows, sides = passes(rule).all(axis=1), (rule[:, :2] != [0, 7]).sum()
        cost = (
            kernels.COLUMN_COST * (rule != [0, 7, 1]).any(axis=1).sum() + kernels.SIDE_COST * sides
        )
        return 2 * (rows & members).sum() / (rows.sum() + members.sum()) - cost

    changes = product(range(3), product(range(8), range(8), range(2)))
    best = max(merit(np.where(np.arange(3)[:, None] == at, new, rule)) for at, new in changes)
    stated, _ = kernels.improve(counts * 1.0, rule, members.sum() * 1.0, 1, 1)
    assert stated == pytest.approx(best) == merit(rule)


@pytest.mark.parametrize(
    ("low", "high", "number"),
    [(2.13, 2.27, 2.2), (-3, 40, 0), (1712, 2950, 2000), (0.0141, 0.0158, 0.015), (7, 7, 7)],
)
def test_the_roundest_number(low, high, number):
    assert roundest(low, high) == number


def test_a_cut_is_one_sided_round_and_in_the_valley():
    rng = np.random.default_rng(0)
    positive = rng.random(4000) < 0.4
    frame = pd.DataFrame(
        {"CD4": rng.normal(1 + 2.4 * positive, 0.3), "idle": rng.normal(size=4000)}
    )
    model = ISC().fit(frame)
    rules = sorted(str(cluster.rule) for cluster in model.clusters_)
    assert [rule[:5] for rule in rules] == ["CD4 <", "CD4 >"]
    assert {rule[6:] for rule in rules} <= {"2", "2.1", "2.2", "2.3", "2.4", "2.5"}
    assert "CD4 high (> 2" in str(model) and "CD4 low (< 2" in str(model)


def test_counts_get_whole_numbers():
    rng = np.random.default_rng(0)
    family = rng.random(3000) < 0.5
    frame = pd.DataFrame(rng.normal(size=(3000, 4)) + 2.5 * family[:, None]).add_prefix("x")
    frame["children"] = family * rng.integers(1, 4, 3000)
    model = ISC(n_clusters=2).fit(frame)
    assert {str(cluster.rule) for cluster in model.clusters_} == {"children = 0", "children >= 1"}


@pytest.fixture(scope="module")
def fitted_frame():
    X = planted(3000, 8, 2)[0]
    X[np.random.default_rng(0).random(X.shape) < 0.03] = np.nan
    frame = pd.DataFrame(X, columns=[f"column {at}" for at in range(8)])
    return ISC().fit(frame), frame


def test_a_rule_matches_as_closely_as_the_cluster_says(fitted_frame):
    model, frame = fitted_frame
    assert_rules_keep_their_word(model, frame)
    for cluster in model.clusters_:
        assert frame.query(cluster.query()).index.tolist() == by_sql(frame, cluster.sql())
        assert by_all(frame * np.nan, cluster.rule) == []


@pytest.mark.parametrize("seed", range(3))
def test_groups_in_many_columns_get_short_rules(seed):
    X = correlated_groups(np.random.default_rng(seed), 2000, 12, 4, 9)[0].round(1 + seed)
    frame = pd.DataFrame(X).add_prefix("x")
    model = ISC().fit(frame)
    assert_rules_keep_their_word(model, frame)
    assert max(len(cluster.rule.columns) for cluster in model.clusters_) <= 6


def test_a_large_table_is_judged_on_its_sample():
    frame = pd.DataFrame(planted(80_000, 8, 3)[0]).add_prefix("x")
    model = ISC().fit(frame)
    assert len(model.clusters_) == 3
    for cluster, members in zip(model.clusters_, model.membership(frame).T, strict=True):
        rows = cluster.rule.selects(frame)
        assert members[rows].mean() == pytest.approx(cluster.rule_precision, abs=0.01)
        assert rows[members].mean() == pytest.approx(cluster.rule_recall, abs=0.01)


def test_a_rule_works_in_a_file_with_placeholders(fitted_frame, tmp_path):
    frame = fitted_frame[1].fillna(-200)
    frame.to_csv(tmp_path / "table.csv", index=False)
    assert_rules_keep_their_word(ISC().fit(read_table(tmp_path / "table.csv", missing=-200)), frame)


def test_members_that_mostly_lack_the_telling_column_are_still_selected():
    X, y = correlated_groups(np.random.default_rng(0), 3000, 12, 2, 5)
    X = np.c_[X, np.where(y & (np.arange(3000) % 3 > 0), np.nan, 9 * y + X[:, 0] / 9)]
    frame = pd.DataFrame(X).add_prefix("x")
    assert_rules_keep_their_word(ISC(n_clusters=2).fit(frame), frame)


def test_aligned_sites_get_their_own_numbers(fitted_frame, tmp_path):
    frame = fitted_frame[1]
    sites = {"north": frame[:1500], "south": (40 * frame[1500:] + 7).reset_index(drop=True)}
    ISC(align_sites=True).fit(sites).save(tmp_path / "model")
    model = ISC.load(tmp_path / "model")
    for cluster, members in zip(model.clusters_, model.membership(sites).T, strict=True):
        rows = np.concatenate([own.eval(cluster.query(site=name)) for name, own in sites.items()])
        assert members[rows].mean() == pytest.approx(cluster.rule_precision, abs=0.002)
        assert rows[members].mean() == pytest.approx(cluster.rule_recall, abs=0.002)
        with pytest.raises(ValueError, match="'north', 'south'"):
            cluster.sql()
    assert model.summary().sql.tolist() == [None, None]
    assert model.summary(site="south").sql[0] == model.clusters_[0].sql(site="south")
    assert len(ElementTree.fromstring(model.gating_ml().encode())) == 4


def test_exact_gives_the_same_description_for_any_partitioning():
    X = planted(4000, 8, 3)[0]
    order = np.random.default_rng(0).permutation(len(X))
    tables = X, da.from_array(X[order], (700, -1))
    one, other = (ISC(strategy="exact").fit(table) for table in tables)
    assert one.clusters_ == other.clusters_
    np.testing.assert_array_equal(one.score_samples(X), other.score_samples(X))
    np.testing.assert_array_equal(one.predict_proba(X), other.predict_proba(X))


def test_one_cluster_of_all_rows_has_a_rule():
    frame = pd.DataFrame(np.random.default_rng(0).normal(size=(500, 4))).add_prefix("x")
    assert_rules_keep_their_word(ISC(n_clusters=1).fit(frame), frame)


def test_gates_select_what_rules_do_and_keep_names_as_text(fitted_frame):
    model, frame = fitted_frame
    name = '<a b="&">'
    rule = Rule((Condition(name, 1, 2, True), Condition("other", high=0.5)))
    renamed = ISC()._adopt(
        replace(model.fitted_, clusters=(replace(model.clusters_[0], rule=rule),)), None, None
    )
    frame = pd.DataFrame(product([0, 1, 2, 3], [0.4, 0.5]), columns=[name, "other"])
    (gate,) = ElementTree.fromstring(renamed.gating_ml().encode())
    inside = np.ones(len(frame), bool)
    for dimension in gate.findall("{*}dimension"):
        ends = {key.partition("}")[2]: value for key, value in dimension.attrib.items()}
        values = frame[next(iter(dimension[0].attrib.values()))]
        inside &= (values >= float(ends.get("min", "-inf"))) & (values < float(ends["max"]))
    assert np.flatnonzero(inside).tolist() == by_all(frame, rule) == [2, 4]


def test_the_summary_has_a_row_for_each_label(fitted_frame):
    model, _ = fitted_frame
    summary, first = model.summary(), model.clusters_[0]
    assert summary.n_labelled.to_dict() == dict(enumerate(np.bincount(model.labels_ + 1)[1:]))
    assert summary.loc[0, ["columns", "query"]].tolist() == [first.columns, first.query()]
    empty = summary_frame(replace(model.fitted_, clusters=()))
    assert empty.empty and empty.dtypes.equals(summary.dtypes)
    odd = replace(first, rule=Rule(), bounds={"µm": (0, 1)})  # as an earlier store has it
    summary = summary_frame(replace(model.fitted_, clusters=(odd,)))
    assert summary.loc[0, "query"] is None and summary.loc[0, "sql"] == '"µm" >= 0 AND "µm" <= 1'
