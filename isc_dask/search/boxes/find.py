"""Find the clusters that stand as bumps above a background, pass by pass."""

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from isc_dask.model.region import Region
from isc_dask.model.settings import Settings
from isc_dask.search.boxes.descend import PATIENCE, PROPOSAL_Z, descend, distinct
from isc_dask.search.boxes.nesting import is_fringe, prune
from isc_dask.search.boxes.steering import steered_windows
from isc_dask.search.density import peaks
from isc_dask.search.density.marginals import Marginals
from isc_dask.search.density.scope import Scope
from isc_dask.search.density.significance import N_WINDOWS, strict_z
from isc_dask.summaries import boxes
from isc_dask.summaries.rows import Rows
from isc_dask.summaries.strands import side_by_side

SEEDS_PER_PASS = 16
SEEDS_PER_COLUMN = 4
IDLE_ROUNDS = 20  # in all, for passes that wander on slopes or find nothing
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
        for window, (z, _, _, inside, plateau) in zip(windows, bumps.tolist(), strict=True)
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
    found = _settle(unclaimed, scope, certain, [Region((one,)) for one in steered], [])[0]
    sampled = [replace(s, size=s.size * scope.rate, mass=s.mass * scope.rate) for s in certain]
    left, stalled, sloped = IDLE_ROUNDS, False, False
    while left > 2:
        # A cluster of another view shares its rows with those found, but not its columns. A faint
        # one shows only when all of their rows are out of the way.
        claims = [
            rows.derive(boxes.claim, [r.box for r in found], whole) for whole in (False, True)
        ]
        counts = [partial(_free, one, scope, found) for one in claims[: 1 + faint]]
        free, most = side_by_side(*counts), SEEDS_PER_PASS * (1 + 2 * sloped)
        waiting = [seed for seed in sampled if not _explained(seed, [*found, *start])]
        strong = [] if stalled else waiting + find_seeds(free[0], scope.marginals, scope.strict_z)
        seeds = [
            [*start, *_choose([s for s in strong if not _explained(s, start)], tried, scope, most)]
        ]
        tried += seeds[0][len(start) :]
        if faint and (sloped or not seeds[0]):  # passes over slopes are slow, so both go at once
            seeds.append(_choose(find_seeds(free[1], scope.marginals, PROPOSAL_Z), tried, scope))
            tried += seeds[1]
        steps = zip(claims, seeds, strict=False)
        ends = side_by_side(
            *(partial(_settle, a, scope, certain, b, found, left) for a, b in steps)
        )
        new, n_steps = distinct(r for own, _ in ends for r in own), max(n for _, n in ends)
        sloped = n_steps > PATIENCE
        left -= n_steps + bool(found) if sloped or not new else 0
        stalled = not (new or start or _choose(waiting, tried, scope))
        if stalled and len(seeds) == len(free):
            break
        found, start = found + new, ()
    return distinct(_truncate(region, scope.settings) for region in prune(rows, scope, found))


def _free(claimed: Rows, scope: Scope, found: Sequence[Region]) -> np.ndarray:
    if not found:
        return scope.marginals.counts
    return scope.bins.level_spikes(claimed.ask(boxes.count_free)[0])


def _settle(
    claimed: Rows,
    scope: Scope,
    certain: Sequence[Region],
    seeds: list[Region],
    found: list[Region],
    most_steps: float = math.inf,
) -> tuple[list[Region], int]:
    """The new clusters that these seeds lead to, and the steps that it took."""
    regions, n_steps = descend(claimed, scope, seeds, most_steps)
    new = [r for r in regions if _acceptable(r, scope, certain)]
    return [r for r in new if not any(r.resembles(o) or is_fringe(r, o) for o in found)], n_steps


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


def _explained(seed: Region, found: Sequence[Region]) -> bool:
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
