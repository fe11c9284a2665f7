"""Time every job through every interface, beside its peers, in one run.

    python benchmarks/speed.py [CASE ...] [--real FOLDER] [--scale 0.1]

Tables are generated afresh for each repeat. FOLDER holds CSV files with a `label` column.
Peers that are not installed are left out.
"""

import argparse
import importlib.util
import os
import re
import shutil
import subprocess
import sys
import tempfile
import time
import tracemalloc
from functools import partial
from pathlib import Path

import dask
import dask.array as da
import numpy as np
import pandas as pd
from dask.callbacks import Callback
from distributed import Client, LocalCluster, get_task_stream
from sklearn.cluster import HDBSCAN, KMeans
from sklearn.impute import SimpleImputer
from sklearn.metrics import adjusted_rand_score
from sklearn.preprocessing import scale

from isc_dask import ISC
from isc_dask.datasets import make_subspace_clusters
from isc_dask.views.report import write_report

ELKI = Path("/usr/share/java/elki.jar")
COMMAND = [sys.executable, "-m", "isc_dask"]


def table(n_rows, n_columns=20, n_clusters=10, seed=100):
    options = {"n_clusters": n_clusters, "n_dimensions": (3, 8), "random_state": seed}
    return make_subspace_clusters(int(n_rows), n_columns, dtype="float32", **options)[:2]


def timed(job):
    start = time.perf_counter()
    answer = job()
    return time.perf_counter() - start, answer


def median_seconds(job, repeats=5):
    return float(np.median([timed(job)[0] for _ in range(repeats)]))


def footprint(job):
    """Peak MB of new arrays and Python objects, and the tasks run on threads."""
    tasks = []
    tracemalloc.start()
    with Callback(pretask=lambda key, *_: tasks.append(key)):
        job()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak / 1e6, len(tasks)


def labels(X, **parameters):
    return np.asarray(ISC(**parameters).fit(X).labels_)


