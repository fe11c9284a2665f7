"""Where a k-d tree, built and then queried, overtakes a linear scan of one block.

Prints the tree's CPU time over the scan's: below 1, the tree wins. Rows are uniform, which is
the tree's worst case and what most rows are in any one cluster's subspace.
"""

import argparse
import time

import numpy as np

from isc_dask.analysis.block_search import Shortlist, by_scan, by_tree

N_NEIGHBORS = 5


def cpu_seconds(search: Shortlist, points: np.ndarray, queries: np.ndarray) -> float:
    start = time.process_time()
    list(search(points, queries, N_NEIGHBORS))
    return time.process_time() - start


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=50_000)
    parser.add_argument("--dimensions", type=int, nargs="+", default=[2, 4, 6, 8, 10, 12, 16])
    parser.add_argument("--queries", type=int, nargs="+", default=[1, 64, 128, 256, 512, 1024])
    arguments = parser.parse_args()
    rng = np.random.default_rng(0)
    print("dimensions \\ queries", *(f"{n:>7}" for n in arguments.queries))
    for n_dimensions in arguments.dimensions:
        points, ratios = rng.random((arguments.rows, n_dimensions)), []
        for n_queries in arguments.queries:
            queries = rng.random((n_queries, n_dimensions))
            tree, scan = (cpu_seconds(search, points, queries) for search in (by_tree, by_scan))
            ratios.append(f"{tree / max(scan, 1e-9):7.2f}")
        print(f"{n_dimensions:>20}", *ratios, flush=True)


if __name__ == "__main__":
    main()
