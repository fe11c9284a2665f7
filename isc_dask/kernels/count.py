"""Count the codes of the rows that lie in boxes.

Boxes are flat arrays: box `b` has the conditions `starts[b]` up to `starts[b + 1]`, and each
condition is a row of (column, lowest code, highest code).
"""

import numpy as np

from isc_dask.kernels.jit import kernel


@kernel
def count_groups(codes: np.ndarray, groups: np.ndarray, histograms: np.ndarray) -> None:
    """Add each row to the histograms of its group; a negative group is left out."""
    for row in range(codes.shape[0]):
        if groups[row] >= 0:
            own = histograms[groups[row]]
            for column in range(codes.shape[1]):
                own[column, codes[row, column]] += 1


@kernel
def find_misfits(
    columns: np.ndarray, conditions: np.ndarray, missing: int, misfits: np.ndarray
) -> None:
    """Per row: -1 if it is in the box, the column if only one keeps it out, otherwise -2.

    `columns` is the transposed codes. A missing value fails no condition, but a row must have
    half of the box's columns, and two at least, to be judged.
    """
    n_rows, n = columns.shape[1], len(conditions)
    failed, absent = np.zeros(n_rows, np.int16), np.zeros(n_rows, np.int16)
    which = np.zeros(n_rows, np.int16)
    for at in range(n):
        codes, column = columns[conditions[at, 0]], np.int16(conditions[at, 0])
        low, high = np.uint16(conditions[at, 1]), np.uint16(conditions[at, 2])
        for row in range(n_rows):
            gone = codes[row] == np.uint16(missing)
            out = ((codes[row] < low) | (codes[row] > high)) & ~gone
            absent[row] += gone
            failed[row] += out
            which[row] = column if out else which[row]
    spare = n - min(n, max(2, (n + 1) // 2))
    for row in range(n_rows):
        misfit = -1 if failed[row] == 0 else which[row]
        misfits[row] = misfit if (failed[row] < 2) & (absent[row] <= spare) else -2


@kernel
def count_box(
    codes: np.ndarray, misfits: np.ndarray, usable: np.ndarray, histograms: np.ndarray
) -> None:
    """Count each column over the usable rows that meet the box's conditions on the others."""
    for row in range(codes.shape[0]):
        if misfits[row] != -2 and usable[row]:
            if misfits[row] >= 0:
                histograms[misfits[row], codes[row, misfits[row]]] += 1
            else:
                for column in range(codes.shape[1]):
                    histograms[column, codes[row, column]] += 1


@kernel
def count_free(columns: np.ndarray, free: np.ndarray, histograms: np.ndarray) -> None:
    """Count the cells that are marked free; both arrays are (columns, rows)."""
    for column in range(columns.shape[0]):
        for row in range(columns.shape[1]):
            histograms[column, columns[column, row]] += free[column, row]


@kernel
def gather_features(codes: np.ndarray, columns: np.ndarray, features: np.ndarray) -> np.ndarray:
    """Each row's features from a table of (columns, codes, orders), and then a 1."""
    n_orders = features.shape[2]
    gathered = np.empty((len(codes), len(columns) * n_orders + 1), np.float32)
    for row in range(len(codes)):
        for at in range(len(columns)):
            code = codes[row, np.uint64(columns[at])]
            for order in range(n_orders):
                gathered[row, np.uint64(at * n_orders + order)] = features[at, code, order]
        gathered[row, -1] = 1
    return gathered
