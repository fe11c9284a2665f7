"""The fine bins that all sites share."""

from dataclasses import dataclass, fields
from functools import cached_property
from typing import Any

import numpy as np


@dataclass(frozen=True, eq=False)
class Bins:
    """Bin `b` of column `j` holds the values from `edges[j, b]` up to, not at, `edges[j, b + 1]`.

    Bins 0 and `n_bins[j] - 1` are open-ended and, like the padding after them, have no width.
    `means` is the typical value in each bin. `single` marks bins in which one value was seen, and
    `spikes` those where it is heaped. Histograms have one more slot, for missing values.
    """

    edges: np.ndarray
    means: np.ndarray
    single: np.ndarray
    spikes: np.ndarray
    n_bins: np.ndarray

    @property
    def n_columns(self) -> int:
        return len(self.edges)

    @property
    def missing(self) -> int:
        """The code of a missing value."""
        return int(self.means.shape[1])

    @property
    def code_type(self) -> np.dtype:
        """One byte, unless a user's ε calls for finer bins."""
        return np.min_scalar_type(self.missing)

    @cached_property
    def widths(self) -> np.ndarray:
        return np.diff(self.edges, axis=1)

    @cached_property
    def closed(self) -> np.ndarray:
        return self.widths > 0

    @cached_property
    def _spike_places(self) -> tuple[np.ndarray, ...]:
        return np.nonzero(self.spikes)

    @cached_property
    def _wholes(self) -> np.ndarray:
        """1 for a bin of one whole number, and -1 for any other."""
        return np.where(self.single & (np.abs(self.means - np.rint(self.means)) <= 1e-6), 1.0, -1.0)

    @cached_property
    def filled(self) -> np.ndarray:
        """Which bins have values all over their width."""
        return ~self.single & self.closed

    def signatures(self, histograms: np.ndarray | None = None) -> np.ndarray:
        """A number for each column that follows its values, and neither its place nor its units."""
        span = np.maximum(self.edges[:, -1:] - self.edges[:, :1], 1e-300)
        numbers = np.sin(1e3 * self.widths / span).sum(axis=1).round(6)
        if histograms is None:
            return numbers
        return numbers + np.sin(histograms + np.arange(histograms.shape[1])).sum(axis=1)

    def code(self, column: int, value: float) -> int:
        return int(self.edges[column, 1 : self.n_bins[column]].searchsorted(value, "right"))

    def are_whole(self, column: int, histogram: np.ndarray) -> bool:
        """Whether most of these rows are in bins of one whole number each."""
        return bool(histogram[:-1] @ self._wholes[column] > 0)

    def level_spikes(self, histograms: np.ndarray) -> np.ndarray:
        """Counts fit for judging density: spikes at their neighbours' level, open bins empty."""
        counts = np.multiply(histograms[..., :-1], self.closed, dtype=np.float32)
        columns, codes = self._spike_places
        if len(codes):
            counts[..., columns, codes] = 0
            beside = self.widths[columns, codes - 1] + self.widths[columns, codes + 1]
            rows = counts[..., columns, codes - 1] + counts[..., columns, codes + 1]
            own = self.widths[columns, codes]
            share = own / np.maximum(beside, own + 1e-300)
            counts[..., columns, codes] = rows * share
        return counts

    def quantiles(self, histograms: np.ndarray, shares: list[float]) -> np.ndarray:
        """Codes of the bins that hold these quantiles, with shape (..., len(shares))."""
        running = histograms[..., :-1].cumsum(axis=-1)
        total = running[..., -1:]
        codes = [(running < np.maximum(share * total, 1e-9)).sum(axis=-1) for share in shares]
        return np.minimum(np.stack(codes, axis=-1), self.missing - 1)

    def values_at(self, columns: Any, histograms: np.ndarray, shares: list[float]) -> np.ndarray:
        """(columns, shares): the quantiles of these columns' histograms, as values."""
        return np.take_along_axis(self.means[columns], self.quantiles(histograms, shares), axis=1)

    def only(self, columns: Any) -> "Bins":
        return Bins(*(getattr(self, field.name)[columns] for field in fields(self)))
