"""Count rows on a grid of two columns, and pool the cells that hold too few."""

import numpy as np

from isc_dask.kernels.jit import brief_kernel


@brief_kernel
def count_cells(
    xs: np.ndarray, ys: np.ndarray, steps: np.ndarray, labels: np.ndarray, counts: np.ndarray
) -> None:
    """Add to `counts[label + 1, x step, y step]`. `steps` is (2, codes), negative for missing."""
    for row in range(len(xs)):
        x, y = steps[0, xs[row]], steps[1, ys[row]]
        if x >= 0 and y >= 0:
            counts[np.uint64(labels[row] + 1), np.uint64(x), np.uint64(y)] += 1


@brief_kernel
def pool_cells(counts: np.ndarray, fewest: int) -> np.ndarray:
    """Rows of (label, x, y, side, rows), each with at least `fewest`. This uses up `counts`.

    A smaller cell's rows go to the square of twice its side, and after the last are dropped.
    """
    cells, n_cells = np.empty((counts.sum() // fewest, 5), np.int32), 0
    for group in range(len(counts)):
        grid, side = counts[group], 1
        while side <= len(grid):
            for x in range(0, len(grid), side):
                for y in range(0, len(grid), side):
                    rows, grid[x, y] = grid[x, y], 0
                    if rows >= fewest:
                        cell = cells[n_cells]
                        cell[0], cell[1], cell[2], cell[3], cell[4] = group - 1, x, y, side, rows
                        n_cells += 1
                    else:
                        grid[x & -2 * side, y & -2 * side] += rows
            side *= 2
    return cells[:n_cells].copy()
