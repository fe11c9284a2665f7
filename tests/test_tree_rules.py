"""Each rule here has a table that is clustered rightly with it, and clearly worse without it."""

import numpy as np
import pytest
from figures import agreement, among_uniform, blobs, correlated_groups, grid, towns

from isc_dask import ISC
from isc_dask.kernels.mixture import nearest_bells


def trend(rng, n_rows, n_columns):
    return rng.normal(size=(n_rows, n_columns)) + rng.normal(size=(n_rows, 1))


def no_clusters(X):
    return X, np.full(len(X), -1)


def square(rng, n_rows=3000):
    return no_clusters(rng.random((n_rows, 2)))


def large_square(rng):
    return square(rng, 30_000)


def one_bell(rng):
    return no_clusters(trend(rng, 3000, 6))


def shells(rng):
    y, directions = rng.integers(2, size=3000), rng.normal(size=(3000, 3))
    directions /= np.linalg.norm(directions, axis=1, keepdims=True)
    return directions * (0.45 + 0.55 * y[:, None]) + rng.normal(0, 0.03, directions.shape), y


def thin_gap(rng):
    y, shared = rng.integers(2, size=6000), rng.normal(size=(6000, 1))
    X = shared + 0.5 * rng.normal(size=(6000, 8))
    X[:, [2, 5]] = shared + np.outer(y, [0.4, -0.4]) + rng.normal(0, 0.05, (6000, 2))
    return X, y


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
    ("clusters.valley_columns", lambda *_: np.zeros(0, int), hidden_grid, 0),
    ("clusters._taken_apart", lambda *_: [], twins_in_a_box, 1),
    (
        "beside.staying",
        lambda _, __, distinct: (distinct | True, distinct & False),
        large_and_small,
        0,
    ),
    ("beside.RARE", 0, rare_box, 0),
    ("trees.space.TAIL", 1e30, far_cells, 0),
    ("trees.space.COMPONENTS", 1000, few_rows, 0),
    ("trees.space._smooth_ranks", plain_ranks, three_widths, 0),
    ("trees.pieces.ISOLATED", 1e9, hundreds, 0),
    ("trees.pieces.HEAP", 1e9, heap, 5),
    ("trees.linkage.WIDE", 0.0, whole_numbers, 0),
    ("trees.linkage.PIECE_ROWS", 1e9, large_square, 3),
    ("trees.cut.TWIG", 1e-9, speck, 1),
    ("trees.cut.BALANCE", 0, twelve_overlapping, 0),
    ("trees.cut.CROWDING", 0, three_widths, 0),
    ("trees.cut.REDRAWS", 1, twelve_overlapping, 0),
    ("trees.cut.nearest_bells", without(3), three_widths, 0),
    ("trees.cut.nearest_bells", without(4), cloud_and_specks, 0),
    ("trees.grow.FAINT", 0, shells, 0),
    ("trees.grow.one_bell_explains", answering(False), one_bell, 0),
    ("trees.grow.across_an_axis", answering(None), thin_gap, 0),
    ("trees.grow.without_background", lambda _, groups, __: (groups, 1.0), towns, 0),
]


def score(X, y):
    """Agreement, less a twentieth for each label too many or too few."""
    labels = ISC().fit_predict(X)
    if y.max() < 0:
        return float(labels.max() < 0)
    return agreement(labels, y) - abs(labels.max() - y.max()) / 20


@pytest.mark.parametrize(("rule", "off", "table", "seed"), RULES, ids=[rule[0] for rule in RULES])
def test_a_table_needs_this_rule(rule, off, table, seed, monkeypatch):
    X, y = table(np.random.default_rng(seed))
    assert (with_it := score(X, y)) > 0.85
    monkeypatch.setattr(f"isc_dask.search.{rule}", off)
    assert score(X, y) < with_it - 0.04


def test_a_faint_background_is_taken_out_before_a_thin_line_is_cut():
    n_whole = 0
    for rng in map(np.random.default_rng, range(8)):
        X = rng.random((6000, 1)) + rng.normal(0, 0.005, (6000, 2))
        X[:180] = rng.random((180, 2))
        n_whole += len(ISC().fit(X).clusters_) == 1
    assert n_whole >= 7
