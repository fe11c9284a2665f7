"""Count the codes of the rows that lie in boxes.

Boxes are flat arrays: box `b` has the conditions `starts[b]` up to `starts[b + 1]`, and each
condition is a row of (column, lowest code, highest code).
"""

import numpy as np

from isc_dask.kernels.jit import brief_kernel, kernel

STRIP = 32  # columns whose histograms fit a core's first cache together


@kernel
def count_groups(codes: np.ndarray, groups: np.ndarray, histograms: np.ndarray) -> None:
    """Add each row to the histograms of its group; a negative group is left out."""
    flat_codes, flat_counts = codes.reshape(-1), histograms.reshape(-1)
    n_columns, n_codes = np.uint64(codes.shape[1]), np.uint64(histograms.shape[2])
    for row in range(codes.shape[0]):
        if groups[row] >= 0:
            first, histogram = np.uint64(row) * n_columns, np.uint64(groups[row]) * n_columns
            for column in range(n_columns):
                flat_counts[(histogram + column) * n_codes + flat_codes[first + column]] += 1


@brief_kernel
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
        for row in range(n_rows):  # with no branch or conditional store, which are slow
            code = np.uint16(codes[row])
            gone = np.int16(code == np.uint16(missing))
            out = np.int16(np.int16((code < low) | (code > high)) & ~gone)
            absent[row] += gone
            failed[row] += out
            which[row] += np.int16(column + 1) * out
    spare = np.int16(n - min(n, max(2, (n + 1) // 2)))
    for row in range(n_rows):
        judged = np.int16((failed[row] < 2) & (absent[row] <= spare))
        misfits[row] = (which[row] + 1) * judged - 2


@kernel
def count_boxes(
    codes: np.ndarray,
    columns: np.ndarray,
    free: np.ndarray,
    masks: np.ndarray,
    starts: np.ndarray,
    conditions: np.ndarray,
    histograms: np.ndarray,
) -> None:
    """Count each column over the rows that meet a box's conditions on the other columns.

    A row must be free in the box's first column. A column's free rows are `free[masks[column]]`.
    """
    misfits, chosen = np.empty(len(codes), np.int16), np.empty(len(codes) + 1, np.uint32)
    flat_codes, missing = codes.reshape(-1), histograms.shape[2] - 1
    n_columns, n_codes = np.uint64(codes.shape[1]), np.uint64(histograms.shape[2])
    for box in range(len(starts) - 1):
        find_misfits(columns, conditions[starts[box] : starts[box + 1]], missing, misfits)
        usable = free[masks[conditions[starts[box], 0]]]
        n_chosen, counts = np.uint64(0), histograms[box].reshape(-1)
        for at in range(len(codes)):
            chosen[n_chosen] = at
            n_chosen += np.uint64((misfits[at] != -2) & usable[at])
        n_inside = np.uint64(0)
        for which in range(n_chosen):
            row = chosen[which]
            only = np.uint64(max(misfits[row], 0))
            counts[only * n_codes + columns[only, row]] += misfits[row] >= 0
            chosen[n_inside] = row
            n_inside += np.uint64(misfits[row] < 0)
        for strip in range(np.uint64(0), n_columns, np.uint64(STRIP)):
            for which in range(n_inside):
                first = chosen[which] * n_columns
                for column in range(strip, min(strip + np.uint64(STRIP), n_columns)):
                    counts[column * n_codes + flat_codes[first + column]] += 1


@kernel
def count_free(
    columns: np.ndarray, free: np.ndarray, masks: np.ndarray, histograms: np.ndarray
) -> None:
    """Count the free cells. `columns` is the transposed codes, and the rest is as above."""
    for column in range(columns.shape[0]):
        usable = free[masks[column]]
        for row in range(columns.shape[1]):
            histograms[column, columns[column, row]] += usable[row]


@kernel
def copy_in_strips(source: np.ndarray, target: np.ndarray) -> None:
    """Between row-major and column-major order. Strips stay in the cache; NumPy's copy does not."""
    for first in range(0, len(source), 64):
        rows, copies = source[first : first + 64], target[first : first + 64]
        for column in range(source.shape[1]):
            for row in range(len(rows)):
                copies[row, column] = rows[row, column]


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
