"""Join pieces into groups until every pair of neighbours that is left is apart."""

from dataclasses import dataclass

import numpy as np

from isc_dask.search.groups.lines import Valley, find_valley_within, find_valleys_between
from isc_dask.search.groups.links import Links, nearest_pairs
from isc_dask.search.groups.pieces import Pieces, squared_distances
from isc_dask.summaries.rows import Rows

N_NEIGHBOURS = 4
FEWEST_ROWS = 8  # fewer rows than this beside a gap are a tail's stragglers


@dataclass(frozen=True)
class Border:
    """Why two groups are apart. `valley` is None if no straight cut parts them."""

    depth: float
    valley: Valley | None


Pair = tuple[int, int]


class _Examiner:
    """Tests neighbouring groups, and remembers the verdicts by the groups' pieces."""

    def __init__(
        self, rows: Rows, pieces: Pieces, links: Links | None, blur: np.ndarray, least_rows: float
    ) -> None:
        self.rows, self.pieces, self.links, self.blur = rows, pieces, links, blur
        self.least_rows = max(least_rows, FEWEST_ROWS)
        self.known: dict[tuple[bytes, ...], Border | None] = {}

    def __call__(self, groups: np.ndarray) -> dict[Pair, Border | None]:
        merged, links = self.pieces.grouped(groups), self.links
        members = [np.flatnonzero(groups == group) for group in range(groups.max() + 1)]
        nearest = nearest_pairs(squared_distances(merged.means), N_NEIGHBOURS)
        neighbours = {(a, b) for a, b in nearest.tolist()}
        if links is not None:  # the means of curved groups say little about who touches whom
            touching = np.sort(groups[np.argwhere(links.saddles > 0)], axis=1)
            neighbours |= {(a, b) for a, b in touching.tolist() if a != b}
        names = {pair: tuple(members[end].tobytes() for end in pair) for pair in sorted(neighbours)}
        if new := [pair for pair, name in names.items() if name not in self.known]:
            valleys = find_valleys_between(self.rows, groups, merged, np.array(new), self.blur)
            for (a, b), valley in zip(new, valleys, strict=True):
                small = min(merged.sizes[a], merged.sizes[b]) < self.least_rows
                border = None if small else _border(valley, links, members[a], members[b])
                self.known[names[a, b]] = border
        return {pair: self.known[name] for pair, name in names.items()}


def join_pieces(
    rows: Rows, pieces: Pieces, links: Links | None, blur: np.ndarray, least_rows: float
) -> tuple[np.ndarray, dict[Pair, Border]]:
    """Each piece's group, and the borders between neighbouring groups."""
    examine, groups = _Examiner(rows, pieces, links, blur, least_rows), np.arange(len(pieces.sizes))
    verdicts = examine(groups)
    while together := [pair for pair, border in verdicts.items() if border is None]:
        groups = _join_cheapest(pieces.grouped(groups), together)[groups]
        verdicts = examine(groups)

    # Two groups that are apart can still have been joined through a third. So each result is
    # searched for a valley of its own, unless it may be a curve, which casts false ones.
    for group in range(groups.max() + 1 if links is None else 0):
        members = groups == group
        if valley := find_valley_within(rows, members, pieces, blur):
            beyond = members & (pieces.means @ valley.axis > valley.cut)
            smaller = min(pieces.sizes[side].sum() for side in (beyond, members & ~beyond))
            if smaller >= examine.least_rows:
                groups[beyond] = groups.max() + 1
                verdicts[group, int(groups.max())] = Border(valley.depth, valley)
    return groups, {pair: border for pair, border in (examine(groups) | verdicts).items() if border}


def _join_cheapest(groups: Pieces, together: list[Pair]) -> np.ndarray:
    """Each group's next one, after joining the pairs that are each other's cheapest.

    The cost is Ward's. Small pieces so find their place first, and cannot chain two large groups
    together untested.
    """
    inverse_sizes = 1 / np.maximum(groups.sizes, 1e-9)
    costs = squared_distances(groups.means) / (inverse_sizes[:, None] + inverse_sizes)
    targets, taken = np.arange(len(costs)), set[int]()
    for a, b in sorted(together, key=costs.__getitem__):
        if a not in taken and b not in taken:
            targets[b] = a
        taken |= {a, b}
    return np.unique(targets, return_inverse=True)[1]


def _border(
    valley: Valley, links: Links | None, first: np.ndarray, second: np.ndarray
) -> Border | None:
    """The one rule for "are these two apart?".

    Density along the best path decides where it can, since a curve casts valleys on any line
    and interlocked shapes cast none. Otherwise the line decides.
    """
    apart, depth = (None, 1.0) if links is None else links.verdict(first, second)
    if apart is None:
        return Border(valley.depth, valley) if valley.clear else None
    if not apart:
        return None
    # A straight cut would slice interlocked shapes, so it is kept only if it is as clean.
    return Border(depth, valley if valley.clear and valley.depth <= depth else None)
