"""How far the mean ARI moves when one constant of the search moves by a fifth.

    python benchmarks/sensitivity.py FOLDER ... [--only PATTERN]

A FOLDER is as for `accuracy.py`. Each constant is changed in a copy of the package, once down and
once up; of a share near 1, what it leaves of 1 is changed. Planted tables are always scored too.
"""

import argparse
import ast
import os
import pickle
import re
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

import dask
import numpy as np
import real_tables

import isc_dask
from isc_dask.datasets import make_subspace_clusters
from isc_dask.metrics import class_ari

PACKAGE = Path(isc_dask.__file__).parent
FILES = "search/**/*.py", "kernels/bell.py", "kernels/scan.py", "kernels/tree.py"
# These bound memory, mark something, or follow from the normal distribution.
NO_THRESHOLDS = {"COLUMNS_AT_ONCE", "REMEMBERED_COLUMNS", "MAX_REGIONS", "QUARTILE"}


class Change(NamedTuple):
    name: str
    file: Path
    number: ast.Constant
    value: float


def _numbers(value: ast.expr) -> list[ast.Constant]:
    if isinstance(value, ast.Tuple):
        return [number for item in value.elts for number in _numbers(item)]
    return [value] if isinstance(value, ast.Constant) else []


def _moved(value: float) -> list[float]:
    if isinstance(value, int):
        return [value - max(round(value / 5), 1), value + max(round(value / 5), 1)]
    return [1 - (1 - value) * by if 0.8 <= value < 1 else value * by for by in (0.8, 1.2)]


def changes() -> Iterator[Change]:
    for path in (path for pattern in FILES for path in sorted(PACKAGE.glob(pattern))):
        for line in ast.parse(path.read_text(encoding="utf-8")).body:
            if isinstance(line, ast.Assign) and ast.unparse(line.targets[0]) not in NO_THRESHOLDS:
                file, names = path.relative_to(PACKAGE), ast.unparse(line.targets[0]).strip("()")
                for number in _numbers(line.value):
                    for value in _moved(number.value):
                        name = f"{file} {names} {number.value} to {value:.4g}"
                        yield Change(name, file, number, value)


def print_means(sets: Path) -> None:
    with dask.config.set(scheduler="sync", num_workers=1):
        for tables in pickle.loads(sets.read_bytes()):
            print(np.mean([class_ari(y, isc_dask.ISC().fit_predict(X)) for X, y in tables]))


def means(sets: Path, change: Change | None) -> np.ndarray:
    with tempfile.TemporaryDirectory() as folder:
        copy = shutil.copytree(PACKAGE, Path(folder, "isc_dask"))  # with its compiled kernels
        if change:
            lines, at = (copy / change.file).read_bytes().splitlines(True), change.number
            old = lines[at.lineno - 1]
            lines[at.lineno - 1] = b"%s%a%s" % (
                old[: at.col_offset],
                change.value,
                old[at.end_col_offset :],
            )
            (copy / change.file).write_bytes(b"".join(lines))
        script = (
            f"import pathlib, sensitivity; sensitivity.print_means(pathlib.Path({str(sets)!r}))"
        )
        environment = os.environ | {
            "PYTHONPATH": str(Path(__file__).parent),
            "OMP_NUM_THREADS": "1",
        }
        line = [sys.executable, "-c", script]
        return np.array(subprocess.check_output(line, cwd=folder, env=environment).split(), float)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folders", type=Path, nargs="+", metavar="FOLDER")
    parser.add_argument("--only", default="", metavar="PATTERN", help="of a file and a constant")
    options = parser.parse_args()
    sets = [
        list(map(real_tables.read_frame, sorted(one.glob("*.csv*")))) for one in options.folders
    ]
    planted = (make_subspace_clusters(5000, n, n_clusters=10, random_state=n) for n in (10, 20, 50))
    sets.append([table[:2] for table in planted])
    chosen = [change for change in changes() if re.search(options.only, change.name)]
    with tempfile.TemporaryDirectory() as folder, ThreadPoolExecutor(os.cpu_count()) as pool:
        (saved := Path(folder, "sets.pickle")).write_bytes(pickle.dumps(sets))
        base = means(saved, None)
        print(*(one.name for one in options.folders), "planted:", base.round(3), flush=True)
        for change, own in zip(chosen, pool.map(means, [saved] * len(chosen), chosen), strict=True):
            print(*(f"{step:+.3f}" for step in own - base), change.name, flush=True)


if __name__ == "__main__":
    main()
