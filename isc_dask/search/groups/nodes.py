"""Clusters before they are reported."""

from dataclasses import dataclass

from isc_dask.model.assigner import Split


@dataclass(frozen=True)
class Node:
    """A cluster before it is reported: its columns, most telling first, and its parent nodes."""

    columns: tuple[int, ...]
    strength: float
    size: float
    parents: tuple[int, ...] = ()
    reported: bool = True


@dataclass(frozen=True)
class Grouping:
    """A split, and nodes for its groups followed by nodes for the gates above them."""

    split: Split
    nodes: list[Node]
    specks: tuple[int, ...]
