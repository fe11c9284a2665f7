"""Replay a summary as if the rows of earlier batches were still at a site."""

from dataclasses import dataclass

import numpy as np

from isc_dask.model.bins import Bins
from isc_dask.model.summary import Summary


@dataclass(frozen=True)
class Past:
    """Earlier batches: their summary, and the histograms of all of their rows."""

    summary: Summary
    bins: Bins
    histograms: np.ndarray

    @property
    def n_rows(self) -> int:
        return int(self.histograms[0].sum())

    def replay(self, rate: float) -> np.ndarray:
        """Made-up rows, `rate` as many as there were, with each label's histograms and bells."""
        rng, by_label = np.random.default_rng(self.n_rows), self.summary.histograms
        sizes = by_label[:, 0].sum(axis=1)
        wanted = np.diff(
            np.rint(np.r_[0, sizes.cumsum()] * (rate * self.n_rows / max(sizes.sum(), 1)))
        )
        blocks = [np.zeros((0, self.bins.n_columns))]
        for label in np.flatnonzero(wanted):
            scores = rng.random((int(wanted[label]), self.bins.n_columns))
            cells = np.flatnonzero(self.summary.labels == label)
            if len(cells):
                scores[:, self.summary.columns] = self._draw_bells(cells, len(scores), rng)
            columns = enumerate(by_label[label])
            blocks.append(
                np.column_stack([self._match(scores[:, c], h, c, rng) for c, h in columns])
            )
        return np.concatenate(blocks)

    def _draw_bells(self, cells: np.ndarray, n_rows: int, rng: np.random.Generator) -> np.ndarray:
        sizes = self.summary.sizes[cells]
        counts = np.diff(np.rint(np.r_[0, sizes.cumsum()] * n_rows / sizes.sum())).astype(int)
        points = []
        for cell, n in zip(cells, counts, strict=True):
            variances, axes = np.linalg.eigh(self.summary.covariances[cell])
            scores = rng.normal(size=(n, len(axes)))
            if n > len(axes):  # give the draws exactly the cell's mean and covariance
                scores = np.linalg.qr(scores - scores.mean(axis=0))[0] * np.sqrt(n)
            points.append(self.summary.means[cell] + scores * np.sqrt(variances.clip(0)) @ axes.T)
        return np.concatenate(points)

    def _match(
        self, scores: np.ndarray, histogram: np.ndarray, column: int, rng: np.random.Generator
    ) -> np.ndarray:
        """Evenly spaced quantiles of the histogram, in the order of the scores.

        Even spacing adds no noise of its own, however many batches follow.
        """
        running = np.r_[0, histogram[:-1].cumsum()]
        n_present = round(len(scores) * running[-1] / histogram.sum())
        present = rng.permutation(len(scores))[:n_present]
        ranks = (np.arange(n_present) + rng.random()) * running[-1] / max(n_present, 1)
        codes = running.searchsorted(ranks, "right") - 1
        spread = np.interp(ranks, running, self.bins.edges[column])
        values = np.full(len(scores), np.nan)
        values[present[scores[present].argsort()]] = np.where(
            self.bins.single[column, codes], self.bins.means[column, codes], spread
        )
        return values

    def rebin(self, bins: Bins) -> np.ndarray:
        """The histograms of all past rows in new bins."""
        histograms = np.zeros((bins.n_columns, bins.missing + 1), np.int64)
        histograms[:, -1] = self.histograms[:, -1]
        for column, (counts, edges) in enumerate(
            zip(self.histograms, self.bins.edges, strict=True)
        ):
            # A single value or an open bin moves as one point; any other bin is spread evenly.
            points = self.bins.single[column] | (self.bins.widths[column] == 0)
            inner = bins.edges[column, 1 : bins.n_bins[column]]
            below = np.interp(inner, edges, np.r_[0, (counts[:-1] * ~points).cumsum()])
            at = self.bins.means[column].searchsorted(inner)
            below += np.r_[0, (counts[:-1] * points).cumsum()][at]
            histograms[column, : len(inner) + 1] = np.diff(
                np.rint(np.r_[0, below, counts[:-1].sum()])
            )
        return histograms
