"""A cluster's bounds as a filter for pandas or SQL.

Bounds are inclusive, and a missing value passes its range.
"""

import math
import unicodedata

from isc_dask.model.text import Bounds

_PANDAS_CONSTANTS = ("inf", "Inf")  # these win over a column, even in backticks


def pandas_query(bounds: Bounds) -> str:
    """An expression for `DataFrame.query`. A name that pandas cannot quote is a ValueError."""
    tests = []
    for name, (low, high) in bounds.items():
        column = _backticked(name)
        tests.append(f"({column}.between({float(low)!r}, {float(high)!r}) or {column}.isna())")
    return " and ".join(tests)


def _backticked(name: str) -> str:
    # Python folds a bare identifier, such as µm, to another spelling before pandas looks it up.
    folded = name.isidentifier() and not unicodedata.is_normalized("NFKC", name)
    if folded or not name.isprintable() or name in _PANDAS_CONSTANTS:
        raise ValueError(
            f"A pandas query cannot name the column {name!r}. Use the cluster's sql() or bounds."
        )
    return "`" + name.replace("`", "``") + "`"


def sql(bounds: Bounds) -> str:
    """A condition for a WHERE clause, with names in standard double quotes."""
    tests = []
    for name, (low, high) in bounds.items():
        column = '"' + name.replace('"', '""') + '"'
        # The cast admits a column of booleans, which was fitted as 0 and 1.
        within = f"CAST({column} AS DOUBLE PRECISION) BETWEEN {_double(low)} AND {_double(high)}"
        tests.append(f"({within} OR {column} IS NULL)")
    return " AND ".join(tests)


def _double(value: float) -> str:
    """Without an exponent, SQL reads a decimal, which need not round back to the same float."""
    text = repr(float(value))
    if not math.isfinite(value):
        return f"CAST('{text}' AS DOUBLE PRECISION)"
    return text if "e" in text else f"{text}e0"
