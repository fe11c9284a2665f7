"""Everything needed to give a row its clusters, as plain arrays.

Clusters are numbered as nodes here: bumps first, then the groups of each split.
"""

from dataclasses import dataclass

import numpy as np

from isc_dask.model.bins import Bins

STRAY = 1e-4  # the chance that a member's value in one of its columns is wild
MISS = float(np.log(2 * STRAY))  # a score under this says that the value is far from the bell


@dataclass(frozen=True, eq=False)
class BumpTables:
    """Bump `b` has the windows `starts[b]` up to `starts[b + 1]`.

    A row of `windows` is (column, lowest code, highest code), and the same row of `scores` has
    the log odds against noise that each code adds to the bump's `priors` entry. A row won by
    bump `a` also belongs to `b` if `overlaps[a, b]` and it lies in b's windows.
    """

    starts: np.ndarray
    windows: np.ndarray
    scores: np.ndarray
    priors: np.ndarray
    overlaps: np.ndarray

    def box(self, bump: int) -> np.ndarray:
        return self.windows[self.starts[bump] : self.starts[bump + 1]]


@dataclass(frozen=True, eq=False)
class Split:
    """Divides the rows of the earlier node `parent` into groups of pieces.

    If `parent` is -1 it divides the table, less the rows won by a bump in `outside`.
    `coordinates[i, code]` places a row along `columns[i]`. A row takes the group of the nearest
    of `centres`, unless its squared distance exceeds that piece's entry in `reaches`. Where the
    runner-up group `h` is parted from that group `g` by a straight valley, it takes `h` instead
    if `axes[g, h] @ row > cuts[g, h]`. Group `g` is node `nodes[g]`; group -1 is noise.
    """

    parent: int
    outside: np.ndarray
    columns: np.ndarray
    coordinates: np.ndarray
    centres: np.ndarray
    reaches: np.ndarray
    groups: np.ndarray
    axes: np.ndarray
    cuts: np.ndarray
    nodes: np.ndarray


@dataclass(frozen=True, eq=False)
class Assigner:
    """Node `n` is reported as cluster `clusters[n]`, or as noise if that is -1.

    `within[a, b]` is true if cluster `a` is `b` or lies inside it. A row's label is the one of
    its clusters with the lowest `precedence`.
    """

    bins: Bins
    bumps: BumpTables
    splits: tuple[Split, ...]
    clusters: np.ndarray
    within: np.ndarray
    precedence: np.ndarray
