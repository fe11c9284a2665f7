"""Put broad parents above groups, as a cytometrist's gates do."""

from dataclasses import replace

import numpy as np

from isc_dask.model.bins import Bins
from isc_dask.search.density import peaks
from isc_dask.search.density.significance import valley_z
from isc_dask.search.nodes import Node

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
    valleys = _valleys(counts[groups].sum(axis=0), bins.only(view))
    least_z = valley_z(len(view))
    clearest = np.argsort(-valleys[:, 0], kind="stable")
    for at in clearest[valleys[clearest, 0] > least_z]:
        column, (_, start, stop, depth) = int(view[at]), valleys[at]
        own = counts[groups, at, :-1]
        below = own[:, : int(start + stop) // 2].sum(axis=1) / np.maximum(own.sum(axis=1), 1)
        sides = [groups[below >= WITHIN_GATE], groups[below <= 1 - WITHIN_GATE]]
        gated = sum(counts[side, at].sum() for side in sides) / counts[groups, at].sum()
        if not all(map(len, sides)) or gated < WITHIN_GATE:
            continue
        above, parents = ((), ()) if parent is None else (nodes[parent].columns, (parent,))
        for side in sides:
            z = _valleys(counts[side, at].sum(axis=0)[None], bins.only([column]))[0, 0]
            if len(side) > 1 and column not in above and z < least_z:
                stability = float(np.mean([nodes[group].stability for group in side]))
                nodes.append(
                    Node((*above, column), 1 - float(depth), 0.0, parents, True, stability)
                )
                add_gates(nodes, counts, side, view, bins, len(nodes) - 1)
            else:
                add_gates(nodes, counts, side, view, bins, parent)
        return


def _valleys(histograms: np.ndarray, bins: Bins) -> np.ndarray:
    return peaks.find_valleys(bins.level_spikes(histograms), bins.edges, bins.n_bins)
