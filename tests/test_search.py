"""What the search finds, and what it must not."""

from dataclasses import replace

import numpy as np
import pytest
from figures import (
    agreement,
    among_uniform,
    correlated_groups,
    planted,
    shells,
    spirals,
    subspaces,
    thin_gap,
)
from sklearn import datasets
from sklearn.metrics import adjusted_rand_score

from isc_dask import ISC
from isc_dask.summaries import binning


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.mark.parametrize(
    "options",
    [
        {"seed": 1},
        {"seed": 2, "spread": 0.035},
        {"seed": 3, "n_rows": 3000, "n_columns": 300},
        {"seed": 4, "n_rows": 20_000, "n_columns": 40, "n_clusters": 25},
        {"seed": 5, "n_rows": 250, "n_clusters": 3},
        {"seed": 6, "n_clusters": 1},
    ],
    ids=str,
)
def test_planted_clusters_are_found_with_their_columns(options):
    X, y, truth = planted(**options)
    model = ISC().fit(X)
    assert subspaces(model) == sorted(truth)
    assert agreement(model.labels_, y) > 0.93


def test_a_rare_cluster_is_found_beside_large_ones():
    X, y, truth = planted(1_000_000, 12, 3, shares=[0.4, 0.4, 0.003], dtype="f4")
    model = ISC().fit(X)
    assert subspaces(model) == sorted(truth)
    assert (model.labels_[y == 2] == 2).mean() > 0.9


BLEMISHES = {
    "missing": lambda X, rng: np.where(rng.random(X.shape) < 0.1, np.nan, X),
    "outliers": lambda X, rng: np.where(rng.random(X.shape) < 0.002, -1e12, X),
    "units": lambda X, rng: (X - 1e7) * 10.0 ** rng.integers(-9, 9, X.shape[1]),
    "skew": lambda X, rng: np.exp(7 * X),
    "rounding": lambda X, rng: np.round(30 * X),
    "zeros": lambda X, rng: np.maximum(X - 0.04, 0),
    "idle columns": lambda X, rng: np.c_[
        X, np.ones(len(X)), np.arange(len(X)), rng.random((len(X), 3)) < 0.2
    ],
    "copied columns": lambda X, rng: np.c_[X, rng.random((len(X), 1)) * [1, 1, -5]],
}


@pytest.mark.parametrize("blemish", BLEMISHES)
def test_blemishes_neither_invent_nor_hide_clusters(blemish, rng):
    X, y, truth = planted(10_000)
    model = ISC().fit(BLEMISHES[blemish](X, rng))
    assert subspaces(model) == sorted(truth)
    assert agreement(model.labels_, y) > 0.9


@pytest.mark.parametrize("n_rows", [1500, 60_000])
def test_copies_of_rows_are_no_evidence_and_get_equal_labels(n_rows):
    X, _, truth = planted(n_rows)
    model = ISC().fit(np.tile(X, (4, 1)))
    assert subspaces(model) == sorted(truth)
    assert (model.labels_.reshape(4, -1) == model.labels_[:n_rows]).all()


STRUCTURELESS = {
    "uniform": lambda bell, rng: rng.random(bell.shape),
    "lognormal": lambda bell, rng: np.exp(bell),
    "heavy tails": lambda bell, rng: rng.standard_t(2, bell.shape),
    "correlated": lambda bell, rng: bell @ rng.normal(size=(10, 10)),
    "a lone diagonal": lambda bell, rng: bell[:, :1] + 0.2 * bell[:, 1:3],
    "ratings": lambda bell, rng: np.round(bell + bell[:, :1]).clip(-2, 2),
    "flags": lambda bell, rng: 1.0 * (bell[:, 1:] + bell[:, :1] > 0),
    "few distinct rows": lambda bell, rng: 1.0 * rng.integers(5, size=(len(bell), 3)),
    "mostly zeros": lambda bell, rng: np.maximum(bell + bell[:, :1], 0),
    "wild cells": lambda bell, rng: np.where(
        rng.random(bell.shape) < 0.004, 1e9, bell + bell[:, :1]
    ),
}


