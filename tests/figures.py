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


def subspaces(model):
    return sorted(cluster.dimensions for cluster in model.clusters_)


def agreement(found, truth):
    """Noise must match, and no class may be lost in it."""
    found, truth = np.asarray(found), np.asarray(truth)
    return min(adjusted_rand_score(truth, found), class_ari(truth, found))
