"""Quartiles from histograms."""

import numpy as np

from isc_dask.model.bins import Bins
from isc_dask.model.sites import FEWEST_SHOWN

SHARES = [0.25, 0.5, 0.75]


def quartiles(bins: Bins, histograms: np.ndarray, wordy: np.ndarray) -> np.ndarray:
    """From (groups, columns, codes) to (groups, columns, 3); NaN where there are too few values.

    A bin of several values is taken to be evenly filled. A column that is `wordy` has instead
    the share of its commonest level, that level's place, and NaN.
    """
    counts, codes = histograms[..., :-1], bins.quantiles(histograms, SHARES)
    running, columns = counts.cumsum(axis=2), np.arange(bins.n_columns)[:, None]
    beyond = np.take_along_axis(running, codes, 2) - running[..., -1:] * SHARES
    beyond /= np.maximum(np.take_along_axis(counts, codes, 2), 1e-9)
    spread = bins.edges[columns, codes + 1] - beyond * bins.widths[columns, codes]
    values = np.where(bins.single[columns, codes], bins.means[columns, codes], spread)
    own = counts[:, wordy]
    most, places = own.max(axis=2), bins.means[np.flatnonzero(wordy), own.argmax(axis=2)]
    modes = np.stack([most / own.sum(axis=2).clip(1e-9), places, most * np.nan], axis=2)
    values[:, wordy] = np.where(most[..., None] >= FEWEST_SHOWN, modes, np.nan)
    return np.where(running[..., -1:] >= FEWEST_SHOWN, values, np.nan)
