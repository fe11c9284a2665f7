"""RANK, and the account of each level: its dense regions, ε, μ, quality and jitter."""

from collections.abc import Iterable, Sequence

import numpy as np

from isc_dask.describing.describe import ranges
from isc_dask.model.levels import DenseRegion, Level, Preference
from isc_dask.model.region import Region
from isc_dask.search.boxes.steering import steered_windows
from isc_dask.search.density import peaks
from isc_dask.search.density.dbscan import dbscan
from isc_dask.search.density.scope import Scope
from isc_dask.search.density.significance import valley_z
from isc_dask.summaries.boxes import count_chains
from isc_dask.summaries.rows import Rows

NUDGE = 0.25
# Places in a window, in half-widths from its centre: flanks, nudged and plain ends, the peak.
_PLACES = np.array([3, 1 + NUDGE, 1, 1 - NUDGE, 1 / 3])


def measure(
    box: np.ndarray, histogram: np.ndarray, scope: Scope, rate: float, names: Sequence[str]
) -> DenseRegion:
    """A region, from the histogram of its last column among the rows in its other windows."""
    (column, low, high), level = box[-1].tolist(), len(box)
    edges, running = scope.bins.edges[column], np.concatenate([[0], histogram[:-1].cumsum()])
    centre, half = (edges[low] + edges[high + 1]) / 2, (edges[high + 1] - edges[low]) / 2
    ends = np.interp(centre + half * np.outer([-1, 1], _PLACES), edges, running)
    _, wider, _, narrower, peak = (ends[1] - ends[0]).tolist()
    size = float(running[high + 1] - running[low])
    room = np.minimum([edges[low] - edges[0], edges[-1] - edges[high + 1]], 2 * half)
    flanks = np.abs(ends[:, 0] - ends[:, 2])[room > half / 4] * 2 * half / room[room > half / 4]
    # The geometric mean, because on a steep slope the plain one lies above the window itself.
    plateau = min(float(flanks.prod() ** (1 / len(flanks))), size) if len(flanks) else 0.0
    if scope.settings.given(level)[column]:
        eps, min_samples = scope.thresholds(histogram, level, column, rate)
    else:  # midway, in ratio, between the peak's and the plateau's neighbourhoods
        eps, min_samples = half / 3, np.sqrt(peak * max(plateau / 3, peak / 25))
        min_samples = scope.settings.least_rows(level)[column] * rate or min_samples
    return DenseRegion(
        dimensions=tuple(box[:, 0].tolist()),
        bounds=ranges(box, scope.bins, names),
        size=round(size / rate),
        eps=float(eps),
        min_samples=float(max(round(min_samples / rate), 1)),
        quality=1 - plateau / max(size, 1.0),
        jitter=min((wider - narrower) / 2 / max(size, 1.0), 1.0),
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


def account_for_levels(
    rows: Rows,
    scope: Scope,
    table: np.ndarray,
    seeds: Sequence[Region],
    boxes: Sequence[np.ndarray],
    names: Sequence[str],
) -> tuple[Level, ...]:
    """Level 1 is every dense window; level k is the first k windows of each cluster's box."""
    settings = scope.settings
    automatic = settings.seedable()
    windows = steered_windows(Region(()), scope, table, np.ones(len(names), bool), 1.0)
    windows += [
        seed.windows[0]
        for seed in seeds
        if automatic[column := seed.windows[0].column]
        and seed.size >= settings.least_rows(1)[column]
    ]
    firsts = [window[:3] for window in windows]
    for column, low, high in (box[0].tolist() for box in boxes):
        if automatic[column] and not any(
            c == column and a <= (low + high) / 2 <= b for c, a, b in firsts
        ):
            firsts.append((column, low, high))
    found = {
        1: [measure(np.array([first]), table[first[0]], scope, 1.0, names) for first in firsts]
    }

    chains = [box for box in boxes if len(box) > 1]
    prefixes = [box[: at + 1] for box in chains for at in range(len(box))]
    histograms = rows.ask(count_chains, chains) if chains else []
    deeper = {box.tobytes(): (box, h) for box, h in zip(prefixes, histograms, strict=True)}
    for box, histogram in deeper.values():
        if len(box) > 1:
            found.setdefault(len(box), []).append(measure(box, histogram, scope, scope.rate, names))
    return tuple(gather(level, found[level], names) for level in sorted(found) if found[level])


def significance(scope: Scope, histograms: np.ndarray) -> np.ndarray:
    """The z of each column's clearest bump or valley, or of a region's crowding in it."""
    bins = scope.bins
    counts = bins.level_spikes(histograms)
    bumps = peaks.find_bumps(counts[None], bins, 2.0)[0, :, 0, 0]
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
