"""The search, level by level."""

from dataclasses import dataclass, replace

import numpy as np

from isc_dask.model.bins import Bins
from isc_dask.model.reading import Reading
from isc_dask.model.text import SHOWN_COLUMNS, counted, format_bounds, format_table

SHOWN_REGIONS = 20


@dataclass(frozen=True)
class Preference:
    """A column's place in RANK.

    `significance` is the z of its clearest bump or valley. `n_preferring` rows have at least
    `min_samples` rows within `eps` in this column.
    """

    dimension: int
    column: str
    significance: float
    eps: float
    min_samples: float
    n_preferring: int


@dataclass(frozen=True)
class DenseRegion:
    """Rows that are dense in as many columns as their level, in the order that these were added.

    `eps` and `min_samples` are DBSCAN's for the last column. `quality` is the share of the rows
    that stand above the plateau beside that column's window. `jitter` is the share that it gains,
    beyond the plateau's, when the window is half as wide again.
    """

    dimensions: tuple[int, ...]
    bounds: dict[str, tuple[float, float]]
    size: int
    eps: float
    min_samples: float
    quality: float
    jitter: float


@dataclass(frozen=True)
class Level:
    """The dense regions with this many columns. They overlap, so their sizes may add to more than
    the table's rows. `eps` and `min_samples` are by the column that this level added, and
    `quality` and `jitter` are means weighted by size.
    """

    level: int
    clusters: tuple[DenseRegion, ...]
    dimensions: tuple[int, ...]
    eps: dict[str, float]
    min_samples: dict[str, float]
    quality: float
    jitter: float

    def __repr__(self) -> str:
        rows = [
            [
                f"{c.size:,}",
                f"{c.eps:.3g}",
                f"{c.min_samples:.0f}",
                format_bounds(c.bounds, SHOWN_COLUMNS),
            ]
            for c in self.clusters[:SHOWN_REGIONS]
        ]
        lines = [self.title]
        if rows:
            lines.append(format_table(["rows", "eps", "min_samples", "ranges"], rows))
        if (hidden := len(self.clusters) - len(rows)) > 0:
            lines.append(f"and {hidden:,} more")
        return "\n".join(lines)

    def in_units(self, reading: Reading) -> "Level":
        """With bounds in the user's units. ε stays a distance on the scale of the search."""
        if not reading.cofactors:
            return self
        moved = (replace(one, bounds=reading.bounds_in_units(one.bounds)) for one in self.clusters)
        return replace(self, clusters=tuple(moved))

    @property
    def title(self) -> str:
        if not (n := len(self.clusters)):
            return f"Level {self.level}: no dense regions"
        title = f"Level {self.level}: {counted(n, 'dense region')}"
        return f"{title}, quality {self.quality:.2f}, jitter {self.jitter:.2f}"


@dataclass(frozen=True, eq=False)
class Density:
    """One column among the rows of a region: their `histogram` over `bins`, the thresholds that
    hold there or else would suit, and the `windows` that the level keeps.

    The windows are in the user's units. `bins` and `eps` are on the scale of the search, which
    differs for a column that `reading` gives a cofactor.
    """

    dimension: int
    column: str
    bins: Bins
    histogram: np.ndarray
    eps: float
    min_samples: float
    windows: tuple[tuple[float, float], ...]
    reading: Reading
