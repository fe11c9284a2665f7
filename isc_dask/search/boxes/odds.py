"""Turn regions into tables of log odds against noise."""

from collections.abc import Sequence

import numpy as np
from scipy.ndimage import correlate1d, median_filter
from scipy.special import ndtr

from isc_dask.model.assigner import STRAY, BoxTables
from isc_dask.model.bins import Bins
from isc_dask.model.region import Region
from isc_dask.search.boxes import nesting
from isc_dask.search.density.scope import Scope
from isc_dask.summaries.boxes import shared_and_free
from isc_dask.summaries.rows import Rows

SMOOTHING = 15  # bins over which the background is averaged
BARRED = -1e9


def _background(free: np.ndarray, regions: Sequence[Region], bins: Bins) -> np.ndarray:
    """For each window's column, each bin's share of the rows that are not clustered there."""
    windows = [(window, region) for region in regions for window in region.windows]
    columns, places = np.unique([window.column for window, _ in windows], return_inverse=True)
    bins = bins.only(columns)
    counts = bins.level_spikes(free[columns]).astype(np.float64)
    for at, (window, region) in zip(places, windows, strict=True):
        span = at, slice(window.low, window.high + 1)  # put back the plateau that the box cut out
        plateau = max(region.size - region.mass, 0.0)
        counts[span] += plateau * bins.widths[span] / max(bins.widths[span].sum(), 1e-300)
    # Density is averaged with fixed weights per bin: one vast bin must not thin its neighbours.
    reference = np.minimum(bins.widths, 8 * median_filter(bins.widths, (1, 5), mode="nearest"))
    rows, widths = (
        correlate1d(one, np.full(SMOOTHING, 1 / SMOOTHING), mode="constant")
        for one in ((counts + 1 / SMOOTHING) * bins.closed, reference)
    )
    smooth = np.where(bins.closed, rows * reference / np.maximum(widths, 1e-300), 1 / SMOOTHING)
    return (np.maximum(smooth, 1e-9) / smooth.sum(axis=1, keepdims=True))[places]


def box_tables(rows: Rows, scope: Scope, regions: Sequence[Region]) -> BoxTables:
    """Each window scores log(bell / background); a missing value scores nothing."""
    bins = scope.bins
    windows = [window for region in regions for window in region.windows]
    starts = np.cumsum([0, *(len(region.windows) for region in regions)])
    scores = np.zeros((len(windows), bins.missing + 1), np.float32)
    spans = np.array([window[:3] for window in windows], np.int64).reshape(-1, 3)
    if not regions:
        return BoxTables(starts, spans, scores, np.zeros(0, np.float32), np.zeros((0, 0), bool))

    shared, (free, n_noise) = shared_and_free(rows, held := [r.box for r in regions], held)
    overlaps = nesting.overlaps(regions, shared, scope.marginals.n_rows)
    columns = spans[:, 0]
    means, sds = np.array([(window.mean, window.sd) for window in windows]).T[:, :, None]
    offsets = np.clip(bins.edges[columns] - means, -40 * sds, 40 * sds)
    bells = np.diff(ndtr(offsets / np.maximum(sds, 1e-300)), axis=1)
    odds = np.log(bells / _background(free, regions, bins) + STRAY)
    scores[:, :-1] = np.where(bins.spikes[columns], np.minimum(odds, 0), odds)
    for row, window in zip(scores, windows, strict=True):
        if window.fixed:
            row[:-1] = BARRED
            row[window.low : window.high + 1] = -np.log(window.share)

    n_noise += sum(max(region.size - region.mass, 0.0) for region in regions)
    priors = [
        1.0 if region.fixed else np.log(max(region.mass, 1.0) / (n_noise + 1)) for region in regions
    ]
    return BoxTables(starts, spans, scores, np.array(priors, np.float32), overlaps)
