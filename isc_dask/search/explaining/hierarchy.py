"""Order an explanation's nodes into the clusters that are reported."""

from dataclasses import replace

import numpy as np
from scipy.sparse.csgraph import connected_components

from isc_dask.model.assigner import Assigner
from isc_dask.model.bins import Bins
from isc_dask.model.settings import Settings
from isc_dask.search.explaining.explain import Explanation


def node_assigner(explanation: Explanation, bins: Bins) -> Assigner:
    """An assigner that reports every node as a cluster."""
    nodes = explanation.nodes
    within = np.eye(len(nodes), dtype=bool)
    for at, node in enumerate(nodes):
        pending = list(node.parents)
        while pending:
            within[at, pending[-1]] = True
            pending[-1:] = nodes[pending[-1]].parents

    # Nodes that share a column or a split are one view. Labels come from the strongest view
    # that holds a row, and there from the most specific cluster.
    uses = np.zeros((len(nodes), bins.n_columns), np.float32)
    for at, node in enumerate(nodes):
        uses[at, list(node.columns)] = 1
    for split in explanation.splits:
        uses[split.nodes, split.columns[0]] = 1
    _, views = connected_components(uses @ uses.T > 0, directed=False)
    weights = np.array([node.size * node.strength * len(node.columns) for node in nodes])
    n_columns = np.array([len(node.columns) for node in nodes])
    strengths = np.bincount(views, weights)[views]
    order = np.lexsort((-weights, -n_columns, -within.sum(axis=1), views, -strengths))
    tables, splits = explanation.tables, explanation.splits
    return Assigner(bins, tables, splits, np.arange(len(nodes)), within, order.argsort())


def candidates(
    explanation: Explanation, bins: Bins, settings: Settings
) -> tuple[Assigner, np.ndarray]:
    """The assigner of all nodes, and the nodes that are reported if they are large enough."""
    target = settings.target_quality or 0
    chosen = np.flatnonzero([n.reported and n.strength >= target for n in explanation.nodes])
    return node_assigner(explanation, bins), chosen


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
