"""Each rule here has a table that is clustered rightly with it, and clearly worse without it."""

import numpy as np
import pytest
from figures import (
    agreement,
    among_uniform,
    blobs,
    correlated_groups,
    grid,
    planted,
    shells,
    spirals,
    thin_gap,
    towns,
)
from sklearn.datasets import make_moons

from isc_dask import ISC
from isc_dask.kernels.mixture import nearest_bells


def trend(rng, n_rows, n_columns):
    return rng.normal(size=(n_rows, n_columns)) + rng.normal(size=(n_rows, 1))


def no_clusters(X):
    return X, np.full(len(X), -1)


def prices(rng):
    X = rng.normal(size=(20_000, 6))
    cents = rng.lognormal(2, 0.5, len(X)).round()
    X[:, 0] = cents + rng.choice([0.49, 0.95, 0.99, 0], len(X), p=[0.1, 0.2, 0.6, 0.1])
    return no_clusters(X)


def rare_flags(rng):
    return no_clusters(np.c_[rng.normal(size=(300, 4)), rng.random((300, 60)) < 0.007])


def wild_cells(rng):
    X = trend(rng, 60_000, 10)
    return no_clusters(np.where(rng.random(X.shape) < 0.004, 1e9, X))


def one_bell(rng):
    return no_clusters(trend(rng, 3000, 6))


def two_shells(rng):
    y = rng.integers(2, size=3000)
    return shells(rng, y), y


def twelve_overlapping(rng):
    return correlated_groups(rng, 6000, 16, 12, 4.5)


def speck(rng):
    X, y = correlated_groups(rng, 10_000, distance=10)
    X[:25], y[:25] = rng.normal(X[0] + 12, 0.5, (25, 6)), y[0]
    return X, y


def whole_numbers(rng):
    X, y = correlated_groups(rng, distance=8)
    return np.c_[X, X[:, :2]].round(), y


def heap(rng):
    X, y = correlated_groups(rng, distance=6)
    return np.r_[X, np.tile(X[0], (9000, 1))], np.r_[y, np.full(9000, y[0])]


def far_cells(rng):
    X, y = correlated_groups(rng, distance=10)
    return np.where(rng.random(X.shape) < 0.004, 100 * X, X), y


def hundreds(rng):
    return blobs(rng, rng.uniform(0, 100, (600, 8)), 25)


def three_widths(rng):
    return blobs(rng, rng.uniform(0, 60, (3, 5)), 1000, [3, 1, 0.5])


def cloud_and_specks(rng):
    centres = np.outer([0, 30, 34.5, 39], np.ones(5)) + rng.normal(size=(4, 5))
    return blobs(rng, centres, [3000, 300, 300, 300], [3, 0.2, 0.2, 0.2])


def hidden_grid(rng):
    X, y = blobs(rng, grid(2), 500)
    return among_uniform(rng, X), y


def grid_with_echoes(rng):
    X, y = blobs(rng, grid(2), 2000)
    return np.c_[X, rng.normal(size=(8000, 10)) + 0.08 * (X[:, :1] - 6) / 6], y


def twins_in_a_box(rng):
    X, y = rng.random((9000, 6)), np.repeat([0, 1, -1], 3000)
    X[:6000, 0] = rng.normal(0.4 + 0.001 * y[:6000], 1e-4)
    X[:6000, 1:3] = rng.normal(0.5, 0.01, (6000, 2))
    return X, y


def large_and_small(rng):
    return blobs(rng, [[0, 0], [25, 3], [4, 20]], [10_000, 100, 100])


def rare_box(rng):
    X, y = correlated_groups(rng, 20_000, distance=5)
    X[:100] = X.mean(axis=0) + rng.normal([0, 0, 0, 2, 2, 2], [0.03] * 3 + [1] * 3, (100, 6))
    y[:100] = 3
    return X, y


def few_rows(rng):
    y = np.arange(60) % 3
    return 0.8 * rng.normal(size=(3, 300))[y] + trend(rng, 60, 300), y


def uneven_groups(rng):
    X, y = correlated_groups(rng, 8000, 10, 8, 5)
    kept = rng.random(len(X)) < 0.65**y
    return X[kept], y[kept]


def copied_columns(rng):
    X, y = correlated_groups(rng, 600, distance=5)
    return np.c_[X, X[:, :2], np.maximum(rng.normal(-1, 1, (600, 3)) + 0.2 * X[:, :1], 0)], y


def box_among_groups(rng):
    X, y = correlated_groups(rng, 6000, 12, distance=6)
    X[:600, :3], y[:600] = rng.normal(X[:, :3].mean(axis=0), 0.05, (600, 3)), 3
    return X, y


def boxes_on_a_trend(rng):
    X, y, _ = planted(seed=int(rng.integers(99)))
    X[y < 0] = 0.5 + 0.12 * trend(rng, np.sum(y < 0), X.shape[1])
    return X, y


def spirals_in_noise(rng):
    X = spirals(rng, y := rng.integers(2, size=2000))
    return np.r_[X, rng.uniform(X.min(axis=0), X.max(axis=0), (200, 2))], y


def answering(answer):
    """An inquiry that asks the sites nothing."""

    def inquiry(*_):
        yield from ()
        return answer

    return inquiry


def plain_ranks(counts, edges):
    return np.pad(counts.cumsum(axis=1) / counts.sum(axis=1, keepdims=True), ((0, 0), (1, 0)))


