"""Histograms whose density only rises."""

import numpy as np

from isc_dask.kernels.jit import kernel


@kernel
def pool_to_rise(rows: np.ndarray, widths: np.ndarray) -> np.ndarray:
    """The rows of (histograms, bins), evened out wherever density falls: Grenander's estimate."""
    n_bins, pooled = rows.shape[1], np.zeros(rows.shape)
    held, spans, stops = np.zeros(n_bins), np.zeros(n_bins), np.zeros(n_bins, np.int64)
    for one in range(len(rows)):
        top = -1
        for at in range(n_bins):
            top += 1
            held[top], spans[top] = rows[one, at], widths[one, at]
            while top and held[top - 1] * spans[top] > held[top] * spans[top - 1]:
                top -= 1
                held[top], spans[top] = held[top] + held[top + 1], spans[top] + spans[top + 1]
            stops[top] = at + 1
        top = 0
        for at in range(n_bins):
            top += at == stops[top]
            pooled[one, at] = held[top] * widths[one, at] / spans[top]
    return pooled
