"""Speed on real tables, beside KMeans and the peers that need no number of clusters.

    python benchmarks/real_speed.py kmeans FILE ... [--rows N]
    python benchmarks/real_speed.py peers FILE ...
    python benchmarks/real_speed.py photo

A FILE is a CSV table with a `label` column, in which -1 is a row that nobody labelled. The peers
come from `pip install '.[bench]'`.
"""

import argparse
from collections.abc import Iterator
from functools import partial
from itertools import product
from pathlib import Path

import numpy as np
import peers
import real_tables
from measuring import Figure, median_seconds, timed
from sklearn.cluster import KMeans
from sklearn.datasets import load_sample_image

from isc_dask import ISC
from isc_dask.metrics import class_ari

SCORED_ROWS = 100_000
PHOTO_COLOURS = 10


def _against_kmeans(X: np.ndarray, k: int, repeats: int) -> tuple[np.ndarray, ...]:
    """In turns: both median times, and both last labels."""
    runs = []
    for start in range(repeats):
        fits = ISC().fit_predict, KMeans(k, random_state=start).fit_predict
        seconds, found = zip(*(timed(partial(fit, X)) for fit in fits), strict=True)
        runs.append(seconds)
    return *np.median(runs, axis=0), *found


def _summary(ratios: list[float], median: float, least: float | None) -> Iterator[Figure]:
    yield Figure("median", np.median(ratios), median)
    yield Figure("least", min(ratios), least)


def kmeans(options: argparse.Namespace) -> Iterator[Figure]:
    """Times the speed of KMeans, which is told the number of classes, on rows drawn both ways."""
    ratios = []
    for path, way in product(options.files, real_tables.WAYS):
        X, y = real_tables.drawn(*real_tables.read(path), options.rows, way, options.seed)
        ours, theirs, *found = _against_kmeans(X, y.max() + 1, options.repeats)
        scores = [class_ari(y[:SCORED_ROWS], one[:SCORED_ROWS]) for one in found]
        ratios.append(theirs / ours)
        times = f"{ours:.2f} s, {theirs:.2f} s; ARI {scores[0]:.2f}, {scores[1]:.2f}"
        yield Figure(f"{real_tables.name(path)} {way} ({times})", ratios[-1])
    yield from _summary(ratios, *((10, None) if options.rows >= 10**7 else (5, 2)))


def photo(options: argparse.Namespace) -> Iterator[Figure]:
    """Times the speed of KMeans on the pixels of scikit-learn's photographs."""
    for name in "china.jpg", "flower.jpg":
        X = load_sample_image(name).reshape(-1, 3)
        ours, theirs, *_ = _against_kmeans(X, PHOTO_COLOURS, 3 * options.repeats)
        yield Figure(f"{name} ({ours:.2f} s, {theirs:.2f} s)", theirs / ours, 1)


def fastest_peer(options: argparse.Namespace) -> Iterator[Figure]:
    """Times the speed of the fastest peer, on each table as it is."""
    ratios = []
    for path in options.files:
        X, y = real_tables.read(path)
        runs, ours = peers.without_k(X), median_seconds(partial(ISC().fit, X))
        if not runs:
            raise SystemExit("No peer is installed: pip install '.[bench]'")
        ratios.append(min(seconds for seconds, _ in runs.values()) / ours)
        yield Figure(f"{real_tables.name(path)}, {len(X):,} x {X.shape[1]}", ratios[-1])
        for name, (seconds, found) in ({"ISC": (ours, ISC().fit_predict(X))} | runs).items():
            yield Figure(f"  {name}'s seconds (ARI {class_ari(y, found):.2f})", seconds)
    yield from _summary(ratios, 10, 2)


CASES = {"kmeans": kmeans, "peers": fastest_peer, "photo": photo}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    add = parser.add_argument
    add("case", choices=CASES)
    add("files", nargs="*", type=Path, metavar="FILE")
    add("--rows", type=int, default=1_000_000)
    add("--repeats", type=int, default=3)
    add("--seed", type=int, default=2027)
    options = parser.parse_args()
    if not options.files and options.case != "photo":
        parser.error(f"{options.case} needs a FILE")
    ISC().fit(load_sample_image("china.jpg")[:, :8].reshape(-1, 8))  # loads the kernels
    print(CASES[options.case].__doc__)
    for figure in CASES[options.case](options):
        print(figure, flush=True)


if __name__ == "__main__":
    main()
