"""Tables with planted subspace clusters, for demos, tests and benchmarks."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

_CENTER_RANGE = (0.1, 0.9)
_APART = 8  # spreads between two centres that share a column, where there is room
_CENTER_DRAWS = 64


@dataclass(frozen=True)
class PlantedCluster:
    """A cluster's sorted column indices, its centre in them, and its share of all rows."""

    dimensions: tuple[int, ...]
    center: tuple[float, ...]
    share: float


def make_subspace_clusters(
    n_samples: int = 10_000,
    n_features: int = 20,
    *,
    n_clusters: int = 5,
    shares: Sequence[float] | None = None,
    n_dimensions: int | tuple[int, int] = (3, 6),
    noise: float = 0.1,
    spread: float = 0.015,
    dtype: DTypeLike = np.float64,
    chunks: int | None = None,
    random_state: int | np.random.Generator | None = None,
) -> tuple[Any, Any, list[PlantedCluster]]:
    """Make rows that are Gaussian in their cluster's columns and uniform on [0, 1) elsewhere.

    Parameters
    ----------
    n_samples, n_features : the numbers of rows and columns.
    n_clusters, noise : equal clusters share the rows, except for the fraction `noise`.
    shares : each cluster's fraction of all rows, in place of `n_clusters` and `noise`.
        The rest is noise. Rows are drawn at random, so sizes match only on average.
    n_dimensions : columns per cluster, or the least and the most; capped at `n_features`.
    spread : a cluster's standard deviation in its own columns.
    dtype : float32 or float64.
    chunks : rows per block of lazy Dask arrays, whose blocks are generated independently.
        The rows depend on `chunks`; the planted clusters do not.
    random_state : a seed, for the same table on every call.

    Returns
    -------
    X of shape (n_samples, n_features), y with -1 for noise, and the planted clusters:
    label i is cluster i.

    Examples
    --------
    >>> X, y, planted = make_subspace_clusters(1000, 8, n_clusters=2, random_state=0)
    >>> X.shape, len(planted)
    ((1000, 8), 2)
    """
    least, most = n_dimensions if isinstance(n_dimensions, Sequence) else (n_dimensions,) * 2
    dtype = np.dtype(dtype)
    requirements = {
        "n_samples and n_features must be at least 1": n_samples >= 1 and n_features >= 1,
        "n_clusters must not be negative": n_clusters >= 0,
        "n_dimensions must be at least 1, least first": 1 <= least <= most,
        "noise must be from 0 to 1": 0 <= noise <= 1,
        "shares must be positive and sum to at most 1": shares is None
        or (all(share > 0 for share in shares) and sum(shares) <= 1 + 1e-9),
        "spread must be positive": spread > 0,
        "dtype must be float32 or float64": dtype in (np.float32, np.float64),
        "chunks must be at least 1": chunks is None or chunks >= 1,
    }
    for message, holds in requirements.items():
        if not holds:
            raise ValueError(f"{message}.")
    if shares is None:
        shares = [(1 - noise) / n_clusters for _ in range(n_clusters)]

    rng = np.random.default_rng(random_state)
    sizes = np.minimum(rng.integers(least, most + 1, len(shares)), n_features)
    planted = _plant(rng, n_features, sizes, shares, spread)
    recipe = _Recipe(tuple(planted), n_features, spread, dtype, int(rng.integers(2**63)))
    if chunks is None:
        return recipe.rows(0, n_samples), recipe.labels(0, n_samples), planted
    return *_lazy(recipe, n_samples, chunks), planted


def _plant(
    rng: np.random.Generator,
    n_features: int,
    sizes: np.ndarray,
    shares: Sequence[float],
    spread: float,
) -> list[PlantedCluster]:
    taken: list[list[float]] = [[] for _ in range(n_features)]
    planted = []
    for size, share in zip(sizes, shares, strict=True):
        dimensions = sorted(rng.choice(n_features, size, replace=False).tolist())
        for column in dimensions:
            draws = rng.uniform(*_CENTER_RANGE, _CENTER_DRAWS)
            room = np.abs(draws[:, None] - taken[column]).min(axis=1, initial=_APART * spread)
            taken[column].append(float(draws[room.argmax()]))
        center = tuple(taken[column][-1] for column in dimensions)
        planted.append(PlantedCluster(tuple(dimensions), center, float(share)))
    return planted


@dataclass(frozen=True)
class _Recipe:
    """Makes any block from its number alone. Labels have their own stream, so y costs little."""

    planted: tuple[PlantedCluster, ...]
    n_features: int
    spread: float
    dtype: np.dtype
    seed: int

    def labels(self, block: int, n_rows: int) -> np.ndarray:
        draws = np.random.default_rng([self.seed, block, 0]).random(n_rows)
        limits = np.cumsum([cluster.share for cluster in self.planted])
        labels = np.searchsorted(limits, draws, side="right").astype(np.int64, copy=False)
        labels[labels == len(limits)] = -1
        return labels

    def rows(self, block: int, n_rows: int) -> np.ndarray:
        labels = self.labels(block, n_rows)
        rng = np.random.default_rng([self.seed, block, 1])
        rows = rng.random((n_rows, self.n_features), dtype=self.dtype)
        for label, cluster in enumerate(self.planted):
            members = np.flatnonzero(labels == label)
            shape = (len(members), len(cluster.dimensions))
            rows[members[:, None], list(cluster.dimensions)] = rng.normal(
                cluster.center, self.spread, shape
            )
        return rows


def _lazy(recipe: _Recipe, n_samples: int, chunks: int) -> tuple[Any, Any]:
    import dask.array as da
    from dask.base import tokenize

    sizes = tuple(min(chunks, n_samples - start) for start in range(0, n_samples, chunks))
    token = tokenize(recipe, sizes)
    x_name, y_name = f"planted-rows-{token}", f"planted-labels-{token}"
    rows = {(x_name, block, 0): (recipe.rows, block, size) for block, size in enumerate(sizes)}
    labels = {(y_name, block): (recipe.labels, block, size) for block, size in enumerate(sizes)}
    return (
        da.Array(rows, x_name, (sizes, (recipe.n_features,)), dtype=recipe.dtype),
        da.Array(labels, y_name, (sizes,), dtype=np.int64),
    )
