"""Rows as points in a view, cut into K-means pieces that are small enough to follow any shape."""

from dataclasses import dataclass

import numpy as np

from isc_dask.kernels import pieces as kernels
from isc_dask.model.bins import Bins
from isc_dask.search.rows import Rows
from isc_dask.search.sample import Sample

GRID = 256  # coordinates are whole multiples of 1 / GRID
LINEAR = 2.5  # deviations from the median beyond which distances grow logarithmically
WILD = 100  # a value this many times the central 90% away says nothing of its row's group
FARTHEST = 3.0  # deviations; a few wild rows must not take pieces for themselves
SPIKE_WIDTH = 1.5  # deviations over which a heaped value is taken to be spread
MOST_SKEW = 10  # ratio of a column's two sides beyond which the long one is a tail
MOST_PIECES = 64  # resolves curves in a plane; in many columns, more would only be noisier
FIGURE_PIECES = 160  # resolves surfaces in three or four columns
ROWS_PER_PIECE = 15  # about the fewest that can show a valley beside them


def on_grid(values: np.ndarray) -> np.ndarray:
    return (np.rint(values * GRID) / GRID).astype(np.float32)


@dataclass(frozen=True)
class Frame:
    """Standardised coordinates (columns, codes) of a view.

    `blur` is the variance, per column, that rounding and ties hide.
    """

    columns: np.ndarray
    coordinates: np.ndarray
    blur: np.ndarray

    @classmethod
    def of(cls, columns: np.ndarray, histograms: np.ndarray, bins: Bins) -> "Frame":
        counts = histograms[columns, :-1]
        means = bins.means[columns]
        at = bins.quantiles(histograms[columns], [0.05, 0.5, 0.95])
        low, middle, high = np.take_along_axis(means, at, axis=1).T[:, :, None]
        wild = (high > low) & (np.abs(means - middle) > WILD * (high - low))
        wild |= bins.widths[columns] == 0
        weights = counts * ~wild / np.maximum((counts * ~wild).sum(axis=1, keepdims=True), 1e-9)
        # A column that is nearly all one value has no bulk to measure.
        fallback = 5 * (weights * np.abs(means - middle)).sum(axis=1, keepdims=True) + 1e-300
        down, up = (np.where(high > low, side, fallback) for side in (middle - low, high - middle))
        places, borders = (_even_out(a - middle, down, up) for a in (means, bins.edges[columns]))
        centre = (weights * places).sum(axis=1, keepdims=True)
        spread = np.sqrt((weights * (places - centre) ** 2).sum(axis=1, keepdims=True)) + 1e-12
        widths = np.diff(borders, axis=1) / spread
        widths = np.where(bins.spikes[columns], np.maximum(widths, SPIKE_WIDTH), widths)
        standard = (places - centre) / spread
        near = standard.clip(-FARTHEST, FARTHEST)
        coordinates = np.full((len(columns), bins.missing + 1), np.nan, np.float32)
        coordinates[:, :-1] = on_grid(near + np.sign(standard) * np.log1p(np.abs(standard - near)))
        coordinates[:, :-1][wild] = np.nan
        blur = (weights * np.minimum(widths, 4) ** 2).sum(axis=1) / 12
        return cls(columns, coordinates, blur + 1 / GRID**2)


def _even_out(offsets: np.ndarray, down: np.ndarray, up: np.ndarray) -> np.ndarray:
    """Take half of the skew out of offsets from the median, and draw in the far tails.

    `down` and `up` are the distances to the 5% and 95% quantiles. Only half, because a second
    group on one side looks like skew too, and a full logarithm would close its valley.
    """
    sign, short, long = np.where(up >= down, 1, -1), np.minimum(down, up), np.maximum(down, up)
    bend = (
        np.minimum(long / np.maximum(short, long / MOST_SKEW), MOST_SKEW) ** 0.5 - 1 + 1e-6
    ) / long
    bent, floor = sign * offsets * bend, np.maximum(-short * bend, -0.9)
    logs = np.log1p(np.maximum(bent, floor)) + np.minimum(bent - floor, 0) / (1 + floor)
    deviations = 3.3 * logs / (np.log1p(long * bend) - np.log1p(floor))  # as in a bell
    return sign * np.arcsinh(deviations / LINEAR)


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


def place(sample: Sample, frame: Frame) -> np.ndarray:
    return kernels.look_up(sample.codes, frame.columns, frame.coordinates)


def nearest(points: np.ndarray, centres: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each point's nearest centre, and its squared distance from it."""
    pieces, distances = np.empty(len(points), np.int32), np.empty(len(points), np.float32)
    kernels.nearest_pieces(points, np.ascontiguousarray(centres.T), pieces, distances)
    return pieces, distances


def cut(points: np.ndarray, centres: np.ndarray) -> Cut:
    return Cut(points, nearest(points, centres)[0])


def sum_moments(points: np.ndarray, centres: np.ndarray) -> np.ndarray:
    moments = np.zeros((len(centres), 3, points.shape[1]))
    kernels.sum_moments(points, nearest(points, centres)[0], moments)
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
    wanted = int(
        np.clip(n_rows // rows_per_piece, 2, FIGURE_PIECES if 3 <= n_columns <= 4 else MOST_PIECES)
    )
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
