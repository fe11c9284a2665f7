"""Straight borders between groups, under the covariance that they share."""

from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np
from scipy.ndimage import gaussian_filter1d

from isc_dask.kernels import mixture as kernels
from isc_dask.kernels.scan import excess_z
from isc_dask.model.assigner import Scores
from isc_dask.search.density.peaks import VALLEY_DEPTH
from isc_dask.search.density.significance import N_WINDOWS, strict_z
from isc_dask.search.trees.pieces import FEWEST_ROWS, Graph
from isc_dask.search.trees.space import View
from isc_dask.summaries import points
from isc_dask.summaries.points import MARGIN_STEP
from isc_dask.summaries.rows import Inquiry

RIDGE = 0.07  # times the mean variance is added to each, and more where rows are few
STEPS = 2  # on the rows, which the pieces have brought near their end


@dataclass(frozen=True)
class Mixture:
    """Bells with one covariance. `weights` is the means times its inverse."""

    sizes: np.ndarray
    means: np.ndarray
    weights: np.ndarray
    offsets: np.ndarray

    @classmethod
    def of(cls, sizes: np.ndarray, sums: np.ndarray, products: np.ndarray) -> "Mixture":
        return cls(sizes, *kernels.fit_bells(sizes, sums, products, RIDGE))

    @cached_property
    def scores(self) -> Scores:
        return Scores(self.weights.astype(np.float32), self.offsets.astype(np.float32))

    @cached_property
    def apart(self) -> np.ndarray:
        """The distances between the means, in deviations."""
        inner = self.weights @ self.means.T
        return np.sqrt((inner.diagonal()[:, None] + inner.diagonal() - 2 * inner).clip(min=1e-12))

    def odds(self, centres: np.ndarray) -> np.ndarray:
        """(centres, groups), as logarithms."""
        return centres @ self.scores.weights.T + self.scores.offsets


def polish_pieces(graph: Graph, groups: np.ndarray, n_steps: int) -> tuple[Mixture, np.ndarray]:
    """With each piece standing in for its rows, which costs no round; and the pieces' groups."""
    pieces, groups = graph.pieces, groups.astype(np.int64)
    bells = kernels.polish(
        pieces.sizes, pieces.centres, pieces.columns, graph.products, groups, groups.max() + 1,
        n_steps, RIDGE,
    )  # fmt: skip
    return Mixture(*bells), groups


def polish_rows(
    view: View, graph: Graph, mixture: Mixture, least_rows: float, keep_all: bool
) -> Inquiry[tuple[Mixture, points.GroupSums] | None]:
    """The polished mixture and its sums. A group that is left with no rows goes, or with
    `keep_all` ends the polish. None if not even the first step keeps two groups, or all.
    """
    fills = points.on_grid(graph.pieces.centres[: None if view.incomplete else 0])
    last = None
    for step in range(2 * STEPS):
        sums: points.GroupSums = yield partial(
            points.sum_groups, scores=mixture.scores, apart=mixture.apart, fills=fills
        )
        kept = sums.margins.sum(axis=1) >= max(least_rows, FEWEST_ROWS)
        if kept.all():
            last = mixture, sums
        if kept.sum() < (len(kept) if keep_all else 2) or (kept.all() and step >= STEPS - 1):
            break
        mixture = Mixture.of(sums.weights[kept], sums.sums[kept], graph.row_products)
    return last


def border_valleys(
    view: View, mixture: Mixture, sums: points.GroupSums
) -> tuple[np.ndarray, np.ndarray]:
    """Each group's density at its border over its peak's, and whether a valley parts it there.

    On a slope the rows thin out towards the border from one side only, so the group that is most
    often next to it must show a valley too.
    """
    n = len(mixture.sizes)
    rivals = (sums.rivals + (1 - np.eye(n)) / (2 + mixture.apart) - np.eye(n)).argmax(axis=1)
    axes = (mixture.weights - mixture.weights[rivals]) / mixture.apart[np.arange(n), rivals, None]
    # Ties leave gaps, and so does a border that was fitted to few rows in many columns.
    fitted = 2 * axes.shape[1] / (mixture.sizes + mixture.sizes[rivals])
    ties = np.sqrt(3 * (axes**2 * view.blur(mixture.means)).sum(axis=1) + fitted) / MARGIN_STEP
    depths, zs = np.ones(n), np.zeros(n)
    for group, margins in enumerate(sums.margins):
        running = np.r_[0, gaussian_filter1d(margins * 1.0, ties[group] + 1e-3).cumsum()]
        for width in (2, 4, 8, 16):
            windows = running[width:] - running[:-width]
            z = excess_z(windows.max() * 1.0, 1 / VALLEY_DEPTH, windows[0] * 1.0, 1.0)
            if z > zs[group] or (width == 4 and not zs[group] > 0):
                zs[group], depths[group] = z, windows[0] / max(windows.max(), 1e-9)
    separated = np.minimum(zs, zs[rivals]) > strict_z(N_WINDOWS) - 1
    return np.maximum(depths, depths[rivals]), separated
