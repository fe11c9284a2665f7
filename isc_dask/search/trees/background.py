"""Pieces of a figure that are a thin background to its groups, and not their tails."""

import numpy as np

from isc_dask.kernels.scan import excess_z
from isc_dask.search.trees.pieces import FEWEST_ROWS, Graph

THIN = 2.0  # the least fall in log density from a group's typical row to a background
TRICKLE = 0.04  # of the rows: more than tails have at a hundredth of their group's density
BACKGROUND_Z = 3.0  # and a third of that if nothing else would explain the figure


def without_background(
    graph: Graph, groups: np.ndarray, least_z: float
) -> tuple[np.ndarray, float]:
    """The groups with -1 for background, and its density over theirs.

    A tail, however heavy, has fewer rows at each lower level of density. A background has many
    at one low level, and few between that and the groups'.
    """
    pieces, n_columns = graph.pieces, graph.pieces.centres.shape[1]
    # A few rows can lie close together by chance.
    spacing = np.partition(pieces.gaps, 1, axis=1)[:, 1] ** 2 / FEWEST_ROWS
    spacing *= pieces.sizes < 2 * FEWEST_ROWS
    levels = np.log(pieces.sizes) - n_columns / 2 * np.log(pieces.scatters + spacing)
    typical = np.array(
        [
            np.quantile(levels[own], 0.7, weights=pieces.sizes[own], method="inverted_cdf")
            for own in groups == np.arange(groups.max() + 1)[:, None]
        ]
    )
    falls = typical[groups] - levels
    order = falls.argsort()
    running = np.r_[0, pieces.sizes[order].cumsum()] / FEWEST_ROWS  # rows come in pieces
    steps, best, border = np.arange(THIN / 2, falls.max(), THIN / 8), least_z, np.inf
    for width in (THIN / 2, THIN, 2 * THIN):
        held = np.diff(running[falls[order].searchsorted([steps, steps + width])], axis=0)[0]
        beyond = np.maximum.accumulate(held[::-1])[::-1]
        for step, valley, peak in zip(steps, held, beyond, strict=True):
            if (z := excess_z(peak, 2.0, valley, 1.0)) > best:
                best, border = z, step + width / 2
    # Between several groups, a trickle is background even if it comes at many densities.
    if groups.any() and pieces.sizes[falls > 2.5 * THIN].sum() > 10 + TRICKLE * pieces.sizes.sum():
        border = min(border, 2.5 * THIN)
    if (thin := falls > border).sum() < 2 * FEWEST_ROWS:  # a background has many pieces
        return groups, 1.0
    # A group that is no denser than the background is a chance lump of it, and so is a small
    # one that is far thinner than the others.
    kept = typical > min(np.median(levels[thin]) + THIN, typical.max() - THIN)
    sizes = np.bincount(groups, pieces.sizes)
    kept &= (typical > np.median(typical) - 2 * THIN) | (4 * sizes > pieces.sizes[thin].sum())
    numbers = np.where(kept, kept.cumsum() - 1, -1)
    return np.where(thin, -1, numbers[groups]), float(np.exp(-np.median(falls[thin])))
