"""Find the few rows that have a value beyond its column's limits."""

import numpy as np

from isc_dask.kernels.scores import mark_beyond

STRETCH = 512  # cells that are compared at once


class Limits:
    """`ends` is (2, columns). A value on a limit is within it."""

    def __init__(self, ends: np.ndarray) -> None:
        wide = np.tile(ends, max(STRETCH // ends.shape[1], 1))
        with np.errstate(over="ignore"):
            narrow = wide.astype(np.float32)
        # Rounded inwards, so that a value is judged alike in either type.
        outside = np.array([narrow[0] < wide[0], narrow[1] > wide[1]])
        inwards = np.array([[np.inf], [-np.inf]], np.float32)
        narrow = np.where(outside, np.nextafter(narrow, inwards), narrow)
        self._by_size = {4: narrow, 8: wide}

    def rows_beyond(self, tile: np.ndarray) -> np.ndarray:
        return np.flatnonzero(mark_beyond(tile, *self._by_size[tile.itemsize]))
