"""The stretch of a column that a plot shows, and the numbers along it."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.ticker import MaxNLocator

from isc_dask.model.bins import Bins
from isc_dask.model.categories import titles
from isc_dask.model.reading import Reading
from isc_dask.plots import canvas

TAIL = 0.005  # of the rows at each end may be off the plot, so that outliers do not squash it
MOST_LEVELS, LETTERS = 20, 56  # that are named along one axis, and in how many letters
MOST_LINEAR_SPAN = 2  # of an arcsinh scale; on a longer one, even steps crowd at its ends


def bulk(bins: Bins, column: int, histogram: np.ndarray) -> tuple[float, float]:
    closed = histogram * np.append(bins.widths[column] > 0, False)
    first, last = bins.quantiles(closed, [TAIL, 1 - TAIL]) if closed.any() else (0, -2)
    return bins.edges[column, first], bins.edges[column, last + 1]


def span(ranges: Sequence[tuple[float, float]]) -> tuple[float, float]:
    low, high = float(np.min(ranges)), float(np.max(ranges))
    margin = (high - low) / 50
    return low - margin, high + margin


def slant(reading: Reading, name: str) -> dict[str, Any]:
    """How to set the texts along a horizontal axis, so that many levels do not collide."""
    crowded = len(reading.levels.get(name, ())) > LETTERS // 8
    return {"rotation": 30, "ha": "right", "rotation_mode": "anchor"} if crowded else {}


def _cut(text: str, room: int) -> str:
    return text if len(text) <= room else text[: room - 1] + "…"


def ticks(reading: Reading, name: str, low: float, high: float) -> tuple[np.ndarray, list[str]]:
    """Places on the scale of the search, and round values in the user's units to write there."""
    if levels := reading.levels.get(name):
        places = np.flatnonzero((np.arange(len(levels)) > low) & (np.arange(len(levels)) < high))
        places, named = places[:MOST_LEVELS], titles(levels)
        room = max(LETTERS // len(levels), 8)
        return places, canvas.short_names([_cut(named[at], room) for at in places])
    first, last = reading.to_units(name, [low, high])
    values = np.asarray(
        MaxNLocator(5 if max(-first, last) < 1e4 else 3, steps=[1, 2, 5, 10]).tick_values(
            first, last
        )
    )
    if name in reading.cofactors and high - low > MOST_LINEAR_SPAN:
        # Powers of ten, from the first that stands clear of zero.
        least = np.ceil(np.log10(reading.cofactors[name]))
        powers = 10 ** np.arange(least, np.log10(max(-first, last)) + 1)
        decades = np.r_[-powers[::-1], 0, powers]
        if np.count_nonzero((decades >= first) & (decades <= last)) > 1:
            values = decades
    values = values[(values >= first) & (values <= last)]
    digits = max(int(np.log10(max(abs(first), abs(last)) / (last - first))) + 3, 6)
    return reading.to_search(name, values), [f"{tick:.{digits}g}" for tick in values]
