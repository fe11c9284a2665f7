"""Divide the rows of one view into groups of any shape."""

from dataclasses import dataclass, replace

import numpy as np

from isc_dask.counting.rows import Rows
from isc_dask.labelling.owners import nearest_piece
from isc_dask.model.assigner import Split
from isc_dask.model.bins import Bins
from isc_dask.search.density import peaks
from isc_dask.search.density.significance import N_WINDOWS, strict_z, valley_z
from isc_dask.search.groups import lines, pieces
from isc_dask.search.groups.frame import Frame, place
from isc_dask.search.groups.joining import Border, join_pieces
from isc_dask.search.groups.lines import Lines
from isc_dask.search.groups.links import Links
from isc_dask.search.groups.pieces import FIGURE_COLUMNS, Pieces

REACH = 3.0  # a row further than this many of its piece's radii from the centre is noise
AXIS_STEPS = 256
AXIS_EXTENT = 6.0  # deviations either side of the mean
SPECK = 0.01  # share of the variance of a whole view
CLEAN = 0.15  # a thin ring casts a valley of a quarter across any axis
TAIL = 0.01  # share of the rows whose bins may be too wide to show a valley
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

    n_groups = groups.max() + 1
    axes, cuts = np.zeros((n_groups, n_groups, len(columns))), np.full((n_groups, n_groups), np.inf)
    for (a, b), border in borders.items():
        if border.valley:
            axes[a, b], axes[b, a] = border.valley.axis, -border.valley.axis
            cuts[a, b], cuts[b, a] = border.valley.cut, -border.valley.cut
    scatters = np.maximum(parts.scatters, np.median(parts.scatters)) + frame.blur.sum()
    split = _split(frame, centres, REACH**2 * scatters, groups)
    on_plateau, strength = False, 0.0
    if links is not None and not (solid := ~links.faint(groups)).all():
        scatters = np.maximum(parts.scatters, np.median(parts.scatters[solid])) + frame.blur.sum()
        trimmed = _split(frame, centres[solid], REACH**2 * scatters[solid], groups[solid])
        inside, near, far = points.ask(count_reaches, trimmed).tolist()
        # Each reach further out, a tail thins severalfold, while a plateau goes on. Of a lone
        # group that could be a bell with heavy tails, more is asked than of a ring or of several.
        hollow = count_reaches(np.zeros((1, len(columns)), np.float32), trimmed)[0] == 0
        least = near / 3 if n_groups > 1 or hollow else 2 * near
        on_plateau = far >= max(least, 10, TAIL / 2 * inside)
        split, strength = trimmed if on_plateau else split, max(1 - near / inside, 0.0)
    split = replace(split, axes=axes, cuts=cuts)
    if n_groups > 1:
        return _describe(split, parts.grouped(groups), borders, frame.blur)
    if on_plateau:
        return Division(split, [strength], [frozenset(columns.tolist())])
    return _divide_along_axes(cut, parts, frame)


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


def _divide_along_axes(cut: Rows, parts: Pieces, frame: Frame) -> Division | None:
    """A valley or a band across a principal axis, which pieces miss if it is thin."""
    everything = np.zeros(len(parts.sizes), np.int64)
    whole = parts.grouped(everything)
    mean = whole.means[0]
    variances, vectors = np.linalg.eigh(whole.covariances[0] + np.diag(frame.blur))
    units = vectors.T
    steps = AXIS_STEPS / (2 * AXIS_EXTENT * np.sqrt(variances))
    axes = np.ascontiguousarray(units * steps[:, None])
    offsets = AXIS_STEPS / 2 - axes @ mean
    ends = np.zeros((len(axes), 1), np.int64)
    along = Lines(ends, axes, offsets[:, None], np.tile(mean, (len(axes), 1)))
    counts = cut.ask(lines.count_lines, everything, along, AXIS_STEPS)
    counts = lines.blurred(counts, axes**2 @ frame.blur)

    def slabs(axis: int, places: list[float], groups: list[int], strength: float) -> Division:
        """Pieces in a row along an axis are slabs across it."""
        distances = (np.array(places) - AXIS_STEPS / 2) / steps[axis]
        centres = mean + distances[:, None] * units[axis]
        split = _split(frame, centres, np.full(len(places), np.inf), np.array(groups))
        weighty = np.abs(units[axis]) >= np.abs(units[axis]).max() / 3
        n = len(split.nodes)
        return Division(split, [strength] * n, [frozenset(frame.columns[weighty].tolist())] * n)

    valleys = lines.even_valleys(counts)
    axis = int(valleys[:, 0].argmax())
    z, start, stop, depth = valleys[axis]
    # A lone curve casts shallow valleys, and the wide bins of a far tail cast deep ones.
    beyond = min(counts[axis, : int(start)].sum(), counts[axis, int(stop) :].sum())
    if beyond > TAIL * counts[axis].sum() and z > valley_z(len(axes)) and depth < CLEAN:
        return slabs(axis, [start, stop], [0, 1], 1 - depth)
    if band := peaks.find_band(counts, strict_z(N_WINDOWS * len(axes))):
        axis, centre, half, strength = band
        return slabs(axis, [centre - 2 * half, centre, centre + 2 * half], [-1, 0, -1], strength)
    return None
