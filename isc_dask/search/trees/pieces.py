"""Cover a view's rows with small K-means pieces, and count the links between those."""

from dataclasses import dataclass, fields, replace
from functools import cached_property, partial

import numpy as np
import scipy

from isc_dask.kernels.pieces import MOST_LINKS, PIECE_BITS, WHOLE
from isc_dask.search.trees.space import View
from isc_dask.summaries import points
from isc_dask.summaries.points import FINE_GRID, GRID, on_grid
from isc_dask.summaries.rows import Inquiry

FEWEST_ROWS = 3  # the mean of fewer would be too like a row
PIECES = 400  # and twice as many in a figure
MOST_PIECES = 2**PIECE_BITS
ISOLATED = 4.0  # radii from the next piece: such a piece is a whole cluster, and needs more
HEAP = 10  # times the median piece's rows
CHILDREN = 8  # at most, of one piece in one step


@dataclass(frozen=True)
class Pieces:
    """Each piece's rows, their mean, and their variance in each column."""

    sizes: np.ndarray
    centres: np.ndarray
    variances: np.ndarray

    @classmethod
    def of(cls, moments: np.ndarray) -> "Pieces":
        counts, sums, squares = np.ascontiguousarray(moments.T)
        means = sums / np.maximum(counts, 1e-9)
        variances = (squares / np.maximum(counts, 1e-9) - means**2).clip(min=0)
        return cls(counts.max(axis=1), means, variances)

    def only(self, kept: np.ndarray) -> "Pieces":
        return Pieces(*(getattr(self, field.name)[kept] for field in fields(self)))

    @cached_property
    def scatters(self) -> np.ndarray:
        return self.variances.sum(axis=1)

    @cached_property
    def columns(self) -> np.ndarray:
        return np.ascontiguousarray(self.centres.T)

    @cached_property
    def gaps(self) -> np.ndarray:
        return scipy.spatial.distance.cdist(self.centres, self.centres) + FINE_GRID**-2.0

    def isolated(self) -> bool:
        """Whether over a tenth of the pieces could be divided, and have no other near them."""
        nearest = np.partition(self.gaps, 1, axis=1)[:, 1]
        lone = (nearest**2 > ISOLATED**2 * self.scatters) & (self.scatters > 0)
        return bool(np.mean(lone & (self.sizes >= 2 * FEWEST_ROWS)) > 0.1)


