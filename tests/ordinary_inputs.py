"""Run every ordinary kind of table through every job, and list what the kernels are called with.

After adding a kernel or changing its arguments' types: `python tests/ordinary_inputs.py`. That
writes the package's `signatures.txt`, which a first run compiles. With `--print` it only prints.
"""

import pkgutil
import subprocess
import sys
import tempfile
from importlib import import_module
from pathlib import Path

import dask.array as da
import numpy as np
import pandas as pd
from numba.extending import is_jitted
from sklearn.datasets import load_digits, load_iris, make_blobs, make_moons

from isc_dask import ISC, Stepper, kernels, rank_dimensions, read_table
from isc_dask.datasets import make_subspace_clusters
from isc_dask.kernels import ahead

COMPILED = "compiled: "


def all_kernels():
    names = (module.name for module in pkgutil.iter_modules(kernels.__path__, "isc_dask.kernels."))
    return {one for name in names for one in vars(import_module(name)).values() if is_jitted(one)}


def blobs(rng, n_rows, n_columns):
    X = make_blobs(n_rows, n_columns, centers=4, cluster_std=2, random_state=0)[0]
    return X @ rng.normal(size=(n_columns, n_columns))


def categories(rng, n_rows):
    kinds = rng.integers(3, size=(n_rows, 1))
    levels = np.where(rng.random((n_rows, 5)) < 0.8, kinds, rng.integers(3, size=(n_rows, 5)))
    frame = pd.DataFrame(np.array(list("abc"))[levels]).add_prefix("c")
    return frame.assign(x=kinds[:, 0] + rng.normal(size=n_rows))


def forms(X, rng):
    """The same table, in each way that memory may hold it."""
    for values in X, X.astype(np.float32):
        frozen = values.copy()
        frozen.flags.writeable = False
        yield from (values, frozen, np.asfortranarray(values), values.repeat(2, axis=1)[:, ::2])
        yield np.where(rng.random(X.shape) < 0.05, np.nan, values)
    yield from (pd.DataFrame(X), (100 * X).astype(int), X[:300].repeat(10, axis=0))
    yield from (da.from_array(X, chunks=(len(X) // 3, -1)), {"a": X[::2], "b": X[1::2]})


def tables(rng, boxes, folder):
    for X in boxes, blobs(rng, 1000, 8), make_moons(600, noise=0.05, random_state=0)[0]:
        yield from forms(X, rng)
    yield from (load_digits().data, load_iris().data, boxes[:10], rng.normal(size=(1000, 5)))
    yield from (blobs(rng, 1000, 1), blobs(rng, 1000, 3), blobs(rng, 1000, 30))
    yield from (blobs(rng, 100_000, 10), blobs(rng, 100_000, 3).round().astype(np.float32))
    yield make_subspace_clusters(100_000, 10, dtype="float32", random_state=0)[0]
    yield make_subspace_clusters(500, 300, random_state=0)[0]
    yield from (categories(rng, 1500), categories(rng, 500).drop(columns="x"))
    pd.DataFrame(boxes).add_prefix("x").to_csv(folder / "table.csv", index=False)
    yield read_table(folder / "table.csv")


def use(model, X):
    for job in "predict", "membership", "predict_proba", "score_samples", "surprise", "score":
        np.asarray(getattr(model, job)(X))
    if model.clusters_:
        np.asarray(model.predict(X, noise="nearest"))
        np.asarray(model.cut(1, X=X))
    model.summary(), model.profile()
    model.partial_fit(X)


def run(folder):
    rng = np.random.default_rng(0)
    boxes = make_subspace_clusters(1500, 12, n_clusters=3, random_state=0)[0]
    for X in tables(rng, boxes, folder):
        use(ISC().fit(X), X)
    for X in boxes, blobs(rng, 1000, 8), blobs(rng, 600, 2), categories(rng, 1000):
        for options in {"n_clusters": 5}, {"strategy": "exact"}:
            ISC(**options).fit(X).save(folder / "model.zarr", overwrite=True)
            use(ISC.load(folder / "model.zarr"), X)
    ISC(align_sites=True).fit({"a": boxes[::2], "b": boxes[1::2] + 1})
    ISC(describe=["x"]).fit(categories(rng, 500))
    rank_dimensions(boxes)
    Stepper(boxes).finish()


def main():
    if sys.argv[1:] == ["--print"]:
        with tempfile.TemporaryDirectory() as folder:
            run(Path(folder))
        for kernel in all_kernels():
            for types in kernel.signatures:
                is_new = types in kernel.stats.cache_misses
                print(COMPILED * is_new + ahead.signature_line(kernel.py_func, types))
        return
    # A run that compiles sees the calls between kernels too; the next sees only those from Python.
    for _ in range(2):
        printed = subprocess.check_output([sys.executable, __file__, "--print"], text=True)
        if COMPILED not in printed:
            ahead.SIGNATURES.write_text("".join(sorted(printed.splitlines(keepends=True))))
            return
    sys.exit("numba's cache keeps nothing: set NUMBA_CACHE_DIR to a folder that can be written.")


if __name__ == "__main__":
    main()