def without(argument):
    """`nearest_bells` with all bells alike in their breadths or in their kinds."""

    def nearest(*arguments):
        return nearest_bells(*(0 * x if at == argument else x for at, x in enumerate(arguments)))

    return nearest


RULES = [  # where the rule is, what switches it off, and the table and its seed
    ("views.LEAST_CORRELATION", 0, grid_with_echoes, 0),
    ("views.UNEXPLAINED", 0, boxes_on_a_trend, 2),
    ("views.FEWEST_UNUSUAL", 1, rare_flags, 0),
    ("clusters.valley_columns", lambda *_: np.zeros(0, int), hidden_grid, 0),
    ("clusters._taken_apart", lambda *_: [], twins_in_a_box, 1),
    (
        "beside.staying",
        lambda _, __, distinct: (distinct | True, distinct & False),
        large_and_small,
        0,
    ),
    ("beside.RARE", 0, rare_box, 0),
    ("beside.UNLIKE", 0, box_among_groups, 0),
    ("trees.space.WILD", 1e99, wild_cells, 0),
    ("trees.space.TAIL", 1e30, far_cells, 0),
    ("trees.space.COMPONENTS", 1000, few_rows, 0),
    ("trees.space._smooth_ranks", plain_ranks, three_widths, 0),
    ("trees.pieces.ISOLATED", 1e9, hundreds, 0),
    ("trees.pieces.HEAP", 1e9, heap, 5),
    ("trees.linkage.WIDE", 0.0, whole_numbers, 0),
    ("trees.linkage.PIECE_ROWS", 1e9, prices, 0),
    ("trees.grow.SURE", 0, spirals_in_noise, 0),
    ("trees.linkage.RARITY", 0.0, two_shells, 0),
    ("trees.linkage.SIZE_POWER", 1.0, uneven_groups, 0),
    ("trees.linkage.DENSITY_POWER", 0, spirals_in_noise, 5),
    ("trees.polish.RIDGE", 0.0, copied_columns, 1),
    ("trees.cut.STEPS", 1, copied_columns, 1),
    ("trees.cut.TWIG", 1e-9, speck, 1),
    ("trees.cut.BALANCE", 0, twelve_overlapping, 0),
    ("trees.cut.CROWDING", 0, three_widths, 0),
    ("trees.cut.REDRAWS", 2, twelve_overlapping, 2),
    ("trees.cut.nearest_bells", without(3), three_widths, 0),
    ("trees.cut.nearest_bells", without(4), cloud_and_specks, 0),
    ("trees.grow.FEW", 0, spirals_in_noise, 0),
    ("trees.grow._parted_again", lambda _, *both: both, towns, 3),
    ("trees.background.TRICKLE", 1, towns, 1),
    ("trees.grow.one_bell_explains", answering(False), one_bell, 0),
    ("trees.grow.across_an_axis", answering(None), thin_gap, 0),
    ("trees.grow.without_background", lambda _, groups, __: (groups, 1.0), towns, 0),
]


def score(X, y):
    """Agreement, less a twentieth for each label too many or too few. `y` may end early."""
    labels = ISC().fit_predict(X)
    if y.max() < 0:
        return float(labels.max() < 0)
    return agreement(labels[: len(y)], y) - abs(labels.max() - y.max()) / 20


@pytest.mark.parametrize(("rule", "off", "table", "seed"), RULES, ids=[rule[0] for rule in RULES])
def test_a_table_needs_this_rule(rule, off, table, seed, monkeypatch):
    X, y = table(np.random.default_rng(seed))
    assert (with_it := score(X, y)) > 0.85
    monkeypatch.setattr(f"isc_dask.search.{rule}", off)
    assert score(X, y) < with_it - 0.04


def test_a_new_row_is_noise_if_only_its_single_values_are_usual(monkeypatch):
    rng = np.random.default_rng(0)
    X, _ = blobs(rng, 10 * rng.normal(size=(5, 6)), 400, 0.3)
    assert np.mean(ISC().fit(X).predict(mixed := rng.permuted(X, axis=0)) < 0) > 0.5
    monkeypatch.setattr("isc_dask.search.trees.leaves.REACH", 1e9)
    assert np.mean(ISC().fit(X).predict(mixed) < 0) < 0.1


def test_an_error_code_in_every_column_gives_no_column_a_tree(monkeypatch):
    X, _, _ = planted(20_000, 20, 6)
    X[np.random.default_rng(0).random(X.shape) < 0.001] = 1e9
    assert not ISC().fit(X).notes_
    monkeypatch.setattr("isc_dask.search.views.grey_opening", lambda densities, _: densities)
    assert "sets of columns were searched" in ISC().fit(X).notes_[-1]


def test_curves_in_a_little_noise_are_seldom_cut():
    n_whole = 0
    for seed in range(30):
        X, _ = make_moons(6000, noise=0.05, random_state=seed)
        X[:180] = np.random.default_rng(seed).uniform(X.min(axis=0), X.max(axis=0), (180, 2))
        n_whole += len(ISC().fit(X).clusters_) == 2
    assert n_whole >= 29


def test_a_faint_background_is_taken_out_before_a_thin_line_is_cut():
    n_whole = 0
    for rng in map(np.random.default_rng, range(8)):
        X = rng.random((6000, 1)) + rng.normal(0, 0.005, (6000, 2))
        X[:180] = rng.random((180, 2))
        n_whole += len(ISC().fit(X).clusters_) == 1
    assert n_whole >= 7
