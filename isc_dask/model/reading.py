"""How a table was read, so that later tables are read the same way."""

import math
from collections.abc import Collection, Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass, field, fields, replace
from typing import Any

import numpy as np

from isc_dask.model.categories import Level
from isc_dask.model.text import Bounds


@dataclass(frozen=True)
class Reading:
    """The choices that decide a table's values. The defaults are those of a 0.2.0 model.

    `missing` has the texts and numbers that were given as missing. For FCS files, `compensate`
    applies the spillover matrix, `markers` names columns by $PnS, and `linear_floats` passes
    over $PnE where values are floats. `layer` or `obsm` is the matrix of an AnnData.

    A column in `cofactors` is searched as `arcsinh(value / cofactor)`. `detectors` has the
    $PnN of each column that goes by another name. `levels` has those of each category.
    """

    missing: tuple[str, ...] = ()
    compensate: bool = False
    markers: bool = False
    linear_floats: bool = False
    layer: str | None = None
    obsm: str | None = None
    cofactors: dict[str, float] = field(default_factory=dict)
    detectors: dict[str, str] = field(default_factory=dict)
    levels: dict[str, tuple[Level, ...]] = field(default_factory=dict)

    def record(self) -> dict[str, Any]:
        """Strict JSON, as the model store holds it."""
        levels = {name: list(map(list, own)) for name, own in self.levels.items()}
        return {**asdict(self), "missing": list(self.missing), "levels": levels}

    @classmethod
    def from_record(cls, record: dict[str, Any]) -> "Reading":
        known = cls(**{one.name: record[one.name] for one in fields(cls) if one.name in record})
        levels = {name: tuple(map(tuple, own)) for name, own in known.levels.items()}
        return replace(known, missing=tuple(known.missing), levels=levels)

    def to_units(self, column: str, values: Any) -> np.ndarray:
        """Values on the scale of the search, in the user's units."""
        if column not in self.cofactors:
            return np.asarray(values)
        with np.errstate(over="ignore"):
            return np.sinh(np.asarray(values, np.float64)) * self.cofactors[column]

    def to_search(self, column: str, values: Any) -> np.ndarray:
        """Undo `to_units`."""
        if column not in self.cofactors:
            return np.asarray(values)
        return np.arcsinh(np.asarray(values, np.float64) / self.cofactors[column])

    def bounds_in_units(self, bounds: Bounds) -> dict[str, tuple[float, float]]:
        """A category has no range, and is left out."""
        bounds = {name: ends for name, ends in bounds.items() if name not in self.levels}
        moved = {
            name: self.to_units(name, bounds[name]) for name in bounds if name in self.cofactors
        }
        return {**bounds, **{name: (float(a), float(b)) for name, (a, b) in moved.items()}}

    def are_categories(self, columns: Sequence[str]) -> np.ndarray:
        return np.array([name in self.levels for name in columns], bool)

    def columns_called(self, name: str, columns: Collection[str]) -> list[str]:
        """What a name in an option means: a detector stands for every marker that it measured."""
        markers = [column for column, detector in self.detectors.items() if detector == name]
        return [column for column in (name, *markers) if column in columns] or [name]

    @property
    def placeholders(self) -> list[float]:
        """The numbers among `missing`, so that -200 also covers -200.0."""
        numbers = []
        for text in self.missing:
            with suppress(ValueError):
                numbers.append(float(text.replace(",", ".").replace("\u2212", "-")))
        return [number for number in numbers if not math.isnan(number)]

    @property
    def choices(self) -> "Reading":
        """What must be known before a file is opened."""
        return replace(self, missing=(), cofactors={}, detectors={}, levels={})


def usual_reading() -> Reading:
    """How files are read when no model and no option says otherwise."""
    return Reading(compensate=True, markers=True, linear_floats=True)
