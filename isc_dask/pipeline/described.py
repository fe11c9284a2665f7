"""After a fit: count by label the columns that only describe."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np

from isc_dask.backends import apply
from isc_dask.backends.connect import connect
from isc_dask.backends.layout import with_known_chunks
from isc_dask.io import dates
from isc_dask.io.columns import select
from isc_dask.model.categories import titles
from isc_dask.model.described import Described
from isc_dask.model.quartiles import quartiles
from isc_dask.model.sites import FEWEST_SHOWN
from isc_dask.model.table import Table
from isc_dask.pipeline.sampling import draw_site_values
from isc_dask.summaries import binning
from isc_dask.summaries.encoding import Encoder, as_tile, naming_infinities


def _whole(n_codes: int, values: Any) -> np.ndarray:
    return np.nan_to_num(np.asarray(values)[:, 0], nan=n_codes).astype(np.int32)


def _binned(encoder: Encoder, values: Any) -> np.ndarray:
    return encoder(as_tile(values))[:, 0].astype(np.int32)


def _count(table: Table, code: Any, n_codes: int, labels: Any, n_labels: int) -> np.ndarray:
    """(labels, noise and all rows; codes and missing) of a table of one column."""
    cells = labels % (n_labels + 1) * (n_codes + 1) + apply.map_rows(table, code, np.int32)
    counts = np.asarray(np.bincount(cells, minlength=(n_labels + 1) * (n_codes + 1)))
    counts = counts.reshape(n_labels + 1, -1)
    return np.r_[counts, counts.sum(axis=0, keepdims=True)]


def _shares(counts: np.ndarray) -> np.ndarray:
    """Of the rows in cells that may be shown, so that no difference gives the others away."""
    shown = counts * (counts >= FEWEST_SHOWN)
    shown[-1] = shown[:-1].sum(axis=0)
    totals = shown.sum(axis=1, keepdims=True)
    return np.where(totals > 0, shown / totals.clip(1), np.nan)


def describe_columns(table: Table, dated: bool, labels: Any, n_labels: int) -> Iterator[Described]:
    """A column with no values, such as times of day among dates, is left out."""
    table = with_known_chunks(table)
    for name in table.columns:
        own, levels = select(table, [name]), titles(table.reading.levels.get(name, ()))
        if dated or levels:
            n_codes = dates.FIELD**2 if dated else len(levels)
            counts = _count(own, partial(_whole, n_codes), n_codes, labels, n_labels)[:, :-1]
            figures = _shares(dates.by_month(counts) if dated else counts)
        else:
            with naming_infinities([name]), connect(own) as backend:
                bins = binning.make_bins(binning.distinct_values(draw_site_values(backend), 1), {})
            counts = _count(own, partial(_binned, Encoder(bins)), bins.missing, labels, n_labels)
            figures = quartiles(bins, counts[:, None], np.zeros(1, bool))[:, 0]
        if not np.isnan(figures).all():
            yield Described(name, dates.MONTHS if dated else tuple(levels), figures)
