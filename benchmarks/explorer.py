"""Time the explorer from a change of a control until its new picture is ready to send.

python benchmarks/explorer.py [--rows 10000000] [--columns 20] [--workers 2] [--repeats 5]
"""

import argparse
import statistics
import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from measuring import local_cluster

from isc_dask import explore
from isc_dask.datasets import make_subspace_clusters


def measure(n_rows: int, n_columns: int, repeats: int) -> dict[str, list[float]]:
    X, _, _ = make_subspace_clusters(
        n_rows, n_columns, dtype="float32", chunks=-(-n_rows // 8), random_state=0
    )
    X = X.persist()
    X.sum().compute()  # waits for the rows to exist
    seconds = defaultdict(list)

    @contextmanager
    def timed(name: str) -> Iterator[None]:
        start = time.perf_counter()
        yield
        seconds[name].append(time.perf_counter() - start)

    with timed("open"):
        explorer = explore(X)
    for repeat in range(repeats):
        with timed("next level"):
            explorer.next.click()
        for level in (2, 1):
            with timed(f"level {level}: another column"):
                explorer.column.index = 1 + repeat % 2
            with timed(f"level {level}: move eps"):
                explorer.eps.slider.value *= 0.7 + repeat / 100
            with timed(f"level {level}: move min_samples"):
                explorer.min_samples.slider.value *= 1.1
            with timed(f"level {level}: exclude"):
                explorer.use.value = "never"
            with timed("next level"):
                explorer.next.click()
            with timed("back"):
                explorer.back.click()
            explorer.reset.click()
            if level == 2:
                explorer.back.click()
    with timed("finish"):
        explorer.finish.click()
    for repeat in range(repeats):
        with timed("move the cut"):
            explorer.tree.cut.value = 1 + repeat % 2
    name = explorer.column.value
    with timed("eps finer than the bins"):
        explorer.stepper.rerun(eps={name: explorer.stepper.finest_eps(name) / 2})
    explorer.close()
    return seconds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=10_000_000)
    parser.add_argument("--columns", type=int, default=20)
    parser.add_argument("--workers", type=int, default=0, help="of a LocalCluster; 0 for threads")
    parser.add_argument("--repeats", type=int, default=5)
    options = parser.parse_args()
    with ExitStack() as stack:
        if options.workers:
            stack.enter_context(local_cluster(options.workers))
        seconds = measure(options.rows, options.columns, options.repeats)
    print(f"{'seconds':32}median   worst")
    for name, own in sorted(seconds.items()):
        print(f"{name:32}{statistics.median(own):6.2f}{max(own):8.2f}")


if __name__ == "__main__":
    main()
