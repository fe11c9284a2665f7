"""RANK, and the account of each level: its dense regions, ε, μ, quality and jitter."""

import math
from collections.abc import Collection, Iterable, Iterator, Sequence
from functools import cache

import numpy as np

from isc_dask.describing.describe import ranges
from isc_dask.model.bins import Bins
from isc_dask.model.levels import DenseRegion, Level, Preference
from isc_dask.model.region import Region
from isc_dask.model.settings import Settings
from isc_dask.search.boxes.standing import NUDGE, jitter
from isc_dask.search.boxes.steering import steered_windows
from isc_dask.search.density import peaks
from isc_dask.search.density.dbscan import dbscan, neighbours
from isc_dask.search.density.marginals import WHOLE
from isc_dask.search.density.scope import Scope
from isc_dask.search.density.significance import valley_z
from isc_dask.summaries.boxes import count_chains
from isc_dask.summaries.rows import Rows

Measured = tuple[np.ndarray, DenseRegion]  # a box of (column, lowest code, highest code)
MOST_LEVELS = 64  # are listed; each repeats all before it, and a group may have thousands
FEWEST_LEVELS, MOST_REGIONS = 8, 4096  # so with very many clusters, fewer are listed


def _window_figures(edges: np.ndarray, histograms: np.ndarray, codes: np.ndarray) -> np.ndarray:
    """For each window: its half-width, its rows, those of the plateau under it, and its jitter.

    Each has its own row of `edges`, of `histograms`, and of the lowest and highest `codes`.
    """
    running = np.pad(histograms[:, :-1].cumsum(axis=1, dtype=float), ((0, 0), (1, 0)))
    (start, stop), (before, through) = (
        np.take_along_axis(one, codes + np.array([0, 1]), axis=1).T for one in (edges, running)
    )
    centre, half, size = (start + stop) / 2, (stop - start) / 2, through - before
    places = (centre + np.outer([-3, -NUDGE, -1, 1, NUDGE, 3], half)).clip(
        edges[:, 0], edges[:, -1]
    )
    below = np.array(list(map(np.interp, places.T, edges, running))).T
    rooms, beside = (one[[2, 5]] - one[[0, 3]] for one in (places, below))
    seen = rooms > half / 4
    flanks = np.where(seen, beside * 2 * half / np.where(seen, rooms, 1), 1)
    # The geometric mean, because on a steep slope the plain one lies above the window itself.
    mean = np.abs(flanks.prod(axis=0)) ** (1 / seen.sum(axis=0).clip(min=1))
    plateau = np.minimum(mean, size) * seen.any(axis=0)
    widening = (places[4] - places[1] - places[3] + places[2]) / np.maximum(2 * half, 1e-300)
    moved = jitter(below[3] - below[2], below[4] - below[1], plateau * widening)
    return np.column_stack([half, size, plateau, moved.clip(0, 1)])


def off_the_steps(eps: float, bins: Bins, column: int, histogram: np.ndarray) -> float:
    """Among whole numbers, an ε with the same neighbours that a small change leaves alone."""
    return math.floor(eps) + 0.5 if bins.are_whole(column, histogram) else eps


def _measure(
    boxes: Sequence[np.ndarray], histograms: np.ndarray, scope: Scope, names: Sequence[str]
) -> Iterator[DenseRegion]:
    """Regions, each from the histogram of its last column among the rows in its other windows."""
    bins, lasts = scope.bins, np.array([box[-1] for box in boxes])
    figures = _window_figures(bins.edges[lasts[:, 0]], histograms, lasts[:, 1:]).tolist()
    given, least_rows = cache(scope.settings.given), cache(scope.settings.least_rows)
    for box, histogram, (half, size, plateau, moved) in zip(
        boxes, histograms, figures, strict=True
    ):
        (column, low, high), level = box[-1].tolist(), len(box)
        rate = scope.rate if level > 1 else 1.0  # the first level is counted on all rows
        if given(level)[column]:
            eps, min_samples = scope.thresholds(histogram, level, column, rate)
        else:  # midway, in ratio, between the peak's and the plateau's neighbourhoods
            eps = off_the_steps(half / 3, bins, column, histogram)
            peak = float(neighbours(histogram, bins, column, eps)[low : high + 1].max())
            floor = min(max(plateau * eps / max(half, 1e-300), peak / 25), peak)
            min_samples = float(least_rows(level)[column]) * rate or math.sqrt(peak * floor)
        yield DenseRegion(
            dimensions=tuple(box[:, 0].tolist()),
            bounds=ranges(box, bins, names),
            size=round(size / rate),
            eps=float(eps),
            min_samples=float(max(round(min_samples / rate), 1)),
            quality=1 - plateau / max(size, 1.0),
            jitter=moved,
        )


def gather(level: int, regions: Iterable[DenseRegion], names: Sequence[str]) -> Level:
    regions = sorted(regions, key=lambda region: (-region.size, region.dimensions))
    weights = np.array([region.size for region in regions], float)
    weights /= max(weights.sum(), 1)
    largest = {names[region.dimensions[-1]]: region for region in reversed(regions)}
    return Level(
        level=level,
        clusters=tuple(regions),
        dimensions=tuple(dict.fromkeys(region.dimensions[-1] for region in regions)),
        eps={name: region.eps for name, region in largest.items()},
        min_samples={name: region.min_samples for name, region in largest.items()},
        quality=float(weights @ [region.quality for region in regions]),
        jitter=float(weights @ [region.jitter for region in regions]),
    )


