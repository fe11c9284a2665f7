"""Clusters before they are reported."""

from dataclasses import dataclass, replace

import numpy as np
import scipy

from isc_dask.model.assigner import BoxTables, Tree
from isc_dask.model.region import Region


@dataclass(frozen=True)
class Node:
    """A cluster before it is reported: its columns, most telling first, and its parent nodes."""

    columns: tuple[int, ...]
    strength: float
    size: float
    parents: tuple[int, ...] = ()
    separated: bool = True
    stability: float = 1.0
    reported: bool = True


@dataclass(frozen=True)
class Candidates:
    """Nodes are the boxes, in the order of `regions`, and then each tree's groups and gates.

    `dependent` has the columns that still depend on one another within a label, and `ceilings`
    says which limits of the search were reached.
    """

    regions: list[Region]
    tables: BoxTables
    trees: tuple[Tree, ...]
    nodes: list[Node]
    dependent: list[int]
    ceilings: tuple[str, ...]
    yielding: tuple[int, ...] = ()  # nodes that label only the rows that no other one holds


def joined(boxes: list[Node], histograms: np.ndarray, n_clusters: int) -> list[Node]:
    """These boxes' nodes, with the nearest put under new ones until `n_clusters` are reported.

    `histograms` is those of the rows that each box wins, and last of the rest.
    """
    sizes = histograms[:-1, 0].sum(axis=1)
    if len(live := np.flatnonzero(sizes)) <= n_clusters:
        return boxes
    whole = histograms.sum(axis=0)
    ranks = histograms[live] * (whole.cumsum(axis=1) - whole / 2)
    links = scipy.cluster.hierarchy.ward(ranks.sum(axis=2) / sizes[live, None])
    groups = scipy.cluster.hierarchy.cut_tree(links, n_clusters)[:, 0]
    nodes = [replace(node, parents=(), reported=False) for node in boxes]
    for members in (live[groups == group].tolist() for group in range(n_clusters)):
        columns = tuple(dict.fromkeys(c for box in members for c in boxes[box].columns))
        for box in members:
            nodes[box] = replace(nodes[box], parents=(len(nodes),))
        nodes.append(
            Node(columns, min(boxes[box].strength for box in members), sizes[members].sum())
        )
    return nodes
