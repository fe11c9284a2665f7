"""A set of boxes, and the rows that each of them wins."""

from collections.abc import Sequence
from functools import cache, cached_property, partial
from itertools import compress

import numpy as np

from isc_dask.model.region import Region
from isc_dask.search.boxes.odds import box_tables
from isc_dask.search.boxes.standing import on_background
from isc_dask.search.density.scope import Scope
from isc_dask.summaries import winners
from isc_dask.summaries.rows import Rows


class Boxes:
    """`regions` were found in `rows`; `won` is the `thinned` part of that sample, by winner."""

    def __init__(self, rows: Rows, thinned: Rows, scope: Scope, regions: Sequence[Region]) -> None:
        self.rows, self.thinned, self.scope, self.regions = rows, thinned, scope, list(regions)
        self.tables = box_tables(rows, scope, regions)
        self.won = thinned.derive(winners.pick_winners, self.tables)
        # Before Python 3.12, a cached_property would hold a lock while its round is out.
        self._count = cache(partial(self.won.ask, winners.count_by_winner, len(regions)))

    @property
    def histograms(self) -> np.ndarray:
        """By box, and last of the rows that none wins."""
        return self._count()

    @property
    def everyone(self) -> np.ndarray:
        return self.histograms.sum(axis=0)

    @cached_property
    def on_background(self) -> np.ndarray:
        return on_background(self.regions, self.histograms, self.scope)

    def only(self, kept: np.ndarray) -> "Boxes":
        regions = list(compress(self.regions, kept))
        return self if kept.all() else Boxes(self.rows, self.thinned, self.scope, regions)

    def columns_in(self, columns: np.ndarray) -> np.ndarray:
        """How many of these columns each box has."""
        wanted = set(columns.tolist())
        return np.array([len(region.columns & wanted) for region in self.regions], np.int64)
