"""Two columns by label, as dots that are drawn from counts."""

from collections.abc import Iterator
from itertools import product
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.patches import Rectangle
from matplotlib.patheffects import withStroke

from isc_dask.analysis.rows import count_scatter
from isc_dask.describing.scatter import best_pair, commonest_columns
from isc_dask.model.fitted import Fitted
from isc_dask.model.scatter import Scatter, steps
from isc_dask.model.text import first_few
from isc_dask.parameters import column_index
from isc_dask.plots import canvas, scales
from isc_dask.plots.canvas import BLUE, GREY, VERMILION, Model, Target

MOST_DOTS, MOST_HIGHLIGHTED = 6000, 2000
FEW_DOTS = 100  # a cluster with fewer gets larger ones
SIZE = 5.5  # inches
# Okabe and Ito's, less yellow. They repeat, so each label is also written on its dots.
COLOURS = (BLUE, "#E69F00", "#009E73", "#CC79A7", "#56B4E9", VERMILION, "#000000")


def stored_scatter(fitted: Fitted, columns: list[int], cluster: int | None) -> Scatter | None:
    """The cluster's own if it has one, since labels may not show all of its members."""
    own = [one for one in fitted.scatters if {one.x, one.y} == set(columns)]
    return next((one for only in (cluster, None) for one in own if one.only == only), None)


def default_pair(fitted: Fitted, cluster: int | None) -> list[int]:
    commonest = commonest_columns(fitted.clusters)
    if cluster is None and len(commonest) > 1:
        return [fitted.columns.index(name) for name in commonest[:2]]
    return best_pair(fitted.clusters[cluster or 0], fitted.columns, commonest)


def _dots(
    fitted: Fitted, counts: Scatter, cells: np.ndarray, rate: float, rng: np.random.Generator
) -> Iterator[tuple[int, np.ndarray]]:
    """Each column's values for one label's cells. Within a cell they follow its histograms."""
    n_dots = np.diff(np.floor(np.r_[0, cells[:, 4].cumsum()] * rate + rng.random())).astype(int)
    label, bins, cells = cells[0, 0], fitted.bins, cells.repeat(n_dots, axis=0)
    for at, column in enumerate((counts.x, counts.y), 1):
        weights = (fitted.histograms[column, :-1] + 1e-3) / fitted.n_rows
        if counts.only is None:
            weights = weights + fitted.summary.histograms[label, column, :-1]
        running = np.r_[0, weights.cumsum()]
        by_code = steps(bins.n_bins[column], bins.missing + 1)[:-1]
        ends = running[by_code.searchsorted([cells[:, at], cells[:, at] + cells[:, 3]])]
        yield column, np.interp(rng.uniform(*ends), running, bins.edges[column])


def _draw_rule(ax: Axes, fitted: Fitted, cluster: int, columns: list[int]) -> None:
    by_name = {one.column: one for one in fitted.clusters[cluster].rule.conditions}
    sides = []
    for column, (first, last) in zip(columns, (ax.get_xlim(), ax.get_ylim()), strict=True):
        ends = np.array([[-np.inf, np.inf]])
        if (one := by_name.get(name := fitted.columns[column])) and one.levels:
            ends = np.add.outer(one.places(fitted.reading.levels[name]), [-0.5, 0.5])
        elif one:
            # A whole number's dots are spread half a unit to either side of it.
            spread = 0.5 * (one.closed and all(end.is_integer() for _, end in one.comparisons))
            ends = fitted.reading.to_search(name, [[one.low - spread, one.high + spread]])
        sides.append(ends.clip(2 * first - last, 2 * last - first))
    for (left, right), (bottom, top) in product(*sides):
        box = Rectangle((left, bottom), right - left, top - bottom, fill=False, zorder=4)
        box.set(edgecolor=VERMILION, linewidth=1.5)
        ax.add_patch(box)


