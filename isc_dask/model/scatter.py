"""Two columns by label, as counts in cells that never hold a row alone."""

from dataclasses import dataclass

import numpy as np

SIDE = 32  # of the finest grid; a power of two, so that cells pool by fours


@dataclass(frozen=True, eq=False)
class Scatter:
    """Sampled rows in the columns `x` and `y`.

    A row of `cells` is (label, first step along x, first along y, steps to a side, rows). If
    `only` is a cluster, its members have that label, whichever they carry, and all others -1.
    """

    x: int
    y: int
    only: int | None
    cells: np.ndarray


def steps(n_bins: int, n_codes: int) -> np.ndarray:
    """Each code's step along a side of the grid, and -1 for a missing value."""
    codes = np.minimum(np.arange(n_codes - 1), n_bins - 1)
    return np.append(codes * SIDE // n_bins, -1)
