"""Write version_1_trees.zarr and the answers that release 0.2.0 gave with it.

Only that release can run this. Every later one must give the same answers.
"""

from pathlib import Path

import numpy as np

from isc_dask import ISC
from isc_dask.io.store.models import save_model

STORE = Path(__file__).with_name("version_1_trees.zarr")


def make_rows(seed: int = 0) -> np.ndarray:
    """Unequal groups in four columns, and a box in two others with two groups inside it.

    RandomState, unlike Generator, promises the same numbers in every NumPy.
    """
    rng = np.random.RandomState(seed)
    rows = rng.uniform(size=(3000, 8))
    group = rng.choice(3, 3000, p=[0.6, 0.25, 0.15])
    scatter = rng.normal(size=(3000, 4)) + rng.normal(size=(3000, 1))
    rows[:, 2:6] = 4.5 * np.eye(3, 4)[group] + scatter
    rows[:600, :2] = rng.normal([0.3, 0.7], 0.015, (600, 2))
    rows[:600, 6:] = rng.normal(0, 0.15, (600, 2)) + 0.6 * (np.arange(600) % 2)[:, None] + 0.2
    return rows


def make_queries() -> np.ndarray:
    """Rows like those fitted, rows between them, and rows with gaps."""
    rows = make_rows(1)
    gaps = np.random.RandomState(2).uniform(size=rows.shape) < 0.2
    return np.r_[rows, (rows + make_rows(3)) / 2, np.where(gaps, np.nan, rows)]


if __name__ == "__main__":
    model = ISC().fit(make_rows())
    save_model(STORE, model.get_params(), model.fitted_, model.labels_, missing=["-9"])
    queries = make_queries()
    answers = {"labels": model.predict(queries), "members": model.membership(queries)}
    np.savez_compressed(STORE.with_suffix(".npz"), **answers)
    print(model)