@pytest.mark.parametrize("n_rows", [200, 3000, 60_000])
@pytest.mark.parametrize("kind", STRUCTURELESS)
def test_no_clusters_are_invented(kind, n_rows, rng):
    assert ISC().fit(STRUCTURELESS[kind](rng.normal(size=(n_rows, 10)), rng)).clusters_ == []


@pytest.mark.parametrize("seed", range(3))
def test_the_tail_of_a_trend_in_many_columns_is_no_group(seed):
    rng = np.random.default_rng(seed)
    assert ISC().fit(rng.normal(size=(500, 300)) + rng.normal(size=(500, 1))).clusters_ == []


@pytest.mark.parametrize("kind", ["boxes", "groups"])
def test_moving_the_bins_by_half_a_bin_leaves_the_clusters(kind, rng, monkeypatch):
    X = planted()[0] if kind == "boxes" else correlated_groups(rng)[0]
    before, make_bins = ISC().fit(X), binning.make_bins

    def moved(*arguments):
        bins = make_bins(*arguments)
        edges = bins.edges.copy()
        edges[:, 1:-1] += bins.widths[:, 1:] / 2
        edges[:, 0] = edges[:, 1]
        return replace(bins, edges=edges, means=(edges[:, 1:] + edges[:, :-1]) / 2)

    monkeypatch.setattr(binning, "make_bins", moved)
    after = ISC().fit(X)
    assert not np.array_equal(after.fitted_.histograms, before.fitted_.histograms)
    assert subspaces(after) == subspaces(before) != []
    assert agreement(after.labels_, before.labels_) > 0.99


def slabs(rng, y):
    return (
        rng.normal(size=(len(y), 1)) + np.outer(y, [0.4, -0.4]) + rng.normal(0, 0.06, (len(y), 2))
    )


@pytest.mark.parametrize("draw", [spirals, shells, slabs])
def test_shapes_are_found_in_their_own_columns(draw, rng):
    y = rng.integers(2, size=6000)
    figure = draw(rng, y)
    model = ISC().fit(among_uniform(rng, figure))
    assert subspaces(model) == [tuple(range(figure.shape[1]))] * 2
    assert agreement(model.labels_, y) > 0.97


def thin_slabs(rng, y):
    return (
        rng.normal(size=(len(y), 1)) + np.outer(y, [0.4, -0.4]) + rng.normal(0, 0.07, (len(y), 2))
    )


def two_specks_and_a_cloud(rng, y):
    return rng.normal(np.array([[0, 0], [10, 0], [60, 60]])[y], np.array([1, 1, 10])[y, None])


@pytest.mark.parametrize(("draw", "n_groups"), [(thin_slabs, 2), (two_specks_and_a_cloud, 3)])
def test_a_little_noise_neither_joins_nor_hides_groups_of_few_rows(draw, n_groups):
    for rng in map(np.random.default_rng, range(12)):
        y = rng.integers(n_groups, size=2000)
        figure = draw(rng, y)
        figure[:60] = rng.uniform(figure.min(axis=0), figure.max(axis=0), (60, 2))
        assert agreement(ISC().fit_predict(among_uniform(rng, figure))[60:], y[60:]) > 0.75


def test_a_band_is_a_cluster_above_a_background(rng):
    band = rng.random(6000) < 0.6
    figure = np.where(band[:, None], rng.random((6000, 1)), rng.random((6000, 2)))
    model = ISC().fit(among_uniform(rng, figure + rng.normal(0, 0.004, figure.shape)))
    assert subspaces(model) == [(0, 1)]
    assert adjusted_rand_score(band, model.labels_) > 0.85
    assert (model.labels_[band] == 0).mean() > 0.95


def test_joint_groups_name_only_the_columns_that_part_them(rng):
    X, y = thin_gap(rng)
    model = ISC().fit(X)
    assert subspaces(model) == [(2, 5)] * 2
    assert agreement(model.labels_, y) > 0.98


