"""One level again with other choices, from a single count of the regions that it extends."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from isc_dask.describing import levels
from isc_dask.model.bins import Bins
from isc_dask.model.levels import DenseRegion, Density, Level
from isc_dask.model.region import Region
from isc_dask.model.settings import Settings
from isc_dask.model.text import Bounds
from isc_dask.search.boxes.steering import steered_windows
from isc_dask.search.density.scope import Scope
from isc_dask.summaries import boxes
from isc_dask.summaries.rows import Rows

MOST_STEMS = 64  # each costs every site a histogram of every column


@dataclass(frozen=True)
class Outcome:
    """What a whole search found, in the user's units, so that it outlasts a change of bins."""

    levels: tuple[Level, ...]
    clusters: tuple[Bounds, ...]


def _to_box(bounds: Bounds, bins: Bins, names: Sequence[str]) -> np.ndarray:
    box = []
    for name, (low, high) in bounds.items():
        column = names.index(name)
        first = 0 if low <= bins.edges[column, 0] else bins.code(column, low)
        box.append((column, first, bins.code(column, np.nextafter(high, -np.inf))))
    return np.array(box, np.int64).reshape(-1, 3)


def _first(bounds: Bounds, n_columns: int) -> Bounds:
    return dict(list(bounds.items())[:n_columns])


def _alike(one: Bounds, other: Bounds) -> bool:
    """Whether both have the same columns, and in each hold the other's centre."""
    return one.keys() == other.keys() and all(
        a[name][0] <= sum(b[name]) / 2 <= a[name][1]
        for a, b in ((one, other), (other, one))
        for name in one
    )


@dataclass(frozen=True, eq=False)
class Stage:
    """A level of a search. Its stems are the regions of the level before, or the whole table."""

    level: int
    outcome: Outcome
    rows: Rows
    scope: Scope
    table: np.ndarray
    names: Sequence[str]
    _significance: dict[int, np.ndarray] = field(default_factory=dict)

    def searched(self, level: int) -> Level:
        own = (one for one in self.outcome.levels if one.level == level)
        return next(own, None) or levels.gather(level, [], self.names)

    @cached_property
    def stems(self) -> tuple[Bounds, ...]:
        """Those that the search extended come first."""
        if self.level == 1:
            return ({},)
        stems: list[Bounds] = []
        for region in self.searched(self.level).clusters:
            if (stem := _first(region.bounds, self.level - 1)) not in stems:
                stems.append(stem)
        for region in self.searched(self.level - 1).clusters[:MOST_STEMS]:
            if not any(_alike(region.bounds, stem) for stem in stems):
                stems.append(region.bounds)
        return tuple(stems[:MOST_STEMS])

    @property
    def _rate(self) -> float:
        return 1.0 if self.level == 1 else self.scope.rate

    @cached_property
    def _boxes(self) -> list[np.ndarray]:
        return [_to_box(stem, self.scope.bins, self.names) for stem in self.stems]

    @cached_property
    def _histograms(self) -> np.ndarray:
        """(stems, columns, codes)"""
        if self.level == 1:
            return self.table[None]
        return self.rows.derive(boxes.claim, []).ask(boxes.count_boxes, self._boxes)

    def rerun(self, settings: Settings) -> Level:
        scope, regions = replace(self.scope, settings=settings), list[DenseRegion]()
        found = [r for stem in range(len(self.stems)) for r in self._extend(stem, scope)]
        for region in found:  # one region can be reached from several stems
            if self.level == 1 or not any(_alike(region.bounds, r.bounds) for r in regions):
                regions.append(region)
        return levels.gather(self.level, regions, self.names)

    def _extend(self, stem: int, scope: Scope) -> list[DenseRegion]:
        """As in a descent: the user's windows come before those that the search finds itself."""
        box, histograms = self._boxes[stem], self._histograms[stem]
        region = Region(tuple(scope.marginals.fixed_window(*window) for window in box.tolist()))
        unused = ~np.isin(np.arange(len(self.names)), box[:, 0])
        steered = [w[:3] for w in steered_windows(region, scope, histograms, unused, self._rate)]

        def measure(window: Sequence[int]) -> DenseRegion:
            longer = np.vstack([box, window])
            return levels.measure(longer, histograms[window[0]], scope, self._rate, self.names)

        regions = list(map(measure, steered))
        settings = scope.settings
        if not (steered if self.level > 1 else settings.included[0].any()):
            least = settings.least_rows(self.level)
            own = map(measure, self._automatic(stem, settings.automatic(self.level)))
            regions += [region for region in own if region.size >= least[region.dimensions[-1]]]
        return regions

    def _automatic(self, stem: int, usable: np.ndarray) -> list[Sequence[int]]:
        """Of each cluster that the search grew from this stem, the next usable window."""
        chains = [r.bounds for r in self.searched(1).clusters] if self.level == 1 else []
        windows = []
        for chain in chains or self.outcome.clusters:
            if _first(chain, self.level - 1) == self.stems[stem]:
                rest = _to_box(chain, self.scope.bins, self.names)[self.level - 1 :]
                windows += rest[usable[rest[:, 0]]][:1].tolist()
        return windows

    def ranking(self, stem: int) -> dict[str, float]:
        if stem not in self._significance:
            self._significance[stem] = levels.significance(self.scope, self._histograms[stem])
        z = self._significance[stem]
        ranked = ((self.names[at], float(z[at])) for at in np.argsort(-z, kind="stable"))
        return {name: value for name, value in ranked if name not in self.stems[stem]}

    def density(self, stem: int, column: int, settings: Settings, shown: Level) -> Density:
        scope, name = replace(self.scope, settings=settings), self.names[column]
        histogram = self._histograms[stem, column]
        own = [
            region
            for region in shown.clusters
            if name in region.bounds
            and name not in self.stems[stem]
            and _alike({k: v for k, v in region.bounds.items() if k != name}, self.stems[stem])
        ]
        eps, min_samples = scope.thresholds(histogram, self.level, column, self._rate)
        min_samples = round(min_samples / self._rate)
        if own and not settings.given(self.level)[column] and own[0].dimensions[-1] == column:
            eps, min_samples = own[0].eps, own[0].min_samples
        windows = tuple(region.bounds[name] for region in own)
        return Density(column, name, scope.bins, histogram / self._rate, eps, min_samples, windows)
