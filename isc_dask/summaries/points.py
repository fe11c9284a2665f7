"""Questions that sites answer about their rows as points in a view."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from isc_dask.kernels import grouping
from isc_dask.kernels import pieces as kernels
from isc_dask.kernels.pieces import WHOLE
from isc_dask.model.assigner import Scores, Space
from isc_dask.summaries.encoding import TILE_CELLS
from isc_dask.summaries.rows import Tally
from isc_dask.summaries.sample import Sample

FIGURE_COLUMNS = 3  # in so few, pieces are small enough to trace any shape
GRID, FINE_GRID = 2**8, 2**16  # steps to a unit; a figure may hold specks
MARGIN_STEPS, MARGIN_STEP = 48, 0.125  # in which distance from a border is counted, in deviations


class Placed(NamedTuple):
    """A sample, and its rows as points (columns, rows)."""

    sample: Sample
    points: np.ndarray


class LinkSums(NamedTuple):
    """`links` is keyed by `a * n_pieces + b`, for a <= b. `products` is (columns, columns)."""

    links: Tally
    moments: np.ndarray
    products: np.ndarray


class GroupSums(NamedTuple):
    """By group: the rows' weights, their weighted sums, and `margins`, a histogram of the rows
    that it wins by their distance from its border. `rivals[g, h]` counts g's rows near h.
    """

    weights: np.ndarray
    sums: np.ndarray
    margins: np.ndarray
    rivals: np.ndarray


def on_grid(values: np.ndarray, grid: int = GRID) -> np.ndarray:
    return (np.rint(values * grid) / grid).astype(np.float32)


def place(codes: np.ndarray, space: Space) -> np.ndarray:
    """Rows as points (columns, rows). A row with none of the columns is NaN throughout."""
    points = grouping.look_up(codes, space.columns, space.coordinates)
    if space.projection is None:
        return points
    projected = grouping.multiply(np.ascontiguousarray(space.projection.T), points)
    projected[:, np.isnan(points).all(axis=0)] = np.nan
    return projected


def filled(points: np.ndarray, centres: np.ndarray) -> np.ndarray:
    """The points, each with the values that it lacks taken from its nearest centre."""
    if not np.isnan(points.sum()):
        return points
    rows, points = np.flatnonzero(np.isnan(points).any(axis=0)), points.copy()
    lacking = points.take(rows, axis=1)
    nearest, _ = kernels.nearest_pieces(lacking, centres)
    points[:, rows] = np.where(np.isnan(lacking) & (nearest >= 0), centres[nearest].T, lacking)
    return points


def _tiles(sample: Sample, space: Space) -> Iterator[np.ndarray]:
    step = max(4 * TILE_CELLS // len(space.columns), kernels.BLOCK)
    for start in range(0, len(sample.codes) or 1, step):
        yield place(sample.codes[start : start + step], space)


def _placed(sample: Sample, space: Space) -> Placed:
    points = np.concatenate(list(_tiles(sample, space)), axis=1)
    if space.projection is not None:
        points = on_grid(points)
    if np.isnan(points.sum()):  # in a figure, a row that lacks a column would link far pieces
        absent = np.isnan(points)
        useless = absent.any(axis=0) if len(points) <= FIGURE_COLUMNS else absent.all(axis=0)
        points = np.ascontiguousarray(points[:, ~useless])
    return Placed(sample, points)


def place_in_each(sample: Sample, spaces: Sequence[Space]) -> list[Placed]:
    return [_placed(sample, space) for space in spaces]


def sum_products(sample: Sample, space: Space, probes: np.ndarray | None = None) -> np.ndarray:
    """The columns' summed products, times whole-numbered `probes` if any. Missing counts as 0."""
    total: np.ndarray | int = 0
    for tile in _tiles(sample, space):
        exact = np.nan_to_num(tile.astype(np.float64), copy=False)
        total = total + exact @ (exact.T if probes is None else exact.T @ probes)
    return np.asarray(total)


def sum_moments(points: np.ndarray, pieces: np.ndarray, n_pieces: int) -> np.ndarray:
    """(columns, pieces, [count, sum, sum of squares]) of the values that are present."""
    moments = np.zeros((len(points), n_pieces, 3))
    kernels.sum_moments(points, pieces, moments)
    return moments


def sum_pieces(shard: Placed, centres: np.ndarray) -> np.ndarray:
    """The moments of the rows nearest to each centre."""
    return sum_moments(shard.points, kernels.nearest_pieces(shard.points, centres)[0], len(centres))


def sum_links(
    shard: Placed, centres: np.ndarray, blurs: np.ndarray, says: np.ndarray, n_links: int
) -> LinkSums:
    links = np.zeros((len(centres), len(centres)), np.int64)
    nearest = kernels.link_pieces(shard.points, centres, blurs, says, n_links, links)
    keys = np.flatnonzero(links.ravel() > 0)
    points = filled(shard.points, centres)
    exact = points.astype(np.float64)
    moments = sum_moments(points, nearest, len(centres))
    return LinkSums(Tally(keys, links.ravel()[keys]), moments, exact @ exact.T)


def sum_groups(shard: Placed, scores: Scores, apart: np.ndarray, fills: np.ndarray) -> GroupSums:
    """`apart` is the groups' distances in deviations, and `fills` the centres for missing cells."""
    n, points = len(scores.offsets), filled(shard.points, fills)
    raw = grouping.multiply(scores.weights, points)
    (winners, rivals), (best, second) = grouping.best_two(raw, scores.offsets)
    weights, sums = kernels.sum_shares(points, raw, scores.offsets, best)
    steps = np.minimum((best - second) / apart[winners, rivals] / MARGIN_STEP, MARGIN_STEPS - 1)
    margins = np.bincount(winners * MARGIN_STEPS + steps.astype(int), minlength=n * MARGIN_STEPS)
    near = (winners * n + rivals)[steps < 1 / MARGIN_STEP]
    pairs = np.bincount(near, minlength=n * n).reshape(n, n)
    return GroupSums(weights / WHOLE, sums / WHOLE, margins.reshape(n, -1), pairs)
