"""Bring the data of a version 1 store into the schema of version 2."""

from typing import Any

import numpy as np
from scipy.special import ndtr

from isc_dask.io.store.records import ARRAY, Pools
from isc_dask.model.bins import Bins
from isc_dask.model.summary import KIND_BITS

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


def _cells(old: dict[str, np.ndarray], keys: np.ndarray, bins: Bins, scale: float) -> _Stored:
    """Bells had coordinates of their own, of which only the order within a label counts."""
    columns, labels, sizes, means = (old[key] for key in ("columns", "labels", "sizes", "means"))
    spreads = np.sqrt(old["covariances"].diagonal(axis1=1, axis2=2).clip(min=1e-9))
    ranges = np.empty((2, *means.shape))
    for label in np.unique(labels):
        own, counts = labels == label, old["histograms"][label, columns]
        ends = means[own] + np.array([-1, 1])[:, None, None] * spreads[own]
        shares = ndtr((ends[:, :, None] - means[own]) / spreads[own]).transpose(3, 0, 1, 2)
        for at, ranks in enumerate(shares @ (sizes[own] / sizes[own].sum())):
            values = bins.values_at(columns[[at]], counts[[at]], ranks.ravel().tolist())
            ranges[:, own, at] = values.reshape(2, -1)
    variances, axes = np.linalg.eigh(np.tensordot(sizes, old["covariances"], 1))
    loadings = (axes * np.sqrt(variances.clip(min=0))).T / np.sqrt(sizes @ spreads**2)
    order = columns.argsort()
    return {
        "view": columns[order],
        "columns": columns[order],
        "keys": keys[labels],
        "sizes": sizes * scale,
        "ranges": ranges[..., order],
        "loadings": loadings[:, order].astype(np.float32),
    }


def _summary(fitted: _Stored, pools: Pools) -> _Stored:
    """Each label becomes a stratum, and each bell a cell."""
    old = {key: ARRAY.read(stored, pools) for key, stored in fitted["summary"].items()}
    bins = Bins(**{key: ARRAY.read(one, pools) for key, one in fitted["assigner"]["bins"].items()})
    keys = np.array([cluster["id"] + 1 for cluster in fitted["clusters"]] + [0]) << KIND_BITS
    sampled = old["histograms"][:, 0].sum(axis=1)
    held = keys.argsort()[sampled[keys.argsort()] > 0]
    strata = {"keys": keys[held], "counts": old["histograms"][held], "totals": fitted["histograms"]}
    scale = fitted["n_rows"] / max(sampled.sum(), 1)
    cells = [_cells(old, keys, bins, scale)] if len(old["labels"]) else []
    return {"histograms": old["histograms"], "strata": strata, "cells": cells}


def from_version_1(model: _Stored, pools: Pools) -> _Stored:
    """Version 1 reported only clusters that a valley parts, and read files in one way."""
    fitted = model["fitted"]
    assigner = fitted["assigner"]
    trees = [_tree(split, pools) for split in assigner["splits"]]
    return fitted | {
        "assigner": assigner | {"boxes": assigner["bumps"], "trees": trees},
        "clusters": [
            cluster | {"separated": True, "stability": None} for cluster in fitted["clusters"]
        ],
        "summary": _summary(fitted, pools),
        "leaf_sizes": np.zeros(0, np.int64),
        "reading": {"missing": model.get("missing", [])},
    }
