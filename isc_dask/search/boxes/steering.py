"""The windows that a user's ε, μ and columns call for."""

from functools import partial

import numpy as np

from isc_dask.model.region import Region, Window
from isc_dask.search.density.dbscan import dbscan
from isc_dask.search.density.scope import Scope


def steered_windows(
    region: Region, scope: Scope, histograms: np.ndarray, unused: np.ndarray, rate: float
) -> list[Window]:
    """The windows, one per branch, that the user's choices for the next level call for.

    These are DBSCAN's clusters in the column that most rows prefer, or at level 1 in all columns.
    """
    settings, level = scope.settings, len(region.windows) + 1
    if not settings.steers or level > settings.max_dimensions:
        return []
    forced, ranked = settings.included[row := settings.row(level)] & unused, []
    for column in np.flatnonzero(settings.steered(level, unused)).tolist():
        histogram = histograms[column]
        eps, min_samples = scope.thresholds(histogram, level, column, rate)
        runs, preferring = dbscan(histogram, scope.bins, column, eps, min_samples)
        if forced[column] and not runs and not settings.given(level)[column]:
            runs = [tuple(scope.bins.quantiles(histogram, [0.0, 1.0]).tolist())]
        if level > 1 and not forced[column] and np.isnan(settings.min_samples[row, column]):
            # With μ left to us, a run must be this region's own, not another cluster crossing it.
            z = partial(scope.marginals.enrichment, histogram[:-1], column)
            runs = [(low, high) for low, high in runs if z(low, high + 1) > scope.strict_z]
        if runs:
            ranked.append((preferring, [scope.marginals.fixed_window(column, *r) for r in runs]))
    ranked.sort(key=lambda item: -item[0])
    followed = ranked if level == 1 or forced.any() else ranked[:1]
    return [window for _, windows in followed for window in windows]
