"""Fit a region's windows, and judge them against the whole table's histograms."""

from collections.abc import Iterator, Sequence
from functools import cache, cached_property
from statistics import NormalDist

import numpy as np

from isc_dask.kernels import bell
from isc_dask.kernels.bell import CORE, CORE_MASS, ENRICHED
from isc_dask.kernels.scan import excess_z
from isc_dask.model.bins import Bins
from isc_dask.model.region import Window

WHOLE = 0.75  # a window with this share of a region describes it; a smaller one divides it
MOST_OTHERS = 0.6  # a window that holds most of the other rows too tells nothing apart
NARROW = 0.15  # unless it covers no more than this share of the column's span
LOST = 0.002  # the share of a bell-shaped cluster that its box may leave out


@cache
def reach(n_columns: int) -> float:
    """Half the width of a box's windows, in deviations: ε grows with the level."""
    return -NormalDist().inv_cdf(LOST / 2 / n_columns)


class Marginals:
    """The whole table's histograms, against which a region's windows are judged."""

    def __init__(self, bins: Bins, histograms: np.ndarray) -> None:
        self.bins = bins
        self.n_rows = int(histograms[0].sum())
        self.counts = bins.level_spikes(histograms)
        self.running = np.zeros(histograms.shape)
        self.counts.cumsum(axis=1, out=self.running[:, 1:])
        self._arrays = bins.edges, bins.means, bins.n_bins, self.running

    @cached_property
    def spans(self) -> np.ndarray:
        """The width of each column's central 90%."""
        total = self.running[:, -1:]
        ends = [(self.running < share * total).sum(axis=1, keepdims=True) for share in (0.05, 0.95)]
        low, high = (np.take_along_axis(self.bins.edges, end, axis=1)[:, 0] for end in ends)
        return high - low

    def is_narrow(self, window: Window) -> bool:
        """Whether a window leaves out most other rows or, as clusters share bumps, most values."""
        return (
            window.share < MOST_OTHERS or 2 * CORE * window.sd < NARROW * self.spans[window.column]
        )

    def bins_around(self, window: Window, n_deviations: float) -> tuple[int, int]:
        bins, column = self.bins, window.column
        means = bins.means[column, : bins.n_bins[column]]
        return bell.bins_around(bins.edges[column], means, window.mean, n_deviations * window.sd)

    def enrichment(
        self, counts: np.ndarray, column: int, start: int, stop: int, factor: float = ENRICHED
    ) -> float:
        """The z for a region's rows crowding these bins `factor` times as much as the others do."""
        running = bell.running_total(counts.astype(np.float32, copy=False))
        return bell.enrichment(running, self.running[column], start, stop, factor)

    def by_chance(self, box: np.ndarray, n_own: float) -> float:
        """The rows that independent columns would put in a box, beside `n_own` of its own."""
        columns, low, high = box.T
        within = self.running[columns, high + 1] - self.running[columns, low] - n_own
        others = self.n_rows - n_own
        return float(others * np.prod(np.clip(within / max(others, 1), 0, 1)))

    def concentrations(self, counts: np.ndarray, usable: np.ndarray) -> np.ndarray:
        """(columns, [z, start, stop]) of the bins into which WHOLE of a region crowds, if any."""
        found = np.zeros((len(counts), 3))
        bell.find_concentrations(counts, self.running, usable, WHOLE, found)
        return found

    def fit_windows(
        self, counts: np.ndarray, runs: np.ndarray, level: int
    ) -> list[tuple[Window, float, float]]:
        """For a box of this level, the window around the bell in each (column, start, stop).
        With each come the rows in its core, and those in its column.
        """
        runs = np.ascontiguousarray(runs, np.int64)
        fits = bell.place_windows(counts, *self._arrays, runs, reach(level)).tolist()
        own = zip(runs[:, 0].tolist(), fits, strict=True)
        return [
            (Window(column, int(low), int(high), mean, sd, share), in_core, size)
            for column, (low, high, mean, sd, share, in_core, size) in own
        ]

    def retune(
        self, windows: Sequence[Window], counts: np.ndarray
    ) -> Iterator[tuple[Window, float, float]]:
        """Each window refitted, the share of its rows in the bell, and the z it stands out with."""
        if not windows:
            return
        old = np.array([window[:5] for window in windows], np.float64)
        fits = bell.retune_windows(counts, *self._arrays, old, reach(len(windows))).tolist()
        flanks = 2 * (bell.SURROUNDINGS - bell.FOOT)
        for window, fit in zip(windows, fits, strict=True):
            low, high, mean, sd, share, in_bell, enrichment, mass, level = fit
            z = excess_z(CORE_MASS * mass + 2 * CORE * level, 2 * CORE, level * flanks, flanks)
            new = Window(window.column, int(low), int(high), mean, sd, share)
            yield new, in_bell, min(z, enrichment) if len(windows) > 1 else z

    def fixed_window(self, column: int, low: int, high: int) -> Window:
        start, stop = self.bins.edges[column, low], self.bins.edges[column, high + 1]
        running = self.running[column]
        share = (running[high + 1] - running[low] + 1) / (running[-1] + 1)
        return Window(column, low, high, (start + stop) / 2, (stop - start) / 12**0.5, share, True)
