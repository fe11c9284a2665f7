"""The line between two groups is one more column: look for a valley along it."""

from dataclasses import dataclass

import numpy as np

from isc_dask.kernels import pieces as kernels
from isc_dask.kernels.scan import valley_zs
from isc_dask.search.density import peaks
from isc_dask.search.groups.frame import on_grid
from isc_dask.search.groups.pieces import Cut, Pieces, sum_products
from isc_dask.summaries.rows import Rows

N_STEPS = 64  # bins along a line
EXTENT = 2.5  # deviations past each group's mean that a line covers
RIDGE = 0.07  # share of the mean variance added in all directions, so that none is free
# A valley where the groups' means say it should be needs little evidence; one that is the best
# of all windows needs much more. Together they fire on 1% of single bells and boxes.
EXPECTED_Z, SEARCHED_Z = 2.0, 4.5
REFITS = 4
# Refitting a cut can dig a valley of its own into few rows, or into the steps of a coarse column.
AMPLE = 100  # rows per column
COARSE = 0.005  # share of a column's variance that is blur


@dataclass(frozen=True)
class Lines:
    """A row of a line's `ends[line, side]` group is at `axes[line] @ row + offsets[line, side]`."""

    ends: np.ndarray
    axes: np.ndarray
    offsets: np.ndarray
    fills: np.ndarray

    @classmethod
    def through(cls, mean: np.ndarray, axes: np.ndarray, n_steps: int) -> "Lines":
        """Lines for the rows of group 0, with their mean in the middle."""
        ends, offsets = np.zeros((len(axes), 1), np.int64), n_steps / 2 - axes @ mean
        return cls(ends, axes, offsets[:, None], np.tile(mean, (len(axes), 1)))


@dataclass(frozen=True)
class Valley:
    """Rows with `axis @ row > cut` are on the second group's side.

    `depth` is the density in the valley over that of the lower peak. Unless it is `clear`, it is
    only the best place for a cut.
    """

    depth: float
    axis: np.ndarray
    cut: float
    clear: bool = False


def count_lines(shard: Cut, groups: np.ndarray, lines: Lines, n_steps: int) -> np.ndarray:
    order = np.argsort(lines.ends.ravel(), kind="stable")
    starts = lines.ends.ravel()[order].searchsorted(np.arange(groups.max() + 2))
    histograms = np.zeros((len(lines.ends), n_steps), np.int32)
    kernels.count_projections(
        shard.points,
        np.append(groups, -1)[shard.pieces],
        starts,
        order // lines.ends.shape[1],
        lines.offsets.ravel()[order],
        lines.axes,
        lines.fills,
        histograms,
    )
    return histograms


def blurred(histograms: np.ndarray, variances: np.ndarray) -> np.ndarray:
    """Spread each count over the width that ties hide, so that a lattice has no valleys."""
    counts = histograms.astype(np.float32)
    halves = np.minimum(np.sqrt(3 * variances), counts.shape[1] / 2 - 1)
    for line in np.flatnonzero(halves > 0.5):
        side = int(np.ceil(halves[line] - 0.5))
        weights = np.minimum(halves[line] + 0.5 - np.abs(np.arange(-side, side + 1)), 1)
        counts[line] = np.convolve(counts[line], weights / weights.sum(), "same")
    return counts


def even_valleys(counts: np.ndarray, depth: float = peaks.VALLEY_DEPTH) -> np.ndarray:
    """`peaks.find_valleys` for histograms with bins of one width."""
    n_lines, n_steps = counts.shape
    edges = np.tile(np.arange(n_steps + 1.0), (n_lines, 1))
    return peaks.find_valleys(counts, edges, np.full(n_lines, n_steps), depth)


def shrunken_covariances(
    sizes: np.ndarray, covariances: np.ndarray, blur: np.ndarray
) -> np.ndarray:
    """The mean covariance of each pair, drawn towards a sphere the fewer rows it has.

    A group with fewer rows than columns counts for less. It is flat in most directions, and an
    axis along one of those would squeeze it into a false peak.
    """
    n_columns = len(blur)
    weights = np.clip(sizes, 1, n_columns)
    pooled = np.einsum("ps,psij->pij", weights / weights.sum(axis=1, keepdims=True), covariances)
    shrinkage = n_columns / np.maximum(sizes.sum(axis=1), 1) + RIDGE
    ridge = shrinkage * np.einsum("pii->p", pooled) / n_columns
    return pooled + np.diag(blur) + ridge[:, None, None] * np.eye(n_columns)


