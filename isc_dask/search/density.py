"""Density in one column: bumps on a plateau, valleys, and DBSCAN with a user's ε and μ."""

import math
from functools import cache, cached_property, lru_cache
from statistics import NormalDist

import numpy as np

from isc_dask.kernels import bell, scan
from isc_dask.kernels.bell import CORE, CORE_MASS, ENRICHED
from isc_dask.model.bins import Bins
from isc_dask.model.region import Window

FALSE_ALARMS = 0.01  # the chance that a test, over all that it tries, fires on noise
N_WINDOWS = 500  # about this many different windows can be told apart in one column
VALLEY_DEPTH = 0.7  # two equal bells have a valley this deep when they are 3 deviations apart
MOST_OTHERS = 0.6  # a window that holds most of the other rows too tells nothing apart
NARROW = 0.15  # unless it covers no more than this share of the column's span
REMEMBERED_COLUMNS = 8192  # a column's windows take 70 kB
LOST = 0.002  # the share of a bell-shaped cluster that its box may leave out


@cache
def strict_z(n_tests: float) -> float:
    """The z that noise passes with chance FALSE_ALARMS in this many tries."""
    return -NormalDist().inv_cdf(FALSE_ALARMS / max(n_tests, 1))


def valley_z(n_columns: int) -> float:
    """`strict_z` for a valley, which chooses both of its peaks as well as its own window."""
    return strict_z(N_WINDOWS**3 * n_columns)


@cache
def reach(n_columns: int) -> float:
    """Half the width of a box's windows, in deviations: ε grows with the level."""
    return -NormalDist().inv_cdf(LOST / 2 / n_columns)


@lru_cache(maxsize=1)
def _flanked(bins: Bins) -> dict[int, tuple[np.ndarray, np.ndarray]]:
    """The windows of the columns that have been scanned, for the latest bins."""
    return {}


def forget_windows() -> None:
    _flanked.cache_clear()


def find_bumps(counts: np.ndarray, bins: Bins, least_z: float, wanted: int = 1) -> np.ndarray:
    """(regions, columns, wanted, [z, start, stop, rows, rows of the plateau]); z is 0 for none."""
    found, known = np.zeros((*counts.shape[:2], wanted, 5)), _flanked(bins)
    for column in range(bins.n_columns):
        windows = known.get(column) or scan.flank_windows(bins.edges[column], bins.n_bins[column])
        if column < REMEMBERED_COLUMNS:
            known[column] = windows
        scan.find_bumps(counts, column, *windows, least_z, found)
    return found


def find_valleys(
    counts: np.ndarray, edges: np.ndarray, n_bins: np.ndarray, depth: float = VALLEY_DEPTH
) -> np.ndarray:
    """(histograms, [z, start, stop, depth]); z is 0 for none."""
    found = np.zeros((len(counts), 4))
    scan.find_valleys(np.ascontiguousarray(counts, np.float32), edges, n_bins, depth, found)
    return found


