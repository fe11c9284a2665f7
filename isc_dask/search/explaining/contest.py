"""Decide which bumps stand when the rows around them are not an independent background.

A bump is fitted as a bell over a plateau. In real tables and curved figures the same fit also
finds cores of populations and arcs of shapes, which groups describe better.
"""

from collections.abc import Sequence
from itertools import compress

import numpy as np

from isc_dask.model.region import Region
from isc_dask.search.density.marginals import reach
from isc_dask.search.density.scope import Scope
from isc_dask.search.explaining.attempt import Attempt
from isc_dask.search.groups.pieces import FIGURE_COLUMNS
from isc_dask.summaries import boxes
from isc_dask.summaries.rows import Rows

NUDGE = 1.5  # the factor by which ε is widened to measure jitter
ISOLATED = 0.15  # most jitter of a bump in empty surroundings; an arc or a slope gains far more
CLEAR = 0.75  # least quality of a bump whose background is not flat
NARROW, BROAD = 0.1, 0.3  # shares of the other rows in a bump's window, and in a population's
BARE = 0.005  # a window with fewer of the other rows has no background, but a valley beside it
SPARSE = 0.1  # nor has a bump where they lie this thinly, against their mean, in all its columns
SCANT = 0.05  # share of the rows that is too few to judge a background by
AMPLE = 0.25  # share of the rows that is too many to be a group's noise
TIGHT = 1e-4  # most share of the table that chance may put in a bump that outranks a group
RARE = 0.03  # two pieces' worth of rows: groups cannot resolve anything smaller


def settle(rows: Rows, thinned: Rows, scope: Scope, regions: Sequence[Region]) -> Attempt:
    """The attempt with those of the regions that stand."""
    attempt = Attempt(rows, thinned, scope, regions)
    doubtful, bare = _touching(regions, attempt.left.views), _without_background(attempt)
    if not (doubtful | bare).any():
        return attempt

    jitter, clear = jitters(rows, scope, regions), np.array([r.quality >= CLEAR for r in regions])
    distinct = clear & (jitter <= ISOLATED)
    keep = ~doubtful | (clear & (jitter <= 2 * ISOLATED) & _narrow(regions, BROAD))
    contested = bare | _suspects(attempt, doubtful, distinct)
    rival = attempt
    if contested.any():
        rival = attempt.with_regions(list(compress(regions, keep & ~contested)))
        divided = [grouping.split.columns for grouping in rival.left.groupings]
        opposed = contested & _touching(regions, divided)
        keep = np.where(opposed, distinct & _too_fine_for_groups(attempt), keep)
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
    marginals = attempt.scope.marginals
    densities = [max(map(marginals.relative_density, r.windows)) for r in attempt.regions]
    bare |= np.array(densities) < SPARSE
    return automatic & bare & (share_left > AMPLE)


def _suspects(attempt: Attempt, doubtful: np.ndarray, distinct: np.ndarray) -> np.ndarray:
    """The doubtful bumps that groups get a chance to replace."""
    regions, left = attempt.regions, attempt.left
    # A population's other columns depend on one another; a true bump's are the background's.
    plain = [
        not part.views and 2 * len(r.windows) <= len(part.histograms)
        for r, part in zip(regions, attempt.inner, strict=True)
    ]
    suspects = doubtful & ~(distinct & (_narrow(regions) | plain))
    if 2 * suspects.sum() >= doubtful.sum():  # among many false bumps, a good one is luck
        suspects = doubtful
    if not (suspects & (_shares(regions, np.maximum) > BROAD)).any() and suspects.any():
        suspects = suspects & _touching(regions, [g.split.columns for g in left.groupings])
    # Bumps that lie wholly within a figure of a few columns may all be its arcs.
    for view in left.views:
        if len(view) <= FIGURE_COLUMNS:
            suspects = suspects | (doubtful & [r.columns <= set(view.tolist()) for r in regions])
    return suspects


def _too_fine_for_groups(attempt: Attempt) -> np.ndarray:
    tight = _shares(attempt.regions, np.multiply) < TIGHT
    return tight & (attempt.sizes < RARE * attempt.n_rows)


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
