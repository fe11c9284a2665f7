"""How a fit scales. Each case prints its figures and whether they hold; times are ratios.

    python benchmarks/scaling.py                  # every case
    python benchmarks/scaling.py traffic kills
    python benchmarks/scaling.py --scale 0.01     # a quick look for faults: limits may not hold

The loopback figure of `traffic` counts every process on the machine. To count only ours:

    unshare -n sh -c 'ip link set lo up && python benchmarks/scaling.py traffic'
"""

import argparse
import contextlib
import os
import shutil
import signal
import tempfile
import threading
import time
from collections import Counter
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import dask
import dask.array as da
import numpy as np
import psutil
from dask.system import CPU_COUNT
from measuring import Figure, local_cluster

from isc_dask import ISC
from isc_dask.datasets import make_subspace_clusters
from isc_dask.metrics import class_ari

COLUMNS = 50
BLOCK_ROWS = 125_000  # 25 MB
SCORED_ROWS = 4_000_000
N_KILLS = 20

planted = partial(make_subspace_clusters, dtype=np.float32, random_state=0)


def seconds(work: Callable[..., Any], *arguments: Any, repeats: int = 3) -> float:
    """The best of a few runs, so that compiling and cold caches are left out."""
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        work(*arguments)
        times.append(time.perf_counter() - start)
    return min(times)


@contextlib.contextmanager
def stored(n_rows: int) -> Iterator[tuple[da.Array, da.Array]]:
    """A table in a temporary Zarr store, and its true labels."""
    X, y, _ = planted(n_rows, COLUMNS, chunks=BLOCK_ROWS)
    with tempfile.TemporaryDirectory() as folder:
        if shutil.disk_usage(folder).free < 1.2 * X.nbytes:
            raise SystemExit(f"{X.nbytes / 1e9:.1f} GB do not fit in {folder}: set TMPDIR.")
        X.to_zarr(f"{folder}/table.zarr")
        yield da.from_zarr(f"{folder}/table.zarr"), y


def _drain_transfers(dask_worker: Any) -> int:
    size = sum(entry["compressed"] for entry in dask_worker.transfer_outgoing_log)
    dask_worker.transfer_outgoing_log.clear()
    return size


