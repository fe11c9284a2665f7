"""From a user's table and parameters to a model, for the estimator and the command alike."""

import logging
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

from isc_dask.io.described import described_tables
from isc_dask.io.inputs import as_fitted_table, as_table
from isc_dask.kernels.cache import announcing_compilation
from isc_dask.model.fitted import Fitted
from isc_dask.parameters import check_flag, check_names, resolve
from isc_dask.pipeline.described import describe_columns
from isc_dask.pipeline.fit import fit_table

_log = logging.getLogger("isc_dask")


def fit_rows(
    X: Any,
    parameters: Mapping[str, Any],
    previous: Fitted | None = None,
    progress: Callable[[str], None] | None = None,
) -> tuple[Fitted, Any, Any]:
    """The model of `X` and of the `previous` batches, and the labels and leaves of `X`."""
    describe = check_names("describe", parameters["describe"])
    if previous is None:
        categories = check_flag("categories", parameters["categories"])
        table = as_table(X, categories=categories, describe=describe)
    else:
        table = as_fitted_table(previous, X, learning=True)
        table = replace(table, skipped=previous.skipped | dict(table.skipped))
    aside = list(described_tables(X, table, describe))
    settings = resolve(parameters, table.columns, table.reading)
    with announcing_compilation(_log.warning):
        fitted, labels, leaves = fit_table(table, settings, previous, progress or _log.debug)
        described = [
            one for own in aside for one in describe_columns(*own, labels, fitted.n_labels)
        ]
    return replace(fitted, described=tuple(described)), labels, leaves