def test_groups_that_no_two_columns_show(rng):
    y = rng.integers(4, size=2000)
    corners = np.array([[0, 0, 0], [8, 8, 0], [8, 0, 8], [0, 8, 8]])
    assert agreement(ISC().fit_predict(corners[y] + rng.normal(size=(2000, 3))), y) > 0.98


def test_independent_views_overlap_and_do_not_multiply(rng):
    first, second = rng.integers(3, size=9000), rng.integers(4, size=9000)
    figure = np.c_[first, first, -first, -first, second, -second, second]
    X = among_uniform(rng, figure + rng.normal(0, 0.07, figure.shape))
    model = ISC().fit(X)
    assert subspaces(model) == [(0, 1, 2, 3)] * 3 + [(4, 5, 6)] * 4
    assert (model.membership(X).sum(axis=1) == 2).mean() > 0.98
    assert agreement(model.labels_, first) > 0.98


def test_a_child_has_more_columns_and_its_rows_are_its_parents(rng):
    X = rng.random((6000, 10))
    X[:2000, :3] = rng.normal(0.3, 0.015, (2000, 3))
    X[:800, 3:6] = rng.normal(0.7, 0.015, (800, 3))
    model = ISC().fit(X)
    parent, child = model.clusters_
    assert (parent.dimensions, child.dimensions) == ((0, 1, 2), (0, 1, 2, 3, 4, 5))
    assert (parent.parents, child.parents) == ((), (parent.id,))
    assert (parent.size, child.size) == pytest.approx((2000, 800), abs=15)
    assert (model.labels_[:800] == 1).mean() > 0.99


def test_broad_populations_are_parents_of_their_kinds(rng):
    y = rng.integers(4, size=8000)
    centres = np.array([[0, 0, 0, 0, 0], [0, 5, 5, 0, 0], [12, 0, 2, 5, 2], [12, 2, 0, 0, 7]])
    X = centres[y] + rng.normal(size=(8000, 5)) + 0.5 * rng.normal(size=(8000, 1))
    model = ISC().fit(X)
    assert agreement(model.labels_, y) > 0.97
    kinds, gates = model.clusters_[:4], model.clusters_[4:]
    assert [(gate.dimensions, gate.n_labelled) for gate in gates] == [((0,), 0)] * 2
    for gate in gates:
        assert gate.size == sum(kind.size for kind in kinds if kind.parents == (gate.id,))


@pytest.mark.parametrize("background", [False, True])
def test_groups_a_thousandth_of_the_range_apart_are_two(background, rng):
    y = rng.integers(3, size=9000)
    X = rng.random((9000, 6))
    X[:, 0] = rng.normal(np.array([400, 401, 1400])[y], 0.1)
    if background:
        X[y < 2, 1:3] = rng.normal(0.5, 0.01, ((y < 2).sum(), 2))
        X[y == 2, 0] = rng.uniform(0, 1000, (y == 2).sum())
        y[y == 2] = -1
    assert agreement(ISC().fit_predict(X), y) > 0.97


def test_a_row_is_judged_on_the_columns_that_it_has(rng):
    X, y = correlated_groups(rng, n_columns=10, distance=10)
    X[rng.random(X.shape) < 0.15] = np.nan
    X[:1000, 4] = np.nan
    assert agreement(ISC().fit({"a": X[:1000], "b": X[1000:]}).labels_, y) > 0.93


def test_markers_of_a_few_rows_are_found_in_a_very_wide_table(rng):
    y = np.arange(70) < 22
    X = rng.normal(size=(70, 4000)) + 0.5 * rng.normal(size=(70, 1))
    X[y, :40] += rng.normal(5, 1, (22, 40))
    assert agreement(ISC().fit_predict(X), y) > 0.9


@pytest.mark.parametrize(("name", "least"), [("wine", 0.8), ("digits", 0.65), ("iris", 0.5)])
def test_real_tables(name, least):
    X, y = getattr(datasets, f"load_{name}")(return_X_y=True)
    assert agreement(ISC().fit_predict(X), y) > least
