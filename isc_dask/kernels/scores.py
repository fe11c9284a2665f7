"""Loops behind a row's chances and its score."""

import numpy as np

from isc_dask.kernels.jit import kernel

BLOCK = 256


@kernel
def mark_beyond(values: np.ndarray, lows: np.ndarray, highs: np.ndarray) -> np.ndarray:
    """Which rows have a value outside its column's limits.

    The limits are repeated for several rows, so that the loop is long enough to be vectorised.
    """
    flat, marks = values.reshape(-1), np.zeros(len(values), np.bool_)
    for first in range(0, len(flat), len(lows)):
        some, n_beyond = flat[first : first + len(lows)], np.int32(0)
        for at in range(len(some)):
            n_beyond = np.int32(n_beyond | (some[at] < lows[at]) | (some[at] > highs[at]))
        for at in range(len(some) if n_beyond else 0):
            if some[at] < lows[at] or some[at] > highs[at]:
                marks[(first + at) // values.shape[1]] = True
    return marks


@kernel
def box_odds(
    codes: np.ndarray,
    starts: np.ndarray,
    columns: np.ndarray,
    scores: np.ndarray,
    priors: np.ndarray,
    miss: float,
) -> np.ndarray:
    """(boxes and then noise, rows): log odds against noise, as `best_box` weighs them."""
    odds, missing = np.zeros((len(priors) + 1, len(codes)), np.float32), scores.shape[1] - 1
    for first in range(0, len(codes), BLOCK):
        some = codes[first : first + BLOCK]
        for box in range(len(priors)):
            start, stop, own = np.uint64(starts[box]), np.uint64(starts[box + 1]), odds[box, first:]
            for row in range(len(some)):
                total, n_misses, seen = priors[box], 0, False
                for at in range(start, stop):
                    code = some[row, np.uint64(columns[at])]
                    total += scores[at, code]
                    n_misses += scores[at, code] < miss
                    seen |= code != missing
                own[row] = total if seen & (n_misses < 2) else -np.inf
    return odds


@kernel
def add_squares(points: np.ndarray, weight: float, columns: np.ndarray, totals: np.ndarray) -> None:
    """Add each of `points` (columns, rows), squared and weighted, to its column of `totals`."""
    for at in range(len(points)):
        values, own = points[at], totals[columns[at]]
        for row in range(len(own)):
            square = values[row] * values[row]
            own[row] += np.float32(weight) * square if square == square else np.float32(0)
