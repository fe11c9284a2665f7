"""A cluster as users see it."""

from dataclasses import dataclass, field

from isc_dask.model import filters
from isc_dask.model.categories import quoted
from isc_dask.model.rules import Rule
from isc_dask.model.text import SHOWN_COLUMNS, first_few, format_bounds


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
        For each column of numbers, most telling first, the range that holds 99% of the members.
    usual_levels : dict
        For each category, most telling first, the levels that hold 90% of the members.
    size : int
        All members, those of nested clusters included.
    n_labelled : int
        The rows that carry this cluster's label.
    parents : tuple of int
        Ids of the smallest clusters that contain this one.
    strength : float
        From 0 to 1: how far the density falls between the cluster and what is next to it.
    stability : float or None
        From 0 to 1: how surely it comes back when the rows change a little. None in a model
        that 0.2.0 saved.
    separated : bool
        Whether a valley parts it from its neighbours. If not, it overlaps them: the division is
        useful, but its border could as well lie a little to either side.
    rule : Rule
        Up to six conditions that best tell its members from the other rows, most telling first.
    rule_precision, rule_recall : float
        Of the sampled rows that the rule selects, the share that are members; and of the sampled
        members, the share that it selects.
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
    stability: float | None
    rule_precision: float
    rule_recall: float
    rule: Rule = field(default_factory=Rule)
    usual_levels: dict[str, tuple[str, ...]] = field(default_factory=dict)

    def __post_init__(self) -> None:
        if not self.rule.conditions:
            object.__setattr__(self, "rule", Rule.of_bounds(self.bounds))

    @property
    def level(self) -> int:
        return len(self.dimensions)

    @property
    def telling(self) -> list[str]:
        """Its columns, most telling first. Between numbers and categories, the rule decides."""
        ruling = [name for name in self.rule.columns if self.usual_levels and name in self.columns]
        return list(dict.fromkeys([*ruling, *self.bounds, *self.usual_levels]))

    def query(self, *, site: str | None = None, frame: str | None = None) -> str:
        """The rule for `DataFrame.query`.

        Parameters
        ----------
        site : str, optional
            Whose rows it is for. A model with aligned sites needs to know.
        frame : str, optional
            The name of the variable that holds the frame. It is needed only to reach a column
            that pandas cannot quote, such as `m²` in pandas 2.
        """
        return filters.pandas_query(self.rule.at(site), frame)

    def sql(self, *, site: str | None = None) -> str:
        """The rule for a WHERE clause. `site` is as in `query`."""
        return filters.sql(self.rule.at(site))

    @property
    def extent(self) -> str:
        """Its rows in words, and whether it overlaps its neighbours."""
        return f"{self.size:,} rows{'' if self.separated else ', overlapping'}"

    def __repr__(self) -> str:
        parts = [f"{name} in {quoted(own)}" for name, own in self.usual_levels.items()]
        parts = [first_few(parts, SHOWN_COLUMNS), format_bounds(self.bounds, 2 * SHOWN_COLUMNS)]
        return f"{self.extent}: {', '.join(filter(None, parts))}"
