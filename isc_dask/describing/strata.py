"""Add histograms whose bins differ, without blurring them.

Moving counts into each fit's new bins would spread them a little further with every batch. So the
sum keeps the edges of both, and when those are too many, drops the ones that say least.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from isc_dask.model.bins import Bins
from isc_dask.model.summary import Strata
from isc_dask.search.trees.pieces import FEWEST_ROWS

MOST_EDGES = 512  # in a column, unless the model's own bins need more


@dataclass(frozen=True)
class Column:
    """`below[i, j]` rows of set `i` lie under `edges[j]`, and `missing[i]` have no value.

    Rows are spread evenly between edges. Two edges with no number between them hold one value.
    """

    edges: np.ndarray
    below: np.ndarray
    missing: np.ndarray

    @classmethod
    def of(cls, edges: np.ndarray, counts: np.ndarray) -> "Column":
        below = np.zeros((len(counts), len(edges)))
        np.cumsum(counts[:, : len(edges) - 1], axis=1, dtype=np.float64, out=below[:, 1:])
        distinct = np.r_[True, edges[1:] > np.maximum.accumulate(edges[:-1])]
        return cls(edges[distinct], below[:, distinct], counts[:, -1].astype(np.float64))

    @classmethod
    def in_bins(cls, bins: Bins, column: int, counts: np.ndarray) -> "Column":
        """The last of `counts` is that of all rows."""
        n = bins.n_bins[column]
        lows, highs = bins.edges[column, :n].copy(), bins.edges[column, 1 : n + 1].copy()
        widths, rows = highs - lows, counts[-1, :n]
        lows[0], highs[-1] = lows[0] - widths[1], highs[-1] + widths[-2]
        # In the tail of a continuous column, a bin has one value only because few were sampled.
        single = bins.single[column, :n]
        points = bins.spikes[column, :n] | (single & (2 * rows[single].sum() > rows.sum()))
        values = bins.means[column, :n]
        values = np.where(np.abs(values) > 1e-9 * widths, values, 0)  # a mean's rounding error
        lows[points], highs[points] = values[points], np.nextafter(values[points], np.inf)
        spaced = np.zeros((len(counts), 2 * n))
        spaced[:, ::2], spaced[:, -1] = counts[:, :n], counts[:, -1]
        return cls.of(np.column_stack([lows, highs]).ravel(), spaced)

    def under(self, values: np.ndarray) -> np.ndarray:
        values = values.clip(self.edges[0], self.edges[-1])
        at = self.edges[1:-1].searchsorted(values, "right")
        shares = (values - self.edges[at]) / np.diff(self.edges)[at]
        return self.below[:, at] * (1 - shares) + self.below[:, at + 1] * shares

    def quantiles(self, one: int, shares: np.ndarray) -> np.ndarray:
        below = self.below[one]
        at = below[1:-1].searchsorted(ranks := shares * below[-1], "right")
        low, high = self.edges[at], self.edges[at + 1]
        steps = (ranks - below[at]) / np.maximum(below[at + 1] - below[at], 1e-300)
        return np.where(high > np.nextafter(low, np.inf), low + steps * (high - low), low)

    def in_codes(self, bins: Bins, column: int) -> np.ndarray:
        """(sets, codes): the rows in these bins."""
        counts, n = np.zeros((len(self.below), bins.missing + 1)), bins.n_bins[column]
        counts[:, :n] = np.diff(self.under(np.r_[-np.inf, bins.edges[column, 1:n], np.inf]))
        counts[:, -1] = self.missing
        return counts.clip(min=0)

    def within(self, most: int) -> "Column":
        """With at most so many edges. Those whose loss is least by Hellinger's distance go."""
        edges, below = self.edges, self.below
        while (excess := len(edges) - most) > 0:
            rows = np.diff(below).clip(min=0)
            left, right = rows[:, :-1], rows[:, 1:]
            both, share = left + right, np.diff(edges[:-1]) / (edges[2:] - edges[:-2])
            alike = np.sqrt(both) * (np.sqrt(left * share) + np.sqrt(right * (1 - share)))
            ranks = (both - alike).sum(axis=0).argsort(kind="stable").argsort()
            beside = np.pad(ranks, 1, constant_values=len(ranks))
            dropped = (ranks < excess) & (ranks < beside[:-2]) & (ranks < beside[2:])
            kept = ~np.pad(dropped, 1)
            edges, below = edges[kept], below[:, kept]
        return Column(edges, below, self.missing)


def columns_of(strata: Strata, bins: Bins) -> Iterator[Column]:
    """Each column's sets: the strata, scaled from their sample to the table, and then all rows."""
    scale = strata.totals[0].sum() / max(strata.counts[:, 0].sum(dtype=np.float64), 1)
    for column, totals in enumerate(strata.totals):
        counts = np.vstack([strata.counts[:, column] * scale, totals])
        if strata.edges is None:
            yield Column.in_bins(bins, column, counts)
        else:
            yield Column.of(strata.edges[column], counts)


def added(keys: np.ndarray, columns: list[Column], batch: Strata, bins: Bins) -> Strata:
    """The earlier strata with these `keys` and `columns`, plus a batch in `bins`."""
    everyone, sums = np.union1d(keys, batch.keys), []
    places = [np.append(everyone.searchsorted(own), -1) for own in (keys, batch.keys)]
    for old, new in zip(columns, columns_of(batch, bins), strict=True):
        edges = np.union1d(old.edges, new.edges)
        below, missing = np.zeros((len(everyone) + 1, len(edges))), np.zeros(len(everyone) + 1)
        for part, own in zip((old, new), places, strict=True):
            below[own] += part.under(edges)
            missing[own] += part.missing
        sums.append(Column(edges, below, missing).within(max(MOST_EDGES, len(new.edges))))
    width = max(len(column.edges) for column in sums)
    counts, totals = np.zeros((len(everyone), len(sums), width), np.float32), []
    for at, column in enumerate(sums):
        rows = np.zeros((len(everyone) + 1, width))
        rows[:, : len(column.edges) - 1], rows[:, -1] = np.diff(column.below), column.missing
        counts[:, at] = rows[:-1].clip(min=0)
        totals.append(rows[-1].clip(min=0))
    padded = [np.pad(column.edges, (0, width - len(column.edges)), "edge") for column in sums]
    return Strata(everyone, counts, np.array(totals), np.array(padded))


def hosts(counts: np.ndarray, leaving: np.ndarray) -> np.ndarray:
    """For each of these histograms, itself, or the most alike that stays if it is `leaving`."""
    chosen, staying = np.arange(len(counts)), np.flatnonzero(~leaving)
    if leaving.any() and len(staying):
        shares = counts.cumsum(axis=2, dtype=np.float32)
        shares /= np.maximum(shares[..., -1:], 1e-9)
        for one in np.flatnonzero(leaving):
            chosen[one] = staying[np.abs(shares[staying] - shares[one]).sum(axis=(1, 2)).argmin()]
    return chosen


def too_few(sizes: np.ndarray) -> np.ndarray:
    """Which sets would give their rows away. The largest is all that the others can hide in."""
    return (sizes < FEWEST_ROWS - 0.5) & (np.arange(len(sizes)) != sizes.argmax())


def gathered(counts: np.ndarray, into: np.ndarray, n_sets: int) -> np.ndarray:
    """Histograms summed by the set that each goes `into`."""
    sums = np.zeros((n_sets, *counts.shape[1:]), counts.dtype)
    for one, own in zip(into, counts, strict=True):
        sums[one] += own
    return sums
