"""Order the candidates into the clusters that are reported."""

from dataclasses import replace

import numpy as np

from isc_dask.kernels.connect import components
from isc_dask.model.assigner import Assigner
from isc_dask.model.bins import Bins
from isc_dask.model.settings import Settings
from isc_dask.search.nodes import Candidates


def node_assigner(candidates: Candidates, bins: Bins) -> Assigner:
    """An assigner that reports every node as a cluster."""
    nodes = candidates.nodes
    within = np.eye(len(nodes), dtype=bool)
    for at, node in enumerate(nodes):
        pending = list(node.parents)
        while pending:
            within[at, pending[-1]] = True
            pending[-1:] = nodes[pending[-1]].parents

    # Each tree is a view, and so are boxes that share a column. Labels come from the strongest
    # view that holds a row, and there from the most specific cluster.
    n_boxes = len(candidates.regions)
    uses = np.zeros((n_boxes, bins.n_columns), np.float32)
    for at, node in enumerate(nodes[:n_boxes]):
        uses[at, list(node.columns)] = 1
    views = np.zeros(len(nodes), np.int64)  # joined boxes stay in the first
    views[:n_boxes] = components(uses @ uses.T > 0)
    for at, tree in enumerate(candidates.trees):
        views[tree.nodes[0] :] = n_boxes + at
    n_columns = np.array([len(node.columns) for node in nodes])
    weights = n_columns * np.array([node.size * (1 + node.strength) for node in nodes])
    breadths = n_columns.copy()
    for tree in candidates.trees:
        breadths[tree.nodes] = len(tree.space.columns)
    strengths = np.bincount(views, weights * breadths / n_columns)[views] * 1.0
    # A box is finer than a tree in its own columns, and surer than one whose groups overlap.
    for tree in candidates.trees:
        overlapping = not any(nodes[node].separated for node in tree.nodes)
        above = uses[:, tree.space.columns].any(axis=1) | overlapping
        strengths[:n_boxes][np.isin(views[:n_boxes], views[:n_boxes][above])] += strengths[
            tree.nodes[0]
        ]
    strengths[list(candidates.yielding)] = -1
    order = np.lexsort((-weights, -n_columns, -within.sum(axis=1), views, -strengths))
    trees = sorted(candidates.trees, key=lambda tree: -strengths[tree.nodes[0]])
    return Assigner(
        bins, candidates.tables, tuple(trees), np.arange(len(nodes)), within, order.argsort()
    )


def eligible(candidates: Candidates, bins: Bins, settings: Settings) -> tuple[Assigner, np.ndarray]:
    """The assigner of all nodes, and the nodes that are reported if they are large enough."""
    target = settings.target_quality or 0
    chosen = np.flatnonzero([n.reported and n.strength >= target for n in candidates.nodes])
    return node_assigner(candidates, bins), chosen


def reporting_order(assigner: Assigner, counts: np.ndarray) -> np.ndarray:
    """Clusters that label rows first, largest first. `counts` is (labelled rows, members)."""
    return np.lexsort((assigner.precedence, -counts[1], counts[0] == 0))


def select(assigner: Assigner, chosen: np.ndarray) -> Assigner:
    """Report only these clusters, in this order. The others' rows go to their nearest parent."""
    stand_ins = np.full(len(assigner.within) + 1, -1)
    for position in np.argsort(-assigner.precedence[chosen]):
        stand_ins[:-1][assigner.within[:, chosen[position]]] = position
    return replace(
        assigner,
        clusters=stand_ins[assigner.clusters],
        within=assigner.within[np.ix_(chosen, chosen)],
        precedence=assigner.precedence[chosen],
    )


def direct_parents(within: np.ndarray, cluster: int) -> np.ndarray:
    above = within[cluster].copy()
    above[cluster] = False
    return np.flatnonzero(above & (within[above].sum(axis=0) == 1))
