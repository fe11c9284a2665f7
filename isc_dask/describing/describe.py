"""Describe clusters in the user's units, from the sampled rows that they hold."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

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
    labeller.tally(owners, labels, np.zeros((2, len(assigner.within)), np.int64))
    return Labelled(sample, labels, owners, np.ascontiguousarray(labeller.members(owners).T))


def count_profiles(shard: Labelled, subspaces: Sequence[Sequence[int]]) -> tuple[np.ndarray, ...]:
    """Each cluster's histograms in its own columns."""
    profiles = []
    for members, columns in zip(shard.members, subspaces, strict=True):
        rows, n_codes = np.flatnonzero(members), shard.sample.missing + 1
        own = (shard.sample.columns[column].take(rows) for column in columns)
        profiles.append(np.array([np.bincount(codes, minlength=n_codes) for codes in own]))
    return tuple(profiles)


def count_matches(shard: Labelled, boxes: Sequence[np.ndarray]) -> np.ndarray:
    """Per cluster: rows in its box, members in its box, and members. Missing values fit."""
    counts, sample = np.zeros((len(boxes), 3), np.int64), shard.sample
    for at, box in enumerate(boxes):
        codes = sample.columns[box[:, 0]]
        low, high = box[:, 1:].astype(codes.dtype).T[:, :, None]
        inside = (((codes >= low) & (codes <= high)) | (codes == sample.missing)).all(axis=0)
        members = shard.members[at]
        counts[at] = [np.count_nonzero(rows) for rows in (inside, inside & members, members)]
    return counts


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
    """A box in the user's units. Edges lie between values, so no value is on a bound."""
    columns, low, high = box.T
    ends = zip(
        bins.edges[columns, low].tolist(), bins.edges[columns, high + 1].tolist(), strict=True
    )
    return dict(zip(map(names.__getitem__, columns.tolist()), ends, strict=True))


@dataclass(frozen=True)
class Description:
    """A cluster's box, its profile in the box's columns, and how well the box matches it."""

    box: np.ndarray
    profile: np.ndarray
    precision: float
    recall: float


def describe(
    labelled: Rows,
    subspaces: Sequence[Sequence[int]],
    windows: Sequence[Sequence[Window]],
    bins: Bins,
) -> list[Description]:
    if not subspaces:
        return []
    profiles = labelled.ask(count_profiles, subspaces)
    boxes = [bounding_box(*own, bins) for own in zip(subspaces, profiles, windows, strict=True)]
    matches = labelled.ask(count_matches, boxes).tolist()
    return [
        Description(box, profile, both / max(inside, 1), both / max(members, 1))
        for box, profile, (inside, both, members) in zip(boxes, profiles, matches, strict=True)
    ]
