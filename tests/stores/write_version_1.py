"""Write version_1.zarr, which every later release must load: `python write_version_1.py`.

Never run it again after a release. A change of format gets a new version, script and store.
"""

from pathlib import Path

import numpy as np
import pandas as pd

from isc_dask import ISC

STORE = Path(__file__).with_name("version_1.zarr")


def make_sites(seed: int = 0) -> dict[str, pd.DataFrame]:
    """Two groups parted by a valley in c, and a bump in a and b.

    RandomState, unlike Generator, promises the same numbers in every NumPy.
    """
    rng = np.random.RandomState(seed)
    sites = {}
    for name in ("north", "south"):
        rows = rng.uniform(size=(1000, 3))
        rows[:250, :2] = rng.normal([0.3, 0.7], 0.015, (250, 2))
        rows[:, 2] = rng.normal(5 * (np.arange(1000) % 2), 1)
        sites[name] = pd.DataFrame(rows, columns=["a", "b", "c"])
    return sites


if __name__ == "__main__":
    model = ISC(min_cluster_size=20, exclude={3: ["c"]}).fit(make_sites())
    assigner = model.fitted_.assigner
    assert len(assigner.bumps.priors) and assigner.splits, "the store must hold both kinds"
    model.save(STORE, overwrite=True)
    print(model)
