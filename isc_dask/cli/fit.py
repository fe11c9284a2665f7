"""`isc-dask fit`: from files to clusters, a saved model and labelled rows."""

from argparse import Namespace
from collections import defaultdict
from dataclasses import replace
from typing import Any

from isc_dask.cli.paths import check_results, read_inputs
from isc_dask.cli.printing import say_columns, say_model, say_sites
from isc_dask.cli.results import source_name, write_descriptions, write_page, write_rows
from isc_dask.cli.running import progress, scheduler
from isc_dask.cli.terminal import say
from isc_dask.fitting import fit_rows
from isc_dask.io.inputs import as_table
from isc_dask.model.fitted import Fitted
from isc_dask.model.table import Table
from isc_dask.parameters import Parameters
from isc_dask.pipeline.fit import STAGES

_PLAIN_PARAMETERS = (
    "n_clusters",
    "min_cluster_size",
    "max_dimensions",
    "target_quality",
    "strategy",
    "align_sites",
    "categories",
    "describe",
)


def run(arguments: Namespace) -> None:
    with scheduler(arguments) as ours:
        if not ours:
            return
        check_results(arguments)
        table = read_inputs(arguments)
        if arguments.align_sites and len(table.parts) < 2:
            raise ValueError("--align-sites needs several files, one for each site.")
        searched = as_table(
            table, categories=arguments.categories is None, describe=arguments.describe or ()
        )
        say_columns(searched.columns, searched.skipped)
        parameters = vars(Parameters(**_parameters(arguments, table)))
        with progress(STAGES) as begin:
            fitted, labels, leaves = fit_rows(table, parameters, None, begin)
        fitted = replace(fitted, sources=tuple(map(source_name, arguments.inputs)))
        say_model(fitted)
        if len(table.parts) > 1:
            say_sites(fitted)
        _write_results(arguments, table, parameters, fitted, labels, leaves)


def _parameters(arguments: Namespace, table: Table) -> dict[str, Any]:
    def meant(name: str) -> list[str]:
        return table.reading.columns_called(name, table.columns)

    def by_column(level: Any) -> Any:
        if not isinstance(level, dict):
            return level
        return {column: value for name, value in level.items() for column in meant(name)}

    parameters = {name: getattr(arguments, name) for name in _PLAIN_PARAMETERS}
    for name in ("eps", "min_samples"):
        levels = list(map(by_column, getattr(arguments, name) or ()))
        parameters[name] = levels[0] if len(levels) == 1 else levels or None
    for name, choices in ("include", arguments.include_at), ("exclude", arguments.exclude_from):
        by_level: dict[int, list[str]] = defaultdict(list)
        for level, columns in choices or ():
            by_level[level] += [column for given in columns for column in meant(given)]
        parameters[name] = dict(by_level) or None
    return {name: value for name, value in parameters.items() if value is not None}


def _write_results(
    arguments: Namespace,
    table: Table,
    parameters: dict[str, Any],
    fitted: Fitted,
    labels: Any,
    leaves: Any,
) -> None:
    """Zarr and scikit-learn each take longer to import than a small table takes to fit."""
    if arguments.output:
        from isc_dask.io.store.models import save_model

        saved = parameters, fitted, labels, leaves
        save_model(arguments.output, *saved, overwrite=arguments.overwrite)
        say(f"Saved the model to {arguments.output}")
    if arguments.labels:
        write_rows(fitted, table, labels, arguments)
        say(f"Wrote the labels to {arguments.labels}")
    write_descriptions(fitted, arguments, say)
    if arguments.report:
        from isc_dask.estimator import as_estimator

        write_page(as_estimator(parameters, fitted, labels, leaves), arguments, say)
