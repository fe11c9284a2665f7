"""Cells: the moments of small sets of rows, which keep how columns depend on one another."""

from dataclasses import dataclass, fields, replace
from functools import cached_property

import numpy as np
import scipy
from scipy.special import ndtri

from isc_dask.kernels.connect import groups_of
from isc_dask.model.bins import Bins
from isc_dask.model.summary import Cells
from isc_dask.search.trees.pieces import FEWEST_ROWS
from isc_dask.summaries.points import on_grid

MOST_CELLS, MOST_MOMENTS = 2048, 2**18  # in one view, and those times their columns
FEWEST_CELLS = 64  # are allowed however many the columns
WHOLE_COLUMNS = 256  # keep all their products, whose number grows with the square of this
FACTORS = 64  # stand in for the products of more columns
FAR = 20.0  # deviations beyond a column's ends, to which its scores go on in a straight line


class Scale:
    """Each column's normal scores, in which any one bell is a Gaussian."""

    def __init__(self, bins: Bins, histograms: np.ndarray) -> None:
        counts = histograms[:, :-1]
        total = np.maximum(counts.sum(axis=1, keepdims=True), 1)
        shares = ((counts.cumsum(axis=1) - counts / 2) / total).clip(0.25 / total, 1 - 0.25 / total)
        self.bins, self.held = bins, (counts > 0) & bins.closed
        self.by_code = np.pad(on_grid(ndtri(shares)), ((0, 0), (0, 1)), constant_values=np.nan)

    def _knots(self, column: int) -> tuple[np.ndarray, np.ndarray]:
        """Values and their scores, both rising, with one more far beyond either end."""
        held = self.held[column].nonzero()[0]
        held = held if len(held) else np.zeros(1, int)
        scores = self.by_code[column].take(held)
        firsts = held[np.concatenate([[True], scores[1:] > scores[:-1]])]
        codes = np.concatenate([firsts[:1], firsts, firsts[-1:]])
        values, scores = self.bins.means[column, codes], self.by_code[column, codes].astype(float)
        slope = (values[-1] - values[0]) / (scores[-1] - scores[0]) if len(firsts) > 1 else 1.0
        for end, far in (0, -FAR), (-1, FAR):
            values[end], scores[end] = values[end] + far * slope, scores[end] + far
        return values, scores

    def scores(self, values: np.ndarray, columns: np.ndarray) -> np.ndarray:
        each = (np.interp(values[..., at], *self._knots(c)) for at, c in enumerate(columns))
        return np.stack(list(each), axis=-1)

    def values(self, scores: np.ndarray, columns: np.ndarray) -> np.ndarray:
        each = (np.interp(scores[..., at], *self._knots(c)[::-1]) for at, c in enumerate(columns))
        return np.stack(list(each), axis=-1)


@dataclass(frozen=True)
class Moments:
    """Cells in normal scores. `sizes` is in the table's rows, and `rows` in those sampled.

    `present` is the sampled rows with a value in each column. `within.T @ within` is the summed
    products of the rows' offsets from their cells' means.
    """

    keys: np.ndarray
    sizes: np.ndarray
    rows: np.ndarray
    present: np.ndarray
    means: np.ndarray
    variances: np.ndarray
    within: np.ndarray

    @classmethod
    def of_sums(
        cls,
        keys: np.ndarray,
        rows: np.ndarray,
        sums: np.ndarray,
        products: np.ndarray | None = None,
    ) -> "Moments":
        """`sums` is ([count, sum, sum of squares], cells, columns). `products` counts a missing
        value as 0, and is multiplied by the `probes`.
        """
        present, totals, squares = sums
        means = totals / np.maximum(present, 1e-9)
        variances = (squares / np.maximum(present, 1e-9) - means**2).clip(min=0)
        within = np.zeros((0, means.shape[1]))
        if products is not None and len(rows):
            axes, shares = probes(means.shape[1]), np.maximum(present.sum(axis=0), 1) / rows.sum()
            products = products - totals.T / rows @ (totals @ axes)
            scatters, turns = np.linalg.eigh(axes.T @ products)  # Nyström's approximation
            kept = scatters > 1e-9 * max(scatters[-1], 1)
            within = (products @ turns[:, kept] / np.sqrt(scatters[kept])).T / shares
        return cls(keys, rows.astype(float), rows, present, means, variances, within)

    @classmethod
    def of_histograms(cls, keys: np.ndarray, counts: np.ndarray, scores: np.ndarray) -> "Moments":
        """One cell for each stratum, whose columns are then independent."""
        sums = [np.einsum("scb,cb->sc", counts[..., :-1], scores[:, :-1] ** n) for n in range(3)]
        return cls.of_sums(keys, counts[:, 0].sum(axis=1), np.array(sums, float))

    @classmethod
    def of_cells(cls, cells: Cells, scale: Scale) -> "Moments":
        low, high = np.nan_to_num(scale.scores(cells.ranges, cells.columns))
        rows = np.maximum(cells.sizes, FEWEST_ROWS)
        present = rows[:, None] * ~np.isnan(cells.ranges[0])
        spreads = (low + high) / 2, ((high - low) / 2) ** 2
        moments = cls(cells.keys, cells.sizes, rows, present, *spreads, cells.loadings)
        return replace(moments, within=cells.loadings * moments._norms)

    def cells(self, view: np.ndarray, columns: np.ndarray, scale: Scale) -> Cells:
        known = replace(self, present=self.present * (self.present >= FEWEST_ROWS))
        spreads = np.where(known.present > 0, np.sqrt(self.variances), np.nan)
        ranges = scale.values(np.array([self.means - spreads, self.means + spreads]), columns)
        ranges[:, known.present == 0] = np.nan
        loadings = self.within / known._norms
        if len(loadings) > (most := probes(len(columns)).shape[1]):
            _, lengths, axes = np.linalg.svd(loadings, full_matrices=False)
            loadings = lengths[:most, None] * axes[:most]
        return Cells(view, columns, self.keys, self.sizes, ranges, loadings.astype(np.float32))

    @cached_property
    def _norms(self) -> np.ndarray:
        return np.sqrt(self.sizes @ self.filled[1] + 1e-9)

    @cached_property
    def filled(self) -> tuple[np.ndarray, np.ndarray]:
        """The means and variances, with the stratum's where a cell has none."""
        if self.present.all():
            return self.means, self.variances
        strata = np.unique(self.keys, return_inverse=True)[1]
        whole = self.merged(strata)
        return (
            np.where(self.present > 0, self.means, whole.means[strata]),
            np.where(self.present > 0, self.variances, whole.variances[strata]),
        )

    def __add__(self, other: "Moments") -> "Moments":
        pairs = ((getattr(self, one.name), getattr(other, one.name)) for one in fields(self))
        return Moments(*map(np.concatenate, pairs))

    def merged(self, into: np.ndarray) -> "Moments":
        """Cell `i` becomes part of cell `into[i]`."""
        adding = scipy.sparse.csr_array((np.ones(len(into)), (into, np.arange(len(into)))))
        weights = self.present * (self.sizes / self.rows)[:, None]
        total = np.maximum(adding @ weights, 1e-300)
        means = adding @ (weights * self.means) / total
        offsets = (self.means - means[into]) * (self.present > 0)
        variances = adding @ (weights * (self.variances + offsets**2)) / total
        keys, moved = np.zeros(len(means), np.int64), np.bincount(into)[into] > 1
        keys[into] = self.keys
        sizes, rows, present = (adding @ one for one in (self.sizes, self.rows, self.present))
        within = np.r_[self.within, offsets[moved] * np.sqrt(self.sizes[moved, None])]
        return Moments(keys, sizes, rows, present, means, variances, within)


