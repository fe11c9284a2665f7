"""How a table was read, so that later tables are read the same way."""

from dataclasses import dataclass
from typing import Any

import numpy as np


@dataclass(frozen=True)
class Reading:
    """The default changes no value."""

    def record(self) -> dict[str, Any]:
        """Strict JSON, as the model store holds it."""
        return {}

    @classmethod
    def from_record(cls, record: dict[str, Any]) -> "Reading":
        return cls()

    def to_units(self, column: str, values: Any) -> np.ndarray:
        """Values on the scale of the search, in the user's units."""
        return np.asarray(values)

    def to_search(self, column: str, values: Any) -> np.ndarray:
        """Undo `to_units`."""
        return np.asarray(values)
