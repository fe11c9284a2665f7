"""Write version_2.zarr, which every later release must load: `python write_version_2.py`.

Never run it again after a release. A change of format gets a new version, script and store.
"""

from pathlib import Path

import numpy as np
import pandas as pd

from isc_dask import ISC

STORE = Path(__file__).with_name("version_2.zarr")


def make_rows(seed: int = 0) -> pd.DataFrame:
    """Three groups in a to d and a category, and a box in e to g.

    RandomState, unlike Generator, promises the same numbers in every NumPy.
    """
    rng, kinds = np.random.RandomState(seed), np.arange(900) % 3
    rows = np.c_[rng.normal(np.array([0, 7, 14])[kinds, None], 1, (900, 4)), rng.rand(900, 3)]
    rows[:240, 4:] = rng.normal(0.4, 0.015, (240, 3))
    return pd.DataFrame(rows, columns=list("abcdefg")).assign(kind=np.array(list("xyz"))[kinds])


if __name__ == "__main__":
    model = ISC().fit(make_rows())
    assigner = model.fitted_.assigner
    assert len(assigner.boxes.priors) and assigner.trees, "the store must hold both kinds"
    model.save(STORE, overwrite=True)
    print(model)
