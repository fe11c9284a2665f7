"""Add a batch to what the model remembers. Only real rows are ever added."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from isc_dask.describing import describe, strata
from isc_dask.describing.cells import Moments, Scale, bounded, in_columns
from isc_dask.describing.past import Past
from isc_dask.describing.sums import Cover, sum_strata
from isc_dask.kernels.pieces import PIECE_BITS
from isc_dask.model.assigner import Assigner, Space
from isc_dask.model.cluster import SubspaceCluster
from isc_dask.model.summary import KIND_BITS, Cells, Strata, Summary
from isc_dask.search.trees.pieces import FEWEST_ROWS, grow_pieces
from isc_dask.search.trees.space import reduced, scaled_view
from isc_dask.search.views import varied_columns
from isc_dask.summaries import points, sample
from isc_dask.summaries.rows import Rows, Tally, together

MOST_VIEWS = 4  # have cells of their own; any others share the last
FEW_COLUMNS = 128  # cells keep all of so few, since a column may join a view later
CELL_ROWS, CELL_VALUES = 32_768, 2**20  # the most that a batch's cells are summed over
SPARE_STRATA = 32  # are kept of labels that have gone


@dataclass(frozen=True)
class Batch:
    """A sample of the new rows at `rate`, and the histograms of all of them.

    `copies` is that of the median distinct row, in this batch and those before it.
    """

    rows: Rows
    rate: float
    table: np.ndarray
    copies: int


def _views(assigner: Assigner, dependent: Sequence[int]) -> list[np.ndarray]:
    """The first trees' columns, and then all others that depend on any."""
    views = [np.unique(tree.space.columns) for tree in assigner.trees[: MOST_VIEWS - 1]]
    rest = np.setdiff1d(dependent, np.concatenate([[], *views])).astype(np.int64)
    return views + [rest] * (len(rest) > 1)


def _repeated(shard: sample.Sample, rate: float, n: int) -> list[sample.Sample]:
    return [sample.thin(shard, rate)] * n


class _Update:
    """One batch on its way into the summary."""

    def __init__(self, batch: Batch, assigner: Assigner, table: np.ndarray, past: Past | None):
        self.batch, self.assigner, self.table, self.past = batch, assigner, table, past
        self.earlier = past.fitted.summary.cells if past else ()

    @cached_property
    def scale(self) -> Scale:
        return Scale(self.assigner.bins, self.table)

    def _cover(self, view: np.ndarray, space: Space | None, centres: np.ndarray) -> Cover:
        columns = np.arange(len(self.table)) if len(self.table) <= FEW_COLUMNS else view
        n_rows = np.clip(CELL_VALUES / len(columns), CELL_ROWS / 16, CELL_ROWS)
        rate = min(n_rows / self.batch.table[0].sum(), self.batch.rate)
        scores = Space(columns, self.scale.by_code[columns])
        return Cover(view, space, centres.astype(np.float32), scores, rate)

    def covers(self, dependent: Sequence[int]) -> list[Cover]:
        """A first fit spends no round on them: it has its leaves, or else one bell to a stratum."""
        views, trees, nowhere = _views(self.assigner, dependent), self.assigner.trees, np.zeros(0)
        if self.past is None:
            leaves = [(tree.space, tree.centres) for tree in trees[: MOST_VIEWS - 1]]
            pairs = zip(views, [*leaves, (None, nowhere)], strict=False)
            return [self._cover(view, *own) for view, own in pairs]
        if not views:  # dependence that no batch shows alone may show in their sum
            varied = np.flatnonzero(varied_columns(self.table))
            views = [varied] if 1 < len(varied) <= len(self.table) <= FEW_COLUMNS else []
        if not (views := views or [cells.view for cells in self.earlier]):
            return []
        rate = min(self._cover(view, None, nowhere).rate for view in views)
        rows = self.batch.rows.derive(_repeated, rate, len(views))
        bins = self.assigner.bins
        scaled = together(rows, [reduced(scaled_view(view, self.table, bins)) for view in views])
        spaces = [view.space for view in scaled]
        placed = self.batch.rows.derive(sample.thin, rate).derive(points.place_in_each, spaces)
        grown = together(placed, [grow_pieces(view) for view in scaled])
        return [
            self._cover(view, space, pieces.centres)
            for view, space, (pieces, _) in zip(views, spaces, grown, strict=True)
        ]

    def _new(self, cover: Cover, sums: tuple[Tally, np.ndarray], counts: Tally) -> Moments:
        """The batch's cells, which hold as many rows as its strata do."""
        (cells, products), columns = sums, cover.scores.columns
        by_power = cells.counts[:, 1:].reshape(-1, 3, len(columns)).transpose(1, 0, 2)
        by_power = by_power / float(points.GRID) ** np.arange(3)[:, None, None]
        new = Moments.of_sums(cells.keys >> PIECE_BITS, cells.counts[:, 0], by_power, products)
        unseen = ~np.isin(counts.keys, new.keys)
        histograms = counts.counts[unseen][:, columns]
        new += Moments.of_histograms(counts.keys[unseen], histograms, cover.scores.coordinates)
        sampled, places = counts.counts[:, 0].sum(axis=1), counts.keys.searchsorted(new.keys)
        shares = sampled / sampled.sum() / np.bincount(places, new.rows)
        sizes = new.rows * shares[places] * self.batch.table[0].sum()
        return replace(new, sizes=sizes, within=new.within * np.sqrt(sizes.sum() / new.rows.sum()))

    def _old(self, cover: Cover, past: Past) -> Moments:
        """The earlier cells whose view is most like this one, in its columns."""
        columns = cover.scores.columns
        counts = past.in_codes(self.assigner.bins, columns)
        whole = Moments.of_histograms(past.keys, counts, cover.scores.coordinates)
        if not self.earlier:
            return whole
        cells = max(
            self.earlier,
            key=lambda old: np.isin(old.view, cover.view).sum() / len({*old.view, *cover.view}),
        )
        old = in_columns(Moments.of_cells(cells, self.scale), cells.columns, columns, whole)
        unseen = ~np.isin(past.keys, old.keys)
        return old + Moments.of_histograms(
            past.keys[unseen], counts[unseen], cover.scores.coordinates
        )

    def summed(
        self, counts: Tally, covers: Sequence[Cover], sums: Sequence[tuple], ids: np.ndarray
    ) -> tuple[Strata, tuple[Cells, ...]]:
        past, batch = self.past, self.batch
        both = Strata(counts.keys, counts.counts, batch.table)
        if past is not None:
            both = strata.added(past.keys, past.columns, both, self.assigner.bins)
        sizes = both.counts[:, 0].sum(axis=1, dtype=float)
        new = ~np.isin(both.keys, past.keys if past else [])
        sizes[new] = counts.counts[counts.keys.searchsorted(both.keys[new]), 0].sum(axis=1)
        hosts = strata.hosts(both.counts, strata.too_few(sizes) | _surplus(both.keys, sizes, ids))
        kept, into = np.unique(hosts, return_inverse=True)
        # The mean of a column that is often missing needs more rows than one that never is.
        least_rows = FEWEST_ROWS / max(
            1 - np.median(batch.table[:, -1]) / batch.table[0].sum(), 0.1
        )
        cells = []
        for cover, own in zip(covers, sums, strict=True):
            moments, columns = self._new(cover, own, counts), cover.scores.columns
            moments = moments if past is None else self._old(cover, past) + moments
            moments = replace(moments, keys=both.keys[hosts][both.keys.searchsorted(moments.keys)])
            moments = bounded(moments, columns.searchsorted(cover.view), least_rows)
            cells.append(moments.cells(cover.view, columns, self.scale))
        histograms = strata.gathered(both.counts, into, len(kept))
        return replace(both, keys=both.keys[kept], counts=histograms), tuple(cells)


