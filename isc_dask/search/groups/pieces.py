"""Rows as points in a view, cut into K-means pieces that are small enough to follow any shape."""

from dataclasses import dataclass

import numpy as np

from isc_dask.kernels import pieces as kernels
from isc_dask.labelling.owners import nearest_piece
from isc_dask.search.groups.frame import GRID, on_grid
from isc_dask.summaries.rows import Rows

MOST_PIECES = 64  # resolves curves in a plane; in many columns, more would only be noisier
FIGURE_COLUMNS = 4  # in up to this many, pieces can trace a figure that needs them all
FIGURE_PIECES = 160  # resolves surfaces in three or four columns
ROWS_PER_PIECE = 15  # about the fewest that can show a valley beside them


@dataclass(frozen=True)
class Pieces:
    """Pieces by their row counts, sums and sums of products, which add up over any set of them."""

    sizes: np.ndarray
    sums: np.ndarray
    products: np.ndarray

    @property
    def means(self) -> np.ndarray:
        return self.sums / np.maximum(self.sizes, 1)[:, None]

    @property
    def covariances(self) -> np.ndarray:
        means = self.means
        squares = self.products / np.maximum(self.sizes, 1)[:, None, None]
        return squares - means[:, :, None] * means[:, None, :]

    @property
    def scatters(self) -> np.ndarray:
        """The mean squared distance of each piece's rows from its mean."""
        return np.maximum(np.einsum("pii->p", self.covariances), 0)

    def grouped(self, groups: np.ndarray) -> "Pieces":
        """One piece for each group of these; -1 is in no group."""
        members = (groups == np.arange(groups.max() + 1)[:, None]).astype(np.float64)
        return Pieces(
            *(np.tensordot(members, a, 1) for a in (self.sizes, self.sums, self.products))
        )


@dataclass(frozen=True)
class Cut:
    """A shard's points and the piece of each."""

    points: np.ndarray
    pieces: np.ndarray


def squared_distances(centres: np.ndarray) -> np.ndarray:
    return ((centres[:, None] - centres) ** 2).sum(axis=2)


def cut(points: np.ndarray, centres: np.ndarray) -> Cut:
    return Cut(points, nearest_piece(points, centres)[0])


def sum_moments(points: np.ndarray, centres: np.ndarray) -> np.ndarray:
    moments = np.zeros((len(centres), 3, points.shape[1]))
    kernels.sum_moments(points, nearest_piece(points, centres)[0], moments)
    return moments


def sum_products(shard: Cut, centres: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The fields of Pieces. A missing value counts as its piece's centre."""
    order = np.argsort(shard.pieces.astype(np.int16), kind="stable")
    starts = shard.pieces[order].searchsorted(np.arange(len(centres) + 1))
    sums, products = np.zeros(centres.shape), np.zeros((*centres.shape, centres.shape[1]))
    for piece, centre in enumerate(centres):
        points = shard.points[order[starts[piece] : starts[piece + 1]]]
        points = np.where(np.isnan(points), centre, points).astype(np.float64)
        sums[piece], products[piece] = points.sum(axis=0), points.T @ points
    return np.diff(starts).astype(np.float64), sums, products


def find_centres(
    points: Rows, n_rows: int, n_columns: int, rows_per_piece: int = ROWS_PER_PIECE
) -> np.ndarray:
    """K-means from no random start: halve the pieces with most scatter until there are enough."""
    most = FIGURE_PIECES if 3 <= n_columns <= FIGURE_COLUMNS else MOST_PIECES
    wanted = int(np.clip(n_rows // rows_per_piece, 2, most))
    centres = np.zeros((1, n_columns), np.float32)
    for step in range(16):
        for _ in range(1 if step == 0 else 2 if len(centres) < wanted else 4):
            counts, sums, squares = points.ask(sum_moments, centres).transpose(1, 0, 2)
            means = np.where(counts > 0, sums / np.maximum(counts, 1), centres)
            occupied = counts.any(axis=1)
            centres = on_grid(means[occupied])
        scatter = (squares - counts * means**2)[occupied]
        total = scatter.sum(axis=1)
        halved = np.argsort(-total, kind="stable")[: max(wanted - len(centres), 0)]
        halved = halved[total[halved] > max(total.mean() / 2, 1e-6)]
        if not len(halved):
            break
        widest = scatter[halved].argmax(axis=1)
        nudges = np.zeros((len(halved), n_columns), np.float32)
        variances = scatter[halved, widest] / counts[occupied][halved, widest]
        nudges[np.arange(len(halved)), widest] = on_grid(np.sqrt(variances) / 2) + 1 / GRID
        centres = np.concatenate([centres, centres[halved] + nudges])
        centres[halved] -= nudges
    return centres