@dataclass(frozen=True)
class Graph:
    """Pieces, with the variance that ties hide added, and `links[a, b]` between them, in rows.

    `products` is the summed products of the rows' coordinates, and `row_products` the same with
    heaps of copies counted in full. `full` says that more pieces were
    called for than there may be.
    """

    pieces: Pieces
    links: np.ndarray
    products: np.ndarray
    row_products: np.ndarray
    full: bool

    @cached_property
    def densities(self) -> np.ndarray:
        """A figure's log densities, from how far it is to the nearest √n of the n rows."""
        pieces, wanted = self.pieces, np.sqrt(self.pieces.sizes.sum())
        squares = pieces.gaps**2 + pieces.scatters
        n_near = min(int(wanted / pieces.sizes.min()) + 1, len(squares))
        # Sorting is far quicker than argsort, so a piece's number rides in its square's last bits.
        keys = squares.astype(np.float32).view(np.int32) & -MOST_PIECES
        near = np.sort(keys | np.arange(len(keys), dtype=np.int32))[:, :n_near] % MOST_PIECES
        rows = np.diff(np.minimum(pieces.sizes[near].cumsum(axis=1), wanted), axis=1, prepend=0)
        mean_square = (rows * np.take_along_axis(squares, near, 1)).sum(axis=1) / wanted
        return -np.log(mean_square) * pieces.centres.shape[1] / 2

    @cached_property
    def linked(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Both ends and the weight of each link between two pieces."""
        first, second = np.divmod(np.flatnonzero(np.triu(self.links > 0, 1)), len(self.links))
        return first, second, self.links[first, second]

    @cached_property
    def places(self) -> np.ndarray:
        """[a, b] is the place of their link in `linked`, or -1."""
        places, (first, second, _) = np.full(self.links.shape, -1, np.int32), self.linked
        places[first, second] = places[second, first] = np.arange(len(first))
        return places

    @cached_property
    def weight(self) -> float:
        return float(self.links.sum())

    @cached_property
    def lengths(self) -> np.ndarray:
        return self.pieces.gaps[self.linked[:2]]

    @cached_property
    def link_densities(self) -> np.ndarray:
        return (self.densities[self.linked[0]] + self.densities[self.linked[1]]) / 2

    def only(self, kept: np.ndarray) -> "Graph":
        if len(kept) == len(self.links):
            return self
        return replace(self, pieces=self.pieces.only(kept), links=self.links[np.ix_(kept, kept)])


def _divided(pieces: Pieces, wanted: float, rng: np.random.Generator) -> np.ndarray:
    """About `wanted` centres: large and wide pieces give way to children spread around them."""
    n_children = np.arange(2, CHILDREN + 1)
    claims = np.outer(np.sqrt(pieces.sizes) * pieces.scatters**0.25, 1 / (n_children - 0.5))
    claims[n_children * (FEWEST_ROWS - 0.5) > pieces.sizes[:, None]] = 0
    won = np.argsort(-claims, axis=None, kind="stable")[: max(int(wanted) - len(claims), 0)]
    won = won[claims.ravel()[won] > 0] // len(n_children)
    counts = 1 + np.bincount(won, minlength=len(claims))
    parents, firsts = np.repeat(np.arange(len(counts)), counts), counts.cumsum() - counts
    steps = rng.normal(size=(len(parents), pieces.centres.shape[1]))
    steps *= np.sqrt(pieces.variances[parents])
    steps -= (np.add.reduceat(steps, firsts) / counts[:, None])[parents]
    squares = np.add.reduceat((steps**2).sum(axis=1), firsts) / counts
    # About one deviation of one column: further out, a child would lose its rows to other pieces.
    lengths = np.sqrt(pieces.scatters / (squares + 1e-300) / max(steps.shape[1] / 1.5, 1.5))
    return pieces.centres[parents] + steps * lengths[parents, None]


def _settled(centres: np.ndarray) -> Inquiry[Pieces]:
    """One step of K-means."""
    pieces = Pieces.of((yield partial(points.sum_pieces, centres=centres.astype(np.float32))))
    return pieces.only(pieces.sizes >= min(FEWEST_ROWS, pieces.sizes.max()))


def grow_pieces(view: View, at_least: int = 0) -> Inquiry[tuple[Pieces, bool]]:
    """Pieces, and whether more were called for. Starts come from sums, and never from rows."""
    space, rng = view.space, np.random.default_rng(0)
    n_columns = len(space.columns) if space.projection is None else space.projection.shape[1]
    pieces = yield from _settled(np.zeros((1, n_columns)))
    n_rows = pieces.sizes.sum()
    most = min(n_rows // FEWEST_ROWS, MOST_PIECES)
    wanted = min(max(PIECES * (1 + view.is_figure), 4 * at_least), most)
    for share in (0.2, 0.4, 0.6, 0.8, 1, 1, 1)[: 6 + view.is_figure]:
        pieces = yield from _settled(_divided(pieces, wanted**share, rng))
    while (short := len(pieces.sizes) > 1 and pieces.isolated()) and wanted < most:
        wanted = min(3 * wanted, most)
        for share in (0.6, 0.8, 1):
            pieces = yield from _settled(_divided(pieces, wanted * share, rng))
    for _ in range(CHILDREN):  # of few rows, a random division often leaves a child too small
        if len(pieces.sizes) < min(at_least, most):
            pieces = yield from _settled(_divided(pieces, most, rng))
    pieces = yield from _settled(pieces.centres)
    return pieces, short and 2 * len(pieces.sizes) > MOST_PIECES


def link_pieces(view: View, pieces: Pieces, full: bool) -> Inquiry[Graph]:
    """Needs two pieces at least."""
    n, centres = len(pieces.sizes), on_grid(pieces.centres, FINE_GRID if view.is_figure else GRID)
    blur = view.blur(centres)
    # A heap of copies, which no step could divide, counts as no more than a large piece.
    says = np.minimum(HEAP * np.median(pieces.sizes) / pieces.sizes, 1)
    says = np.where(pieces.sizes > pieces.sizes.sum() / PIECES, says, 1)
    says = np.ones(n) if view.has_levels else says  # there, a heap is a group's commonest row
    says = np.ceil(says * WHOLE**2).astype(np.int64)
    says //= (unit := np.gcd.reduce(says))
    sums: points.LinkSums = yield partial(
        points.sum_links,
        centres=centres,
        blurs=(12 * blur.mean(axis=1)).astype(np.float32),
        says=says,
        n_links=min(MOST_LINKS - view.is_figure, max(n // 3, 1)),  # a figure's gaps are narrow
    )
    links = np.zeros((n, n))
    first, second = np.divmod(sums.links.keys, n)
    links[first, second] = links[second, first] = sums.links.counts * unit / WHOLE**4
    counted = Pieces.of(sums.moments)
    thin = (counted.sizes < FEWEST_ROWS)[:, None]  # these keep the mean of their earlier rows
    counted = Pieces(
        counted.sizes,
        np.where(thin, pieces.centres, counted.centres),
        np.where(thin, pieces.variances, counted.variances),
    )
    pieces = Pieces(
        counted.sizes * says * unit / WHOLE**2, counted.centres, counted.variances + blur
    )
    spare = counted.sizes - pieces.sizes
    products = sums.products - pieces.centres.T * spare @ pieces.centres
    return Graph(pieces, links, products, sums.products, full).only(np.flatnonzero(pieces.sizes))
