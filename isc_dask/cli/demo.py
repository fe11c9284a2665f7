"""`isc-dask demo`: plant clusters in a table, fit it over several sites, and compare."""

import math
import time
from argparse import Namespace
from collections.abc import Sequence

import dask.array as da
import numpy as np

from isc_dask.cli.printing import say_model, say_table
from isc_dask.cli.running import progress, scheduler
from isc_dask.cli.terminal import say
from isc_dask.datasets import PlantedCluster, make_subspace_clusters
from isc_dask.estimator import ISC
from isc_dask.io.columns import check_width
from isc_dask.model.text import counted
from isc_dask.pipeline.fit import STAGES

_BLOCK_CELLS = 2**22


def run(arguments: Namespace) -> None:
    n_rows, n_sites = arguments.rows, arguments.sites
    check_width(arguments.columns)
    if n_sites > n_rows or arguments.seed < 0:
        raise ValueError("--sites must not exceed --rows, and --seed must not be negative.")
    blocks_per_site = math.ceil(n_rows * arguments.columns / n_sites / _BLOCK_CELLS)
    X, y, planted = make_subspace_clusters(
        n_rows,
        arguments.columns,
        n_clusters=arguments.clusters,
        chunks=math.ceil(n_rows / n_sites / blocks_per_site),
        random_state=arguments.seed,
    )
    sites = {
        f"site-{at + 1}": X[at * n_rows // n_sites : (at + 1) * n_rows // n_sites]
        for at in range(n_sites)
    }
    with scheduler(arguments) as ours:
        if not ours:
            return
        say(
            f"Planted {counted(len(planted), 'cluster')} in {counted(n_rows, 'row')} and "
            f"{counted(arguments.columns, 'column')}, spread over {counted(n_sites, 'site')}.",
            "Each is dense in a few columns only. The fit is told nothing about them.",
            "",
        )
        start = time.perf_counter()
        with progress(STAGES) as begin:
            model = ISC().fit(sites, progress=begin)
        seconds = time.perf_counter() - start
        shape = len(planted) + 1, len(model.clusters_) + 1
        pairs = (y + 1) * shape[1] + model.labels_ + 1
        shared = da.bincount(pairs, minlength=math.prod(shape)).compute().reshape(shape)
    say_model(model.fitted_)
    say("")
    _compare(model, planted, shared)
    say(f"The fit took {seconds:.1f} s. For your own table: isc-dask fit FILE --labels labels.csv")


def _compare(model: ISC, planted: Sequence[PlantedCluster], shared: np.ndarray) -> None:
    """`shared` counts rows by planted and found label, with noise first."""
    rows, n_exact = [], 0
    for cluster, counts in zip(planted, shared[1:], strict=True):
        label = int(counts.argmax()) - 1
        columns = " ".join(model.fitted_.columns[column] for column in cluster.dimensions)
        row = [columns, f"{counts.sum():,}", "", "", "not found"]
        if label >= 0:
            found = model.clusters_[label]
            n_exact += found.dimensions == cluster.dimensions
            row[2:] = str(label), f"{counts.max() / counts.sum():.1%}", " ".join(found.columns)
        rows.append(row)
    say_table(["planted in", "rows", "label", "rows found", "found in"], rows)
    say("", f"Found {n_exact} of {len(planted)} planted clusters in exactly their columns.")
