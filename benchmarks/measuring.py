"""What the benchmarks share: clocks, memory, a local cluster, and figures with limits."""

import contextlib
import logging
import statistics
import subprocess
import sys
import time
import tracemalloc
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

from dask.callbacks import Callback
from distributed import Client, LocalCluster, get_task_stream

from isc_dask import ISC
from isc_dask.datasets import make_subspace_clusters

# A process's peak memory is never below its parent's, so a small parent starts each command.
LAUNCH = """
import resource, subprocess, sys, time
start = time.perf_counter()
subprocess.run(sys.argv[1:], check=True, stdout=subprocess.DEVNULL)
peak = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss
print(time.perf_counter() - start, peak / (1e6 if sys.platform == "darwin" else 1e6 / 1024))
"""


@dataclass(frozen=True)
class Figure:
    """A measurement, with the limits that it must keep to if it has any."""

    name: str
    value: float
    least: float | None = None
    most: float | None = None

    @property
    def holds(self) -> bool:
        return (self.least or 0) <= self.value <= (float("inf") if self.most is None else self.most)

    def __str__(self) -> str:
        limit = f">= {self.least}" if self.most is None else f"<= {self.most}"
        verdict = f"{limit:9} {'holds' if self.holds else 'FAILS'}"
        limited = self.least is not None or self.most is not None
        return f"  {self.name:62} {self.value:9.4g}   {verdict * limited}".rstrip()


def timed(job: Callable[[], Any]) -> tuple[float, Any]:
    start = time.perf_counter()
    answer = job()
    return time.perf_counter() - start, answer


def median_seconds(job: Callable[[], Any], budget: float = 1.0, most: int = 9) -> float:
    """Over as many runs as fit in the budget of seconds, and one at least."""
    times = [timed(job)[0]]
    while sum(times) < budget and len(times) < most:
        times.append(timed(job)[0])
    return statistics.median(times)


def _peak_megabytes() -> float:
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak / 1e6


def footprint(job: Callable[[], Any], client: Client | None = None) -> tuple[float, int]:
    """The peak MB of the new arrays and objects in any one process, and the tasks that ran."""
    tasks: list[Any] = []
    with contextlib.ExitStack() as stack:
        stack.enter_context(Callback(pretask=lambda key, *_: tasks.append(key)))
        if client:
            stream = stack.enter_context(get_task_stream(client))
            client.run(tracemalloc.start)
        tracemalloc.start()
        job()
        peaks = [_peak_megabytes(), *(client.run(_peak_megabytes).values() if client else ())]
    return max(peaks), len(tasks) + (len(stream.data) if client else 0)


def process(*arguments: object, **options: Any) -> tuple[float, float]:
    """Seconds and peak MB of a whole Python process, imports included. Needs a Unix system."""
    command = [sys.executable, "-c", LAUNCH, sys.executable, *map(str, arguments)]
    run = subprocess.run(command, check=True, stdout=subprocess.PIPE, **options)
    seconds, megabytes = map(float, run.stdout.split())
    return seconds, megabytes


@contextlib.contextmanager
def local_cluster(n_workers: int, **options: Any) -> Iterator[Client]:
    """Workers of one thread each, with their kernels loaded."""
    loopback = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    options |= {"threads_per_worker": 1, "silence_logs": logging.CRITICAL, **loopback}
    with LocalCluster(n_workers=n_workers, **options) as cluster, Client(cluster) as client:
        X = make_subspace_clusters(20_000 * n_workers, dtype="f4", chunks=20_000, random_state=0)[0]
        ISC().fit(X)
        yield client
