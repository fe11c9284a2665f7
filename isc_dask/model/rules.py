"""The few conditions that tell a cluster from the other rows, in the user's units."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from isc_dask.model.categories import Level, is_absent, key, names, quoted
from isc_dask.model.text import Bounds, format_number, format_range, listing

MOST_CONDITIONS = 6
_LONGEST = 12  # characters; a longer end is an edge of `bounds`, and no round number


@dataclass(frozen=True)
class Condition:
    """A column lies between `low` and `high`, either of which may be infinite.

    The ends count only if it is `closed`, as in a column of whole numbers. A missing value passes
    only with `or_missing`. A `flag` is a column of 0 and 1, which may be stored as booleans.
    A category has no ends, and must be one of `levels`, which has every spelling that was seen.
    """

    column: str
    low: float = -math.inf
    high: float = math.inf
    closed: bool = False
    or_missing: bool = False
    flag: bool = False
    levels: tuple[str, ...] = ()

    def places(self, levels: Sequence[Level]) -> list[int]:
        """Which of its column's levels pass."""
        return [at for at, level in enumerate(levels) if level[0] in self.levels]

    @property
    def comparisons(self) -> list[tuple[str, float]]:
        """Each sign and number that a value must satisfy."""
        if self.closed and self.low == self.high:
            return [("=", self.low)]
        ends = (">", self.low), ("<", self.high)
        return [(sign + "=" * self.closed, end) for sign, end in ends if math.isfinite(end)]

    def within(self, values: Any) -> Any:
        """False for NaN."""
        if self.closed:
            return (values >= self.low) & (values <= self.high)
        return (values > self.low) & (values < self.high)

    def words(self) -> str:
        """All but the column's name."""
        if self.levels:
            return f"in {quoted(names(self.levels))}" + " or missing" * self.or_missing
        tests = [f"{sign} {format_number(end)}" for sign, end in self.comparisons]
        if len(tests) == 2:
            ends = list(map(format_number, (self.low, self.high)))
            rounded = format_range(self.low, self.high)[1:-1].split(", ")
            tests = [" to ".join(ends if max(map(len, ends)) <= _LONGEST else rounded)]
        return (tests or ["present"])[0] + " or missing" * self.or_missing

    def __str__(self) -> str:
        return f"{self.column} {self.words()}"


def _among(column: Any, levels: Sequence[str]) -> tuple[np.ndarray, np.ndarray]:
    """Which cells are missing, and which are one of these levels however they are spelt."""
    import pandas as pd

    places, distinct = pd.factorize(np.asarray(column, object))
    texts, wanted = list(map(str, distinct)), set(map(key, levels))
    absent = np.array([*map(is_absent, texts), True])
    return absent[places], np.array([*(key(text) in wanted for text in texts), False])[places]


@dataclass(frozen=True)
class Rule:
    """A row is selected if it meets all `conditions`, and has a value for at least one of them.

    The conditions are most telling first. `placeholders` are the numbers that meant missing in
    the user's file. If sites were aligned, the conditions are on their common scale, and
    `by_site` has them on each site's own.
    """

    conditions: tuple[Condition, ...] = ()
    placeholders: tuple[float, ...] = ()
    by_site: dict[str, tuple[Condition, ...]] = field(default_factory=dict)

    @classmethod
    def of_bounds(cls, bounds: Bounds) -> "Rule":
        """The rule of a model that has none but its ranges."""
        return cls(
            tuple(
                Condition(name, *ends, True, len(bounds) > 1, set(ends) <= {-0.5, 0.5, 1.5})
                for name, ends in bounds.items()
            )
        )

    @property
    def columns(self) -> tuple[str, ...]:
        return tuple(condition.column for condition in self.conditions)

    def at(self, site: str | None) -> "Rule":
        """The rule for this site's own values. Only after alignment does the site matter."""
        if not self.by_site:
            return self
        if site not in self.by_site:
            raise ValueError(
                f"This model's sites are aligned, so each has its own numbers in a rule: give "
                f"site, one of {listing(self.by_site)}; got {site!r}."
            )
        return replace(self, conditions=self.by_site[site], by_site={})

    def selects(self, rows: Any, *, site: str | None = None) -> np.ndarray:
        """Which rows of a data frame, or of a dict of columns, the rule selects."""
        passed, seen = np.array(True), np.array(False)
        for condition in self.at(site).conditions:
            column = rows[condition.column]
            if condition.levels:
                absent, within = _among(column, condition.levels)
                passed = passed & np.where(absent, condition.or_missing, within)
                seen = seen | ~absent
                continue
            if hasattr(column, "isna"):  # pandas' own mark for missing is no float
                column = column.to_numpy(np.float64, na_value=np.nan)
            values = np.asarray(column, np.float64)
            marks = [*self.placeholders, *np.array(self.placeholders, np.float32)]
            absent = np.isnan(values) | np.isin(values, marks)
            passed = passed & np.where(absent, condition.or_missing, condition.within(values))
            seen = seen | ~absent
        return np.asarray(passed & seen)

    def __str__(self) -> str:
        return ", ".join(map(str, self.conditions))
