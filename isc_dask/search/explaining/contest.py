"""Decide which bumps stand when the rows around them are not an independent background.

A bump is fitted as a bell over a plateau. In real tables and curved figures the same fit also
finds cores of populations and arcs of shapes, which groups describe better.
"""

from collections.abc import Sequence
from itertools import compress

import numpy as np

from isc_dask.counting import boxes
from isc_dask.counting.rows import Rows
from isc_dask.labelling.owners import combined_groups
from isc_dask.model.assigner import Split
from isc_dask.model.region import Region
from isc_dask.search.density.marginals import reach
from isc_dask.search.density.scope import Scope
from isc_dask.search.explaining.attempt import Attempt, Won
from isc_dask.search.groups.dependence import is_screened
from isc_dask.search.groups.pieces import FIGURE_COLUMNS

NUDGE = 1.5  # the factor by which ε is widened to measure jitter
ISOLATED = 0.15  # most jitter of a bump in empty surroundings; an arc or a slope gains far more
CLEAR = 0.75  # least quality of a bump whose background is not flat
NARROW, BROAD = 0.1, 0.3  # shares of the other rows in a bump's window, and in a population's
BARE = 0.005  # a window with fewer of the other rows has no background, but a valley beside it
SCANT, AMPLE = (
    0.05,
    0.25,
)  # shares of the rows: too few to judge, and too many to be a group's noise
TIGHT = 1e-4  # most share of the table that chance may put in a bump that outranks a group
RARE = 0.03  # two pieces' worth of rows: groups cannot resolve anything smaller
SAME = 0.9  # a bump and some groups that share this much of their rows are one cluster
TESTABLE = 100  # rows in which the absence of dependence means something


def settle(rows: Rows, thinned: Rows, scope: Scope, regions: Sequence[Region]) -> Attempt:
    """The attempt with those of the regions that stand."""
    lone = np.array([len(r.windows) == 1 and not r.steered for r in regions], bool)
    attempt = Attempt(rows, thinned, scope, list(compress(regions, ~lone)))
    # A bump in one column may be just the shadow of a figure in several.
    shadows = lone & _touching(regions, [view for view in attempt.left.views if len(view) > 1])
    if shadows.any():
        joint = [g.split.columns for g in attempt.left.groupings if len(g.split.columns) > 1]
        shadows &= _touching(regions, joint)
    attempt = attempt.with_regions(list(compress(regions, ~shadows)))
    regions = attempt.regions
    doubtful, bare = _touching(regions, attempt.left.views), _without_background(attempt)
    if attempt.left.views and is_screened(scope.bins.n_columns):  # most columns were not looked at
        doubtful = _touching(regions, [np.arange(scope.bins.n_columns)])
    if not (doubtful | bare).any():
        return attempt

    jitter, clear = jitters(rows, scope, regions), np.array([r.quality >= CLEAR for r in regions])
    distinct = clear & (jitter <= ISOLATED)
    keep = ~doubtful | (clear & (jitter <= 2 * ISOLATED) & _narrow(regions, BROAD))
    contested = bare | _suspects(attempt, doubtful, distinct)
    rival = attempt
    if contested.any():
        rival = attempt.with_regions(list(compress(regions, keep & ~contested)))
        splits = [grouping.split for grouping in rival.left.groupings[:3]]
        opposed = contested & _touching(regions, [split.columns for split in splits])
        keep = np.where(opposed, distinct & _overlooked(attempt, splits, jitter), keep)
    kept = list(compress(regions, keep))
    return rival if kept == rival.regions else attempt.with_regions(kept)


def _touching(regions: Sequence[Region], views: Sequence[np.ndarray]) -> np.ndarray:
    """Which regions have a column in these views. What the user fixed is never in question."""
    columns = {column for view in views for column in view.tolist()}
    return np.array([not r.steered and bool(r.columns & columns) for r in regions], bool)


def _shares(regions: Sequence[Region], summary: np.ufunc) -> np.ndarray:
    return np.array([summary.reduce([window.share for window in r.windows]) for r in regions])


