"""A user's parameters, resolved to one value per level and column."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

FEWEST_ROWS = 5  # no test reaches significance on fewer


@dataclass(frozen=True, eq=False)
class Settings:
    """The arrays are (levels, columns), and their last row holds for all deeper levels.

    NaN in `eps` or `min_samples` means automatic. With `merge`, sites search alone first.
    `n_levels` is each category's number of levels, and 0 for a column of numbers.
    """

    eps: np.ndarray
    min_samples: np.ndarray
    included: np.ndarray
    excluded: np.ndarray
    n_clusters: int | None
    min_cluster_size: int
    max_dimensions: int
    target_quality: float | None
    merge: bool
    align_sites: bool
    n_levels: np.ndarray

    @cached_property
    def steers(self) -> bool:
        """Whether the user fixes any window."""
        return bool(self.included.any() or not np.isnan(self.eps).all())

    def unsteered(self) -> "Settings":
        """These settings without the user's ε, μ and included columns."""
        return replace(
            self,
            eps=np.full_like(self.eps, np.nan),
            min_samples=np.full_like(self.min_samples, np.nan),
            included=np.zeros_like(self.included),
        )

    def row(self, level: int) -> int:
        return min(level, len(self.eps)) - 1

    def given(self, level: int) -> np.ndarray:
        """Which columns have a user's ε at this level."""
        return ~np.isnan(self.eps[self.row(level)])

    def automatic(self, level: int) -> np.ndarray:
        """Which columns the search may window for itself at this level."""
        return ~self.given(level) & ~self.excluded[self.row(level)] & (self.n_levels == 0)

    def steered(self, level: int, unused: np.ndarray) -> np.ndarray:
        """Which of these columns the user's choices window at this level."""
        row = self.row(level)
        if (forced := self.included[row] & unused).any():
            return forced
        return self.given(level) & unused & ~self.excluded[row]

    def seedable(self) -> np.ndarray:
        """Which columns the search may start from: none, if the user includes any at level 1."""
        return self.automatic(1) & ~self.included[0].any()

    def viewable(self, n_columns: int = 1) -> np.ndarray:
        """Which numbers a tree may use in a view of so many columns, which is its level."""
        allowed = ~self.excluded[self.row(max(n_columns, 1))] & (self.n_levels == 0)
        return allowed & self.seedable().any()

    def categories(self) -> np.ndarray:
        """Which categories a tree may use: none, if the user steers every start."""
        steered = self.included[0].any() or (self.given(1).any() and not self.seedable().any())
        return ~self.excluded[-1] & (self.n_levels > 0) & (not steered)

    def least_rows(self, level: int) -> np.ndarray:
        """The fewest rows in an automatic window, by column. Beside an ε, μ is DBSCAN's alone."""
        return np.fmax(self.min_samples[self.row(level)], 0) * ~self.given(level)

    def fewest_rows(self, fixed: bool) -> int:
        """The fewest rows of a cluster during the search; `fixed` if the user set all its windows.

        A larger `min_cluster_size` applies only at the end: a small cluster left unexplained
        would make its columns look dependent, and the noise around it like a group.
        """
        return FEWEST_ROWS if self.steers and not fixed else min(self.min_cluster_size, FEWEST_ROWS)

    def steered_after(self, level: int) -> bool:
        """Whether any deeper level has choices of its own, so that it must not be skipped."""
        if level >= len(self.eps):
            return False
        rest = slice(self.row(level), None)
        changes = any(
            not np.array_equal(table[rest][:-1], table[rest][1:], equal_nan=True)
            for table in (self.eps, self.min_samples, self.excluded)
        )
        return changes or bool(self.included[rest].any())

    def finest_eps(self) -> dict[int, float]:
        finest = np.fmin.reduce(self.eps, axis=0)
        return {int(column): float(finest[column]) for column in np.flatnonzero(finest > 0)}
