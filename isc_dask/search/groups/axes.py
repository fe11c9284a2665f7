"""Gaps and bands across a view's principal axes, which pieces miss if they are thin."""

from dataclasses import dataclass

import numpy as np

from isc_dask.search.density import peaks
from isc_dask.search.density.significance import N_WINDOWS, strict_z, valley_z
from isc_dask.search.groups import lines
from isc_dask.search.groups.pieces import Pieces
from isc_dask.summaries.rows import Rows

N_STEPS = 256
EXTENT = 6.0  # deviations either side of the mean
CLEAN = 0.15  # a thin ring casts a valley of a quarter across any axis
TAIL = 0.01  # share of the rows whose bins may be too wide to show a valley


@dataclass(frozen=True)
class Slabs:
    """Pieces in a row along `direction`, which are slabs across it, and the group of each."""

    direction: np.ndarray
    centres: np.ndarray
    groups: np.ndarray
    strength: float


class PrincipalAxes:
    """The histograms of all pieces' rows along each axis."""

    def __init__(self, cut: Rows, parts: Pieces, blur: np.ndarray) -> None:
        everything = np.zeros(len(parts.sizes), np.int64)
        whole = parts.grouped(everything)
        variances, vectors = np.linalg.eigh(whole.covariances[0] + np.diag(blur))
        self.mean, self.directions = whole.means[0], vectors.T
        self.steps = N_STEPS / (2 * EXTENT * np.sqrt(variances))
        axes = np.ascontiguousarray(self.directions * self.steps[:, None])
        along = lines.Lines.through(self.mean, axes, N_STEPS)
        counts = cut.ask(lines.count_lines, everything, along, N_STEPS)
        self.counts = lines.blurred(counts, axes**2 @ blur)

    def gap(self) -> Slabs | None:
        """The two sides of a valley that is nearly empty."""
        valleys = lines.even_valleys(self.counts)
        axis = int(valleys[:, 0].argmax())
        (z, start, stop, depth), counts = valleys[axis], self.counts[axis]
        # A lone curve casts shallow valleys, and the wide bins of a far tail cast deep ones.
        beyond = min(counts[: int(start)].sum(), counts[int(stop) :].sum())
        if beyond > TAIL * counts.sum() and z > valley_z(len(valleys)) and depth < CLEAN:
            return self._slabs(axis, [start, stop], [0, 1], 1 - depth)
        return None

    def band(self) -> Slabs | None:
        """A bump on a level plateau, and the noise on either side."""
        if band := peaks.find_band(self.counts, strict_z(N_WINDOWS * len(self.counts))):
            axis, centre, half, strength = band
            places = [centre - 2 * half, centre, centre + 2 * half]
            return self._slabs(axis, places, [-1, 0, -1], strength)
        return None

    def _slabs(self, axis: int, places: list[float], groups: list[int], strength: float) -> Slabs:
        distances = (np.array(places) - N_STEPS / 2) / self.steps[axis]
        centres = self.mean + distances[:, None] * self.directions[axis]
        return Slabs(self.directions[axis], centres, np.array(groups), strength)
