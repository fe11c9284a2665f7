"""Read a command's inputs, and keep its results from landing on them."""

from argparse import Namespace
from collections.abc import Sequence
from typing import Any

from fsspec.implementations.local import LocalFileSystem

from isc_dask.cli.running import progress
from isc_dask.extras import require
from isc_dask.io.files.locations import expand
from isc_dask.io.files.read import read_table
from isc_dask.io.labels import check_table_path
from isc_dask.io.outputs import check_output_file, local_path
from isc_dask.model.table import Table

_READER_OPTIONS = (
    *("columns", "exclude", "id", "missing", "separator", "decimal"),
    *("header", "skip_rows", "encoding", "sheet", "spill_dir"),
    *("layer", "obsm", "compensate", "markers", "keep_time", "arcsinh"),
)


def read_inputs(arguments: Namespace, **overrides: Any) -> Table:
    options = {name: getattr(arguments, name) for name in _READER_OPTIONS if name in arguments}
    with progress(["reading"]):
        return read_table(arguments.inputs, **options | overrides)


def check_results(arguments: Namespace) -> None:
    """Refuse now whatever would be refused after the work."""
    given = {name: value for name, value in vars(arguments).items() if value is not None}
    taken = [given["model"]] if "model" in given else []
    if "inputs" in given:
        files = expand(given["inputs"])
        taken += [file.path for file in files if isinstance(file.fs, LocalFileSystem)]
        archives = (path.rpartition("::")[2] for path in given["inputs"] if "::" in path)
        taken += [path for path in archives if "://" not in path]
    for name in ("output", "labels", "profile", "gates", "report"):
        if name in given:
            _check_apart(given[name], taken)
            taken.append(given[name])
    if "output" in given:
        from isc_dask.io.store.models import check_store_path

        check_store_path(given["output"], overwrite=arguments.overwrite)
    for name in given.keys() & {"labels", "profile"}:
        check_table_path(given[name], name, overwrite=arguments.overwrite)
    if "gates" in given:
        check_output_file(given["gates"], overwrite=arguments.overwrite)
    if "report" in given:
        require("matplotlib", "plot")
        check_output_file(given["report"], overwrite=arguments.overwrite)


def _check_apart(result: str, others: Sequence[str]) -> None:
    target = local_path(result)
    for other in map(local_path, others):
        same = target.exists() and other.exists() and target.samefile(other)
        if same or target.is_relative_to(other) or other.is_relative_to(target):
            raise ValueError(
                f"Cannot write {result}: it is, holds or lies in {other}, which this command "
                "also uses."
            )
