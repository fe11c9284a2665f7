"""Describe clusters in the user's units, from the sampled rows that they hold."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from isc_dask.kernels.rules import count_members
from isc_dask.labelling.labeller import Labeller
from isc_dask.model.assigner import Assigner
from isc_dask.model.bins import Bins
from isc_dask.model.region import Window
from isc_dask.summaries.rows import Rows
from isc_dask.summaries.sample import Sample

BOUNDED = 0.99  # of a cluster's members lie within its bounds in any one column


@dataclass(frozen=True)
class Labelled:
    """A sample with its labels, its owners as (slots, rows) and its members as (clusters, rows)."""

    sample: Sample
    labels: np.ndarray
    owners: np.ndarray
    members: np.ndarray


def label(sample: Sample, assigner: Assigner) -> Labelled:
    labeller = Labeller(assigner)
    owners, labels = labeller.owners(sample.codes)[0], np.empty(len(sample.codes), np.int32)
    owners[:, labeller.wild_codes(sample.columns)] = -1
    labeller.tally(owners, labels, np.zeros((2, len(assigner.within)), np.int64))
    return Labelled(sample, labels, owners, np.ascontiguousarray(labeller.members(owners).T))


def reorder(shard: Labelled, order: np.ndarray) -> Labelled:
    """With cluster `order[i]` as cluster i, which spares sending the assigner again."""
    names = np.append(order.argsort(), -1).astype(np.int32)
    return Labelled(shard.sample, names[shard.labels], names[shard.owners], shard.members[order])


def count_profiles(shard: Labelled, subspaces: Sequence[Sequence[int]]) -> tuple[np.ndarray, ...]:
    """Each cluster's histograms in its own columns."""
    profiles, sample = [], shard.sample
    for members, columns in zip(shard.members, subspaces, strict=True):
        profiles.append(np.zeros((len(columns), sample.missing + 1), np.int64))
        count_members(sample.codes, np.flatnonzero(members), np.array(columns, int), profiles[-1])
    return tuple(profiles)


def bounding_box(
    columns: Sequence[int], profile: np.ndarray, windows: Sequence[Window], bins: Bins
) -> np.ndarray:
    """The central BOUNDED of the members, except where the user's choices fixed a window."""
    ends = bins.quantiles(profile, [(1 - BOUNDED) / 2, (1 + BOUNDED) / 2])
    box = np.column_stack([columns, ends]).astype(np.int64)
    for at, window in enumerate(windows):
        if window.fixed or not profile[at, :-1].any():
            box[at] = window[:3]
    return box


def ranges(box: np.ndarray, bins: Bins, names: Sequence[str]) -> dict[str, tuple[float, float]]:
    """A box on the scale of the search. Edges lie between values, so none is on a bound."""
    columns, low, high = box.T
    ends = zip(
        bins.edges[columns, low].tolist(), bins.edges[columns, high + 1].tolist(), strict=True
    )
    return dict(zip(map(names.__getitem__, columns.tolist()), ends, strict=True))


@dataclass(frozen=True)
class Description:
    """A cluster's box, and its profile in the box's columns."""

    box: np.ndarray
    profile: np.ndarray


def describe(
    labelled: Rows,
    subspaces: Sequence[Sequence[int]],
    windows: Sequence[Sequence[Window]],
    bins: Bins,
) -> list[Description]:
    if not subspaces:
        return []
    profiles = labelled.ask(count_profiles, subspaces)
    return [
        Description(bounding_box(columns, profile, own, bins), profile)
        for columns, profile, own in zip(subspaces, profiles, windows, strict=True)
    ]
