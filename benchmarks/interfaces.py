"""Every job of a model through every interface, on one table."""

import copy
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import dask
import dask.array as da
import numpy as np
import pandas as pd
import zarr
from distributed import Client
from measuring import footprint, local_cluster, median_seconds, process

from isc_dask import ISC
from isc_dask.views.report import write_report

N_BLOCKS = 4
IN_MEMORY = ("NumPy", "pandas", "Dask")


def _in_blocks(X: np.ndarray) -> da.Array:
    return da.from_array(X, chunks=(-(-len(X) // N_BLOCKS), -1), name=False)


def _frame(X: np.ndarray) -> pd.DataFrame:
    return pd.DataFrame(X).add_prefix("x")


def _stored(X: np.ndarray, folder: Path) -> zarr.Array:
    path = folder / f"{len(X)}.zarr"
    _in_blocks(X).to_zarr(path, mode="w", compute=False).compute(scheduler="threads")
    return zarr.open_array(path, mode="r")


def _forms(folder: Path) -> dict[str, Callable[[np.ndarray], Any]]:
    return {
        "NumPy, C, float32": lambda X: X.astype("f4", order="C"),
        "NumPy, C, float64": lambda X: X.astype("f8", order="C"),
        "NumPy, Fortran, float32": lambda X: X.astype("f4", order="F"),
        "NumPy, Fortran, float64": lambda X: X.astype("f8", order="F"),
        "pandas": _frame,
        "pandas, with a text column": lambda X: _frame(X).assign(name="a"),
        "Dask, threads": _in_blocks,
        "Zarr": lambda X: _stored(X, folder),
    }


def _jobs(
    X: np.ndarray, form: Callable[[np.ndarray], Any], folder: Path, client: Client | None = None
) -> Iterator[dict[str, Any]]:
    data, batch, store = form(X), form(X[: len(X) // 10]), folder / "model.zarr"
    model = ISC().fit(data)

    def labelled(fitted: ISC) -> ISC:
        dask.compute(fitted.labels_)
        return fitted

    jobs = {
        "fit": lambda: labelled(ISC().fit(data)),
        "exact": lambda: labelled(ISC(strategy="exact").fit(data)),
        "predict": lambda: dask.compute(model.predict(data)),
        "membership": lambda: dask.compute(model.membership(data)),
        "partial_fit": lambda: labelled(copy.copy(model).partial_fit(batch)),
        "save": lambda: model.save(store, overwrite=True),
        "load": lambda: labelled(ISC.load(store)),
        "neighbors": lambda: model.neighbors(data, X[0], cluster=0),
        "report": lambda: write_report(model.fitted_, folder / "report.html", overwrite=True),
    }
    if not model.clusters_:
        del jobs["neighbors"]
    for name, job in jobs.items():
        answer = job()  # compiles what it needs, too
        traffic = answer.traffic_.values() if "fit" in name or name == "exact" else ()
        figures = {"seconds": median_seconds(job)}
        if name != "report":  # tracing makes matplotlib too slow, and it reads no rows
            figures["peak MB"], figures["tasks"] = footprint(job, client)
        moved = sum(site.bytes_sent + site.bytes_received for site in traffic)
        yield {"job": name, **figures, "MB moved": moved / 1e6}


def _commands(X: np.ndarray, folder: Path) -> Iterator[dict[str, Any]]:
    """Whole processes. The command has no membership, partial_fit or neighbours."""
    table, store = folder / "table.parquet", folder / "command.zarr"
    _frame(X).to_parquet(table)
    commands = {
        "fit": ["fit", table],
        "exact": ["fit", table, "--strategy", "exact"],
        "save": ["fit", table, "-o", store, "--overwrite"],
        "predict": ["predict", store, table, "-o", folder / "labels.parquet", "--overwrite"],
        "load": ["show", store],
        "report": ["show", store, "--report", folder / "report.html", "--overwrite"],
    }
    for name, arguments in commands.items():
        seconds, megabytes = process("-m", "isc_dask", *arguments)
        yield {"job": name, "seconds": seconds, "peak MB": megabytes}


def measure(X: np.ndarray, folder: Path) -> pd.DataFrame:
    """One row for each interface and job."""
    rows = []
    for name, form in _forms(folder).items():
        size = X.size * (8 if "64" in name else 4 if "32" in name else X.itemsize) / 1e6
        rows += [{"interface": name, "input MB": size, **row} for row in _jobs(X, form, folder)]
    with local_cluster(2) as client:
        jobs = _jobs(X, lambda rows: da.from_zarr(_stored(rows, folder)).persist(), folder, client)
        rows += [{"interface": "distributed, 2 workers", **row} for row in jobs]
    rows += [{"interface": "command line", **row} for row in _commands(X, folder)]
    return pd.DataFrame(rows)
