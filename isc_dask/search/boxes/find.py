"""Find the clusters that stand as bumps above a background, pass by pass."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from itertools import chain, count, repeat

import numpy as np

from isc_dask.kernels.bell import PURE
from isc_dask.model.region import Region
from isc_dask.model.settings import Settings
from isc_dask.search.boxes.descend import BATCH_CELLS, PROPOSAL_Z, descend, distinct
from isc_dask.search.boxes.nesting import is_fringe, prune
from isc_dask.search.boxes.standing import is_flanked
from isc_dask.search.boxes.steering import steered_windows
from isc_dask.search.density import peaks
from isc_dask.search.density.marginals import MOST_OTHERS, Marginals
from isc_dask.search.density.scope import Scope
from isc_dask.search.density.significance import N_WINDOWS, strict_z
from isc_dask.summaries import boxes
from isc_dask.summaries.rows import Rows
from isc_dask.summaries.strands import side_by_side

SEEDS_PER_PASS = 16  # and up to three times as many once there are several boxes
SEEDS_PER_COLUMN = 4
MOST_PASSES = 4  # unless nearly all that they find is pure
THINNED = 0.9  # a seed is worth another try when clusters have left only this share of its rows
LEAST_QUALITY = 0.25  # a box is 7 deviations wide, so a bell with less is outvoted even at its peak


def find_seeds(counts: np.ndarray, marginals: Marginals, least_z: float) -> list[Region]:
    """One-column regions around the bumps in these histograms, most significant first."""
    bumps = peaks.find_bumps(counts[None], marginals.bins, least_z, SEEDS_PER_COLUMN)[0]
    columns, picks = np.nonzero(bumps[..., 0])
    best = np.argsort(-bumps[columns, picks, 0], kind="stable")[: 16 * SEEDS_PER_PASS]
    columns, bumps = columns[best], bumps[columns[best], picks[best]]
    windows = marginals.fit_windows(counts, np.column_stack([columns, bumps[:, 1:3]]), 1)
    return [
        Region((window,), inside, inside - plateau, z * z / 2)
        for (window, _, _), (z, _, _, inside, plateau) in zip(windows, bumps.tolist(), strict=True)
        if marginals.is_narrow(window)
    ]


def significant_seeds(table: Marginals) -> list[Region]:
    """The bumps in the whole table's histograms that chance does not explain."""
    return find_seeds(table.counts, table, strict_z(N_WINDOWS * len(table.counts)))