def _narrow(regions: Sequence[Region], most: float = NARROW) -> np.ndarray:
    return np.array([np.median([w.share for w in r.windows]) < most for r in regions], bool)


def _without_background(attempt: Attempt) -> np.ndarray:
    """Bumps for which the rows that are left are no background, but the next group or nothing."""
    automatic = np.array([not region.steered for region in attempt.regions], bool)
    share_left = attempt.left.n_rows / max(attempt.n_rows, 1)
    if share_left < SCANT:  # then only the bumps' insides can tell
        return automatic & any(part.views for part in attempt.inner)
    bare = _shares(attempt.regions, np.minimum) < BARE + 2 / attempt.n_rows
    return automatic & bare & (share_left > AMPLE)


def _suspects(attempt: Attempt, doubtful: np.ndarray, distinct: np.ndarray) -> np.ndarray:
    """The doubtful bumps that groups get a chance to replace."""
    regions, left = attempt.regions, attempt.left
    # A population's other columns depend on one another; a true bump's are the background's.
    plain = [
        not part.views and 2 * len(r.windows) <= len(part.histograms) and r.mass >= TESTABLE
        for r, part in zip(regions, attempt.inner, strict=True)
    ]
    suspects = doubtful & ~(distinct & (_narrow(regions) | plain))
    if 2 * suspects.sum() >= doubtful.sum():  # among many false bumps, a good one is luck
        suspects = doubtful
    if not (suspects & (_shares(regions, np.maximum) > BROAD)).any() and suspects.any():
        suspects = suspects & _touching(regions, [g.split.columns for g in left.groupings])
    # Bumps that lie wholly within a figure of a few columns may all be its arcs.
    for view in left.views:
        if len(view) <= FIGURE_COLUMNS and (left.n_rows > AMPLE * attempt.n_rows or left.groupings):
            suspects = suspects | (doubtful & [r.columns <= set(view.tolist()) for r in regions])
    return suspects


def _count_cells(shard: Won, splits: Sequence[Split], n_bumps: int) -> np.ndarray:
    """Rows by bump (or none, last) and by their combination of groups (or none, first)."""
    n_cells = int(np.prod([len(split.nodes) + 1 for split in splits]))
    places = shard.winners % (n_bumps + 1) * n_cells + combined_groups(shard.sample.codes, splits)
    return np.bincount(places, minlength=(n_bumps + 1) * n_cells).reshape(n_bumps + 1, -1)


def _overlooked(attempt: Attempt, splits: Sequence[Split], jitter: np.ndarray) -> np.ndarray:
    """Tight bumps that these splits swallow or blur, and do not find for themselves."""
    cells = attempt.won.ask(_count_cells, splits, len(attempt.regions))
    own, totals, sizes = cells[:-1], cells.sum(axis=0), cells[:-1].sum(axis=1)
    found = (own * (own >= SAME * totals))[:, 1:].sum(axis=1) >= SAME * sizes
    swallowed = (2 * sizes < totals[own.argmax(axis=1)]) & (jitter <= ISOLATED / 3)
    tight = (_shares(attempt.regions, np.multiply) < TIGHT) & _narrow(attempt.regions)
    return tight & ~found & (swallowed | (sizes < RARE * attempt.n_rows))


def jitters(rows: Rows, scope: Scope, regions: Sequence[Region]) -> np.ndarray:
    """The share of rows that each box gains when ε is nudged, beyond what chance adds."""
    nudged, chance = [], []
    for region in regions:
        half = NUDGE * reach(len(region.windows))
        wider = [(w.column, *scope.marginals.bins_around(w, half)) for w in region.windows]
        for box in (region.box, np.array(wider, np.int64)):
            chance.append(scope.marginals.by_chance(box, region.size))
            nudged.append(box)
    sizes = rows.ask(boxes.count_inside, nudged)
    beyond_chance = sizes - chance
    return (beyond_chance[1::2] - beyond_chance[::2]) / np.maximum(sizes[::2], 1)
