"""Choose the groups that are reported, by a smooth score over a tree's levels."""

from collections.abc import Sequence
from functools import partial
from itertools import chain

import numpy as np
import scipy

from isc_dask.kernels.mixture import nearest_bells, sum_scatters, weight_between
from isc_dask.kernels.threads import on_threads
from isc_dask.search.trees.linkage import Linkage, link
from isc_dask.search.trees.pieces import Graph
from isc_dask.search.trees.polish import polish_pieces

TWIG = 0.005  # share of the rows that is worth no group of its own, short of a valley
SMALL = 0.2  # of an even share: with `n_clusters`, a smaller group is the last resort
MOST_OVERLAPPING = 44  # groups; beyond that, only valleys count
BALANCE = 0.42  # weight of the groups' squared shares, against the links between groups
APART, CROWDING = 3.25, 0.25  # the two nearest means cost so much for each deviation under that
NEAR_TIE = 0.03  # a level that scores so much less than another has 1 / e of its vote
HOPELESS = 4  # such steps behind, it has none
STEPS = 5  # that polish each level
REDRAWS = 12  # of the links, each of which gives a tree


def inside_share(graph: Graph, groups: np.ndarray) -> float:
    """The share of the link weight that stays within groups."""
    return 1 - 2 * weight_between(*graph.linked, groups) / graph.weight


def _polished_level(
    graph: Graph, cores: np.ndarray, groups: np.ndarray
) -> tuple[np.ndarray, float]:
    """The groups with straight borders, and their score.

    A good level keeps links inside its groups, has no group that is most of the table, and no two
    that are close within one of the `cores`, which valleys part.
    """
    pieces, kinds = graph.pieces, np.zeros(groups.max() + 1, np.int64)
    kinds[groups] = cores
    mixture, groups = polish_pieces(graph, groups, STEPS)
    rows = np.bincount(groups, pieces.sizes, len(mixture.sizes))
    if np.count_nonzero(rows) < 2:
        return groups, -1.0
    scatters = sum_scatters(pieces.sizes, pieces.centres, pieces.scatters, groups, mixture.means)
    breadths = scatters / np.maximum(rows, 1e-9) * (rows.sum() / scatters.sum())
    present = mixture.sizes * (rows > 0)
    square = nearest_bells(present, mixture.means, mixture.weights, breadths, kinds)
    crowding = max(APART - max(square, 0) ** 0.5, 0)
    balance = rows @ rows / rows.sum() ** 2
    return groups, inside_share(graph, groups) - BALANCE * balance - CROWDING * crowding


def _scored_levels(
    graph: Graph, cores: np.ndarray, n_groups: int | None, counts: Sequence[int], redraw: int
) -> list[tuple[np.ndarray, float, int]]:
    """The levels with these `counts` of groups, as far as this tree has them without twigs."""
    least = graph.pieces.sizes.sum() * (SMALL / n_groups if n_groups else TWIG)
    linkage = link(graph, False, groups=cores, redraw=redraw).without_twigs(least, bool(n_groups))
    most = max(1 + np.sum(linkage.sizes >= least), counts[0])
    return [(*_polished_level(graph, cores, linkage.groups(n)), n) for n in counts if n <= most]


def _together(levels: Sequence[np.ndarray], votes: np.ndarray) -> np.ndarray:
    """(pieces, pieces): the share of the votes for levels that have both in one group."""
    roots = np.sqrt(votes / votes.sum()).astype(np.float32)
    members = np.hstack(
        [
            (one[:, None] == np.arange(one.max() + 1)) * root
            for one, root in zip(levels, roots, strict=True)
        ]
    )
    return members @ members.T


def vote(graph: Graph, cores: np.ndarray, n_groups: int | None) -> np.ndarray:
    """(pieces, pieces): the share of the good levels in which two pieces are in one group.

    One tree's levels hang on a few close calls, so the links are redrawn for several. No level
    joins the `cores`, which valleys part, unless `n_groups` asks for fewer.
    """
    fewest = n_groups or max(cores.max() + 1, 2)
    counts = np.unique(np.geomspace(fewest, n_groups or MOST_OVERLAPPING, 20).round().astype(int))
    scored = partial(_scored_levels, graph, cores, n_groups)
    first = list(chain(*on_threads(partial(scored, counts), range(2))))
    # Fine levels take longest, and the first trees show which of them have no chance.
    hopeless = max(score for _, score, _ in first) - HOPELESS * NEAR_TIE
    counts = counts[: 2 + counts.searchsorted(max(n for _, score, n in first if score > hopeless))]
    later = on_threads(partial(scored, counts), range(2, REDRAWS))
    levels, scores, _ = zip(*chain(first, *later), strict=True)
    leads = (np.array(scores) - max(scores)) / NEAR_TIE
    good = np.flatnonzero(leads > -HOPELESS)
    return _together([levels[at] for at in good], np.exp(leads[good]))


