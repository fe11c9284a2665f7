"""A gap across one principal axis, which can be too thin beside the other axes for any piece."""

from functools import partial

import numpy as np

from isc_dask.kernels.grouping import multiply
from isc_dask.model.assigner import Scores
from isc_dask.search.density.peaks import find_valleys
from isc_dask.search.density.significance import valley_z
from isc_dask.search.trees.pieces import Graph
from isc_dask.search.trees.polish import Mixture
from isc_dask.summaries import points
from isc_dask.summaries.points import MARGIN_STEP, MARGIN_STEPS, Placed
from isc_dask.summaries.rows import Inquiry


def _count_along(shard: Placed, axes: np.ndarray) -> np.ndarray:
    steps = multiply(axes, shard.points) / MARGIN_STEP + MARGIN_STEPS / 2
    steps = steps.clip(-1, MARGIN_STEPS).astype(np.int64) + 1
    return np.array([np.bincount(own, minlength=MARGIN_STEPS + 2)[2:-1] for own in steps])


def across_an_axis(graph: Graph) -> Inquiry[Mixture | None]:
    """The two groups on either side of the clearest such gap, if there is one."""
    variances, axes = np.linalg.eigh(graph.row_products / graph.pieces.sizes.sum())
    axes = np.ascontiguousarray((axes / np.sqrt(variances.clip(min=1e-9))).T, np.float32)
    counts = yield partial(_count_along, axes=axes)
    n, width = counts.shape
    edges = np.tile(np.arange(width + 1.0), (n, 1))
    valleys = find_valleys(counts, edges, np.full(n, width), least_z=valley_z(n))
    if not valleys[best := valleys[:, 0].argmax(), 0]:
        return None
    place = (valleys[best, 1:3].mean() + 1 - MARGIN_STEPS / 2) * MARGIN_STEP
    sides = np.float32(MARGIN_STEPS) * np.array([-1, 1], np.float32)  # steep, so none is shared
    scores = Scores(np.outer(sides, axes[best]), (-sides * place).astype(np.float32))
    fills = points.on_grid(graph.pieces.centres)
    sums = yield partial(points.sum_groups, scores=scores, apart=np.ones((2, 2)), fills=fills)
    return Mixture.of(sums.weights, sums.sums, graph.row_products)