def in_blocks(X, n_blocks=4):
    return da.from_array(X, chunks=(-(-len(X) // n_blocks), -1), name=False)


def command(*arguments, **environment):
    run = partial(subprocess.run, check=True, capture_output=True, env=os.environ | environment)
    return timed(lambda: run([*COMMAND, *map(str, arguments)]))[0]


def shapes(options, folder):
    """ISC and KMeans on tables of several shapes."""
    cases = [(2000, 20, 10), (1e5, 20, 10), (1e6, 20, 10), (1e7, 50, 10), (1e5, 500, 10)]
    for n_rows, n_columns, n_clusters in [*cases, (1e6, 50, 40)]:
        n_rows, runs = max(int(n_rows * options.scale), 2000), []
        for seed in range(3 if n_rows * n_columns > 3e7 else 7):
            X, y = table(n_rows, n_columns, n_clusters, 100 + seed)
            ours, found = timed(partial(labels, X))
            theirs, rival = timed(partial(KMeans(n_clusters, random_state=seed).fit_predict, X))
            scores = adjusted_rand_score(y, found), adjusted_rand_score(y, rival)
            runs.append((ours, theirs, theirs / ours, *scores))
        ours, theirs, ratio, _, rival = np.median(runs, axis=0)
        print(
            f"{n_rows:>10,} x {n_columns:<3} {n_clusters} clusters: ISC {ours:.3f} s "
            f"(least ARI {min(run[3] for run in runs):.3f}), KMeans {theirs:.3f} s "
            f"(ARI {rival:.2f}), {ratio:.1f}x"
        )


def interfaces(options, folder):
    """One table through each interface: fit, predict and membership."""
    X, _ = table(1e6 * options.scale)
    in_blocks(X).to_zarr(folder / "table.zarr")
    inputs = {
        "NumPy, C, float32": X,
        "NumPy, C, float64": X.astype(np.float64),
        "NumPy, Fortran, float32": np.asfortranarray(X),
        "NumPy, Fortran, float64": np.asfortranarray(X, np.float64),
        "pandas": pd.DataFrame(X),
        "Dask, threads, 4 sites": in_blocks(X),
        "Zarr, 4 sites": da.from_zarr(folder / "table.zarr"),
    }

    def row(name, data):
        model = ISC().fit(data)
        fit = median_seconds(partial(labels, data), 7)
        exact = median_seconds(partial(labels, data, strategy="exact"))
        predict = median_seconds(lambda: dask.compute(model.predict(data)))
        members = median_seconds(lambda: dask.compute(model.membership(data)))
        print(
            f"{name:26} fit {fit:.3f} s, exact {exact:.3f} s, predict "
            f"{len(X) / predict / 1e6:.1f}M rows/s, membership {members:.3f} s, ",
            end="",
        )
        return model

    for name, data in inputs.items():
        row(name, data)
        peak, n_tasks = footprint(partial(ISC().fit, data))
        size = data.to_numpy().nbytes if name == "pandas" else data.nbytes
        print(f"peak {peak:.0f} MB ({peak * 1e6 / size:.0%} of the input), {n_tasks} tasks")
    loopback = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    with LocalCluster(n_workers=2, threads_per_worker=1, **loopback) as cluster, Client(cluster):
        data = inputs["Zarr, 4 sites"].persist()
        model = row("distributed, 2 workers", data)
        with get_task_stream() as stream:
            model.fit(data)
        moved = sum(t.bytes_sent + t.bytes_received for t in model.traffic_.values())
        print(f"{len(stream.data)} tasks, {moved / 1e6:.1f} MB moved")


def jobs(options, folder):
    """Everything else that is done with a model."""
    X, _ = table(1e6 * options.scale)
    model, batch, store = ISC().fit(X), X[: len(X) // 10], folder / "model.zarr"
    steps = {
        "save": partial(model.save, store, overwrite=True),
        "load": partial(ISC.load, store),
        "neighbors": partial(model.neighbors, X, X[0], cluster=0),
        "report": partial(write_report, model.fitted_, folder / "report.html", overwrite=True),
        "partial_fit, a tenth more": partial(model.partial_fit, batch),
    }
    for name, job in steps.items():
        job()
        print(f"{name:26} {median_seconds(job, 3):.3f} s, peak {footprint(job)[0]:.0f} MB")


def commands(options, folder):
    """Whole commands, start-up included, and the first compilation apart."""
    for name, n_rows in (("small", 2000), ("large", 1e6 * options.scale)):
        pd.DataFrame(table(n_rows)[0]).add_prefix("x").to_parquet(folder / f"{name}.parquet")
    small = folder / "small.csv"
    pd.read_parquet(folder / "small.parquet").to_csv(small, index=False)
    for name, arguments in {
        "--help": ["--help"],
        "fit, 2,000 x 20 CSV": ["fit", small],
        "fit, large Parquet": ["fit", folder / "large.parquet"],
    }.items():
        print(f"{name:26} {np.median([command(*arguments) for _ in range(3)]):.2f} s")
    script = (
        "from isc_dask import ISC; from sklearn import datasets; import time;"
        "from isc_dask.datasets import make_subspace_clusters as make; start = time.time();"
        "ISC().fit(make()[0]); ISC().fit(datasets.make_moons(999, noise=0.05)[0]);"
        "print(time.time() - start)"
    )
    cold = os.environ | {"NUMBA_CACHE_DIR": str(folder / "cache")}
    run = subprocess.run([sys.executable, "-c", script], env=cold, capture_output=True, check=True)
    print(f"{'compiling all kernels':26} {float(run.stdout):.1f} s")


def proclus(X, folder):
    """ELKI's own count of the algorithm's seconds, and its labels."""
    np.savetxt(folder / "elki.csv", X, "%.5f")
    arguments = (
        f"-dbc.in {folder}/elki.csv -time -evaluator NoAutomaticEvaluation -resulthandler "
        f"ResultWriter -out {folder}/elki -algorithm clustering.subspace.PROCLUS "
        "-projectedclustering.k 10 -projectedclustering.l 6 -proclus.seed 1"
    )
    java = ["java", "-Xmx8g", "-cp", ELKI, "de.lmu.ifi.dbs.elki.application.KDDCLIApplication"]
    run = subprocess.run([*java, *arguments.split()], capture_output=True, text=True, check=True)
    found = np.full(len(X), -1)
    for label, path in enumerate(sorted((folder / "elki").glob("cluster*.txt"))):
        found[np.array(re.findall(r"^ID=(\d+)", path.read_text(), re.M), int) - 1] = label
    return int(re.search(r"PROCLUS.runtime: (\d+) ms", run.stdout + run.stderr)[1]) / 1e3, found


def peers(options, folder):
    """Density-based and subspace peers, with their quality beside their time."""
    rivals = {"HDBSCAN": HDBSCAN(min_cluster_size=15, copy=True).fit_predict}
    if importlib.util.find_spec("fast_hdbscan"):
        import fast_hdbscan

        rivals["fast_hdbscan"] = fast_hdbscan.HDBSCAN(min_cluster_size=15).fit_predict
        rivals["fast_hdbscan"](table(2000)[0].astype(np.float64))
    tables = {"planted 10,000 x 20": table(1e4)}
    for path in sorted(options.real.glob("*.csv*")) if options.real else []:
        frame = pd.read_csv(path)
        if len(frame) > 20_000:
            y = pd.factorize(frame.pop("label"))[0]
            tables[path.name.split(".")[0]] = frame.to_numpy(float), y
    for name, (X, y) in tables.items():
        ours, score = median_seconds(partial(labels, X), 3), adjusted_rand_score(y, labels(X))
        print(f"{name:20} ISC {ours:.2f} s (ARI {score:.2f})", end="")
        scaled = np.ascontiguousarray(scale(SimpleImputer().fit_transform(X.astype(np.float64))))
        for rival, fit_predict in rivals.items():
            if rival != "HDBSCAN" or len(X) <= 35_000:  # it takes minutes on more
                seconds, found = timed(partial(fit_predict, scaled))
                score = adjusted_rand_score(y, found)
                print(f", {rival} {seconds:.2f} s (ARI {score:.2f}, {seconds / ours:.1f}x)", end="")
        print()
    if ELKI.exists() and shutil.which("java"):
        X, y = table(1e6 * options.scale)
        ours, (theirs, found) = median_seconds(partial(labels, X)), proclus(X, folder)
        print(
            f"planted {len(X):,} x 20: ISC {ours:.2f} s, ELKI PROCLUS {theirs:.1f} s "
            f"(ARI {adjusted_rand_score(y, found):.2f}, {theirs / ours:.0f}x)"
        )


CASES = {case.__name__: case for case in (shapes, interfaces, jobs, commands, peers)}


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("cases", nargs="*", metavar="CASE", help=", ".join(CASES))
    parser.add_argument("--real", type=Path)
    parser.add_argument(
        "--scale", type=float, default=1.0, help="a factor on the large tables' rows"
    )
    options = parser.parse_args()
    if unknown := set(options.cases) - set(CASES):
        parser.error(f"no such case: {', '.join(unknown)}")
    labels(table(2000)[0])
    for name in options.cases or CASES:
        print(f"\n{name}: {CASES[name].__doc__}")
        with tempfile.TemporaryDirectory() as folder:
            CASES[name](options, Path(folder))


if __name__ == "__main__":
    main()
