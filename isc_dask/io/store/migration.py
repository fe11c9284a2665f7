"""Bring the data of a version 1 store into the schema of version 2."""

from typing import Any

import numpy as np

from isc_dask.io.store.records import ARRAY, Pools

_Stored = dict[str, Any]


def _tree(split: _Stored, pools: Pools) -> _Stored:
    """A split's pieces become leaves that were never joined."""
    straight = np.isfinite(ARRAY.read(split["cuts"], pools)).any()
    return {
        **{key: split[key] for key in ("centres", "reaches", "groups", "nodes", "parent")},
        "space": {"columns": split["columns"], "coordinates": split["coordinates"]},
        "joins": np.zeros((0, 2), np.int32),
        "borders": {"axes": split["axes"], "cuts": split["cuts"]} if straight else None,
        "outside": ARRAY.read(split["outside"], pools).tolist(),
    }


def from_version_1(fitted: _Stored, pools: Pools) -> _Stored:
    """Version 1 reported only clusters that a valley parts, and read files in one way."""
    assigner = fitted["assigner"]
    trees = [_tree(split, pools) for split in assigner["splits"]]
    return fitted | {
        "assigner": assigner | {"boxes": assigner["bumps"], "trees": trees},
        "clusters": [cluster | {"separated": True} for cluster in fitted["clusters"]],
        "leaf_sizes": np.zeros(0, np.int64),
    }
