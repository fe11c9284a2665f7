"""Extend regions level by level, including and excluding columns until each settles."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, replace
from itertools import count

import numpy as np

from isc_dask.kernels.bell import ENRICHED
from isc_dask.model.region import Region, Window
from isc_dask.search.boxes.steering import steered_windows
from isc_dask.search.density import peaks
from isc_dask.search.density.marginals import WHOLE
from isc_dask.search.density.scope import Scope
from isc_dask.summaries.boxes import count_boxes
from isc_dask.summaries.rows import Rows

PROPOSAL_Z = 3.0  # proposals are liberal: only the strict z decides what is kept
GAMBLE = 1.0  # by which the z of a second window may fall short: a third will confirm it
MOST_SHIFT = 0.15  # a window has settled when refitting moves it by less, in deviations
FOLLOWS = 1.3  # times a bell's rows: a window that gains more holds the plateau's too
PATIENCE = 6  # rounds without a new column after which an unsettled region is a slope
MOST_STEPS = 12  # likewise, however many columns it gains
MAX_REGIONS = 2_000
BATCH_CELLS = 2**21  # of histograms asked for at once


@dataclass(frozen=True)
class _Descent:
    """`strong` says that the seed is significant alone. `mass` is the rows that were last seen to
    stand above the plateau, and `proven` the last region of three windows that was extended.
    """

    region: Region
    strong: bool
    mass: float
    dropped: tuple[int, ...] = ()
    idle_rounds: int = 0
    proven: Region | None = None

    def unused(self, n_columns: int) -> np.ndarray:
        """Columns that may still be included. One that was excluded twice stays out."""
        barred = [column for column in self.dropped if self.dropped.count(column) > 1]
        unused = np.ones(n_columns, bool)
        unused[[*self.region.columns, *barred]] = False
        return unused

    def own_windows(self, runs: np.ndarray, counts: np.ndarray, scope: Scope) -> list[Window]:
        """Those of these runs that are narrow, and hold only what chance and the bell can.

        If one holds the plateau's rows too, its column only follows those of the region.
        """
        most = math.inf if self.region.steered else FOLLOWS * self.mass
        fits = scope.marginals.fit_windows(counts, runs, len(self.region.windows) + 1)
        return [
            window
            for window, in_core, size in fits
            if in_core - window.share * max(size - self.mass, 0) <= most
            and scope.marginals.is_narrow(window)
        ]

    def extended(self, windows: tuple[Window, ...]) -> "_Descent":
        proven = self.region if len(self.region.windows) > 2 else None
        region = Region(self.region.windows + windows)
        return replace(self, region=region, idle_rounds=0, proven=proven)


def descend(rows: Rows, scope: Scope, seeds: Iterable[Region]) -> tuple[list[Region], list[Region]]:
    """Follow all seeds at once; return the distinct settled regions, and the slow ones."""
    # A seed's mass is only that of its bell's core.
    active = [_Descent(seed, scope.is_strong(seed), FOLLOWS * seed.mass) for seed in seeds]
    settled, slopes = list[Region](), list[Region]()
    batch = max(BATCH_CELLS // scope.bins.means.size, 1)
    stepwise = scope.settings.steers or scope.settings.steered_after(1)  # each level takes a step
    for step in count(1):
        if not active:
            break
        if len(active) > MAX_REGIONS:
            raise ValueError(
                f"eps and min_samples cut the table into more than {MAX_REGIONS:,} regions; "
                "give a larger eps or min_samples"
            )
        following: list[_Descent] = []
        for first in range(0, len(active), batch):
            descents = active[first : first + batch]
            held = [descent.region.box for descent in descents]
            going, done = _advance(descents, scope, rows.ask(count_boxes, held))
            settled += done
            for descent in going:
                region, late = descent.region, step >= MOST_STEPS and not stepwise
                if descent.idle_rounds > PATIENCE or late:
                    settled += [region] * region.steered
                elif not any(region.resembles(other.region) for other in following):
                    following.append(descent)
        active = following
        if step == PATIENCE and not stepwise:
            slopes = [descent.region for descent in active]
    return distinct(settled), slopes


def distinct(regions: Iterable[Region]) -> list[Region]:
    """The regions less their look-alikes, those with most evidence first."""
    kept: list[Region] = []
    for region in sorted(regions, key=lambda region: -region.evidence):
        if not any(region.resembles(other) for other in kept):
            kept.append(region)
    return kept


def _advance(
    descents: list[_Descent], scope: Scope, histograms: np.ndarray
) -> tuple[list[_Descent], list[Region]]:
    """One step of each descent: those that go on, and the regions that have settled."""
    counts = scope.bins.level_spikes(histograms)
    going, settled, undescribed = [], [], {}

    for at, before in enumerate(descents):
        region, still = _refit(before, scope, histograms[at], counts[at])
        first, *later = before.region.windows
        sliver = before.strong and len(later) == 1 and 10 * region.size < before.mass
        if sliver and not (region.windows or before.dropped):  # a false step: the seed goes on
            going.append(replace(before, region=Region((first,)), dropped=(later[0].column,) * 2))
        if not region.windows or region.windows[0].fixed > before.region.windows[0].fixed:
            continue  # a user's window means nothing without the seed that it was drawn in
        if region.size < scope.settings.fewest_rows(region.fixed) * scope.rate:
            continue
        if before.proven and region.size > before.proven.size:
            settled.append(before.proven)  # a column more must not let in more rows
            continue
        lost = sorted(before.region.columns - region.columns)
        dropped, idle_rounds = (*before.dropped, *lost), before.idle_rounds + 1
        mass = region.mass if region.mass < region.size or not before.mass else before.mass
        descent = _Descent(region, before.strong, mass, dropped, idle_rounds, before.proven)
        if lost:
            if before.strong or len(region.windows) > 1:  # else a faint seed came to nothing
                going.append(descent)
            continue
        unused = descent.unused(scope.bins.n_columns)
        if steered := steered_windows(region, scope, histograms[at], unused, scope.rate):
            going += [descent.extended((window,)) for window in steered]
        elif describing := _describing_windows(descent, scope, counts[at], unused):
            going.append(descent.extended(describing))
        elif len(region.windows) > 2 and not still:
            going.append(descent)  # a deep region is looked into once, when it stands still
        else:
            undescribed[at] = descent, unused, still

    if undescribed:
        usable = np.zeros(counts.shape[:2], bool)
        usable[list(undescribed)] = [unused for _, unused, _ in undescribed.values()]
        bumps = peaks.find_bumps(counts, scope.bins, scope.strict_z - GAMBLE, 1, usable)[:, :, 0]
        for at, (descent, _, still) in undescribed.items():
            if window := _dividing_window(descent, scope, counts[at], bumps[at]):
                going.append(descent.extended((window,)))
            elif still:
                settled.append(descent.region)
            elif descent.strong or len(descent.region.windows) > 1:
                going.append(descent)
    return going, settled


def _refit(
    descent: _Descent, scope: Scope, histograms: np.ndarray, counts: np.ndarray
) -> tuple[Region, bool]:
    """Retune each window among the rows that fit the others, and drop those that do not stand out.

    Also returns whether the region stands still, with every window significant.
    """
    before, marginals, fresh = descent.region, scope.marginals, not descent.idle_rounds
    first, strict_z = before.windows[0], scope.strict_z
    size = float(histograms[first.column, first.low : first.high + 1].sum())
    # A rare cluster, or one on a slope, fits badly at first. One more column will tell.
    if fresh and len(before.windows) <= 1 + descent.strong:
        return Region(before.windows, size, size, before.evidence), False

    retuned = marginals.retune([window for window in before.windows if not window.fixed], counts)
    windows, mass, evidence, shift, weakest = [], size, 0.0, 0.0, math.inf
    for old in before.windows:
        if old.fixed:
            windows.append(old)
            evidence += size
            continue
        new, in_bell, z = next(retuned)
        # Beside some far rows, the bulk of every column is narrow, and tells a deep box nothing.
        bulk = ENRICHED * new.share > 1 and len(before.windows) > 2
        if not bulk and z >= (PROPOSAL_Z if fresh else strict_z) and marginals.is_narrow(new):
            windows.append(new)
            evidence, weakest = evidence + z * z / 2, min(weakest, z)
            mass = min(mass, size * in_bell)
            shift = max(shift, abs(new.mean - old.mean) / old.sd, abs(math.log(new.sd / old.sd)))
    still = weakest >= strict_z and shift < MOST_SHIFT
    return Region(tuple(windows), size, mass, evidence), still


def _describing_windows(
    descent: _Descent, scope: Scope, counts: np.ndarray, unused: np.ndarray
) -> tuple[Window, ...]:
    """Windows in which most of the region lies, and few of the other rows."""
    region = descent.region
    marginals, level = scope.marginals, len(region.windows) + 1
    enough = WHOLE * region.size >= scope.settings.least_rows(level) * scope.rate
    enough &= region.size >= scope.least_rows  # else a user's small cluster would be lost
    found = marginals.concentrations(counts, unused & enough & scope.settings.automatic(level))
    (columns,) = (found[:, 0] > scope.strict_z).nonzero()
    if not len(columns):
        return ()
    found[:, 0] = np.arange(len(found))
    windows = descent.own_windows(found[columns], counts, scope)
    windows.sort(key=lambda window: window.share)
    return tuple(windows[:1] if scope.settings.steered_after(level) else windows)


def _dividing_window(
    descent: _Descent, scope: Scope, counts: np.ndarray, bumps: np.ndarray
) -> Window | None:
    """The most significant bump that is this region's own."""
    region, settings, marginals = descent.region, scope.settings, scope.marginals
    level = len(region.windows) + 1
    target = settings.target_quality
    if not bumps.any() or (target is not None and level > 3 and region.quality >= target):
        return None
    # Only the first step is a gamble: a weak bump in a settled region would just fray it.
    gamble = level == 2 and not region.steered
    least_z = scope.strict_z - GAMBLE * gamble
    usable = settings.automatic(level) & (bumps[:, 0] >= least_z)
    usable &= bumps[:, 3] >= np.maximum(settings.least_rows(level) * scope.rate, scope.least_rows)
    for column in sorted(np.flatnonzero(usable).tolist(), key=lambda column: -bumps[column, 0]):
        start, stop = int(bumps[column, 1]), int(bumps[column, 2])
        factor = 1.0 if gamble else ENRICHED
        if marginals.enrichment(counts[column], column, start, stop, factor) >= least_z:
            for window in descent.own_windows(np.array([[column, start, stop]]), counts, scope):
                return window
    return None
