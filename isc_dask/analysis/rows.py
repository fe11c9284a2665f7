"""What needs a model and its rows together: each row's figures, and two columns by label."""

from functools import partial
from typing import Any

import dask.array as da
import numpy as np

from isc_dask.analysis.unusual import Surprise
from isc_dask.backends import apply
from isc_dask.describing.scatter import scatter_of
from isc_dask.io.inputs import as_fitted_table
from isc_dask.labelling.chances import Chances
from isc_dask.labelling.labeller import Labeller
from isc_dask.labelling.nearest import NearestLabeller
from isc_dask.model.fitted import Fitted
from isc_dask.model.scatter import SIDE, Scatter, steps
from isc_dask.pipeline import align
from isc_dask.summaries.encoding import Encoder, tiles
from isc_dask.summaries.rows import Tally


def _scores(labeller: Labeller, chances: Chances, surprise: Surprise, values: Any) -> np.ndarray:
    scores = np.empty((len(values), 3))
    for rows, tile in tiles(values):
        own, parts = chances.with_noise(tile), surprise.by_column(tile)
        labels = np.minimum(labeller.labels(tile), chances.n_labels)  # noise is last, as -1 is
        scores[rows] = np.c_[own[np.arange(len(own)), labels], -parts.sum(axis=1), parts.argmax(1)]
    return scores


def row_scores(fitted: Fitted, X: Any, site: str | None, nearest: bool) -> Any:
    """(rows, 3): the probability of the row's label, its score, and its most unusual column."""
    table = align.aligned(as_fitted_table(fitted, X), fitted.alignment, site)
    labeller = NearestLabeller(fitted) if nearest else Labeller(fitted.assigner)
    find = partial(_scores, labeller, Chances(fitted), Surprise(fitted))
    return apply.map_rows(table, find, np.float64, 3)


def _cells(fitted: Fitted, columns: list[int], values: Any) -> np.ndarray:
    """Each row's place in (1 + label, x step, y step), counted from 1; 0 if it lacks a value."""
    bins, labeller = fitted.bins, Labeller(fitted.assigner)
    encoder, cells = Encoder(bins, lenient=True), np.empty(len(values), np.int64)
    for rows, tile in tiles(values):
        codes = encoder(tile)
        x, y = (steps(bins.n_bins[at], bins.missing + 1)[codes[:, at]] for at in columns)
        places = ((labeller.labels(tile) + 1) * SIDE + x) * SIDE + y
        cells[rows] = (places + 1) * (np.minimum(x, y) >= 0)
    return cells


def count_scatter(fitted: Fitted, X: Any, x: int, y: int, site: str | None) -> Scatter:
    """In one pass over all rows."""
    table = align.aligned(as_fitted_table(fitted, X), fitted.alignment, site)
    cells = apply.map_rows(table, partial(_cells, fitted, [x, y]), np.int64)
    n_cells = (len(fitted.clusters) + 1) * SIDE**2
    counts = np.asarray((da if table.lazy else np).bincount(cells, minlength=n_cells + 1))[1:]
    return scatter_of(x, y, None, Tally(np.arange(n_cells), counts))
