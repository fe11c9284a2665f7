"""Extend regions level by level, including and excluding columns until each settles."""

import math
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from isc_dask.kernels import scan
from isc_dask.model.region import Region, Window
from isc_dask.search import density
from isc_dask.search.boxes import count_boxes
from isc_dask.search.density import CORE, CORE_MASS, ENRICHED, Marginals
from isc_dask.search.rows import Rows
from isc_dask.search.scope import Scope

PROPOSAL_Z = 3.0  # proposals are liberal: only the strict z decides what is kept
MOST_OTHERS = 0.5  # a window that holds most of the other rows too tells nothing apart
WHOLE = 0.75  # a window with this share of a region describes it; a smaller one divides it
PURE = 0.9  # a bell with this share of the rows describes them, whatever its tails
SKIRT = 0.2  # share of the rows outside a bell that a background may put beneath its core
MOST_JITTER = 0.15  # a window has settled when refitting moves it by less, in deviations
PATIENCE = 6  # rounds without a new column after which an unsettled region is a slope
MAX_REGIONS = 2_000
BATCH_CELLS = 2**22  # of histograms asked for at once


@dataclass(frozen=True)
class _Descent:
    region: Region
    dropped: tuple[int, ...] = ()
    idle_rounds: int = 0

    def unused(self, n_columns: int) -> np.ndarray:
        """Columns that may still be included. One that was excluded twice stays out."""
        unused = np.ones(n_columns, bool)
        unused[[*self.region.columns, *(c for c in self.dropped if self.dropped.count(c) > 1)]] = (
            False
        )
        return unused

    def extended(self, windows: tuple[Window, ...]) -> "_Descent":
        return _Descent(Region(self.region.windows + windows), self.dropped)


