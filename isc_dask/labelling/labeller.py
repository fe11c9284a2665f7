"""Give blocks of values their labels and memberships."""

from functools import cached_property
from typing import NamedTuple

import numpy as np

from isc_dask.kernels import assign
from isc_dask.labelling.limits import Limits
from isc_dask.labelling.owners import find_owners, renamed
from isc_dask.model.assigner import Assigner
from isc_dask.summaries.encoding import Encoder, as_tile, refuse_infinity, tiles
from isc_dask.summaries.winners import BoxPicker


class Counts(NamedTuple):
    """([labelled, members], clusters), and the labelled rows in each leaf of the first tree."""

    clusters: np.ndarray
    leaves: np.ndarray


class Labeller:
    """Labels blocks of values, a cache-sized tile at a time."""

    def __init__(self, assigner: Assigner) -> None:
        self.assigner = assigner
        self.picker = BoxPicker(assigner.boxes)
        self.clusters = np.append(assigner.clusters, -1).astype(np.int32)
        self.starts = np.r_[0, assigner.within.sum(axis=1).cumsum()].astype(np.int64)
        self.ancestors = np.ascontiguousarray(np.nonzero(assigner.within)[1])
        self.ranks = np.append(assigner.precedence, np.inf)

    @cached_property
    def _used(self) -> np.ndarray | None:
        """The columns that the model looks at, if picking them out is quicker than coding all."""
        used = [self.picker.used, *(tree.space.columns for tree in self.assigner.trees)]
        columns = np.unique(np.concatenate([[0], *used]))
        return columns if 3 * len(columns) < self.assigner.bins.n_columns else None

    @cached_property
    def _encoder(self) -> Encoder:
        bins = self.assigner.bins
        return Encoder(bins if self._used is None else bins.only(self._used), lenient=True)

    def encode(self, tile: np.ndarray) -> np.ndarray:
        if self._used is None:
            return self._encoder(tile)
        if np.isinf(tile).any():
            refuse_infinity(tile)
        codes = np.zeros(tile.shape, self._encoder.code_type)
        codes[:, self._used] = self._encoder(as_tile(tile.take(self._used, axis=1)))
        return codes

    @cached_property
    def _fences(self) -> Limits | None:
        return None if self.assigner.fences is None else Limits(self.assigner.fences)

    def wild(self, tile: np.ndarray) -> np.ndarray:
        """The indices of the rows with a value outside the fences."""
        return np.zeros(0, int) if self._fences is None else self._fences.rows_beyond(tile)

    def wild_codes(self, columns: np.ndarray) -> np.ndarray:
        """The same from transposed codes, each taken as its bin's mean."""
        fences, means = self.assigner.fences, self.assigner.bins.means
        rows = [np.zeros(0, int)]
        if fences is not None:
            beyond = (means < fences[0, :, None]) | (means > fences[1, :, None])
            for column in np.flatnonzero(beyond.any(axis=1)):
                rows.append(np.flatnonzero(np.append(beyond[column], False)[columns[column]]))
        return np.concatenate(rows)

    def _tile_owners(self, tile: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        wild = self.wild(tile)  # first, as its even pace fetches the tile best
        owners, leaves = self.owners(self.encode(tile))
        owners[:, wild] = -1
        return owners, leaves

    def owners(self, codes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """As `find_owners`, with clusters in place of nodes."""
        nodes, leaves = find_owners(codes, self.picker, self.assigner.trees)
        return renamed(nodes, self.assigner.clusters, nodes), leaves

    def tally(self, owners: np.ndarray, labels: np.ndarray, counts: np.ndarray) -> None:
        assign.tally_owners(owners, self.starts, self.ancestors, self.ranks, labels, counts)

    def label_and_count(self, values: np.ndarray) -> tuple[np.ndarray, np.ndarray, Counts]:
        """Each row's label and leaf, and their counts. Without a tree, there are no leaves."""
        by_leaf = self.assigner.leaf_labels
        labels = np.empty(len(values), np.int32)
        leaves = np.empty(len(values) if len(by_leaf) else 0, np.int16)
        counts = Counts(np.zeros((2, len(self.assigner.within)), np.int64), 0 * by_leaf)
        for rows, tile in tiles(values):
            owners, own = self._tile_owners(tile)
            self.tally(owners, labels[rows], counts.clusters)
            if len(by_leaf):
                assign.tally_leaves(own, labels[rows], by_leaf, leaves[rows], counts.leaves)
        return labels, leaves, counts

    def labels(self, values: np.ndarray) -> np.ndarray:
        return self.label_and_count(values)[0]

    def leaves(self, values: np.ndarray) -> np.ndarray:
        return self.label_and_count(values)[1]

    def members(self, owners: np.ndarray) -> np.ndarray:
        within = np.vstack([self.assigner.within, np.zeros(len(self.assigner.within), bool)])
        members = within.take(owners[0], axis=0)
        for slot in owners[1:]:
            members[slot >= 0] |= within[slot[slot >= 0]]
        return members

    def membership(self, values: np.ndarray) -> np.ndarray:
        members = np.empty((len(values), len(self.assigner.within)), bool)
        for rows, tile in tiles(values):
            members[rows] = self.members(self._tile_owners(tile)[0])
        return members
