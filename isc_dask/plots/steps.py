"""How the search went: the ranking of the columns, and the levels."""

from itertools import pairwise

import numpy as np
from matplotlib.axes import Axes
from matplotlib.patches import Patch
from matplotlib.ticker import LogLocator, NullFormatter

from isc_dask.model.levels import DenseRegion
from isc_dask.plots import canvas
from isc_dask.plots.canvas import BLUE, GREY, INK, Model, Target

NAMES_PER_LEVEL = 24  # lines of text that fit the plot's height
NAME_CHARACTERS = 100  # that fit its width
MOST_NAMED_REGIONS = 12  # in a fuller level, a name could belong to any of several dots


def ranking(model: Model, *, ax: Target = None, max_columns: int = 20) -> Axes:
    """The most preferred columns, as bars. Those that a cluster uses are blue."""
    fitted = canvas.fitted_of(model)
    canvas.check_limit(max_columns)
    shown = fitted.preferences[:max_columns]
    title = "Columns by rank" + canvas.part_of(columns=(len(shown), len(fitted.columns)))
    ax = canvas.axes(ax, title, 1.2 + canvas.ROW_HEIGHT * max(len(shown), 3))
    if all(a.significance >= b.significance for a, b in pairwise(fitted.preferences)):
        values = [preference.significance for preference in shown]
        ax.set_xlabel("clearest bump or valley in the column alone (z score)")
    else:  # the user gave every ε
        values = [preference.n_preferring for preference in shown]
        ax.set_xlabel("rows with at least μ rows within ε")
    used = {column for cluster in fitted.clusters for column in cluster.dimensions}
    colours = [BLUE if preference.dimension in used else GREY for preference in shown]
    bars = ax.barh(range(len(shown)), values, color=colours)
    ax.bar_label(bars, [f"{v:,.{int(v < 100)}f}" for v in values], padding=3, size=8)
    names = canvas.short_names(fitted.columns)
    ax.set_yticks(range(len(shown)), [names[preference.dimension] for preference in shown])
    ax.set(ylim=(len(shown) - 0.4, -0.6), xlim=(0, 1.4 * max(*values, 1)))
    handles = [Patch(color=BLUE), Patch(color=GREY)]
    ax.legend(
        handles, ["used by a cluster", "not used"], loc="lower right", frameon=False, fontsize=9
    )
    return ax


def _extends(region: DenseRegion, earlier: DenseRegion) -> bool:
    return earlier.dimensions == region.dimensions[:-1] and all(
        low <= sum(region.bounds[name]) / 2 <= high for name, (low, high) in earlier.bounds.items()
    )


def levels(model: Model, *, ax: Target = None, max_levels: int = 8) -> Axes:
    """The rows in each level's dense regions. A line joins a region to the one that it extends.

    Where there is room, a region is named by the column that it added.
    """
    fitted = canvas.fitted_of(model)
    canvas.check_limit(max_levels)
    shown = fitted.levels[:max_levels]
    if not shown:
        return canvas.nothing(ax, "No dense regions were found.")
    cut = canvas.part_of(levels=(len(shown), len(fitted.levels)))
    ax = canvas.axes(ax, f"Dense regions as columns are added{cut}", 4.2)
    sizes = [max(region.size, 1) for level in shown for region in level.clusters]
    bottom, top = min(sizes) / 1.5, max(sizes) * 1.5
    names = canvas.short_names(fitted.columns)
    earlier: tuple[DenseRegion, ...] = ()
    for level in shown:
        at, last_named = level.level, np.inf
        for region in sorted(level.clusters, key=lambda region: -region.size):
            size, name = max(region.size, 1), names[region.dimensions[-1]]
            if parent := next((one for one in earlier if _extends(region, one)), None):
                ax.plot([at - 1, at], [max(parent.size, 1), size], color=GREY, linewidth=1)
            has_room = last_named / size > (top / bottom) ** (1 / NAMES_PER_LEVEL)
            fits = len(name) * len(shown) < NAME_CHARACTERS
            if has_room and fits and len(level.clusters) <= MOST_NAMED_REGIONS:
                ax.annotate(name, (at, size), (5, 2), textcoords="offset points", size=8, color=INK)
                last_named = size
        heights = [max(region.size, 1) for region in level.clusters]
        ax.plot([at] * len(heights), heights, "o", color=BLUE, markersize=5, alpha=0.8, zorder=3)
        earlier = level.clusters
    ticks = [
        f"level {level.level}\n{len(level.clusters):,} found\n"
        f"quality {level.quality:.2f}\njitter {level.jitter:.2f}"
        for level in shown
    ]
    ax.set_xticks([level.level for level in shown], ticks, size=8)
    ax.set(yscale="log", ylim=(bottom, top), ylabel="rows in the region")
    ax.set_xlim(shown[0].level - 0.3, shown[-1].level + 0.8)
    ax.yaxis.set_major_locator(LogLocator(subs=(1, 2, 5)))
    ax.yaxis.set_major_formatter("{x:,.0f}")
    ax.yaxis.set_minor_formatter(NullFormatter())
    return ax
