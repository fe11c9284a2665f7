"""Join pieces into groups until every pair of neighbours that is left is apart."""

from dataclasses import dataclass

import numpy as np

from isc_dask.search.lines import Valley, find_valleys_between
from isc_dask.search.links import Links, nearest_pairs
from isc_dask.search.pieces import Pieces, squared_distances
from isc_dask.search.rows import Rows

N_NEIGHBOURS = 4
FEWEST_ROWS = 8  # fewer rows than this beside a gap are a tail's stragglers


@dataclass(frozen=True)
class Border:
    """Why two groups are apart. `valley` is None if no straight cut parts them."""

    depth: float
    valley: Valley | None


def join_pieces(
    rows: Rows, pieces: Pieces, links: Links | None, blur: np.ndarray, least_rows: float
) -> tuple[np.ndarray, dict[tuple[int, int], Border]]:
    """Each piece's group, and the borders between neighbouring groups.

    Each round joins the pairs that are each other's cheapest by Ward's criterion. Small pieces
    so find their place first, and cannot chain two large groups together untested.
    """
    groups = np.arange(len(pieces.sizes))
    known: dict[tuple[bytes, bytes], Border | None] = {}
    while groups.max() > 0:
        merged = pieces.grouped(groups)
        members = [np.flatnonzero(groups == group) for group in range(groups.max() + 1)]
        distances = squared_distances(merged.means)
        neighbours = {(a, b) for a, b in nearest_pairs(distances, N_NEIGHBOURS).tolist()}
        if links is not None:  # the means of curved groups say little about who touches whom
            touching = np.sort(groups[np.argwhere(links.saddles > 0)], axis=1)
            neighbours |= {(a, b) for a, b in touching.tolist() if a != b}
        names = {pair: tuple(members[end].tobytes() for end in pair) for pair in sorted(neighbours)}

        new = [pair for pair, name in names.items() if name not in known]
        valleys = find_valleys_between(rows, groups, merged, np.array(new), blur) if new else []
        for (a, b), valley in zip(new, valleys, strict=True):
            small = min(merged.sizes[a], merged.sizes[b]) < max(least_rows, FEWEST_ROWS)
            known[names[a, b]] = None if small else _border(valley, links, members[a], members[b])

        borders = {pair: border for pair, name in names.items() if (border := known[name])}
        together = [pair for pair in names if pair not in borders]
        if not together:
            return groups, borders
        inverse_sizes = 1 / np.maximum(merged.sizes, 1e-9)
        costs = distances / (inverse_sizes[:, None] + inverse_sizes)
        targets, taken = np.arange(len(members)), set[int]()
        for a, b in sorted(together, key=costs.__getitem__):
            if a not in taken and b not in taken:
                targets[b] = a
            taken |= {a, b}
        groups = np.unique(targets, return_inverse=True)[1][groups]
    return groups, {}


def _border(
    valley: Valley | None, links: Links | None, first: np.ndarray, second: np.ndarray
) -> Border | None:
    """The one rule for "are these two apart?".

    Density along the best path decides where it can, since a curve casts valleys on any line
    and interlocked shapes cast none. Otherwise the line decides.
    """
    apart, depth = (None, 1.0) if links is None else links.verdict(first, second)
    if apart is None:
        return Border(valley.depth, valley) if valley else None
    if not apart:
        return None
    # A straight cut would slice interlocked shapes, so it is kept only if it is as clean.
    return Border(depth, valley if valley and valley.depth <= depth else None)
