"""Put broad parents above groups, as a cytometrist's gates do."""

from dataclasses import replace

import numpy as np

from isc_dask.model.bins import Bins
from isc_dask.search.density import peaks
from isc_dask.search.density.significance import valley_z
from isc_dask.search.groups.nodes import Node

WITHIN_GATE = 0.8  # of a group's rows must lie between two valleys for it to belong there


def add_gates(
    nodes: list[Node],
    counts: np.ndarray,
    groups: np.ndarray,
    view: np.ndarray,
    bins: Bins,
    parent: int | None,
) -> None:
    """Put broad parents above the groups, as a gate on the clearest valley in one column does."""
    if parent is not None:
        gate = nodes[parent]
        for group in groups:
            columns = tuple(dict.fromkeys(gate.columns + nodes[group].columns))
            nodes[group] = replace(nodes[group], columns=columns, parents=(parent,))
    if len(groups) < 3:
        return
    histograms = np.zeros((bins.n_columns, bins.missing + 1))
    histograms[view] = counts[groups].sum(axis=0)
    levelled = bins.level_spikes(histograms)[view]
    valleys = peaks.find_valleys(levelled, bins.edges[view], bins.n_bins[view])
    least_z = valley_z(len(view))
    for at in np.argsort(-valleys[:, 0], kind="stable")[
        : np.count_nonzero(valleys[:, 0] > least_z)
    ]:
        _, start, stop, depth = valleys[at]
        own = counts[groups, at, :-1]
        below = own[:, : int(start + stop) // 2].sum(axis=1) / np.maximum(own.sum(axis=1), 1)
        sides = [groups[below >= WITHIN_GATE], groups[below <= 1 - WITHIN_GATE]]
        gated = sum(counts[side, at].sum() for side in sides) / counts[groups, at].sum()
        if not all(map(len, sides)) or gated < WITHIN_GATE:
            continue
        above, parents = ((), ()) if parent is None else (nodes[parent].columns, (parent,))
        for side in sides:
            if (
                len(side) > 1
                and view[at] not in above
                and _has_one_peak(counts[side, at], bins, view[at], least_z)
            ):
                nodes.append(Node((*above, int(view[at])), 1 - float(depth), 0.0, parents))
                add_gates(nodes, counts, side, view, bins, len(nodes) - 1)
            else:
                add_gates(nodes, counts, side, view, bins, parent)
        return


def _has_one_peak(counts: np.ndarray, bins: Bins, column: int, least_z: float) -> bool:
    histograms = np.zeros((bins.n_columns, bins.missing + 1))
    histograms[column] = counts.sum(axis=0)
    only = [column]
    levelled = bins.level_spikes(histograms)[only]
    return bool(peaks.find_valleys(levelled, bins.edges[only], bins.n_bins[only])[0, 0] < least_z)
