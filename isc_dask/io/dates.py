"""Dates as the numbers that may be their month, since only all rows show which one is."""

import re
from collections.abc import Sequence
from typing import Any

import numpy as np

MONTHS = ("Jan", "Feb", "Mar", "Apr", "May", "Jun", "Jul", "Aug", "Sep", "Oct", "Nov", "Dec")
FIELD = 32  # a key is a date's first field times this, plus its second; a year counts as 0
LENGTH = 10  # characters hold any date
_FIELDS = re.compile(r"\s*(\d{1,4})([-/.])(\d{1,2})\2")


def _key(text: str) -> float:
    if not (fields := _FIELDS.match(text)) or int(fields[3]) >= FIELD:
        return np.nan
    first = int(fields[1])
    return first * (first < FIELD) * FIELD + int(fields[3])


def keys_of(texts: Sequence[str], places: np.ndarray) -> np.ndarray:
    """The keys of the cells `texts[places]`, in which -1 is missing."""
    return np.array([*map(_key, texts), np.nan], np.float32)[places]


def frame_of_keys(frame: Any) -> Any:
    """A pandas frame of dates, typed or written out, as keys."""
    import pandas as pd

    keys = {}
    for name, column in frame.items():
        if column.dtype.kind == "M" or isinstance(column.dtype, pd.PeriodDtype):
            keys[name] = column.dt.month.to_numpy(np.float32, na_value=np.nan)
        else:
            places, distinct = column.astype("string").str.slice(0, LENGTH).factorize()
            keys[name] = keys_of(list(distinct), places)
    return pd.DataFrame(keys, frame.index)


def by_month(counts: np.ndarray) -> np.ndarray:
    """From (groups, keys) to (groups, months). The month is second unless the rows rule it out."""
    counts, n = counts.reshape(-1, FIELD, FIELD), len(MONTHS)
    first, second = counts.sum(axis=2), counts.sum(axis=1)
    n_first, n_second = (np.count_nonzero(one.any(axis=0)) for one in (first, second))
    possible = not first[:, 0].any() and not first[:, n + 1 :].any()
    # 1/1/2024, 2/1/2024 and so on up to 12 are months too.
    is_first = possible and (second[:, n + 1 :].any() or (n_second == 1 and n_first == n))
    return (first if is_first else second)[:, 1 : n + 1]
