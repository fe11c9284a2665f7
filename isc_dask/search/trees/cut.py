"""Choose the level of a tree that is reported, by a smooth score."""

import numpy as np

from isc_dask.search.trees.linkage import Linkage
from isc_dask.search.trees.pieces import Graph
from isc_dask.search.trees.polish import Mixture, polish_pieces

TWIG = 0.005  # share of the rows that is worth no group of its own, short of a valley
MOST_OVERLAPPING = 44  # groups; beyond that, only valleys count
BALANCE = 0.4  # weight of the groups' squared shares, against the links between groups
APART, CROWDING = 3.0, 0.15  # the two nearest means cost so much for each deviation under that
NEAR_TIE = 0.03  # in score


def inside_share(graph: Graph, groups: np.ndarray) -> float:
    """The share of the link weight that stays within groups."""
    return float(graph.links.sum(where=groups[:, None] == groups) / graph.links.sum())


def _agreement(first: np.ndarray, second: np.ndarray, sizes: np.ndarray) -> float:
    """The adjusted Rand index of two groupings of the pieces, over their rows."""
    cells = first * (second.max() + 1) + second
    a, b, both = ((np.bincount(g, sizes / sizes.sum()) ** 2).sum() for g in (first, second, cells))
    return float((both - a * b) / max((a + b) / 2 - a * b, 1e-12))


def best_mixture(graph: Graph, linkage: Linkage) -> Mixture:
    """Of the polished levels that score about best, the one that agrees most with the others.

    A good level keeps links inside its groups, has no group that is most of the table, and no two
    that are close. None joins groups that a valley parts.
    """
    sizes, fewest = graph.pieces.sizes, max(linkage.n_parted, 2)
    linkage = linkage.without_twigs(TWIG * sizes.sum())
    most = max(min(MOST_OVERLAPPING, 1 + np.sum(linkage.sizes >= TWIG * sizes.sum())), fewest)
    mixtures, levels, scores = [], [], []
    for n_groups in np.unique(np.geomspace(fewest, most, 24).round().astype(int)):
        mixture = polish_pieces(graph, linkage.groups(n_groups))
        groups = mixture.odds(graph.pieces.centres).argmax(axis=1)
        live = np.unique(groups)
        nearest = mixture.apart[np.ix_(live, live)][np.triu_indices(len(live), 1)]
        score = inside_share(graph, groups) - CROWDING * (APART - nearest.min(initial=APART))
        score -= BALANCE * ((np.bincount(groups, sizes) / sizes.sum()) ** 2).sum()
        mixtures.append(mixture), levels.append(groups)
        scores.append(score if len(live) > 1 else -1.0)
    votes = np.exp((np.array(scores) - max(scores)) / NEAR_TIE)
    voters = np.flatnonzero(votes > 0.01)
    support = [
        sum(votes[other] * _agreement(levels[one], levels[other], sizes) for other in voters)
        for one in voters
    ]
    return mixtures[voters[np.argmax(support)]]


def widest_gap(graph: Graph, linkage: Linkage) -> np.ndarray:
    """A figure's groups at the level that lasts longest, for when no valley parts any."""
    least = max(TWIG * graph.pieces.sizes.sum(), np.sqrt(graph.pieces.sizes.sum()))
    linkage = linkage.without_twigs(least)
    heights = linkage.heights[linkage.sizes >= least][::-1][:MOST_OVERLAPPING]
    heights = np.minimum.accumulate(heights.clip(max=30))
    return linkage.groups(2 + int(np.argmax(-np.diff(heights))) if len(heights) > 1 else 2)