def find_valleys_between(
    rows: Rows,
    groups: np.ndarray,
    merged: Pieces,
    pairs: np.ndarray,
    blur: np.ndarray,
    expecting: bool = True,
) -> list[Valley]:
    """For each pair of groups, the best valley along their Fisher axis.

    `expecting` is false if the groups were made by looking for this very valley.
    """
    sizes, means, covariances = merged.sizes[pairs], merged.means[pairs], merged.covariances[pairs]
    inverses = np.linalg.inv(shrunken_covariances(sizes, covariances, blur))
    axes = np.einsum("pij,pj->pi", inverses, means[:, 1] - means[:, 0])
    places, hidden = np.einsum("psi,pi->ps", means, axes), axes**2 @ blur
    variances = np.einsum("psi,pi->ps", np.einsum("psij,pj->psi", covariances, axes), axes)
    spreads = np.sqrt(np.maximum(variances, 0) + hidden[:, None])
    low, high = (places - EXTENT * spreads).min(axis=1), (places + EXTENT * spreads).max(axis=1)
    steps = (N_STEPS / np.maximum(high - low, 1e-12))[:, None]

    # Each row drew the axis towards itself. Moving it back by its expected pull puts it about
    # where an axis fitted without it would, so that few rows in many columns make no valley.
    shares = sizes / np.maximum(sizes.sum(axis=1, keepdims=True), 1)
    pulls = np.einsum("pij,psij->ps", inverses, covariances) / np.maximum(sizes - 1, 1)
    pulls *= 1 + shares * (1 - shares) * (places[:, 1:] - places[:, :1])
    offsets = (pulls * [1, -1] - low[:, None]) * steps
    lines = Lines(pairs, axes * steps, offsets, means.mean(axis=1))
    counts = blurred(rows.ask(count_lines, groups, lines, N_STEPS), hidden * steps[:, 0] ** 2)

    centres = places * steps + offsets
    expected = _expected_valleys(counts, centres, spreads * steps + 0.3)
    valleys, dips = [], even_valleys(counts, 1.0)
    for line, (z, start, stop, depth) in enumerate(even_valleys(counts)):
        at = (start + stop) / 2
        margin = z - SEARCHED_Z if centres[line, 0] < at < centres[line, 1] else -np.inf
        if expecting and expected[line][0] - EXPECTED_Z > margin:
            z, at, depth = expected[line]
            margin = z - EXPECTED_Z
        if margin <= 0:
            at = dips[line, 1:3].mean()
            at = at if centres[line, 0] < at < centres[line, 1] else centres[line].mean()
        valleys.append(Valley(depth, lines.axes[line], at + low[line] * steps[line, 0], margin > 0))
    return valleys


def _sides(shard: Cut, members: np.ndarray, valley: Valley) -> Cut:
    """The rows of some pieces, as two pieces on either side of a cut. Incomplete rows drop out."""
    points = shard.points[np.append(members, False)[shard.pieces]]
    places = np.zeros(len(points))
    for values, weight in zip(points.T, valley.axis, strict=True):  # BLAS rounds by position
        places += weight * values.astype(np.float64)
    return Cut(points, np.where(np.isnan(places), -1, places > valley.cut).astype(np.int32))


def find_valley_within(
    rows: Rows, members: np.ndarray, pieces: Pieces, blur: np.ndarray
) -> Valley | None:
    """Cut a group at its clearest dip in one column, and refit the cut to its own two sides."""
    group = np.where(members, 0, -1)
    whole = pieces.grouped(group)
    mean, variances = whole.means[0], whole.covariances[0].diagonal()
    if whole.sizes[0] < AMPLE * len(blur) or (blur > COARSE * variances).any():
        return None
    lines = Lines.through(mean, np.diag(N_STEPS / (2 * EXTENT * np.sqrt(variances))), N_STEPS)
    # Along one column the bins show through, and most where they are wide, so the blur is too.
    counts = blurred(rows.ask(count_lines, group, lines, N_STEPS), np.full(len(blur), 3.0))
    dips = even_valleys(counts, 1.0)
    column = dips[:, 0].argmax()
    z, start, stop, depth = dips[column]
    if z < EXPECTED_Z:
        return None
    valley = Valley(depth, lines.axes[column], (start + stop) / 2 - lines.offsets[column, 0])
    for _ in range(REFITS):
        sides = rows.derive(_sides, members, valley)
        halves = Pieces(*sides.ask(sum_products, on_grid(np.array([mean, mean]))))
        if halves.sizes.min() < AMPLE:
            break
        (valley,) = find_valleys_between(
            sides, np.arange(2), halves, np.array([[0, 1]]), blur, False
        )
        if valley.clear:
            return valley
    return None


def _expected_valleys(
    counts: np.ndarray, centres: np.ndarray, spreads: np.ndarray
) -> list[list[float]]:
    """(z, place, depth) of the best of a few windows midway between each pair of peaks."""
    unit = np.sqrt(spreads.prod(axis=1, keepdims=True))
    both = spreads.sum(axis=1, keepdims=True)
    between = centres[:, :1] + np.diff(centres) * spreads[:, :1] / both
    places = np.c_[centres, between + unit * np.repeat([-0.3, 0, 0.3], 3)]
    halves = np.c_[0.8 * spreads, unit * np.tile([0.5, 0.9, 1.5], 3)]
    steps = np.arange(counts.shape[1])
    below = (np.stack([places - halves, places + halves])[..., None] - steps).clip(0, 1)
    inside = np.einsum("pws,ps->pw", below[1] - below[0], counts)
    densities = inside / halves
    depths = densities[:, 2:] / np.maximum(densities[:, :2].min(axis=1, keepdims=True), 1e-9)
    candidates = (depths < peaks.VALLEY_DEPTH) & (np.diff(centres) > 0)
    zs = np.where(candidates, valley_zs(inside, halves), 0)
    windows = np.stack([zs, places[:, 2:], depths], axis=2)
    best = windows[np.arange(len(zs)), zs.argmax(axis=1)]
    return np.where(best[:, :1] > 0, best, [0, 0, 1]).tolist()
