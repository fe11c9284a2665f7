"""`isc-dask fit`: from files to clusters, a saved model and labelled rows."""

from argparse import Namespace
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from importlib import import_module
from typing import TYPE_CHECKING, Any

from isc_dask.cli.paths import check_results, read_inputs
from isc_dask.cli.printing import say_columns, say_model, say_sites
from isc_dask.cli.results import source_name, write_descriptions, write_rows
from isc_dask.cli.running import progress, scheduler
from isc_dask.cli.terminal import say
from isc_dask.io.inputs import as_table
from isc_dask.model.table import Table

if TYPE_CHECKING:
    from isc_dask.estimator import ISC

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
        with ThreadPoolExecutor(1) as spare:  # parsing leaves time for a second's imports
            spare.submit(import_module, "isc_dask.estimator")
            table = read_inputs(arguments)
        from isc_dask.estimator import ISC
        from isc_dask.pipeline.fit import STAGES

        if arguments.align_sites and len(table.parts) < 2:
            raise ValueError("--align-sites needs several files, one for each site.")
        searched = as_table(
            table, categories=arguments.categories is None, describe=arguments.describe or ()
        )
        say_columns(searched.columns, searched.skipped)
        with progress(STAGES) as begin:
            model = ISC(**_parameters(arguments, table)).fit(table, progress=begin)
        model.fitted_ = replace(model.fitted_, sources=tuple(map(source_name, arguments.inputs)))
        say_model(model.fitted_)
        if len(table.parts) > 1:
            say_sites(model.fitted_)
        _write_results(model, table, arguments)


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


def _write_results(model: "ISC", table: Table, arguments: Namespace) -> None:
    overwrite = arguments.overwrite
    if arguments.output:
        model.save(arguments.output, overwrite=overwrite)
        say(f"Saved the model to {arguments.output}")
    if arguments.labels:
        write_rows(model, table, model.labels_, arguments)
        say(f"Wrote the labels to {arguments.labels}")
    write_descriptions(model, arguments, say)
