"""Generated tables with a known answer, and a plain way to compare answers."""

import numpy as np
from sklearn.metrics import adjusted_rand_score

from isc_dask.datasets import make_subspace_clusters
from isc_dask.metrics import class_ari


def planted(n_rows=6000, n_columns=16, n_clusters=4, seed=0, **options):
    X, y, truth = make_subspace_clusters(
        n_rows, n_columns, n_clusters=n_clusters, random_state=seed, **options
    )
    return X, y, {cluster.dimensions for cluster in truth}


def among_uniform(rng, figure, n_extra=8):
    """The figure in the first columns, and columns that say nothing after it."""
    return np.c_[figure, rng.random((len(figure), n_extra))]


def correlated_groups(rng, n_rows=3000, n_columns=6, n_groups=3, distance=7):
    """Groups that differ in all columns, which share a trend."""
    y = rng.integers(n_groups, size=n_rows)
    corners = np.linalg.qr(rng.normal(size=(n_columns, n_columns)))[0][:n_groups]
    scatter = rng.normal(size=(n_rows, n_columns)) + 0.7 * rng.normal(size=(n_rows, 1))
    return distance * corners[y] + scatter, y


def blobs(rng, centres, sizes, widths=1.0):
    centres = np.asarray(centres, float)
    y = np.repeat(np.arange(len(centres)), sizes)
    return rng.normal(centres[y], np.broadcast_to(widths, len(centres))[y, None]), y


def grid(side):
    return 12 * np.indices((side, side)).reshape(2, -1).T


def towns(rng):
    X, y = blobs(rng, np.c_[[0, 1, 2, 9, 10, 18], [0, 1, 0, 3, 4, 2]], [500, *[60] * 5], 0.01)
    legs = rng.integers(5, size=70)
    ends = np.array([X[y == town].mean(axis=0) for town in range(6)])
    travel = ends[legs] + rng.random((70, 1)) * (ends[legs + 1] - ends[legs])
    return np.r_[X, travel], np.r_[y, np.full(70, -1)]


def spirals(rng, y):
    turn = 3 * np.pi * np.sqrt(rng.uniform(0.05, 1, len(y)))
    arms = turn[:, None] * np.c_[np.cos(turn + np.pi * y), np.sin(turn + np.pi * y)]
    return arms + rng.normal(0, 0.25, arms.shape)


def shells(rng, y):
    directions = rng.normal(size=(len(y), 3))
    directions /= np.linalg.norm(directions, axis=1, keepdims=True)
    return directions * (0.45 + 0.55 * y[:, None]) + rng.normal(0, 0.03, directions.shape)


def thin_gap(rng):
    y, trend = rng.integers(2, size=6000), rng.normal(size=(6000, 1))
    X = trend + 0.5 * rng.normal(size=(6000, 8))
    X[:, [2, 5]] = trend + np.outer(y, [0.4, -0.4]) + rng.normal(0, 0.05, (6000, 2))
    return X, y


def subspaces(model):
    return sorted(cluster.dimensions for cluster in model.clusters_)


def agreement(found, truth):
    """Noise must match, and no class may be lost in it."""
    found, truth = np.asarray(found), np.asarray(truth)
    return min(adjusted_rand_score(truth, found), class_ari(truth, found))