class Marginals:
    """The whole table's histograms, against which a region's windows are judged."""

    def __init__(self, bins: Bins, histograms: np.ndarray) -> None:
        self.bins = bins
        self.n_rows = int(histograms[0].sum())
        self.counts = bins.level_spikes(histograms)
        self.running = np.zeros(histograms.shape)
        self.counts.cumsum(axis=1, out=self.running[:, 1:])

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

    def _column(self, column: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        bins = self.bins
        return bins.edges[column], bins.means[column, : bins.n_bins[column]], self.running[column]

    def bins_around(self, window: Window, n_deviations: float) -> tuple[int, int]:
        edges, means, _ = self._column(window.column)
        return bell.bins_around(edges, means, window.mean, n_deviations * window.sd)

    def enrichment(
        self, counts: np.ndarray, column: int, start: int, stop: int, factor: float = ENRICHED
    ) -> float:
        """The z for a region's rows crowding these bins `factor` times as much as the others do.

        A bump that the other rows share is the column's own shape or an independent view.
        """
        (inside, present), table = bell.rows_in(counts, start, stop), self.running.item
        all_others = table(column, -1) - present
        others = min(
            factor * max(table(column, stop) - table(column, start) - inside, 0.0), all_others
        )
        # A share is binomial: the rows that are missing outside the bins are evidence too.
        z = scan.excess_z(inside, present, others, all_others)
        lacking = scan.excess_z(present - inside, present, all_others - others, all_others)
        return math.copysign(math.hypot(z, lacking), z)

    def by_chance(self, box: np.ndarray, n_own: float) -> float:
        """The rows that independent columns would put in a box, beside `n_own` of its own."""
        columns, low, high = box.T
        within = self.running[columns, high + 1] - self.running[columns, low] - n_own
        others = self.n_rows - n_own
        return float(others * np.prod(np.clip(within / max(others, 1), 0, 1)))

    def concentrations(
        self, counts: np.ndarray, share: float, usable: np.ndarray | bool = True
    ) -> list[tuple[int, int, int, float]]:
        """(column, start, stop, z) wherever this share of a region crowds into bins of its own."""
        found = np.zeros((len(counts), 3))
        scan.find_concentrations(counts, self.running, share, found)
        columns = np.flatnonzero(usable & (ENRICHED * found[:, 0] < share))
        runs = zip(columns.tolist(), found[columns, 1:].astype(int).tolist(), strict=True)
        return [
            (c, start, stop, self.enrichment(counts[c], c, start, stop))
            for c, (start, stop) in runs
        ]

    def fit_window(
        self, counts: np.ndarray, column: int, start: int, stop: int, level: int
    ) -> Window:
        """The window around the bell that a run of bins points to, in a box of `level` columns."""
        return Window(
            column, *bell.place_window(counts, *self._column(column), start, stop, reach(level))
        )

    def retune(self, old: Window, counts: np.ndarray, level: int) -> tuple[Window, float, float]:
        """The window refitted, the rows in its bell, and the z with which it stands out."""
        column = old.column
        *window, rows, mass, plateau = bell.retune_window(
            counts, *self._column(column), old.mean, old.sd, reach(level), level == 1
        )
        new, flanks = Window(column, *window), 2 * (bell.SURROUNDINGS - bell.FOOT)
        z = scan.excess_z(CORE_MASS * mass + 2 * CORE * plateau, 2 * CORE, plateau * flanks, flanks)
        if level > 1:
            low, high = self.bins_around(new, CORE)
            z = min(z, self.enrichment(counts, column, low, high + 1))
        return new, rows, z

    def fixed_window(self, column: int, low: int, high: int) -> Window:
        start, stop = self.bins.edges[column, low], self.bins.edges[column, high + 1]
        running = self.running[column]
        share = (running[high + 1] - running[low] + 1) / (running[-1] + 1)
        return Window(column, low, high, (start + stop) / 2, (stop - start) / 12**0.5, share, True)


def neighbours(histogram: np.ndarray, bins: Bins, column: int, eps: float) -> np.ndarray:
    """For each bin, the rows within ε of its typical value."""
    n = bins.n_bins[column]
    counts = histogram[:n].astype(np.float64)
    return scan.neighbour_counts(bins.means[column, :n], counts, eps * (1 + 1e-9))


def dense_threshold(histogram: np.ndarray, marginals: Marginals, column: int, eps: float) -> float:
    """An automatic μ for a given ε: clearly more rows than a typical ε-neighbourhood holds."""
    bins, table = marginals.bins, marginals.counts[column]
    total = max(table.sum(), 1.0)
    median = 0.0
    # Clusters in this column lower the table's median, but not that of a region outside them.
    for counts in (table, histogram[:-1]):
        near = neighbours(counts, bins, column, eps) / max(counts.sum(), 1.0)
        order = near.argsort()
        middle = counts[order].cumsum().searchsorted(counts.sum() / 2)
        median = max(median, near[order[min(middle, len(order) - 1)]])
    low, high = np.interp(
        (0.01 * total, 0.99 * total), marginals.running[column], bins.edges[column]
    )
    # A bell's median row sees 1.5 times the even share, and its peak 1.25 times that. The median
    # of a column that is mostly clusters is no background, so it is capped near the former.
    share = min(median, 1.6 * 2 * eps / max(high - low, 1e-300))
    typical = 1.3 * share * histogram[:-1].sum()
    least_z = strict_z(N_WINDOWS * bins.n_columns)
    return float(math.ceil(typical + least_z * math.sqrt(typical + 1) + 1))


def dbscan(
    histogram: np.ndarray, bins: Bins, column: int, eps: float, min_samples: float
) -> tuple[list[tuple[int, int]], int]:
    """DBSCAN's clusters as (lowest, highest) bins, and the number of core rows.

    A border value that two clusters reach goes to the lower one. A bin of several values is taken
    to be evenly filled, so that counts do not jump by whole bins.
    """
    n, radius = bins.n_bins[column], eps * (1 + 1e-9)
    counts, values, edges = histogram[:n], bins.means[column, :n], bins.edges[column, : n + 1]
    filled = ~bins.single[column, :n] & (bins.widths[column, :n] > 0)
    ends = np.interp([values - eps, values + eps], edges, np.r_[0, (counts * filled).cumsum()])
    near = neighbours(counts * ~filled, bins, column, eps) + (ends[1] - ends[0])
    occupied = np.flatnonzero(counts)
    cores = occupied[near[occupied] >= min_samples]
    if not len(cores):
        return [], 0
    lowest, highest = np.where(filled, [edges[:-1], edges[1:]], values)
    breaks = np.flatnonzero(lowest[cores[1:]] - highest[cores[:-1]] > radius)
    first = values[occupied].searchsorted(values[cores[np.r_[0, breaks + 1]]] - radius)
    last = values[occupied].searchsorted(values[cores[np.r_[breaks, -1]]] + radius, "right") - 1
    first[1:] = np.maximum(first[1:], last[:-1] + 1)
    runs = zip(occupied[first].tolist(), occupied[last].tolist(), strict=True)
    return list(runs), int(histogram[cores].sum())


def rows_between(counts: np.ndarray, edges: np.ndarray, places: np.ndarray) -> np.ndarray:
    """The rows from each place to the next, if they are spread evenly within bins."""
    running = np.zeros(len(edges))
    counts.cumsum(out=running[1:])
    below = np.interp(places, edges, running)
    return below[1:] - below[:-1]


def on_level_plateau(
    counts: np.ndarray, edges: np.ndarray, mean: float, sd: float, n_flanks: int = 3
) -> bool:
    """Whether the rows around a bell run on, about level, well past its sides.

    There are two flanks on either side, of which `n_flanks` must lie within the column's range.
    """
    steps = mean + sd * np.array([-9, -6, -3, 3, 6, 9])
    seen = (steps[:-1] >= edges[0]) & (steps[1:] <= edges[-1]) & (np.arange(5) != 2)
    flanks = rows_between(counts, edges, steps)[seen]
    if len(flanks) < n_flanks or flanks.sum() < 10 * n_flanks:
        return False
    # The nearer flank of a Cauchy tail, the heaviest in use, holds three times the further one.
    return bool(flanks.max() - 2 * flanks.min() < math.sqrt(flanks.sum()))


def find_band(counts: np.ndarray, least_z: float) -> tuple[int, float, float, float] | None:
    """In histograms of even bins, the best bump on a level plateau.

    Returns its histogram, centre, half width and the share of its rows above the plateau.
    """
    edges = np.arange(counts.shape[1] + 1.0)
    found = np.zeros((len(counts), 1, 1, 5))
    windows = scan.flank_windows(edges, counts.shape[1])
    scan.find_bumps(counts[:, None].copy(), 0, *windows, least_z, found)
    for which in np.argsort(-found[:, 0, 0, 0], kind="stable")[: np.count_nonzero(found[..., 0])]:
        _, start, stop, *_ = found[which, 0, 0]
        mean, sd, mass, plateau = bell.fit_bell(
            counts[which], edges, (start + stop) / 2, (stop - start) / (2 * CORE)
        )
        peak = mass / (sd * math.sqrt(2 * math.pi))
        if peak > 2 * plateau and on_level_plateau(counts[which], edges, mean, sd):
            half = sd * math.sqrt(2 * math.log(peak / plateau))  # where the plateau takes over
            return int(which), mean, half, mass / (mass + 2 * half * plateau)
    return None
