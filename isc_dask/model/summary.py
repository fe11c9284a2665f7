"""What a model remembers of its rows: sums that later batches add to."""

from dataclasses import dataclass

import numpy as np

KIND_BITS = 24  # a stratum's key is its cluster's id plus one, then a hash of its other boxes


@dataclass(frozen=True, eq=False)
class Strata:
    """Rows by the label and the boxes that they had when they came; key 0 is noise.

    `counts` is (strata, columns, bins and then missing) over a sample, and `totals` the same over
    all rows. A column's last entry in `edges` repeats as padding. After one batch there are no
    `edges`, and the bins are the model's.
    """

    keys: np.ndarray
    counts: np.ndarray
    totals: np.ndarray
    edges: np.ndarray | None = None


@dataclass(frozen=True, eq=False)
class Cells:
    """All rows in cells that are small in the columns of `view`.

    Cell `i` has `sizes[i]` rows of the stratum `keys[i]`. In each of `columns`, `ranges[:, i]`
    has the values at one deviation below and above their mean, taken in normal scores; NaN if too
    few rows have a value. `loadings.T @ loadings` is the correlation within cells.
    """

    view: np.ndarray
    columns: np.ndarray
    keys: np.ndarray
    sizes: np.ndarray
    ranges: np.ndarray
    loadings: np.ndarray


@dataclass(frozen=True, eq=False)
class Summary:
    """`histograms` is (labels, columns, codes) over a sample, with noise last.

    The rows of a label that has too few to be told from a row are counted with the nearest label.
    `strata` and `cells` hold real rows' sums only. The median distinct row came in `copies`.
    """

    histograms: np.ndarray
    strata: Strata
    cells: tuple[Cells, ...]
    copies: int = 1
