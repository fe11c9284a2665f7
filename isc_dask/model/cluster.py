"""A cluster as users see it."""

from dataclasses import dataclass

from isc_dask.model import rules
from isc_dask.model.text import SHOWN_COLUMNS, format_bounds


@dataclass(frozen=True)
class SubspaceCluster:
    """A set of rows, and the columns in which they are dense.

    Attributes
    ----------
    id : int
        The cluster's label after `fit`. It stays the same through `partial_fit`.
    dimensions : tuple of int
        Sorted column indices.
    columns : tuple of str
        Their names.
    bounds : dict
        For each column, most telling first, the range that holds 99% of the members.
    size : int
        All members, those of nested clusters included.
    n_labelled : int
        The rows that carry this cluster's label.
    parents : tuple of int
        Ids of the smallest clusters that contain this one.
    strength : float
        From 0 to 1: how far the density falls between the cluster and what is next to it.
    separated : bool
        Whether a valley parts it from its neighbours. If not, it overlaps them: the division is
        useful, but its border could as well lie a little to either side.
    rule_precision, rule_recall : float
        Of the sampled rows within `bounds`, the share that are members; and of the sampled
        members, the share within `bounds`.
    """

    id: int
    dimensions: tuple[int, ...]
    columns: tuple[str, ...]
    bounds: dict[str, tuple[float, float]]
    size: int
    n_labelled: int
    parents: tuple[int, ...]
    strength: float
    separated: bool
    rule_precision: float
    rule_recall: float

    @property
    def level(self) -> int:
        return len(self.dimensions)

    def query(self) -> str:
        """`bounds` for `DataFrame.query`; `rule_precision` and `rule_recall` judge the match."""
        return rules.pandas_query(self.bounds)

    def sql(self) -> str:
        """`bounds` for a WHERE clause. As in `query`, a missing value passes its range."""
        return rules.sql(self.bounds)

    def __repr__(self) -> str:
        kind = "" if self.separated else ", overlapping"
        return f"{self.size:,} rows{kind}: {format_bounds(self.bounds, 2 * SHOWN_COLUMNS)}"