def find_boxes(
    rows: Rows,
    scope: Scope,
    table: np.ndarray,
    certain: Sequence[Region],
    start: Sequence[Region] = (),
    faint: bool = True,
) -> list[Region]:
    """Descend from `start` and the best bumps, then from those left, until a pass finds nothing.

    `table` is the histograms of all rows, and `certain` its significant bumps: a rare cluster
    shows there before it does in `rows`. `faint` allows seeds that are not significant alone.
    """
    steered = steered_windows(Region(()), scope, table, np.ones(scope.bins.n_columns, bool), 1.0)
    unclaimed, tried = rows.derive(boxes.claim, []), list[Region]()
    found = _settle(scope, certain, [], unclaimed, [Region((w,)) for w in steered])[0]
    sampled = [replace(s, size=s.size * scope.rate, mass=s.mass * scope.rate) for s in certain]
    most_seeds = min(max(BATCH_CELLS // scope.bins.means.size, SEEDS_PER_PASS), 3 * SEEDS_PER_PASS)
    new, lumps, clear = list[Region](), list[Region](), list[Region]()
    stalled, merged = False, bool(start)
    for n_passes in count(1):
        # A cluster of another view shares its rows with those found, but not its columns. A faint
        # one shows only when all of their rows are out of the way.
        waiting = [seed for seed in sampled if not explained(seed, found)]
        both = faint and not start and not _choose(waiting, tried, scope)
        held = [region.box for region in found]
        claims = [rows.derive(boxes.claim, held, whole) for whole in (False, True)[: 1 + both]]
        free = side_by_side(*(partial(_free, claimed, scope, found) for claimed in claims))
        for region in new:
            (clear if is_flanked(region, free[0], scope) else lumps).append(region)
        strong = [] if stalled else waiting + find_seeds(free[0], scope.marginals, scope.strict_z)
        strong = [seed for seed in strong if not explained(seed, start)]
        if lumpy := _lumpy_columns(lumps, clear):
            if not any(r in clear and lumpy.isdisjoint(r.columns) for r in new):
                break
            strong = [seed for seed in strong if lumpy.isdisjoint(seed.columns)]
        seeds = [
            _choose(strong, tried, scope, min(most_seeds, SEEDS_PER_PASS * max(len(found), 1)))
        ]
        if both and (merged or not seeds[0]):
            faintest = find_seeds(free[1], scope.marginals, PROPOSAL_Z)
            seeds.append(_choose(faintest, tried + seeds[0], scope))
        tried += chain(*seeds)
        seeds[0][:0] = start
        settle = partial(_settle, scope, certain, found)
        ends = side_by_side(*map(partial, repeat(settle), claims, seeds))
        new = distinct(chain(*(own for own, _ in ends)))
        lumps += chain(*(slopes for _, slopes in ends))
        stalled = not (new or start or _choose(waiting, tried, scope))
        if stalled and len(seeds) > faint:
            break
        found, start = found + new, ()
        if n_passes >= MOST_PASSES and sum(r.quality >= PURE for r in found) <= PURE * len(found):
            break
    return distinct(_truncate(region, scope.settings) for region in prune(rows, scope, found))


def _lumpy_columns(lumps: Sequence[Region], clear: Sequence[Region]) -> frozenset[int]:
    """Those of slopes and of boxes with no background, if such outnumber the `clear` boxes.

    They would give box after box that a tree describes better. A pure box counts as two.
    """
    lumpy = len(lumps) > max(sum(2 * region.quality**4 for region in clear), 1)
    return frozenset[int]().union(*(lump.columns for lump in lumps if lumpy))


def _free(claimed: Rows, scope: Scope, found: Sequence[Region]) -> np.ndarray:
    if not found:
        return scope.marginals.counts
    return scope.bins.level_spikes(claimed.ask(boxes.count_free)[0])


def _settle(
    scope: Scope,
    certain: Sequence[Region],
    found: list[Region],
    claimed: Rows,
    seeds: list[Region],
) -> tuple[list[Region], list[Region]]:
    """The new clusters that these seeds lead to, and the slopes."""
    regions, slopes = descend(claimed, scope, seeds)
    new = [r for r in regions if _acceptable(r, scope, certain)]
    return [r for r in new if not any(r.resembles(o) or is_fringe(r, o) for o in found)], slopes


def _choose(
    candidates: Sequence[Region], tried: Sequence[Region], scope: Scope, most: int = SEEDS_PER_PASS
) -> list[Region]:
    """The first few seeds that are new, and that the user's choices for level 1 allow."""
    settings, chosen, earlier = scope.settings, list[Region](), defaultdict(list)
    allowed, least = settings.seedable(), settings.least_rows(1) * scope.rate
    for seed in tried:
        earlier[seed.columns].append(seed)
    for seed in candidates:
        column = seed.windows[0].column
        failed = [old for old in earlier[seed.columns] if seed.size > THINNED * old.size]
        if (
            allowed[column]
            and seed.size >= least[column]
            and not any(map(seed.resembles, failed + chosen))
        ):
            chosen.append(seed)
            if len(chosen) == most:
                break
    return chosen


def explained(seed: Region, found: Sequence[Region]) -> bool:
    window = seed.windows[0]
    return any(
        other.column == window.column and abs(other.mean - window.mean) < 2 * window.sd
        for region in found
        if window.column in region.columns
        for other in region.windows
    )


def _acceptable(region: Region, scope: Scope, certain: Sequence[Region]) -> bool:
    if region.steered:
        return True
    if region.quality < LEAST_QUALITY or region.mass < scope.least_rows:
        return False
    marginals, edges = scope.marginals, scope.bins.edges
    n_flanks = 3 if len(region.windows) == 1 else 2
    level = (
        peaks.on_level_plateau(marginals.counts[w.column], edges[w.column], w.mean, w.sd, n_flanks)
        for w in region.windows
    )
    if len(region.windows) > 1:
        if min(window.share for window in region.windows) > MOST_OTHERS:
            return False  # it is only the bulk of the table, beside some far rows
        # When a region holds most rows, the others may be no more than its own tails.
        return region.mass < marginals.n_rows / 2 or any(level)
    # With no second column to confirm it, a bump must also stand out in the whole table, and be
    # more than one heaped value.
    window = region.windows[0]
    return any(level) and window.high - window.low >= 3 and any(map(region.resembles, certain))


def _truncate(region: Region, settings: Settings) -> Region:
    """Keep the most telling windows, in an order that does not depend on the path to them."""
    windows = region.windows
    if not region.steered and not settings.steered_after(1):
        windows = tuple(sorted(windows, key=lambda window: window.share))
    return replace(region, windows=windows[: settings.max_dimensions])
