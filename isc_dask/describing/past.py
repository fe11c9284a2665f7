"""Present earlier batches to the search, as stand-in rows with their sums.

Stand-ins are never summarised, so their errors do not add up from batch to batch.
"""

from functools import cached_property

import numpy as np

from isc_dask.describing.cells import WHOLE_COLUMNS, Moments, Scale
from isc_dask.describing.strata import Column, columns_of
from isc_dask.model.bins import Bins
from isc_dask.model.fitted import Fitted
from isc_dask.model.summary import Cells


def _whole(amounts: np.ndarray, total: int) -> np.ndarray:
    """Whole numbers in these proportions, which add up to `total`."""
    running = np.r_[0, amounts.cumsum()]
    return np.diff(np.rint(running * (total / max(running[-1], 1e-300)))).astype(np.int64)


class _Bells:
    """One view's cells, each as a bell in normal scores."""

    def __init__(self, cells: Cells, scale: Scale) -> None:
        self.cells = cells
        self.means, variances = Moments.of_cells(cells, scale).filled
        self.spreads = np.sqrt(variances) + 1e-6  # ties must not fall in the order of the cells
        loadings = cells.loadings.astype(np.float64)
        if len(cells.columns) <= WHOLE_COLUMNS:
            # Cells differ in shape, so their correlation must be stronger than the pooled one.
            scaled = self.spreads / np.sqrt(cells.sizes @ self.spreads**2)
            correlations = loadings.T @ loadings / (scaled.T * cells.sizes @ scaled)
            np.fill_diagonal(correlations, 1)
            variances, axes = np.linalg.eigh(correlations.clip(-1, 1))
            loadings = axes * np.sqrt(variances.clip(min=0)) @ axes.T
        self.loadings = loadings / np.maximum(np.linalg.norm(loadings, axis=0), 1)

    def _offsets(self, n_rows: int, rng: np.random.Generator) -> np.ndarray:
        offsets = rng.normal(size=(n_rows, len(self.loadings))) @ self.loadings
        if len(self.loadings) < len(self.cells.columns):
            own = np.sqrt((1 - (self.loadings**2).sum(axis=0)).clip(min=0))
            offsets += own * rng.normal(size=offsets.shape)
        return offsets

    def draw(self, key: int, n_rows: int, rng: np.random.Generator) -> tuple[np.ndarray, ...]:
        """Points of a stratum, and the rows that each stands for.

        After the first `n_rows` comes one for each cell that had none, so that ranks count it.
        """
        own = np.flatnonzero(self.cells.keys == key)
        counts = _whole(self.cells.sizes[own], n_rows)
        n = np.maximum(counts, 1)
        cells, draws = np.repeat(np.arange(len(own)), n), self._offsets(n.sum(), rng)
        draws -= (np.add.reduceat(draws, n.cumsum() - n) / n[:, None] * (n > 1)[:, None])[cells]
        draws *= np.sqrt(n / np.maximum(n - 1, 1))[cells, None]
        order = np.argsort(counts[cells] == 0, kind="stable")
        cells = cells[order]
        points = self.means[own[cells]] + self.spreads[own[cells]] * draws[order]
        return points, (self.cells.sizes[own] / n)[cells]


def _ranks(points: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """(columns, points): the share of the weight that lies under each point."""
    order = np.ascontiguousarray(points.T).argsort(axis=1)
    ranks, sorted_weights = np.empty(order.shape), weights[order] / weights.sum()
    np.put_along_axis(ranks, order, sorted_weights.cumsum(axis=1) - sorted_weights / 2, axis=1)
    return ranks


def _paired(new: np.ndarray, old: np.ndarray) -> np.ndarray:
    """The `new` points (columns, rows) in the order of the `old` along their main axis."""
    offsets = new - new.mean(axis=1, keepdims=True)
    axis = np.linalg.svd(offsets, full_matrices=False)[0][:, 0]
    return new[:, (axis @ new).argsort()[(axis @ old).argsort().argsort()]]


class Past:
    """The batches that a model has seen."""

    def __init__(self, fitted: Fitted) -> None:
        self.fitted, self.n_rows, self.keys = fitted, fitted.n_rows, fitted.summary.strata.keys

    @cached_property
    def columns(self) -> list[Column]:
        return list(columns_of(self.fitted.summary.strata, self.fitted.bins))

    def _values(
        self, column: int, one: int, ranks: np.ndarray, rng: np.random.Generator
    ) -> np.ndarray:
        own = self.columns[column]
        values, missing = own.quantiles(one, ranks), own.missing[one]
        if n_missing := round(len(ranks) * missing / max(missing + own.below[one, -1], 1e-300)):
            # Evenly through the ranks, which leaves the histogram as it was.
            places = (np.arange(n_missing) + rng.random()) * len(ranks) / n_missing
            values[ranks.argsort()[places.astype(int)]] = np.nan
        return values

    def quantiles(self, rate: float) -> np.ndarray:
        """Each column's evenly spaced values, `rate` as many as there were. They are not rows."""
        rng, n = np.random.default_rng(0), round(rate * self.n_rows)
        ranks = (np.arange(n) + 0.5) / max(n, 1)
        return np.column_stack([self._values(c, -1, ranks, rng) for c in range(len(self.columns))])

    def replay(self, rate: float) -> np.ndarray:
        """Stand-ins, `rate` as many as there were rows. Cells rank them, and strata give values."""
        rng, fitted, first = np.random.default_rng(0), self.fitted, self.columns[0]
        scale = Scale(fitted.bins, fitted.histograms)
        views = [_Bells(cells, scale) for cells in fitted.summary.cells]
        counts = _whole((first.below[:, -1] + first.missing)[:-1], round(rate * self.n_rows))
        blocks = [np.zeros((0, len(self.columns)))]
        for one in np.flatnonzero(counts).tolist():
            n = counts[one]
            ranks = rng.permuted(np.tile((np.arange(n) + 0.5) / n, (len(self.columns), 1)), axis=1)
            for bells in views:
                cells = bells.cells
                if self.keys[one] not in cells.keys:
                    continue
                drawn = _ranks(*bells.draw(self.keys[one], n, rng))[:, :n]
                if bells is views[0]:
                    ranks[cells.columns] = drawn
                else:  # the first view's cells have only the outline of this one
                    own = drawn[cells.columns.searchsorted(cells.view)]
                    ranks[cells.view] = _paired(own, ranks[cells.view])
            values = [self._values(column, one, own, rng) for column, own in enumerate(ranks)]
            blocks.append(np.column_stack(values))
        return np.concatenate(blocks)

    def in_codes(self, bins: Bins, columns: np.ndarray) -> np.ndarray:
        """(strata, columns, codes): the strata in new bins."""
        return np.stack([self.columns[c].in_codes(bins, c)[:-1] for c in columns], axis=1)

    def rebin(self, bins: Bins) -> np.ndarray:
        """The histograms of all past rows in new bins."""
        counts = (own.in_codes(bins, column)[-1] for column, own in enumerate(self.columns))
        return np.array([_whole(own, self.n_rows) for own in counts])
