"""Subspace Distance: how far density falls on the best path between two groups of pieces.

Density is the number of rows within ε, where ε adapts to the size of the pieces.
"""

from dataclasses import dataclass

import numpy as np

from isc_dask.kernels import pieces as kernels
from isc_dask.kernels.scan import excess_z
from isc_dask.search.groups.pieces import Cut, Pieces, squared_distances
from isc_dask.summaries.rows import Rows

N_NEIGHBOURS = 6  # as many as touch a piece in a plane
N_BALLS = 5
# Pieces follow a shape only if they are small against it: they may keep this share of variance.
RESOLVED = 0.05
BALL = 2.5  # squared ε over a piece's scatter: balls at neighbouring centres then just meet
FIRM = 0.5  # a link this dense, against the thinner group's crest, joins the groups
BROKEN = 0.35  # groups whose best link is thinner than this are apart
BROKEN_Z = 3.0
FAINT = 0.1  # a piece this thin against its group's crest is background


def count_balls(shard: Cut, centres: np.ndarray, pairs: np.ndarray, radius: float) -> np.ndarray:
    counts = np.zeros((len(pairs), N_BALLS), np.int32)
    lengths = squared_distances(centres)[pairs[:, 0], pairs[:, 1]]
    kernels.count_balls(
        shard.points, np.ascontiguousarray(centres.T), pairs, lengths, radius, counts
    )
    return counts


def nearest_pairs(distances: np.ndarray, n_neighbours: int) -> np.ndarray:
    """The distinct pairs (lower, higher) in which one is among the other's nearest."""
    n = len(distances)
    order = np.argsort(distances + np.diag(np.full(n, np.inf)), axis=1, kind="stable")
    chosen = np.zeros((n, n), bool)
    np.put_along_axis(chosen, order[:, : min(n_neighbours, n - 1)], True, axis=1)
    return np.argwhere(np.triu(chosen | chosen.T))


def weighted_quantile(values: np.ndarray, weights: np.ndarray, share: float) -> float:
    order = np.argsort(values, kind="stable")
    return float(values[order[weights[order].cumsum().searchsorted(share * weights.sum())]])


@dataclass(frozen=True)
class Links:
    """Rows within ε of each piece's centre, and the fewest on the way between neighbours."""

    sizes: np.ndarray
    densities: np.ndarray
    saddles: np.ndarray

    @classmethod
    def of(cls, rows: Rows, pieces: Pieces, blur: np.ndarray) -> "Links | None":
        """None if the pieces are too coarse to show a shape."""
        scatter = weighted_quantile(pieces.scatters, pieces.sizes, 0.5)
        overall = np.average(pieces.scatters, weights=pieces.sizes)
        if max(scatter, overall / 2) + blur.sum() > RESOLVED * len(blur):
            return None
        centres = pieces.means.astype(np.float32)
        pairs = nearest_pairs(squared_distances(centres), N_NEIGHBOURS)
        # Three times the blur reaches from between tied values to the nearest of them.
        counts = rows.ask(count_balls, centres, pairs, BALL * (scatter + 3 * blur.sum()))
        densities, saddles = np.zeros(len(centres)), np.zeros((len(centres), len(centres)))
        densities[pairs[:, 0]], densities[pairs[:, 1]] = counts[:, 0], counts[:, -1]
        saddles[pairs[:, 0], pairs[:, 1]] = counts.min(axis=1)
        return cls(pieces.sizes, densities, np.maximum(saddles, saddles.T))

    def crest(self, members: np.ndarray) -> float:
        """A group's upper-quartile density, which chance disturbs less than its peak."""
        return weighted_quantile(self.densities[members], self.sizes[members], 0.75)

    def verdict(self, first: np.ndarray, second: np.ndarray) -> tuple[bool | None, float]:
        """Whether two groups are apart, or None if the links cannot tell; and the link's depth."""
        saddle = float(self.saddles[first][:, second].max())
        crest = min(self.crest(first), self.crest(second))
        depth = saddle / max(crest, 1.0)
        if depth >= FIRM and excess_z(saddle, 1.0, BROKEN * crest, 1.0) > 1:
            return False, depth
        if depth < BROKEN and excess_z(crest, 1.0, saddle, 1.0) > BROKEN_Z:
            return True, depth
        return None, depth

    def faint(self, groups: np.ndarray) -> np.ndarray:
        crests = np.array([self.crest(groups == group) for group in range(groups.max() + 1)])
        return self.densities < crests[groups] * FAINT
