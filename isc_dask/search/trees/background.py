"""Pieces of a figure that are a thin background to its groups, and not their tails."""

import numpy as np

from isc_dask.kernels.scan import excess_z
from isc_dask.search.trees.pieces import Graph

THIN = 2.0  # the least fall in log density from a group's typical row to a background
BACKGROUND_Z = 3.0


def background_pieces(graph: Graph, groups: np.ndarray) -> tuple[np.ndarray, float]:
    """Which pieces are background, and its density over the groups'.

    A tail, however heavy, has fewer rows at each lower level of density. A background has many
    at one low level, and few between that and the groups'.
    """
    pieces, n_columns = graph.pieces, graph.pieces.centres.shape[1]
    levels = np.log(pieces.sizes) - n_columns / 2 * np.log(pieces.scatters)
    levels = graph.links @ levels / graph.links.sum(axis=1) / 2 + levels / 2
    for group in range(groups.max() + 1):
        own = np.flatnonzero(groups == group)
        typical = np.quantile(levels[own], 0.6, weights=pieces.sizes[own], method="inverted_cdf")
        levels[own] = typical - levels[own]
    order = levels.argsort()
    falls, running = levels[order], np.r_[0, pieces.sizes[order].cumsum()]
    steps = np.arange(THIN / 2, falls[-1], THIN / 8)
    best, border = BACKGROUND_Z, np.inf
    for width in (THIN / 2, THIN):
        held = running[falls.searchsorted(steps + width)] - running[falls.searchsorted(steps)]
        beyond = np.maximum.accumulate(held[::-1])[::-1]
        for step, valley, peak in zip(steps, held / 3, beyond / 3, strict=True):
            if (z := excess_z(peak, 2.0, valley, 1.0)) > best:
                best, border = z, step + width / 2
    thin = levels > border
    return thin, float(np.exp(-np.median(levels[thin]))) if thin.any() else 1.0
