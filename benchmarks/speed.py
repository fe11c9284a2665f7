"""Time every job through every interface on planted tables, beside its peers, in one run.

    python benchmarks/speed.py [CASE ...] [--seed N] [--output FILE.csv]

Each case prints its figures and whether the targets hold. With --scale, targets may not hold. The
peers come from `pip install '.[bench]'` and Debian's package `elki`.
"""

import argparse
import os
import statistics
import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import dask.array as da
import interfaces
import numpy as np
import pandas as pd
import peers
from measuring import Figure, local_cluster, median_seconds, process, timed
from sklearn.cluster import KMeans
from sklearn.datasets import load_sample_image, make_blobs

from isc_dask import ISC
from isc_dask.datasets import make_subspace_clusters
from isc_dask.metrics import class_ari

SHAPES = {  # rows, columns, clusters
    "small": (2_000, 20, 10),
    "medium": (100_000, 20, 10),
    "tall": (1_000_000, 20, 10),
    "huge": (10_000_000, 50, 10),
    "wide": (100_000, 500, 10),
    "many": (1_000_000, 50, 40),
}
FIRST_FITS = """
from sklearn.datasets import make_moons
from isc_dask import ISC
from isc_dask.datasets import make_subspace_clusters
ISC().fit(make_subspace_clusters(random_state=0)[0])
ISC().fit(make_moons(999, noise=0.05, random_state=0)[0])
"""


def planted(shape: str, options: argparse.Namespace, repeat: int = 0) -> tuple[np.ndarray, ...]:
    n_rows, n_columns, n_clusters = SHAPES[shape]
    return make_subspace_clusters(
        max(int(n_rows * options.scale), 2000),
        n_columns,
        n_clusters=n_clusters,
        n_dimensions=(3, 8),
        dtype="float32",
        random_state=options.seed + repeat,
    )[:2]


def labels(X: np.ndarray) -> np.ndarray:
    return np.asarray(ISC().fit(X).labels_)


