"""Divide the rows of one view into groups of any shape."""

from dataclasses import dataclass, replace

import numpy as np

from isc_dask.labelling.owners import nearest_piece
from isc_dask.model.assigner import Split
from isc_dask.model.bins import Bins
from isc_dask.search.groups import lines, pieces
from isc_dask.search.groups.axes import PrincipalAxes, Slabs
from isc_dask.search.groups.frame import Frame, place
from isc_dask.search.groups.joining import Border, join_pieces
from isc_dask.search.groups.links import Links
from isc_dask.search.groups.pieces import FIGURE_COLUMNS, Pieces
from isc_dask.summaries.rows import Rows

REACH = 3.0  # a row further than this many of its piece's radii from the centre is noise
SPECK = 0.01  # share of the variance of a whole view
PLATEAU = 0.005  # least share of the rows that makes a background, and not just a far tail
NEEDED = 0.8  # of the separation from the nearest group, that a group's columns must give


@dataclass(frozen=True)
class Division:
    """A split, and per group its strength and the columns that it needs jointly.

    `specks` are the groups that are too small in this frame for their insides to show.
    """

    split: Split
    strengths: list[float]
    needed: list[frozenset[int]]
    specks: tuple[int, ...] = ()


def divide(
    rows: Rows, histograms: np.ndarray, columns: np.ndarray, bins: Bins, least_rows: float
) -> Division | None:
    """Groups parted by valleys, or one group above a background; None if there are neither."""
    frame = Frame.of(columns, histograms, bins)
    points = rows.derive(place, frame)
    centres = pieces.find_centres(points, int(histograms[0].sum()), len(columns))
    if len(centres) < 2:
        return None
    cut = points.derive(pieces.cut, centres)
    parts = Pieces(*cut.ask(pieces.sum_products, centres))
    links = Links.of(cut, parts, frame.blur)
    groups, borders = join_pieces(cut, parts, links, frame.blur, least_rows)
    if groups.any():
        split, _ = _fence(points, frame, centres, parts, groups, links)
        return _describe(_with_cuts(split, borders), parts.grouped(groups), borders, frame.blur)

    axes = PrincipalAxes(cut, parts, frame.blur)
    if gap := axes.gap():
        return _in_slabs(frame, gap)
    split, strength = _fence(points, frame, centres, parts, groups, links)
    if strength is not None:
        return Division(split, [strength], [frozenset(columns.tolist())])
    return _in_slabs(frame, band) if (band := axes.band()) else None


def _fence(
    points: Rows,
    frame: Frame,
    centres: np.ndarray,
    parts: Pieces,
    groups: np.ndarray,
    links: Links | None,
) -> tuple[Split, float | None]:
    """The split, less the pieces of a background if there is one; and if so, its strength."""

    def of_pieces(kept: np.ndarray) -> Split:
        scatters = np.maximum(parts.scatters[kept], np.median(parts.scatters[kept]))
        return _split(frame, centres[kept], REACH**2 * (scatters + frame.blur.sum()), groups[kept])

    if links is not None and (faint := links.faint(groups)).any():
        trimmed = of_pieces(~faint)
        inside, near, far = points.ask(count_reaches, trimmed).tolist()
        # Each reach further out, a tail thins severalfold, while a plateau goes on. Of a lone
        # group that could be a bell with heavy tails, more is asked than of a ring or of several.
        hollow = count_reaches(np.zeros_like(centres[:1]), trimmed)[0] == 0
        least = near / 3 if groups.any() or hollow else 2 * near
        if far >= max(least, 10, PLATEAU * inside):
            return trimmed, max(1 - near / inside, 0.0)
    return of_pieces(np.ones(len(centres), bool)), None


def _with_cuts(split: Split, borders: dict[tuple[int, int], Border]) -> Split:
    axes, cuts = split.axes.copy(), split.cuts.copy()
    for (a, b), border in borders.items():
        if border.valley:
            axes[a, b], axes[b, a] = border.valley.axis, -border.valley.axis
            cuts[a, b], cuts[b, a] = border.valley.cut, -border.valley.cut
    return replace(split, axes=axes, cuts=cuts)


def _in_slabs(frame: Frame, slabs: Slabs) -> Division:
    split = _split(frame, slabs.centres, np.full(len(slabs.centres), np.inf), slabs.groups)
    weights, n = np.abs(slabs.direction), len(split.nodes)
    needed = frozenset(frame.columns[weights >= weights.max() / 3].tolist())
    return Division(split, [slabs.strength] * n, [needed] * n)


def _split(frame: Frame, centres: np.ndarray, reaches: np.ndarray, groups: np.ndarray) -> Split:
    n = groups.max() + 1
    return Split(
        parent=-1,
        outside=np.zeros(0, np.int64),
        columns=frame.columns,
        coordinates=frame.coordinates,
        centres=centres.astype(np.float32),
        reaches=reaches,
        groups=groups,
        axes=np.zeros((n, n, len(frame.columns))),
        cuts=np.full((n, n), np.inf),
        nodes=np.arange(n),
    )


def _describe(
    split: Split, groups: Pieces, borders: dict[tuple[int, int], Border], blur: np.ndarray
) -> Division:
    strengths, needed = [], []
    means, covariances = groups.means, groups.covariances
    for group in range(len(groups.sizes)):
        own = [pair for pair in borders if group in pair]
        weakest = max(own, key=lambda pair: borders[pair].depth)
        strengths.append(1 - float(borders[weakest].depth))
        pair = np.array([weakest])
        covariance = lines.shrunken_covariances(groups.sizes[pair], covariances[pair], blur)[0]
        chosen = _separating_columns(means[weakest[1]] - means[weakest[0]], covariance)
        if borders[weakest].valley is None and len(blur) <= FIGURE_COLUMNS:
            chosen = list(range(len(blur)))  # interlocked shapes need all of their columns
        needed.append(frozenset(split.columns[chosen].tolist()))
    specks = np.flatnonzero(groups.scatters < SPECK * len(blur))
    return Division(split, strengths, needed, tuple(specks.tolist()))


def _separating_columns(difference: np.ndarray, covariance: np.ndarray) -> list[int]:
    """Add the column that gains most Mahalanobis distance, until NEEDED of it is reached."""
    wanted = NEEDED * difference @ np.linalg.solve(covariance, difference)
    chosen, reached = list[int](), 0.0
    while reached < wanted and len(chosen) < len(difference):
        gains = difference**2 / np.maximum(covariance.diagonal(), 1e-12)
        gains[chosen] = -1
        chosen.append(int(gains.argmax()))
        reached += gains[chosen[-1]]
        slopes = covariance[chosen[-1]] / covariance[chosen[-1], chosen[-1]]
        difference = difference - slopes * difference[chosen[-1]]
        covariance = covariance - np.outer(slopes, covariance[chosen[-1]])
    return chosen


def count_reaches(points: np.ndarray, split: Split) -> np.ndarray:
    """Rows within one reach of their nearest piece, within two, and beyond."""
    closest, distances = nearest_piece(points, split.centres)
    shells = np.sqrt(distances / split.reaches[closest])[closest >= 0]
    return np.bincount(np.minimum(shells, 2).astype(int), minlength=3)