def majority(
    graph: Graph, together: np.ndarray, cores: np.ndarray, n_groups: int | None
) -> np.ndarray:
    """The groups whose pieces most votes put `together`, or else the `n_groups` most like that."""
    sizes, hierarchy = graph.pieces.sizes, scipy.cluster.hierarchy
    distances = (1 - together).clip(min=0) + (not n_groups) * (cores[:, None] != cores)
    links = hierarchy.linkage(scipy.spatial.distance.squareform(distances, checks=False), "average")
    groups = hierarchy.fcluster(links, 0.45, "distance") - 1
    rows = np.bincount(groups, sizes)
    if n_groups:
        for count in range(n_groups, 2 * n_groups + 1):
            groups = hierarchy.fcluster(links, count, "maxclust") - 1
            rows = np.bincount(groups, sizes)
            if np.sum(rows >= SMALL * sizes.sum() / n_groups) >= n_groups:
                break
        kept = np.argsort(-rows, kind="stable")[:n_groups]
    else:  # a twig goes with the group that it is most often in, unless it is a core's largest
        largest = np.zeros(cores.max() + 1)
        np.maximum.at(largest, cores, rows[groups])
        kept = np.unique(groups[rows[groups] >= np.minimum(TWIG * sizes.sum(), largest[cores])])
    members = (groups[:, None] == kept) * sizes[:, None]
    return (together @ members / members.sum(axis=0) + (members > 0)).argmax(axis=1)


def choose(
    graph: Graph, linkage: Linkage, level: np.ndarray, n_groups: int | None
) -> tuple[np.ndarray, np.ndarray | None]:
    """Groups in many columns, and their vote. A `level` with too many for a vote stands."""
    if max(linkage.n_parted, n_groups or 0) > MOST_OVERLAPPING:
        return level, None
    cores = linkage.groups(linkage.n_parted)
    together = vote(graph, cores, n_groups)
    groups = majority(graph, together, cores, n_groups)
    return groups if n_groups in (None, groups.max() + 1) else level, together


def redrawn_levels(graph: Graph, groups: np.ndarray, figure: bool) -> np.ndarray:
    """As `vote`, over the unpolished levels with as many groups as these."""
    inside, n_groups = np.flatnonzero(groups >= 0), groups.max() + 1
    core, levels = graph.only(inside), np.array([groups, groups])
    least = np.bincount(groups[inside], core.pieces.sizes).min() / 2

    def redrawn(seed: int) -> np.ndarray:
        return link(core, figure, redraw=seed).without_twigs(least).groups(n_groups)

    if 1 < n_groups < len(inside):
        levels[:, inside] = on_threads(redrawn, [1, 2])
    return _together(list(levels), np.ones(len(levels)))


def stability(graph: Graph, groups: np.ndarray, together: np.ndarray) -> np.ndarray:
    """Each group's expected overlap with its like in a redrawn tree, as Jaccard's index."""
    members = (groups[:, None] == np.arange(groups.max() + 1)) * graph.pieces.sizes[:, None]
    pairs = members.T @ together @ members
    return pairs.diagonal() / (members.sum(axis=0) ** 2 + pairs.sum(axis=1) - pairs.diagonal())


def widest_gap(graph: Graph, linkage: Linkage) -> np.ndarray:
    """A figure's groups at the level that lasts longest, for when no valley parts any."""
    least = max(TWIG * graph.pieces.sizes.sum(), np.sqrt(graph.pieces.sizes.sum()))
    linkage = linkage.without_twigs(least)
    heights = linkage.heights[linkage.sizes >= least][::-1][:MOST_OVERLAPPING]
    heights = np.minimum.accumulate(heights.clip(max=30))
    spans = -np.diff(heights) / np.arange(1, len(heights)) ** 0.5  # of many, one is long by chance
    return linkage.groups(2 + int(spans.argmax()) if len(spans) else 2)