def _chain(box: np.ndarray, fixed: Collection[tuple], settings: Settings, most: int) -> list[tuple]:
    """A cluster's windows in their order, except that none poses as a user's choice."""
    chain, left = list[tuple](), list(map(tuple, box.tolist()))
    while len(chain) < most:
        allowed = settings.automatic(len(chain) + 1) if chain else settings.seedable()
        if not (window := next((w for w in left if w in fixed or allowed[w[0]]), None)):
            break
        chain.append(window)
        left.remove(window)
    return chain


def _stands_for(window: tuple, other: tuple, table: np.ndarray) -> bool:
    """Whether these are one window, and one of them only has more of its tails."""
    (column, low, high), (_, first, last) = window, other
    if column != other[0]:
        return False
    both, own, others = (
        table[column, a : b + 1].sum()
        for a, b in ((max(low, first), min(high, last)), window[1:], other[1:])
    )
    return bool(both > max(WHOLE * others, own / 2))


def dense_regions(
    rows: Rows,
    scope: Scope,
    table: np.ndarray,
    seeds: Sequence[Region],
    found: Sequence[Region],
    boxes: Sequence[np.ndarray],
    names: Sequence[str],
) -> list[Measured]:
    """Level 1 is every dense window; level k is the first k windows of each cluster's box.

    Each region extends one of the level before. `found` is the regions that the search settled on.
    """
    settings = scope.settings
    automatic = settings.seedable()
    windows = steered_windows(Region(()), scope, table, np.ones(len(names), bool), 1.0)
    windows += [
        seed.windows[0]
        for seed in seeds
        if automatic[column := seed.windows[0].column]
        and seed.size >= settings.least_rows(1)[column]
    ]
    firsts: list[tuple] = [window[:3] for window in windows]
    fixed = {window[:3] for region in found for window in region.windows if window.fixed}
    chains, depth = [], int(np.clip(MOST_REGIONS // max(len(boxes), 1), FEWEST_LEVELS, MOST_LEVELS))
    for first, *rest in sorted(
        filter(None, (_chain(box, fixed, settings, depth) for box in boxes))
    ):
        if first not in firsts:
            first = next((one for one in firsts if _stands_for(one, first, table)), first)
            firsts += [first] * (first not in firsts)
        chains += [np.array([first, *rest])] * bool(rest)

    counted: dict[tuple, np.ndarray] = {(first,): table[first[0]] for first in firsts}
    windows_of = [tuple(map(tuple, box.tolist())) for box in chains]
    prefixes = [own[: at + 1] for own in windows_of for at in range(1, len(own))]
    counted |= zip(prefixes, rows.ask(count_chains, chains) if chains else [], strict=True)
    if not (keys := sorted(counted)):
        return []
    held, histograms = list(map(np.array, keys)), np.array([counted[key] for key in keys], float)
    return list(zip(held, _measure(held, histograms, scope, names), strict=True))


def by_level(measured: Sequence[Measured], names: Sequence[str]) -> tuple[Level, ...]:
    return tuple(
        gather(level, [region for box, region in measured if len(box) == level], names)
        for level in sorted({len(box) for box, _ in measured})
    )


def significance(scope: Scope, histograms: np.ndarray) -> np.ndarray:
    """The z of each column's clearest bump or valley, or of a region's crowding in it."""
    bins = scope.bins
    counts = bins.level_spikes(histograms)
    bumps = peaks.find_bumps(counts[None], bins, 2.0, remember=False)[0, :, 0, 0]
    crowding = scope.marginals.concentrations(counts, np.ones(bins.n_columns, bool))[:, 0]
    # A valley is the best of more tries than a bump, so it starts with less credit.
    handicap = valley_z(bins.n_columns) - scope.strict_z
    valleys = peaks.find_valleys(counts, bins.edges, bins.n_bins, least_z=handicap)[:, 0]
    return np.max([bumps, crowding, valleys - handicap], axis=0).clip(min=0)


def rank_columns(
    scope: Scope, table: np.ndarray, levels: Sequence[Level], names: Sequence[str]
) -> tuple[Preference, ...]:
    """By significance or, where the user gave every ε, by the rows that prefer each column."""
    given, z = scope.settings.given(1), significance(scope, table)
    first = next((level for level in levels if level.level == 1), None)
    preferences = []
    for column, name in enumerate(names):
        eps, min_samples, preferring = np.nan, np.nan, 0
        if given[column]:
            eps, min_samples = scope.thresholds(table[column], 1, column, 1.0)
        elif first and name in first.eps:
            eps, min_samples = first.eps[name], first.min_samples[name]
        if eps > 0:
            preferring = dbscan(table[column], scope.bins, column, eps, min_samples)[1]
        values = float(z[column]), float(eps), float(min_samples)
        preferences.append(Preference(column, name, *values, preferring))
    if given.all():
        return tuple(sorted(preferences, key=lambda preference: -preference.n_preferring))
    return tuple(sorted(preferences, key=lambda preference: -preference.significance))
