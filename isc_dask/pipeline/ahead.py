"""Grow trees while boxes are still sought, in the views that there would be without any box.

Boxes seldom change the views of a table that needs trees. A tree is used only if it is the very
one that the search then asks for, so this saves rounds and changes no result.
"""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from isc_dask.model.region import Region
from isc_dask.search.boxes.descend import PATIENCE
from isc_dask.search.clusters import find_clusters
from isc_dask.search.density.scope import Scope
from isc_dask.search.nodes import Candidates
from isc_dask.search.trees.find import grow_trees
from isc_dask.search.trees.grow import Division
from isc_dask.summaries.rows import Rows
from isc_dask.summaries.strands import side_by_side, sit_out


class _UnwantedError(Exception):
    """The search has no use for the trees that are growing."""


@dataclass(frozen=True)
class _WhileWanted:
    rows: Rows
    wanted: Callable[[], bool]

    def ask(self, question: Callable[..., Any], *arguments: Any) -> Any:
        if not self.wanted():
            raise _UnwantedError
        return self.rows.ask(question, *arguments)

    def derive(self, change: Callable[..., Any], *arguments: Any) -> "_WhileWanted":
        return replace(self, rows=self.rows.derive(change, *arguments))


def _keys(histograms: np.ndarray, views: Sequence[np.ndarray], options: tuple) -> list[tuple]:
    """All that a tree depends on, for each view."""
    return [(view.tobytes(), histograms[view].tobytes(), options) for view in views]


class _Ahead:
    def __init__(self) -> None:
        self.started, self.wanted = False, True
        self.begun: list[tuple] = []
        self.grown: dict[tuple, Division | None] = {}

    def run(self, rows: Rows, thinned: Rows, scope: Scope) -> None:
        # Where boxes explain a table they are found by then, and it is spared the trees' cost.
        for _ in range(PATIENCE + 1):
            if self.wanted:
                sit_out()
        self.started = True
        if self.wanted:
            with suppress(_UnwantedError):
                thinned = _WhileWanted(thinned, lambda: self.wanted)
                none: list[Region] = []
                find_clusters(rows, thinned, scope, none, none, self._begin)

    def _begin(
        self, won: Rows, histograms: np.ndarray, views: list, scope: Scope, *options: Any
    ) -> list[Division | None]:
        self.begun = _keys(histograms, views, options)
        divisions = grow_trees(won, histograms, views, scope, *options)
        self.grown = dict(zip(self.begun, divisions, strict=True))
        raise _UnwantedError

    def grow(
        self, won: Rows, histograms: np.ndarray, views: list, scope: Scope, *options: Any
    ) -> list[Division | None]:
        keys = _keys(histograms, views, options)
        others = [at for at, key in enumerate(keys) if key not in self.begun]
        self.wanted = len(others) < len(keys)
        divisions = grow_trees(won, histograms, [views[at] for at in others], scope, *options)
        while self.wanted and not self.grown:
            sit_out()
        grown = self.grown | {keys[at]: one for at, one in zip(others, divisions, strict=True)}
        return [grown[key] for key in keys]


def find_with_trees_ahead(
    rows: Rows, thinned: Rows, scope: Scope, find_regions: Callable[[], tuple[list, list]]
) -> Candidates:
    """`find_clusters` with the two lists of boxes that `find_regions` gives, in fewer rounds."""
    ahead = _Ahead()

    def search() -> Candidates:
        regions, own = find_regions()
        ahead.wanted = ahead.started
        candidates = find_clusters(rows, thinned, scope, regions, own, ahead.grow)
        ahead.wanted = False
        return candidates

    return side_by_side(search, lambda: ahead.run(rows, thinned, scope))[0]