def _frame(ax: Axes, fitted: Fitted, columns: list[int], cluster: int | None) -> None:
    names = canvas.short_names(fitted.columns)
    for axis, column in zip("xy", columns, strict=True):
        name, ranges = (
            fitted.columns[column],
            [scales.bulk(fitted.bins, column, fitted.histograms[column])],
        )
        if cluster is not None and name in (bounds := fitted.clusters[cluster].bounds):
            ranges.append(tuple(fitted.reading.to_search(name, bounds[name])))
        low, high = scales.span(ranges)
        slant = scales.slant(fitted.reading, name) if axis == "x" else {}
        getattr(ax, f"set_{axis}ticks")(*scales.ticks(fitted.reading, name, low, high), **slant)
        ax.set(**{f"{axis}lim": (low, high), f"{axis}label": names[column]})


def _counts(
    fitted: Fitted, columns: list[int], cluster: int | None, X: Any, site: str | None
) -> Scatter:
    if X is not None:
        return count_scatter(fitted, X, columns[0], columns[1], site)
    if counts := stored_scatter(fitted, columns, cluster):
        return counts
    kept = [
        f"{fitted.columns[s.x]!r} with {fitted.columns[s.y]!r}"
        for s in fitted.scatters
        if s.only is None
    ]
    raise ValueError(
        f"The model holds no counts of this pair of columns, so give the table as X. It holds "
        f"{first_few(kept, 8) or 'none'}."
    )


def scatter(
    model: Model,
    x: int | str | None = None,
    y: int | str | None = None,
    *,
    cluster: int | None = None,
    X: Any = None,
    site: str | None = None,
    ax: Target = None,
) -> Axes:
    """Two columns by label or, with `cluster`, that one against all others with its rule.

    `x` and `y` are by default the columns that the rules lead with. The model holds counts of
    each cluster's best pair; for any other, give the table as `X`, and `site` as in `predict`.

    No dot is a row. Each is placed at random in a cell that holds three rows or more.
    """
    fitted = canvas.fitted_of(model)
    if (x is None) != (y is None):
        raise ValueError("Give both x and y, or neither.")
    if x is None and not fitted.clusters:
        return canvas.nothing(ax)
    canvas.check_label(fitted, cluster)
    if x is None:
        columns = default_pair(fitted, cluster)
    else:
        columns = [column_index(name, one, fitted.columns) for name, one in (("x", x), ("y", y))]
    if len(set(columns)) < 2:
        raise ValueError("A scatter plot needs two different columns.")
    counts, rng = _counts(fitted, columns, cluster, X, site), np.random.default_rng(0)
    labels, sizes = counts.cells[:, 0], counts.cells[:, 4]
    shown = np.unique(labels).tolist()
    if cluster is None:
        overlapping = any(label >= 0 and not fitted.clusters[label].separated for label in shown)
        title, chosen = (
            "Rows by label" + " (* overlapping)" * overlapping,
            np.zeros(len(labels), bool),
        )
    else:
        title = canvas.cluster_title(fitted, cluster)
        chosen = np.append(fitted.assigner.within[:, cluster], False)[labels]
    ax = canvas.axes(ax, title, SIZE * 0.9, SIZE)
    _frame(ax, fitted, columns, cluster)
    area = float(np.clip(12_000 / max(min(sizes.sum(), MOST_DOTS), 1), 3, 14))
    for label in shown:
        own, lit = counts.cells[labels == label], bool(chosen[labels == label][0])
        rate = min(MOST_HIGHLIGHTED / sizes[chosen].sum() if lit else MOST_DOTS / sizes.sum(), 1)
        dots = dict(_dots(fitted, counts, own, rate, rng))
        points = np.array([dots[column] for column in columns])
        named = cluster is None and label >= 0
        colour = COLOURS[label % len(COLOURS)] if named else BLUE if lit else GREY
        ax.scatter(
            points[0],
            points[1],
            s=area * (1 + lit * (sizes[chosen].sum() < FEW_DOTS)),
            c=colour,
            alpha=0.6,
            lw=0,
            zorder=1 + lit,
            rasterized=True,
        )
        if named and np.size(points):
            text = f"{label}{'*' * (not fitted.clusters[label].separated)}"
            written = ax.annotate(text, tuple(np.median(points, axis=1)), ha="center", va="center")
            written.set(weight="bold", path_effects=[withStroke(linewidth=3, foreground="white")])
    if cluster is not None:
        _draw_rule(ax, fitted, cluster, columns)
    return ax
