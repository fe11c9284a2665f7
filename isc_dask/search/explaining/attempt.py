"""A set of bumps, and a look at the rows that each of them wins and that all of them leave."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from isc_dask.labelling.owners import BumpPicker
from isc_dask.model.region import Region
from isc_dask.search.boxes import nesting
from isc_dask.search.boxes.odds import bump_tables
from isc_dask.search.density.scope import Scope
from isc_dask.search.groups.dependence import DependenceTest, count_products, plan_tests
from isc_dask.search.groups.find import find_groups, with_lone_columns
from isc_dask.search.groups.nodes import Grouping
from isc_dask.summaries import sample
from isc_dask.summaries.rows import Rows
from isc_dask.summaries.sample import Sample

PRODUCTS_AT_ONCE = 2**19  # tests share a round while their answers stay this small


@dataclass(frozen=True)
class Won:
    """A sample, and the bump that wins each row, or -1."""

    sample: Sample
    winners: np.ndarray


def _pick_winners(shard: Sample, picker: BumpPicker) -> Won:
    return Won(shard, picker(shard.codes))


def _count_by_winner(shard: Won, n_bumps: int) -> np.ndarray:
    return sample.count_groups(shard.sample, shard.winners % (n_bumps + 1), n_bumps + 1)


def _won_by(shard: Won, winner: int) -> Sample:
    return shard.sample.where(shard.winners == winner)


def _count_products(
    shard: Won, tests: Sequence[tuple[int, DependenceTest]]
) -> tuple[np.ndarray, ...]:
    return tuple(count_products(_won_by(shard, winner), test) for winner, test in tests)


@dataclass(frozen=True)
class Share:
    """Some rows, their histograms, and the views in which they may hold groups."""

    rows: Rows
    histograms: np.ndarray
    views: list[np.ndarray]
    scope: Scope

    @property
    def n_rows(self) -> int:
        return int(self.histograms[0].sum())

    @cached_property
    def groupings(self) -> list[Grouping]:
        return find_groups(self.rows, self.histograms, self.views, self.scope)


class Attempt:
    """`thinned` is the part of the sample `rows` in which groups are sought."""

    def __init__(self, rows: Rows, thinned: Rows, scope: Scope, regions: Sequence[Region]) -> None:
        self.rows, self.thinned, self.scope, self.regions = rows, thinned, scope, list(regions)
        self.contains = nesting.containment(regions)
        overlaps = nesting.overlaps(
            regions, nesting.shared_rows(rows, regions), scope.marginals.n_rows
        )
        self.tables = bump_tables(rows, scope, regions, overlaps)
        self.won = thinned.derive(_pick_winners, BumpPicker(self.tables))
        self._histograms = self.won.ask(_count_by_winner, len(regions))
        self.sizes = self._histograms[:-1, 0].sum(axis=1)
        self.n_rows = int(self._histograms[:, 0].sum())
        (self.left,) = self._look_into({-1: scope.settings.seedable()})

    def with_regions(self, regions: Sequence[Region]) -> "Attempt":
        same = list(regions) == self.regions
        return self if same else Attempt(self.rows, self.thinned, self.scope, regions)

    def related(self, bump: int) -> np.ndarray:
        """The bumps that overlap this one or lie inside it."""
        return np.flatnonzero(self.tables.overlaps[bump] | self.contains[bump])

    @cached_property
    def inner(self) -> list[Share]:
        """Each bump's rows, in the columns that neither it nor a related bump explains."""
        settings, by_bump = self.scope.settings, {}
        for at, region in enumerate(self.regions):
            by_bump[at] = usable = settings.automatic(len(region.windows) + 1)
            usable &= len(region.windows) < settings.max_dimensions
            for other in (at, *self.related(at)):
                usable[list(self.regions[other].columns)] = False
        return self._look_into(by_bump)

    def _look_into(self, usable: Mapping[int, np.ndarray]) -> list[Share]:
        """The rows of each of these winners, and their views among its usable columns."""
        scope, histograms = self.scope, self._histograms
        rows = {winner: self.won.derive(_won_by, winner) for winner in usable}
        tests = [
            (winner, test)
            for winner, own in usable.items()
            for test in plan_tests(rows[winner], histograms[winner], own, scope, winner < 0)
        ]
        views: dict[int, list[np.ndarray]] = defaultdict(list)
        most = max((test.n_features for _, test in tests), default=1)
        step = max(PRODUCTS_AT_ONCE // most**2, 1)
        for first in range(0, len(tests), step):
            batch = tests[first : first + step]
            answers = self.won.ask(_count_products, batch)
            for (winner, test), products in zip(batch, answers, strict=True):
                views[winner] += test.views(products)
        # A bump in one or two columns cuts a hole there that would pass for a valley.
        whole = np.ones(scope.bins.n_columns, bool)
        whole[[c for r in self.regions if len(r.windows) <= 2 for c in r.columns]] = False
        for winner, own in usable.items():
            views[winner] = with_lone_columns(
                views[winner], histograms[winner], own & whole, scope.bins
            )
        return [Share(rows[winner], histograms[winner], views[winner], scope) for winner in usable]
