"""Put a rule's cuts into round numbers in the user's units, and count what it then selects."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from isc_dask.describing.describe import Labelled
from isc_dask.describing.level_sets import levels_of
from isc_dask.describing.rules import Found
from isc_dask.model.bins import Bins
from isc_dask.model.cluster import SubspaceCluster
from isc_dask.model.fitted import Fitted
from isc_dask.model.reading import Reading
from isc_dask.model.rules import Condition, Rule

NEAR = 1e-6  # of a value: bins know it to about seven digits
ROUNDING = 0.01  # of F1, which round numbers may lose in all
SITE_LEEWAY = 1e-4  # of a column's scale, by which a cut may be rounded for one site


def roundest(low: float, high: float) -> float:
    """The number from `low` to `high` with the fewest digits, and of those the most central."""
    middle = (low + high) / 2
    if not low < high:
        return middle
    first = math.ceil(math.log10(high - low)) + 1
    for power in range(first, first - 4, -1):
        for unit in (10, 5):
            number = float(f"{round(middle / (unit * 10.0 ** (power - 1))) * unit}e{power - 1}")
            if low <= number <= high:
                return number
    return middle


def whole_columns(bins: Bins) -> np.ndarray:
    """Which columns hold whole numbers only, as far as their bins show."""
    # An edge is half of a gap, or of the mean of up to three gaps, away from a value.
    marks = np.c_[12 * bins.edges, bins.means * bins.single]
    return (np.abs(marks - np.rint(marks)) < 1e-3).all(axis=1)


class _Column:
    def __init__(self, bins: Bins, column: int, name: str, reading: Reading, whole: bool) -> None:
        n_bins = bins.n_bins[column]
        self.name, self.reading, self.whole = name, reading, whole and name not in reading.cofactors
        self.means, self.single = bins.means[column, :n_bins], bins.single[column, :n_bins]
        self.missing = bins.missing

    def _between(self, low: float, high: float) -> float:
        """From the middle half, which keeps a cut in its valley."""
        ends = (3 * low + high) / 4, (low + 3 * high) / 4
        return roundest(*self.reading.to_units(self.name, ends).tolist())

    def _cut(self, first: int, last: int) -> float:
        """A number that parts the rows as one of the bin edges from `first` to `last` does."""
        first, last = (min(max(edge, 1), len(self.means) - 1) for edge in (first, last))
        number = self._between(self.means[first - 1], self.means[last])
        if self.whole:
            return number
        # A cut on a value would take or leave it by how each program rounds it.
        place = float(self.reading.to_search(self.name, number))
        at = int(np.abs(self.means - place).argmin())
        if self.single[at] and abs(self.means[at] - place) <= NEAR * abs(place) + 1e-300:
            at -= at >= last
            return self._between(self.means[at], self.means[at + 1])
        return number

    def condition(self, codes: list[int], leeway: list[list[int]]) -> Condition:
        low, high, spared = codes
        least = self._cut(*leeway[0]) if low > 0 else -math.inf
        most = self._cut(*leeway[1]) if high < self.missing - 1 else math.inf
        if not self.whole:
            return Condition(self.name, least, most, or_missing=bool(spared))
        least, most = float(np.ceil(least)) + 0.0, float(np.floor(most)) + 0.0
        flag = self.means[self.single].tolist() == [0, 1] and len(self.means) <= 5
        if most == self.means[1] and self.single[1]:
            least = most
        elif flag and least == 1:
            most = least
        return Condition(self.name, least, most, True, bool(spared), flag)


def word_rules(
    found: Sequence[Found], bins: Bins, names: Sequence[str], reading: Reading
) -> list[Rule]:
    """Each rule in its roundest numbers, and then each as near to its cuts as the bins tell."""
    found = [*found, *(Found.tight(one.conditions, one.orders) for one in found)]
    used = sorted({column for one in found for column in one.conditions[:, 0].tolist()})
    columns = {
        at: _Column(bins, at, names[at], reading, whole)
        for at, whole in zip(used, whole_columns(bins.only(used)).tolist(), strict=True)
    }

    def worded(one: Found, at: int, ends: list[int], room: list[list[int]]) -> Condition:
        if not (levels := reading.levels.get(names[at])):
            return columns[at].condition(ends, room)
        codes = one.orders.get(at, np.arange(bins.missing))[ends[0] : ends[1] + 1]
        texts = (text for level in levels_of(bins, at, levels, codes) or levels for text in level)
        return Condition(names[at], or_missing=bool(ends[2]), levels=tuple(texts))

    rules = []
    for one in found:
        own = zip(one.conditions.tolist(), one.leeway.tolist(), strict=True)
        rules.append(Rule(tuple(worded(one, at, ends, room) for (at, *ends), room in own)))
    return rules


Searchable = list[tuple[int, Condition]]  # each with its column's index, on the search's scale


@dataclass(frozen=True)
class _Among(Condition):
    """A condition on levels, as their places or their codes."""

    numbers: tuple[int, ...] = ()

    def within(self, values: Any) -> Any:
        return np.isin(values, self.numbers)


def searchable(rule: Rule, names: Sequence[str], reading: Reading) -> Searchable:
    moved = []
    for one in rule.conditions:
        if one.levels:
            places = tuple(one.places(reading.levels[one.column]))
            one = _Among(one.column, or_missing=one.or_missing, numbers=places)
        low, high = reading.to_search(one.column, [one.low, one.high]).tolist()
        moved.append((names.index(one.column), replace(one, low=low, high=high)))
    return moved


def in_codes(rule: Searchable, bins: Bins) -> Searchable:
    """A bin that a cut divides goes with its mean."""
    moved: Searchable = []
    for column, one in rule:
        if isinstance(one, _Among):
            numbers = tuple(bins.code(column, place) for place in one.numbers)
            moved.append((column, replace(one, numbers=numbers)))
            continue
        means = bins.means[column]
        codes = np.flatnonzero(one.within(means.round() if one.closed else means)).tolist() or [
            1,
            0,
        ]
        moved.append((column, replace(one, low=codes[0], high=codes[-1], closed=True)))
    return moved


def count_matches(
    shard: Labelled, rules: Sequence[Searchable], values: np.ndarray | None = None
) -> np.ndarray:
    """Per rule: the rows that it selects, the members among them, and all members.

    There is one for each cluster, and then again. They are `in_codes`, unless the
    `values` of the same rows are given.
    """
    counts, sample = np.zeros((len(rules), 3), np.int64), shard.sample
    for at, rule in enumerate(rules):
        passed, seen = np.ones(len(sample.codes), bool), np.zeros(len(sample.codes), bool)
        for column, one in rule:
            cells = sample.columns[column]
            present = cells != sample.missing
            within = one.within(cells if values is None else values[:, column].astype(np.float64))
            passed &= within | ~present if one.or_missing else within
            seen |= present
        passed &= seen
        members = shard.members[at % len(shard.members)]
        counts[at] = [np.count_nonzero(rows) for rows in (passed, passed & members, members)]
    return counts


def judged(cluster: SubspaceCluster, rules: Sequence[Rule], matches: np.ndarray) -> SubspaceCluster:
    """With the first of two wordings, unless the second, which is less round, matches better.

    Each cut was rounded with the others held, and together they may let in rows that none did.
    """
    selected, both, members = matches.T
    rounded, tight = 2 * both / np.maximum(selected + members, 1)
    at = int(tight > rounded + ROUNDING)
    return replace(
        cluster,
        rule=rules[at],
        rule_precision=float(both[at] / max(selected[at], 1)),
        rule_recall=float(both[at] / max(members[at], 1)),
    )


def for_users_files(fitted: Fitted) -> Fitted:
    """With rules that know the files' placeholders, and each aligned site's own scale."""
    alignment, reading = fitted.alignment, fitted.reading
    leeways = SITE_LEEWAY * fitted.scales if alignment else np.zeros(0)

    def at_site(one: Condition, site: int) -> Condition:
        assert alignment is not None
        column = fitted.columns.index(one.column)
        scale, shift = alignment.scales[site, column], alignment.shifts[site, column]
        if (scale, shift) == (1, 0):
            return one
        ends = []
        # Rounding outwards never passes a whole number, on which many rows may lie.
        for end, outwards in (one.low, -leeways[column]), (one.high, leeways[column]):
            places = (reading.to_search(one.column, end) + np.array([0, outwards]) - shift) / scale
            own = sorted(reading.to_units(one.column, places).tolist())
            ends.append(roundest(*own) if math.isfinite(end) else end)
        return replace(one, low=ends[0], high=ends[1], closed=False, flag=False)

    clusters = []
    for cluster in fitted.clusters:
        conditions = cluster.rule.conditions
        by_site = {
            name: tuple(at_site(one, site) for one in conditions)
            for site, name in enumerate(alignment.sites if alignment else ())
        }
        by_site = by_site if any(own != conditions for own in by_site.values()) else {}
        placeholders = tuple(filter(math.isfinite, dict.fromkeys(reading.placeholders)))
        clusters.append(replace(cluster, rule=Rule(conditions, placeholders, by_site)))
    return replace(fitted, clusters=tuple(clusters))
