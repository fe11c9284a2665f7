"""Bells that share one covariance, fitted to pieces as if those were rows."""

import math

import numpy as np

from isc_dask.kernels.jit import fused_kernel


@fused_kernel
def _add(total: np.ndarray, factor: float, values: np.ndarray) -> None:
    for at in range(len(values)):
        total[at] += factor * values[at]


@fused_kernel
def fit_bells(sizes: np.ndarray, sums: np.ndarray, products: np.ndarray, ridge: float) -> tuple:
    """By group: the mean, that times the inverse covariance, and the offset of its log odds."""
    n_groups, n = sums.shape
    means, weights, offsets = np.zeros(sums.shape), np.zeros(sums.shape), np.zeros(n_groups)
    system, n_rows, within, overall = np.zeros((n, n + n_groups)), 0.0, 0.0, 0.0
    for group in range(n_groups):
        _add(means[group], 1 / (sizes[group] + 1e-9), sums[group])
        n_rows += sizes[group]
    for i in range(n):
        _add(system[i], 1 / n_rows, products[i])
        for group in range(n_groups):
            _add(system[i], -sums[group, i] / n_rows, means[group])
            system[i, n + group] = means[group, i]
        within, overall = within + system[i, i], overall + products[i, i] / n_rows
    for i in range(n):
        system[i, i] += (ridge + n / n_rows) * max(within, overall * 1e-3, 1e-9) / n
    for i in range(n):  # Gauss and Jordan's elimination, which the ridge makes safe without pivots
        for j in range(n):
            if j != i:
                _add(system[j], -system[j, i] / system[i, i], system[i])
    for group in range(n_groups):
        offsets[group] = math.log(sizes[group] + 1e-9)
        for i in range(n):
            weights[group, i] = system[i, n + group] / system[i, i]
            offsets[group] -= weights[group, i] * means[group, i] / 2
    return means, weights, offsets


@fused_kernel
def polish(
    sizes: np.ndarray,
    centres: np.ndarray,
    columns: np.ndarray,
    products: np.ndarray,
    groups: np.ndarray,
    n_groups: int,
    n_steps: int,
    ridge: float,
) -> tuple:
    """Steps of expectation-maximisation from these `groups`, which become the likeliest ones.

    `columns` is the transposed centres. Returns the last bells' sizes and their `fit_bells`.
    """
    n = len(sizes)
    odds, best, totals = np.zeros((n_groups, n)), np.zeros(n), np.zeros(n)
    for piece in range(n):
        odds[groups[piece], piece] = totals[piece] = 1
    for step in range(n_steps):
        rows, sums = np.zeros(n_groups), np.zeros((n_groups, len(columns)))
        for group in range(n_groups):
            for piece in range(n):
                if odds[group, piece] > 0:
                    share = sizes[piece] * odds[group, piece] / totals[piece]
                    rows[group] += share
                    for at in range(len(columns)):
                        sums[group, at] += share * centres[piece, at]
        means, weights, offsets = fit_bells(rows, sums, products, ridge)
        for group in range(n_groups):
            own = odds[group]
            for piece in range(n):
                own[piece] = offsets[group]
            for at in range(len(columns)):
                _add(own, weights[group, at], columns[at])
            for piece in range(n):
                if own[piece] > best[piece] or not group:
                    best[piece], groups[piece], totals[piece] = own[piece], group, 0
        for group in range(n_groups if step < n_steps - 1 else 0):
            for piece in range(n):
                behind = odds[group, piece] - best[piece]
                odds[group, piece] = 1 if behind == 0 else math.exp(behind) if behind > -5 else 0
                totals[piece] += odds[group, piece]
    return rows, means, weights, offsets


@fused_kernel
def sum_scatters(
    sizes: np.ndarray,
    centres: np.ndarray,
    within: np.ndarray,
    groups: np.ndarray,
    means: np.ndarray,
) -> np.ndarray:
    """Each group's summed squares around its mean. A piece has its own mean square `within`."""
    scatters = np.zeros(len(means))
    for piece in range(len(sizes)):
        square, group = within[piece], groups[piece]
        for at in range(means.shape[1]):
            square += (centres[piece, at] - means[group, at]) ** 2
        scatters[group] += sizes[piece] * square
    return scatters


@fused_kernel
def nearest_bells(
    rows: np.ndarray,
    means: np.ndarray,
    weights: np.ndarray,
    breadths: np.ndarray,
    kinds: np.ndarray,
) -> float:
    """The least squared distance in deviations between two of a kind, less what chance gives.

    `breadths` is each one's variance over the shared one. Two that are broader are nearer.
    """
    least, n = np.inf, means.shape[1]
    for a in range(len(rows)):
        for b in range(a if rows[a] else 0):
            square = -n / rows[a] - n / rows[b] if rows[b] and kinds[a] == kinds[b] else np.inf
            for at in range(n):
                square += (weights[a, at] - weights[b, at]) * (means[a, at] - means[b, at])
            least = min(least, square / max((breadths[a] + breadths[b]) / 2, 1))
    return least


@fused_kernel
def weight_between(
    first: np.ndarray, second: np.ndarray, weights: np.ndarray, groups: np.ndarray
) -> float:
    """The weight of the links whose ends are in different groups."""
    total = 0.0
    for at in range(len(weights)):
        total += weights[at] * (groups[np.uint64(first[at])] != groups[np.uint64(second[at])])
    return total
