"""The levels of one search, and any column among the rows of any of their regions."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from isc_dask.describing import levels
from isc_dask.model.levels import Density, Level
from isc_dask.model.reading import Reading
from isc_dask.model.settings import FEWEST_ROWS
from isc_dask.model.text import Bounds
from isc_dask.search.density.scope import Scope
from isc_dask.summaries import boxes
from isc_dask.summaries.rows import Rows


def _alike(one: np.ndarray, other: np.ndarray) -> bool:
    """Whether two boxes have the same columns, in any order, and hold each other's centre."""
    one, other = (box[box[:, 0].argsort()] for box in (one, other))
    return np.array_equal(one[:, 0], other[:, 0]) and all(
        ((a[:, 1] <= b[:, 1:].mean(axis=1)) & (b[:, 1:].mean(axis=1) <= a[:, 2])).all()
        for a, b in ((one, other), (other, one))
    )


@dataclass(frozen=True, eq=False)
class Outcome:
    """A stem is the box of a region that the next level may extend, or the empty box."""

    measured: Sequence[levels.Measured]
    rows: Rows
    scope: Scope
    table: np.ndarray
    names: Sequence[str]
    reading: Reading
    _counted: dict[bytes, np.ndarray] = field(default_factory=dict)

    def level(self, level: int) -> Level:
        regions = [region for _, region in self._at(level)]
        return levels.gather(level, regions, self.names).in_units(self.reading)

    def stems(self, level: int) -> list[tuple[np.ndarray, Bounds]]:
        """Those that the search extended come first."""
        if level == 1:
            return [(np.empty((0, 3), np.int64), {})]
        extended = {box[:-1].tobytes() for box, _ in self._at(level)}
        stems = [
            (box, self.reading.bounds_in_units(region.bounds))
            for box, region in self._at(level - 1)
        ]
        return sorted(stems, key=lambda stem: stem[0].tobytes() not in extended)

    def significance(self, stem: np.ndarray) -> np.ndarray:
        return levels.significance(self.scope, self._histograms(stem))

    def density(self, stem: np.ndarray, column: int) -> Density:
        scope, name, level = self.scope, self.names[column], len(stem) + 1
        histogram, rate = self._histograms(stem)[column], scope.rate if len(stem) else 1.0
        # One region can be reached from several stems, and is listed under one of them.
        own = [
            (box, region)
            for box, region in self._at(level)
            if column in box[:, 0] and _alike(box[box[:, 0] != column], stem)
        ]
        eps, min_samples = scope.thresholds(histogram, level, column, rate)
        if not scope.settings.given(level)[column]:
            eps = levels.off_the_steps(eps, scope.bins, column, histogram)
            last = (r for _, r in own if r.dimensions[-1] == column and r.min_samples > FEWEST_ROWS)
            if region := next(last, None):
                eps, min_samples = region.eps, region.min_samples * rate
        codes = dict.fromkeys(tuple(box[box[:, 0] == column][0, 1:] + [0, 1]) for box, _ in own)
        ends = self.reading.to_units(name, [scope.bins.edges[column, [*pair]] for pair in codes])
        thresholds = float(eps), max(round(min_samples / rate), 1)
        windows = tuple(map(tuple, ends.tolist()))
        return Density(
            column, name, scope.bins, histogram / rate, *thresholds, windows, self.reading
        )

    def _at(self, level: int) -> list[levels.Measured]:
        own = (one for one in self.measured if len(one[0]) == level)
        return sorted(own, key=lambda one: -one[1].size)

    def _histograms(self, stem: np.ndarray) -> np.ndarray:
        """(columns, codes) of a stem's rows. Only the latest is kept, as a table may be wide."""
        if not len(stem):
            return self.table
        if (key := stem.tobytes()) not in self._counted:
            self._counted.clear()
            self._counted[key] = self.rows.derive(boxes.claim, []).ask(boxes.count_boxes, [stem])[0]
        return self._counted[key]
