"""Coordinates in which a view's distances mean something, whatever its columns' units."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from scipy.ndimage import maximum_filter1d

from isc_dask.kernels.isotonic import pool_to_rise
from isc_dask.model.assigner import Space
from isc_dask.model.bins import Bins
from isc_dask.summaries import points
from isc_dask.summaries.points import FIGURE_COLUMNS, FINE_GRID, GRID, on_grid
from isc_dask.summaries.rows import Inquiry

BULK = 0.98  # of a column's rows set its scale
TAIL = 0.25  # ranges beyond the bulk at which a value is clipped, or in a figure drawn in
WILD = 100  # ranges away, a value in many columns says nothing of its row's group
COMPONENTS = 40  # a wider view is reduced to so many, or to one for every ten of few rows


@dataclass(frozen=True)
class View:
    """A space, with the `edges` of its bins and the `ties` that they hide.

    `ties[i, code]` is the variance of a value that is spread evenly over its bin, and `shares`
    has the rows in each. An `incomplete` view has missing values.
    """

    space: Space
    edges: np.ndarray
    ties: np.ndarray
    shares: np.ndarray
    incomplete: bool

    @property
    def is_figure(self) -> bool:
        return len(self.space.columns) <= FIGURE_COLUMNS and self.space.projection is None

    @property
    def has_levels(self) -> bool:
        return len(self.columns) < len(self.space.columns)

    @property
    def columns(self) -> np.ndarray:
        """Each once, though a category is in the space once for each level."""
        return np.array(list(dict.fromkeys(self.space.columns.tolist())))

    def blur(self, centres: np.ndarray) -> np.ndarray:
        """(centres, columns): the variance that ties hide at each of these places."""
        if self.is_figure:
            codes = [e[1:-1].searchsorted(x) for e, x in zip(self.edges, centres.T, strict=True)]
            return np.take_along_axis(self.ties, np.array(codes), axis=1).T + FINE_GRID**-2.0
        mean, projection = (self.shares * self.ties).sum(axis=1), self.space.projection
        mean = mean if projection is None else mean @ projection**2
        return np.broadcast_to(mean + GRID**-2.0, centres.shape)


def _smooth_ranks(counts: np.ndarray, edges: np.ndarray) -> np.ndarray:
    """Each edge's rank, by the density's trends from either end.

    Plain ranks would leap at a tight cluster, and tear apart any broad one that spans it.
    """
    rows, widths = counts + 1e-9, np.diff(edges, axis=1) + 1e-9
    rows, widths = (one / one.sum(axis=1, keepdims=True) for one in (rows, widths))
    falling = pool_to_rise(rows[:, ::-1].copy(), widths[:, ::-1].copy())[:, ::-1]
    ranks = np.pad((pool_to_rise(rows, widths) + falling - widths).clip(0), ((0, 0), (1, 0)))
    return ranks.cumsum(axis=1) / ranks.sum(axis=1, keepdims=True)


def scaled_view(columns: np.ndarray, histograms: np.ndarray, bins: Bins) -> View:
    """A figure keeps its shape, in z-scores. In more columns, a value's rank is added to it, so
    that a skewed column's crowded end counts too.
    """
    bins, histograms = bins.only(columns), histograms[columns]
    counts = histograms[:, :-1]
    shares = counts / np.maximum(counts.sum(axis=1, keepdims=True), 1e-9)
    quantiles = bins.values_at(slice(None), histograms, [0, (1 - BULK) / 2, (1 + BULK) / 2, 1])
    least, low, high, most = np.hsplit(quantiles, 4)
    low, high = np.where(high > low, low, least), np.where(high > low, high, most)
    places, edges = (
        (x - low) / np.where(high > low, high - low, 1) for x in (bins.means, bins.edges)
    )
    wild = (np.abs(places) > WILD) & (len(columns) > FIGURE_COLUMNS)
    near, near_edges = (x.clip(-TAIL, 1 + TAIL) for x in (places, edges))
    if figure := len(columns) <= FIGURE_COLUMNS:
        variance = (shares * (near - (shares * near).sum(axis=1, keepdims=True)) ** 2).sum(axis=1)
        scale = 1 / np.sqrt(variance + GRID**-2.0)[:, None]
        places = scale * (near + np.arcsinh(np.arcsinh(places - near)))
        edges = scale * (near_edges + np.arcsinh(np.arcsinh(edges - near_edges)))
    else:  # amid other values, a heap of one would push its neighbours apart
        ends = (bins.means <= least) | (bins.means >= most)
        ranks = _smooth_ranks(np.where(ends, counts, bins.level_spikes(histograms)), near_edges)
        places, edges = near + (ranks[:, 1:] + ranks[:, :-1]) / 2, near_edges + ranks
    centre = (shares * places).sum(axis=1, keepdims=True)
    coordinates = on_grid(places - centre, FINE_GRID if figure else GRID)
    coordinates[wild] = np.nan
    coordinates = np.pad(coordinates, ((0, 0), (0, 1)), constant_values=np.nan)
    # Prices end in .49, .95, .99 and .00: a tied value is as uncertain as the widest step near it.
    widths, tied = np.diff(edges, axis=1) * (counts > 1), bins.single & (counts > 1)
    ties = np.where(tied, maximum_filter1d(widths * tied, 5), widths) ** 2 / 12
    return View(
        Space(columns, coordinates),
        edges - centre,
        ties,
        shares,
        bool(histograms[:, -1].any() or counts[wild].any()),
    )


def reduced(view: View, n_rows: float = np.inf) -> Inquiry[View]:
    """The view in its leading principal components, if it has more columns than that."""
    space = view.space
    if len(space.columns) <= COMPONENTS:
        return view
    if len(space.columns) <= 8 * COMPONENTS:
        axes = np.linalg.eigh((yield partial(points.sum_products, space=space)))[1][:, ::-1]
    else:  # subspace iteration, whose answers grow only linearly with the columns
        axes = np.random.default_rng(0).normal(size=(len(space.columns), 2 * COMPONENTS))
        for _ in range(3):
            probes = np.rint(axes * (127 / np.abs(axes).max(axis=0)))
            products = yield partial(points.sum_products, space=space, probes=probes)
            axes = np.linalg.svd(products / np.linalg.norm(probes, axis=0), full_matrices=False)[0]
    n_components = int(np.clip(n_rows / 10, COMPONENTS // 5, COMPONENTS))
    projection = np.ascontiguousarray(axes[:, :n_components], np.float32)
    return replace(view, space=replace(space, projection=projection))