def _surplus(keys: np.ndarray, sizes: np.ndarray, ids: np.ndarray) -> np.ndarray:
    """The smallest strata beyond the budget. Noise and each of today's labels keep their own."""
    spare = np.flatnonzero(~np.isin(keys, np.append(ids + 1, 0) << KIND_BITS))
    largest = spare[np.argsort(-sizes[spare], kind="stable")]
    return np.isin(np.arange(len(keys)), largest[SPARE_STRATA + 2 * len(ids) :])


def _occupied(counts: Tally) -> Tally:
    held = counts.counts[:, 0].any(axis=1)
    return Tally(counts.keys[held], counts.counts[held].astype(np.int32, copy=False))


def _by_label(
    counts: Tally,
    assigner: Assigner,
    clusters: Sequence[SubspaceCluster],
    profiles: Sequence[np.ndarray],
) -> tuple[np.ndarray, tuple[np.ndarray, ...]]:
    """The labels' histograms and the profiles, with a stratum of too few rows moved in both.

    Were it only left out, the table's histograms less all others would give it back.
    """
    places = {cluster.id + 1: label for label, cluster in enumerate(clusters)} | {0: len(clusters)}
    labels = np.array([places[name] for name in (counts.keys >> KIND_BITS).tolist()])
    hosts = labels[strata.hosts(counts.counts, strata.too_few(counts.counts[:, 0].sum(axis=1)))]
    within, moved = np.pad(assigner.within, ((0, 1), (0, 0))).astype(int), list(profiles)
    for one in np.flatnonzero(hosts != labels):
        changes = within[hosts[one]] - within[labels[one]]
        for at in np.flatnonzero(changes).tolist():
            profile = moved[at] + changes[at] * counts.counts[one, list(clusters[at].dimensions)]
            if profile[0].sum() >= FEWEST_ROWS:  # a smaller cluster is there at the user's wish
                moved[at] = profile
    return strata.gathered(counts.counts, hosts, len(clusters) + 1), tuple(moved)


def summarise(
    labelled: Rows,
    batch: Batch,
    past: Past | None,
    table: np.ndarray,
    assigner: Assigner,
    clusters: Sequence[SubspaceCluster],
    profiles: Sequence[np.ndarray],
    dependent: Sequence[int],
) -> tuple[Summary, tuple[np.ndarray, ...]]:
    """The summary, and the profiles as they may be stored.

    `labelled` is the search's sample and `table` the histograms, both with the past in them.
    """
    update = _Update(batch, assigner, table, past)
    covers, n_trees = update.covers(dependent), len(assigner.trees)
    ids = np.array([cluster.id for cluster in clusters], np.int64)
    real = labelled if past is None else batch.rows.derive(describe.label, assigner)
    counts, sums = real.ask(sum_strata, ids, n_trees, covers)
    shown = counts = _occupied(counts)
    if past is not None:
        shown = _occupied(labelled.ask(sum_strata, ids, n_trees, ())[0])
    histograms, stored = _by_label(shown, assigner, clusters, profiles)
    return Summary(histograms, *update.summed(counts, covers, sums, ids), batch.copies), stored