def kmeans(options: argparse.Namespace, folder: Path) -> Iterator[Figure]:
    """ISC and KMeans in turns, on a new table each time."""
    for shape, (_, n_columns, n_clusters) in SHAPES.items():
        runs = []
        for repeat in range(7 if n_columns == 20 else 3):
            X, y = planted(shape, options, repeat)
            sites = da.from_array(X, chunks=(-(-len(X) // 4), -1), name=False)
            rival = KMeans(n_clusters, random_state=repeat).fit_predict
            jobs = partial(labels, X), partial(labels, sites), partial(rival, X)
            seconds, found = zip(*map(timed, jobs), strict=True)
            runs.append([*seconds, *(class_ari(y, one) for one in found)])
        one, four, theirs, *ours, rivals = np.transpose(runs)
        target, name = shape in ("tall", "huge"), f"{len(X):,} x {n_columns}, {n_clusters} clusters"
        most = 0.1 if shape == "small" else None
        yield Figure(f"{name}: ISC's seconds", np.median(one), most=most)
        yield Figure("  KMeans' seconds", np.median(theirs))
        yield Figure("  times KMeans' speed", np.median(theirs / one), 5 if target else None)
        yield Figure("  the same as four sites", np.median(theirs / four), 5 if target else None)
        yield Figure("  ISC's least ARI", np.min(ours), 0.98 if target else None)
        yield Figure("  KMeans' ARI", np.median(rivals))


def jobs(options: argparse.Namespace, folder: Path) -> Iterator[Figure]:
    """Every job through every interface."""
    frames = []
    for name in options.tables:
        if name == "photo":  # its pixels: whole numbers, many copies, and no planted structure
            X = load_sample_image("china.jpg").reshape(-1, 3)[:: max(round(1 / options.scale), 1)]
        else:
            X = planted(name, options)[0]
        frame = interfaces.measure(X, folder)
        frames.append(frame.assign(table=name))
        for figure in ("seconds", "peak MB", "tasks", "MB moved"):
            grid = frame.pivot_table(figure, "interface", "job", sort=False)
            grid = grid.loc[grid.any(axis=1), grid.any()].rename_axis(index=None, columns=figure)
            print(f"\n{name}, {X.shape[0]:,} x {X.shape[1]}")
            print(grid.to_string(float_format="{:.3g}".format, na_rep=""))
        yield from _targets(name, frame, len(X))
        yield from _against_kmeans(frame, X, SHAPES[name][2] if name in SHAPES else 10)
    if options.output:
        pd.concat(frames).to_csv(options.output, index=False)


def _targets(name: str, frame: pd.DataFrame, n_rows: int) -> Iterator[Figure]:
    seconds = frame.pivot_table("seconds", "interface", "job")
    in_memory = seconds[seconds.index.str.startswith(interfaces.IN_MEMORY)]
    fits = frame[(frame.job == "fit") & frame.interface.isin(in_memory.index)]
    tall, large = name == "tall", name in ("tall", "wide")
    yield Figure("exact over default, worst", (seconds.exact / seconds.fit).max(), most=2)
    spread = in_memory.fit.max() / in_memory.fit.min()
    yield Figure("in memory: slowest fit over fastest", spread, most=1.5 if tall else None)
    extra = (fits["peak MB"] / fits["input MB"]).max()
    yield Figure("in memory: extra memory over input, worst", extra, most=0.5 if large else None)
    rate = n_rows / in_memory.predict.max() / 1e6
    yield Figure("in memory: million rows predicted a second, worst", rate, 15 if tall else None)


def _against_kmeans(frame: pd.DataFrame, X: np.ndarray, n_clusters: int) -> Iterator[Figure]:
    """KMeans always gets the array in memory, so ISC alone pays for reading and for starting."""
    rivals = (KMeans(n_clusters, random_state=start).fit for start in range(3))
    theirs = statistics.median(timed(partial(rival, X))[0] for rival in rivals)
    yield Figure("KMeans' seconds", theirs)
    for fit in frame[frame.job == "fit"].itertuples():
        yield Figure(f"  times its speed through {fit.interface}", theirs / fit.seconds)


def startup(options: argparse.Namespace, folder: Path) -> Iterator[Figure]:
    """What every process pays, and what only the first one does."""
    pd.DataFrame(planted("small", options)[0]).add_prefix("x").to_csv(folder / "a.csv", index=False)
    for name, arguments, most in (
        ("isc-dask --help", ["--help"], None),
        ("isc-dask fit on a CSV of 2,000 x 20", ["fit", folder / "a.csv"], 1),
    ):
        times = [process("-m", "isc_dask", *arguments)[0] for _ in range(5)]
        yield Figure(f"{name}: seconds", statistics.median(times), most=most)
    empty_cache = os.environ | {"NUMBA_CACHE_DIR": str(folder / "cache")}
    cold, warm = (process("-c", FIRST_FITS, env=empty_cache)[0] for _ in range(2))
    yield Figure("compiling the kernels: seconds", cold - warm)


def scoring(options: argparse.Namespace, folder: Path) -> Iterator[Figure]:
    """Million rows a second through a tree of 20 groups in 30 columns."""
    n_rows = max(int(1e6 * options.scale), 2000)
    X = make_blobs(n_rows, 30, centers=20, cluster_std=4, random_state=options.seed)[0].astype("f4")
    model = ISC().fit(X)
    yield Figure("labels", model.labels_.max() + 1, 20)
    for job, least in ("predict", 5), ("predict_proba", 2), ("score_samples", 2):
        yield Figure(job, n_rows / 1e6 / median_seconds(partial(getattr(model, job), X)), least)


def workers(options: argparse.Namespace, folder: Path) -> Iterator[Figure]:
    """Two workers that hold the planted table, and KMeans, in turns."""
    ratios = []
    with local_cluster(2) as client:
        for repeat in range(7):
            X = planted("tall", options, repeat)[0]
            halves = client.scatter(np.array_split(X, 2))
            blocks = [
                da.from_delayed(half, own.shape, X.dtype)
                for half, own in zip(halves, np.array_split(X, 2), strict=True)
            ]
            ours = timed(partial(labels, da.concatenate(blocks)))[0]
            ratios.append(timed(partial(KMeans(10, random_state=repeat).fit, X))[0] / ours)
    yield Figure("times KMeans' speed", np.median(ratios), 4)


def others(options: argparse.Namespace, folder: Path) -> Iterator[Figure]:
    """Density-based and subspace peers on planted tables, with their quality beside their time."""
    X, y = (one[:10_000] for one in planted("medium", options))
    yield from _beside(X, y, peers.without_k(X), 10)
    if peers.HAS_ELKI:
        X, y = planted("tall", options)
        yield from _beside(X, y, {"PROCLUS": peers.proclus(X, SHAPES["tall"][2], folder)}, 50)


def _beside(X: np.ndarray, y: np.ndarray, rivals: dict, least: float) -> Iterator[Figure]:
    score, ours = class_ari(y, labels(X)), median_seconds(partial(labels, X))
    yield Figure(f"{len(X):,} x {X.shape[1]}: ISC's seconds (ARI {score:.2f})", ours)
    for rival, (seconds, found) in rivals.items():
        quality = f"{seconds:.3g} s, ARI {class_ari(y, found):.2f}"
        yield Figure(f"  times {rival}'s speed ({quality})", seconds / ours, least)


CASES = {case.__name__: case for case in (kmeans, scoring, workers, jobs, startup, others)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    add = parser.add_argument
    add("cases", nargs="*", metavar="CASE", help=", ".join(CASES))
    add("--seed", type=int, default=2027)
    add("--scale", type=float, default=1.0, help="a factor on the tables' rows")
    add("--output", type=Path, help="write all figures of `jobs` to this CSV file")
    tables = ["small", "tall", "wide", "many", "photo"]
    add("--tables", nargs="+", choices=[*SHAPES, "photo"], default=tables, help="of `jobs`")
    options = parser.parse_args()
    if unknown := set(options.cases) - set(CASES):
        parser.error(f"no such case: {', '.join(unknown)}")
    labels(planted("small", options)[0])  # loads the kernels
    for name in options.cases or CASES:
        print(f"\n{name}: {CASES[name].__doc__}")
        with tempfile.TemporaryDirectory() as folder:
            for figure in CASES[name](options, Path(folder)):
                print(figure, flush=True)


if __name__ == "__main__":
    main()