def populations(n_rows: int, n_columns: int, chunks: int) -> da.Array:
    """Like cytometry: 12 populations of falling size, with skewed markers that are on or off."""
    rng = np.random.default_rng(0)
    bright = np.where(rng.random((12, n_columns)) < 0.3, rng.uniform(2, 5, (12, n_columns)), 0)
    shares = 0.7 ** np.arange(12)

    def block(block_id: tuple[int, int]) -> np.ndarray:
        rng = np.random.default_rng([1, block_id[0]])
        levels = bright[rng.choice(12, chunks, p=shares / shares.sum())]
        dyes = np.sinh(levels) * rng.lognormal(rng.normal(0, 0.3, (chunks, 1)), 0.4, levels.shape)
        return np.arcsinh(dyes + rng.normal(0, 0.5, levels.shape)).astype(np.float32)

    layout = ((chunks,) * (n_rows // chunks), (n_columns,))
    return da.map_blocks(block, chunks=layout, meta=np.empty((0, 0), np.float32))


def rounds(scale: float) -> Iterator[Figure]:
    def counted(X: Any) -> int:
        sites = dict(zip("abcd", np.array_split(np.asarray(X), 4), strict=True))
        return ISC().fit(sites).traffic_["a"].rounds

    n_rows = max(int(1e5 * scale), 2000)
    each = [counted(planted(n_rows, 20, random_state=seed)[0]) for seed in range(10)]
    yield Figure("rounds on four sites: most of ten planted tables", max(each), most=15)
    yield Figure("  cytometry-like", counted(populations(n_rows, 40, n_rows)), most=35)


def traffic(scale: float) -> Iterator[Figure]:
    yield from _traffic("planted", lambda n, chunks: planted(n, COLUMNS, chunks=chunks)[0], scale)
    yield from _traffic("cytometry-like", lambda n, chunks: populations(n, 40, chunks), scale)


def _traffic(kind: str, table: Callable[[int, int], da.Array], scale: float) -> Iterator[Figure]:
    names, totals = list("abcdefgh"), []
    with (
        dask.config.set({"distributed.admin.low-level-log-length": None}),
        local_cluster(1, resources={f"site-{name}": 1 for name in names}) as client,
    ):
        for n_rows in (int(1e6 * scale), int(1e7 * scale)):
            each = n_rows // len(names)
            X = table(n_rows, min(each, BLOCK_ROWS))
            sites = {name: X[at * each : (at + 1) * each] for at, name in enumerate(names)}
            client.run(_drain_transfers)
            before = psutil.net_io_counters(pernic=True)["lo"].bytes_sent
            by_site = ISC().fit(sites).traffic_.values()
            loopback = psutil.net_io_counters(pernic=True)["lo"].bytes_sent - before
            logged = sum(client.run(_drain_transfers).values())
            sent = sum(site.bytes_sent for site in by_site)
            totals.append(sent + sum(site.bytes_received for site in by_site))
            yield Figure(f"{kind}, {n_rows:,} rows: MB in traffic_, both ways", totals[-1] / 1e6)
            yield Figure("  of which sent by sites", sent / 1e6)
            yield Figure("  rounds", max(site.rounds for site in by_site))
            yield Figure("  bytes in the worker's own log / bytes_sent", logged / sent, most=1.1)
            yield Figure("  MB on loopback, where each message crosses twice", loopback / 1e6)
    yield Figure("traffic, % of the table's bytes", 100 * totals[1] / X.nbytes, most=0.5)
    yield Figure("traffic / traffic at a tenth of the rows", totals[1] / totals[0], most=1.5)


def _peak_bytes() -> int:
    import resource

    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024


def out_of_core(scale: float) -> Iterator[Figure]:
    # The workers start first, as a process inherits its parent's peak memory.
    with local_cluster(2, memory_limit="1.5GB") as client, stored(int(4e7 * scale)) as (X, y):
        model = ISC()
        summing = seconds(X.sum().compute, repeats=2)
        fitting = seconds(model.fit, X, repeats=2)
        labels = model.labels_[:SCORED_ROWS].compute()
        score = class_ari(y[:SCORED_ROWS].compute(), labels)
        yield Figure(f"seconds to fit {X.nbytes / 1e9:.1f} GB from Zarr", fitting)
        yield Figure("fit / sum()", fitting / summing, most=5)
        yield Figure(f"ARI on the first {len(labels):,} rows", score, least=0.98)
        yield Figure("a worker's peak GB", max(client.run(_peak_bytes).values()) / 1e9, most=1.5)


def growth(scale: float) -> Iterator[Figure]:
    def ratio(small: Any, large: Any) -> float:
        return seconds(ISC().fit, large) / seconds(ISC().fit, small)

    X = planted(int(1e7 * scale), 20)[0]
    yield Figure("time for 10x the rows", ratio(X[: len(X) // 10], X), most=11)
    few, many = (da.from_array(X, chunks=(len(X) // n, -1), name=False) for n in (20, 2000))
    yield Figure("time for 2,000 blocks / 20", ratio(few, many), most=2)
    narrow, wide = (planted(max(int(2e4 * scale), 1000), n)[0] for n in (500, 5000))
    yield Figure("time for 5,000 columns / 500", ratio(narrow, wide), most=15)


def rare(scale: float) -> Iterator[Figure]:
    shares = [0.3, 0.3, 0.3, 0.001]
    X, y, _ = planted(int(1e7 * scale), 20, shares=shares, chunks=10 * BLOCK_ROWS)
    labels, members = ISC().fit(X).labels_.compute(), (y == 3).compute()
    shared = np.bincount(labels[members] + 1, minlength=labels.max() + 2)
    scores = 2 * shared / (np.bincount(labels + 1) + members.sum())
    yield Figure("F1 of the best match to a 0.1% cluster", scores[1:].max(initial=0), least=0.9)


def workers(scale: float) -> Iterator[Figure]:
    limits = {2: 1.7} | ({16: 10} if CPU_COUNT >= 16 else {})
    with stored(int(2e7 * scale)) as (X, _):
        times = {}
        for n_workers in (1, *limits):
            with local_cluster(n_workers):
                times[n_workers] = seconds(ISC().fit, X, repeats=2)
    for n_workers, least in limits.items():
        yield Figure(f"speed of {n_workers} workers / 1", times[1] / times[n_workers], least=least)


def kills(scale: float) -> Iterator[Figure]:
    X = planted(int(2e6 * scale), 20, chunks=int(1e5 * scale))[0]
    rng, n_same = np.random.default_rng(0), 0
    struck: Counter[str] = Counter()
    stages: list[str] = []

    def kill(pid: int) -> None:
        struck[stages[-1]] += 1
        os.kill(pid, signal.SIGKILL)

    def labels() -> np.ndarray:
        return ISC().fit(X, progress=stages.append).labels_.compute()

    # Or LocalCluster gives up on a worker that is restarting again 15 s after an earlier kill.
    patience = dask.config.set({"distributed.deploy.lost-worker-timeout": "1 hour"})
    with patience, local_cluster(2) as client:
        expected, duration = labels(), seconds(labels, repeats=2)
        for _ in range(N_KILLS):
            victim = int(rng.choice(list(client.run(os.getpid).values())))
            timer = threading.Timer(rng.uniform(0.02, 0.95) * duration, kill, [victim])
            timer.start()
            n_same += np.array_equal(labels(), expected)
            stages.append("after the end")
            timer.join()
            labels()  # outlasts the scheduler's notice of the loss
            client.wait_for_workers(2, timeout=60)
            labels()  # warms the new worker, so that later kills fall in every stage
    for stage, n_kills in struck.items():
        yield Figure(f"kills during: {stage}", n_kills)
    yield Figure(f"runs of {N_KILLS} with the same labels", n_same, least=N_KILLS)


def partial_fit(scale: float) -> Iterator[Figure]:
    X, y, _ = planted(max(int(2e5 * scale), 5000), 20)
    whole = ISC().fit(X).labels_
    for name, rows in {"shuffled": X, "sorted by class": X[y.argsort(kind="stable")]}.items():
        model = ISC()
        for batch in np.array_split(rows, 10):
            model.partial_fit(batch)
        score = class_ari(whole, model.predict(X))
        yield Figure(f"ARI with one fit: ten batches, {name}", score, least=0.95)


CASES = {
    case.__name__: case
    for case in (rounds, traffic, out_of_core, growth, rare, workers, kills, partial_fit)
}


def main() -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("cases", nargs="*", metavar="CASE", help=", ".join(CASES))
    parser.add_argument("--scale", type=float, default=1.0, help="multiplies the rows")
    arguments = parser.parse_args()
    if unknown := set(arguments.cases) - set(CASES):
        parser.error(f"no such case: {', '.join(sorted(unknown))}")
    failed = False
    for name in arguments.cases or CASES:
        print(name, flush=True)
        for figure in CASES[name](arguments.scale):
            print(figure, flush=True)
            failed |= not figure.holds
    return int(failed)


if __name__ == "__main__":
    raise SystemExit(main())
