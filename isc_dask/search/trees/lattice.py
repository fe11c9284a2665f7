"""Rows of levels lie on a lattice, whose gaps are no valleys."""

from dataclasses import replace

import numpy as np
import scipy

from isc_dask.search.trees.pieces import Graph
from isc_dask.search.trees.space import View

FAINT = 1e-3  # of both pieces' strongest link: a weaker one only costs time


def blurred(view: View, graph: Graph) -> Graph:
    """With the links that rows would make if each were spread as far as its ties hide."""
    pieces = graph.pieces
    places = pieces.centres / np.sqrt(view.blur(pieces.centres))
    moves = pieces.sizes * np.exp(-scipy.spatial.distance.cdist(places, places, "sqeuclidean") / 2)
    moves /= moves.sum(axis=1, keepdims=True)
    links = moves.T @ graph.links @ moves
    links = (links + links.T) / 2
    strongest = links.max(axis=1)
    return replace(graph, links=links * (links > FAINT * np.minimum.outer(strongest, strongest)))
