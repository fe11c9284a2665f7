"""Columns' densities: one alone, or a cluster's against the other rows'."""

from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.patches import Patch

from isc_dask.model.bins import Bins
from isc_dask.model.reading import Reading
from isc_dask.model.text import first_few, format_range
from isc_dask.plots import canvas, scales
from isc_dask.plots.canvas import BLUE, GREY, INK, VERMILION, Model, Target
from isc_dask.search.density.dbscan import neighbours

FEWEST_CELLS, MOST_CELLS = 12, 240
OTHERS, OPACITY = "#909090", 0.6  # the other rows show through the cluster
PEAK = 0.66  # of a strip's height; the rest is for its scale


def _rows_below(bins: Bins, column: int, histogram: np.ndarray, values: np.ndarray) -> np.ndarray:
    """Rows are spread evenly over their bin, as bins differ in width. Open bins are left out."""
    counts = histogram[:-1] * (bins.widths[column] > 0)
    return np.interp(values, bins.edges[column], np.r_[0, counts.cumsum()])


def _even_cells(
    bins: Bins, column: int, histogram: np.ndarray, low: float, high: float
) -> tuple[np.ndarray, np.ndarray]:
    """Edges of equal cells, as fine as the rows can fill, and the rows per unit in each."""
    first, last = scales.bulk(bins, column, histogram)
    wanted = 2 * histogram[:-1].sum() ** (1 / 3) * (high - low) / (last - first)
    edges = np.linspace(low, high, int(np.clip(wanted, FEWEST_CELLS, MOST_CELLS)) + 1)
    return edges, np.diff(_rows_below(bins, column, histogram, edges)) / np.diff(edges)


def _bars(bins: Bins, column: int, histogram: np.ndarray, n_levels: int) -> tuple[np.ndarray, ...]:
    """As `_even_cells`, with a bar for each level and a gap between every two."""
    heights = np.zeros(2 * n_levels - 1)
    heights[::2] = histogram[[bins.code(column, at) for at in range(n_levels)]]
    return np.add.outer(np.arange(n_levels), [-0.4, 0.4]).ravel(), heights


def density(
    ax: Target,
    bins: Bins,
    column: int,
    histogram: np.ndarray,
    *,
    name: str = "",
    windows: Sequence[tuple[float, float]] = (),
    eps: float | None = None,
    min_samples: float | None = None,
    reading: Reading | None = None,
) -> Axes:
    """One column's density, from its `histogram` over `bins`, with `windows` shaded.

    With `eps`, the height is the rows within ε of each value, and `min_samples` is drawn as the
    threshold that it must pass. Otherwise the height is rows per unit of the column.

    A column that `reading` puts on an arcsinh scale is drawn so, and `windows` and the axis are
    in the user's units.
    """
    reading = reading or Reading()
    windows = [tuple(reading.to_search(name, window)) for window in windows]
    ax = canvas.axes(ax, canvas.short_names([name])[0], 2.4)
    low, high = scales.span([scales.bulk(bins, column, histogram), *windows])
    if eps is not None and eps > 0:
        near = neighbours(histogram, bins, column, eps)  # DBSCAN's own counts
        if bins.are_whole(column, histogram):  # no row lies between two whole numbers
            near *= histogram[: len(near)] > 0
        ax.stairs(near[1:-1], bins.edges[column, 1 : len(near)], fill=True, color=GREY)
        ax.set_ylabel("rows within ε")
        if min_samples is not None:
            ax.axhline(min_samples, color=VERMILION, linestyle="--", label="μ")
    else:
        edges, heights = _even_cells(bins, column, histogram, low, high)
        ax.stairs(heights, edges, fill=True, color=GREY)
        ax.set_ylabel("rows per unit")
    for window in windows:
        ax.axvspan(*window, color=BLUE, alpha=0.25, linewidth=0)
        for end in window:  # two windows may touch
            ax.axvline(end, color=BLUE, linewidth=0.6)
    ax.set_xscale("linear")  # an axis that is drawn again must lose the last column's ticks
    if name in reading.cofactors or name in reading.levels:
        ax.set_xticks(*scales.ticks(reading, name, low, high))
    ax.set_xlim(low, high)
    return ax


def _draw_scale(
    ax: Axes, base: float, places: np.ndarray, texts: Sequence[str], slant: dict
) -> None:
    ax.hlines(base, 0, 1, color=INK, linewidth=0.6)
    ax.vlines(places, base - 0.05, base, color=INK, linewidth=0.6)
    for place, text in zip(places, texts, strict=True):
        ax.text(place, base - 0.08, text, va="top", size=8, color=INK, **{"ha": "center", **slant})


def cluster(model: Model, label: int = 0, *, ax: Target = None, max_columns: int = 8) -> Axes:
    """Cluster `label` against all other rows, in its own columns, the most telling first.

    Each strip has its column's scale and, on the right, the cluster's range. Both shapes are
    drawn to the same height, so that a small cluster shows.
    """
    fitted = canvas.fitted_of(model)
    canvas.check_limit(max_columns)
    if not fitted.clusters:
        return canvas.nothing(ax)
    canvas.check_label(fitted, label)
    one, bins = fitted.clusters[label], fitted.bins
    shown = one.telling[:max_columns]
    title = canvas.cluster_title(fitted, label) + canvas.part_of(columns=(len(shown), one.level))
    ax = canvas.axes(ax, title, 0.75 + 0.68 * len(shown))
    names, labels = canvas.short_names(fitted.columns), []
    for row, name in enumerate(shown):
        at = one.columns.index(name)
        column, members = one.dimensions[at], fitted.profiles[label][at]
        sampled = fitted.summary.histograms[:, column].sum(axis=0)
        levels = fitted.reading.levels.get(name)
        ends = (-0.5, len(levels) - 0.5) if levels else one.bounds[name]
        first, last = fitted.reading.to_search(name, ends)
        low, high = scales.span([scales.bulk(bins, column, sampled), (first, last)])
        for counts, colour in (((sampled - members).clip(min=0), OTHERS), (members, BLUE)):
            edges, heights = _even_cells(bins, column, counts, low, high)
            if levels:
                edges, heights = _bars(bins, column, counts, len(levels))
            heights = PEAK * heights / (heights.max() or 1) - row
            places = (edges - low) / (high - low)
            ax.stairs(heights, places, baseline=-row, fill=True, color=colour, alpha=OPACITY)
        ticks, texts = scales.ticks(fitted.reading, name, low, high)
        _draw_scale(
            ax, -row, (ticks - low) / (high - low), texts, scales.slant(fitted.reading, name)
        )
        usual = (
            first_few(canvas.short_names(one.usual_levels[name]), 1)
            if levels
            else format_range(*ends)
        )
        ax.text(1.02, PEAK / 2 - row, usual, va="center", size=9)
        labels.append(names[column])
    ax.set(xlim=(0, 1), ylim=(PEAK - len(shown), PEAK + 0.05), xticks=[])
    ax.set_yticks(PEAK / 2 - np.arange(len(shown)), labels)
    ax.tick_params(left=False)
    ax.spines[:].set_visible(False)
    ax.legend(
        [Patch(color=colour, alpha=OPACITY) for colour in (BLUE, OTHERS)],
        ["this cluster", "all other rows"],
        loc="upper center",
        bbox_to_anchor=(0.5, 0),
        borderaxespad=0,
        ncols=2,
        frameon=False,
        fontsize=9,
    )
    return ax
