"""A dense region: one window in each of its columns."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np


class Window(NamedTuple):
    """The bins `low` to `high` of a column, around a bell with this mean and spread.

    A `fixed` window follows from the user's choices, so it is never refitted or dropped.
    `share` is the part of the table's other rows that falls in the middle of the window.
    """

    column: int
    low: int
    high: int
    mean: float
    sd: float
    share: float
    fixed: bool = False


@dataclass(frozen=True)
class Region:
    """Windows, in the order of their levels, and what the last count said of them.

    `size` is the rows inside, and `mass` those of them that the plateau does not account for.
    `evidence` is the log likelihood ratio against chance.
    """

    windows: tuple[Window, ...]
    size: float = 0.0
    mass: float = 0.0
    evidence: float = 0.0

    @cached_property
    def columns(self) -> frozenset[int]:
        return frozenset(window.column for window in self.windows)

    @property
    def fixed(self) -> bool:
        return all(window.fixed for window in self.windows)

    @property
    def steered(self) -> bool:
        return any(window.fixed for window in self.windows)

    @property
    def quality(self) -> float:
        return min(self.mass / max(self.size, 1), 1.0)

    @property
    def box(self) -> np.ndarray:
        """Rows of (column, lowest code, highest code)."""
        return np.array([window[:3] for window in self.windows], np.int64)

    def resembles(self, other: "Region") -> bool:
        """Whether both have the same columns, and in each the same centre to within a spread."""
        if self.columns != other.columns:
            return False
        return all(
            abs(a.mean - b.mean) <= max(a.sd, b.sd)
            for a, b in zip(sorted(self.windows), sorted(other.windows), strict=True)
        )

    def pooled(self, other: "Region") -> "Region":
        """This region with the rows of another, which has at least its columns."""
        weight = other.mass / max(self.mass + other.mass, 1e-9)
        others = {window.column: window for window in other.windows}

        def pool(a: Window, b: Window) -> Window:
            shift = b.mean - a.mean
            variance = (1 - weight) * a.sd**2 + weight * b.sd**2 + weight * (1 - weight) * shift**2
            low, high = min(a.low, b.low), max(a.high, b.high)
            return a._replace(low=low, high=high, mean=a.mean + weight * shift, sd=variance**0.5)

        windows = tuple(w if w.fixed else pool(w, others[w.column]) for w in self.windows)
        evidence = self.evidence + other.evidence
        return Region(windows, self.size + other.size, self.mass + other.mass, evidence)
