"""A cluster's levels. In the order of its liking for them, a set of levels is a range of codes."""

from collections.abc import Sequence

import numpy as np

from isc_dask.model.bins import Bins
from isc_dask.model.categories import Level, titles
from isc_dask.model.reading import Reading
from isc_dask.model.sites import FEWEST_SHOWN

USUAL = 0.9  # of a cluster's members with a value have one of its usual levels


def by_liking(members: np.ndarray, everyone: np.ndarray) -> np.ndarray:
    """A column's codes, from that whose rows are most often members. Missing stays last."""
    liking = np.where(everyone > 0, members / np.maximum(everyone, 1e-9), -1)[:-1]
    return np.append(np.argsort(-liking, kind="stable"), len(liking))


def levels_of(bins: Bins, column: int, levels: Sequence[Level], codes: np.ndarray) -> list[Level]:
    return [level for at, level in enumerate(levels) if bins.code(column, at) in codes]


def usual_levels(
    columns: np.ndarray, profile: np.ndarray, bins: Bins, names: Sequence[str], reading: Reading
) -> dict[str, tuple[str, ...]]:
    """For each category among the `columns` of a cluster's profile, commonest first."""
    usual = {}
    for column, counts in zip(columns.tolist(), profile, strict=True):
        if levels := reading.levels.get(names[column]):
            rows = counts[[bins.code(column, at) for at in range(len(levels))]]
            order, named = np.argsort(-rows, kind="stable"), titles(levels)
            order = order[: rows[order].cumsum().searchsorted(USUAL * rows.sum()) + 1]
            usual[names[column]] = tuple(named[at] for at in order if rows[at] >= FEWEST_SHOWN)
    return usual