def descend(rows: Rows, scope: Scope, seeds: Iterable[Region]) -> list[Region]:
    """Follow all seeds at once, one count per round; return the distinct settled regions."""
    batch = max(BATCH_CELLS // scope.bins.means.size, 1)
    active, settled = [_Descent(seed) for seed in seeds], list[Region]()
    while active:
        if len(active) > MAX_REGIONS:
            raise ValueError(
                f"eps and min_samples cut the table into more than {MAX_REGIONS:,} regions; "
                "give a larger eps or min_samples"
            )
        following: list[_Descent] = []
        for first in range(0, len(active), batch):
            descents = active[first : first + batch]
            histograms = rows.ask(count_boxes, [descent.region.box for descent in descents])
            going, done = _advance(descents, scope, histograms)
            settled += done
            for descent in going:
                if not any(descent.region.resembles(other.region) for other in following):
                    following.append(descent)
        active = following
    return distinct(settled)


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

    def wait(descent: _Descent) -> None:
        if descent.idle_rounds <= PATIENCE:
            going.append(descent)
        elif descent.region.steered:
            settled.append(descent.region)

    for at, before in enumerate(descents):
        least_z = scope.strict_z if before.idle_rounds else PROPOSAL_Z
        region, jitter = _refit(before.region, scope.marginals, histograms[at], counts[at], least_z)
        if not region.windows or region.size < scope.least_rows:
            continue
        lost = before.region.columns - region.columns
        descent = _Descent(region, (*before.dropped, *sorted(lost)), before.idle_rounds + 1)
        unused = descent.unused(scope.bins.n_columns)
        if lost:
            wait(descent)
        elif steered := steered_windows(region, scope, histograms[at], unused, scope.rate):
            going += [descent.extended((window,)) for window in steered]
        elif describing := _describing_windows(region, scope, counts[at], unused):
            going.append(descent.extended(describing))
        elif len(region.windows) > 2 and not (before.idle_rounds and jitter < MOST_JITTER):
            wait(descent)  # a deep region is looked into once, when it stands still
        else:
            undescribed[at] = descent, jitter < MOST_JITTER and before.idle_rounds > 0

    if undescribed:
        bumps = density.find_bumps(counts[list(undescribed)], scope.bins, PROPOSAL_Z)[:, :, 0]
        for found, (at, (descent, still)) in zip(bumps, undescribed.items(), strict=True):
            unused = descent.unused(scope.bins.n_columns)
            if window := _dividing_window(descent.region, scope, counts[at], found, unused):
                going.append(descent.extended((window,)))
            elif still:
                settled.append(descent.region)
            else:
                wait(descent)
    return going, settled


def _refit(
    region: Region, marginals: Marginals, histograms: np.ndarray, counts: np.ndarray, least_z: float
) -> tuple[Region, float]:
    """Retune each window among the rows that fit the others, and drop those that do not stand out.

    Also returns how far the least stable window moved, in its own deviations.
    """
    bins, first = marginals.bins, region.windows[0]
    size = float(histograms[first.column, first.low : first.high + 1].sum())
    windows, mass, evidence, jitter = [], size, 0.0, 0.0
    for old in region.windows:
        if old.fixed:
            windows.append(old)
            evidence += size
            continue
        own = counts[old.column]
        mean, sd, bell, plateau = scan.fit_bell(own, bins.edges[old.column], old.mean, old.sd)
        core, flanks = 2 * CORE * sd, 2 * (scan.SURROUNDINGS - CORE) * sd
        z = scan.excess_z(CORE_MASS * bell + plateau * core, core, plateau * flanks, flanks)
        if z < least_z:
            continue
        new = marginals.window(old.column, mean, sd, bell, len(region.windows))
        if len(region.windows) > 1:
            low, high = (bins.code(old.column, mean + side * sd) for side in (-CORE, CORE))
            z = min(z, marginals.enrichment(own, old.column, low, high + 1))
        # What the bell leaves over must be spread like a background, and not be its own skirt.
        present = float(own.sum())
        skirt = plateau * core > max(SKIRT, ENRICHED * new.share) * (present - bell)
        if z >= least_z and new.share < MOST_OTHERS and (bell > PURE * present or not skirt):
            windows.append(new)
            evidence += z * z / 2
            mass = min(mass, size * bell / max(float(own[old.low : old.high + 1].sum()), 1.0))
            jitter = max(jitter, abs(mean - old.mean) / old.sd, abs(math.log(sd / old.sd)))
    return Region(tuple(windows), size, mass, evidence), jitter


def steered_windows(
    region: Region, scope: Scope, histograms: np.ndarray, unused: np.ndarray, rate: float
) -> list[Window]:
    """The windows, one per branch, that the user's choices for the next level call for.

    These are DBSCAN's clusters in the column that most rows prefer, or at level 1 in all columns.
    """
    settings, level = scope.settings, len(region.windows) + 1
    row = settings.row(level)
    forced = settings.included[row] & unused
    candidates = (
        forced if forced.any() else settings.given(level) & unused & ~settings.excluded[row]
    )
    if level > settings.max_dimensions:
        return []
    ranked = []
    for column in np.flatnonzero(candidates).tolist():
        eps, min_samples = scope.thresholds(histograms[column], level, column, rate)
        runs, preferring = density.dbscan(histograms[column], scope.bins, column, eps, min_samples)
        if forced[column] and not runs and not settings.given(level)[column]:
            runs = [tuple(scope.bins.quantiles(histograms[column], [0.0, 1.0]).tolist())]
        ranked.append((preferring, [scope.marginals.fixed_window(column, *run) for run in runs]))
    ranked.sort(key=lambda item: -item[0])
    followed = ranked if level == 1 or forced.any() else ranked[:1]
    return [window for _, windows in followed for window in windows]


def _describing_windows(
    region: Region, scope: Scope, counts: np.ndarray, unused: np.ndarray
) -> tuple[Window, ...]:
    """Windows in which most of the region lies, and few of the other rows."""
    marginals, level = scope.marginals, len(region.windows) + 1
    if WHOLE * region.size < scope.settings.least_rows(level).max() * scope.rate:
        return ()
    found = np.zeros((len(counts), 3))
    scan.find_concentrations(counts, marginals.running, WHOLE, found)
    # WHOLE of a bell is little more than half as wide as the core that MOST_OTHERS refers to.
    usable = unused & scope.settings.automatic(level) & (found[:, 0] < 0.6 * MOST_OTHERS)
    windows = []
    for column in np.flatnonzero(usable).tolist():
        start, stop = int(found[column, 1]), int(found[column, 2])
        if marginals.enrichment(counts[column], column, start, stop) > scope.strict_z:
            window = marginals.fit_window(counts[column], column, start, stop, level)
            if window.share < MOST_OTHERS:
                windows.append(window)
    windows.sort(key=lambda window: window.share)
    return tuple(windows[:1] if scope.settings.steered_after(level) else windows)


def _dividing_window(
    region: Region, scope: Scope, counts: np.ndarray, bumps: np.ndarray, unused: np.ndarray
) -> Window | None:
    """The most significant bump that is this region's own."""
    settings, marginals, level = scope.settings, scope.marginals, len(region.windows) + 1
    target = settings.target_quality
    if target is not None and level > 2 and region.quality >= target:
        return None
    # Only the first step is a gamble: a weak bump in a settled region would just fray it.
    least_z = PROPOSAL_Z if level == 2 else scope.strict_z
    usable = unused & settings.automatic(level) & (bumps[:, 0] >= least_z)
    usable &= bumps[:, 3] >= np.maximum(settings.least_rows(level) * scope.rate, scope.least_rows)
    for column in sorted(np.flatnonzero(usable).tolist(), key=lambda column: -bumps[column, 0]):
        start, stop = int(bumps[column, 1]), int(bumps[column, 2])
        if marginals.enrichment(counts[column], column, start, stop) >= least_z:
            window = marginals.fit_window(counts[column], column, start, stop, level)
            if window.share < MOST_OTHERS:
                return window
    return None