def probes(n_columns: int) -> np.ndarray:
    """Whole-numbered axes along which products are summed: the columns themselves, if few."""
    if n_columns <= WHOLE_COLUMNS:
        return np.eye(n_columns)
    return np.random.default_rng(0).choice([-1.0, 1.0], (n_columns, FACTORS))


def in_columns(moments: Moments, own: np.ndarray, wanted: np.ndarray, whole: Moments) -> Moments:
    """Cells of their `own` columns in the `wanted` ones; `whole` has each stratum in those."""
    strata = whole.keys.searchsorted(moments.keys)
    _, old, new = np.intersect1d(own, wanted, return_indices=True)
    present = moments.rows[:, None] * (whole.present[strata] >= FEWEST_ROWS - 0.5)
    means, variances = whole.means[strata], whole.variances[strata]
    present[:, new], means[:, new] = moments.present[:, old], moments.means[:, old]
    within = np.zeros((len(moments.within), len(wanted)))
    variances[:, new], within[:, new] = moments.variances[:, old], moments.within[:, old]
    return replace(moments, present=present, means=means, variances=variances, within=within)


def _partners(moments: Moments, view: np.ndarray, seeking: np.ndarray) -> tuple[np.ndarray, ...]:
    """For each `seeking` cell, the one of its stratum that adds least scatter, and how much."""
    partners, costs = np.arange(len(seeking)), np.full(len(seeking), np.inf)
    inverses, means = (1 / moments.sizes).astype(np.float32), moments.filled[0][:, view]
    for key in np.unique(moments.keys[seeking]):
        own = np.flatnonzero(moments.keys == key)
        points = (means[own] - means[own].mean(axis=0)).astype(np.float32)
        norms, some = (points**2).sum(axis=1), np.flatnonzero(seeking[own])
        added = points[some] @ (-2 * points.T)
        added += norms
        added += norms[some, None]
        added /= inverses[own[some], None] + inverses[own]
        added[np.arange(len(some)), some] = np.inf
        best = added.argmin(axis=1)
        partners[own[some]], costs[own[some]] = own[best], added[np.arange(len(some)), best]
    return partners, costs


def bounded(moments: Moments, view: np.ndarray, least_rows: float) -> Moments:
    """Merge by Ward's rule in the `view`: cells of too few rows, then any over the budget."""
    while True:
        partners, costs = _partners(moments, view, moments.rows < least_rows)
        if not len(thin := np.flatnonzero(np.isfinite(costs))):
            break
        moments = moments.merged(groups_of(np.c_[thin, partners[thin]], len(costs)))
    most = np.clip(MOST_MOMENTS // moments.means.shape[1], FEWEST_CELLS, MOST_CELLS)
    most += len(np.unique(moments.keys))
    while (excess := len(moments.keys) - most) > 0:
        partners, costs = _partners(moments, view, np.ones(len(moments.keys), bool))
        pairs, taken = [], set[int]()
        for one in costs.argsort(kind="stable")[: min(3 * excess, len(costs) // 2)].tolist():
            if np.isfinite(costs[one]) and taken.isdisjoint(pair := (one, int(partners[one]))):
                pairs.append(pair)
                taken.update(pair)
        moments = moments.merged(groups_of(np.array(pairs[:excess]), len(costs)))
    return moments
