"""Clusters as the rows of a grid: against columns, or against sites."""

from collections.abc import Sequence
from itertools import zip_longest

import numpy as np
from matplotlib.axes import Axes

from isc_dask.display.profile import in_units, label_quartiles, percentiles, telling_columns
from isc_dask.model.fitted import Fitted
from isc_dask.model.text import format_share
from isc_dask.plots import canvas
from isc_dask.plots.canvas import MOST_CLUSTERS, Model, Target

CELL_WIDTH, CHARACTER_WIDTH = 0.16, 0.075  # inches
MOST_PRINTED_SITES = 12  # with more, a cell is too narrow for its figure


def _grid(
    target: Target,
    title: str,
    rows: Sequence[str],
    names: Sequence[str],
    shades: np.ndarray,
    colours: str,
    key: tuple[str, dict[float, str]],
) -> Axes:
    """`shades` is (rows, names), from 0 to 1 or NaN. `key` is the colour bar's text."""
    margins = 1.2 + CHARACTER_WIDTH * max(map(len, rows))
    width = max(canvas.WIDTH, margins + CELL_WIDTH * len(names))
    longest = CHARACTER_WIDTH * max(map(len, names))
    upright = longest * len(names) < width - margins
    height = 0.8 + (0 if upright else longest) + max(canvas.ROW_HEIGHT * len(rows), 1.0)
    ax = canvas.axes(target, title, height, width)
    mesh = ax.pcolormesh(shades, cmap=colours, vmin=0, vmax=1, edgecolors="#E8E8E8", linewidth=0.5)
    ax.set_xticks(np.arange(len(names)) + 0.5, names, rotation=0 if upright else 90)
    ax.set_yticks(np.arange(len(rows)) + 0.5, rows)
    ax.set_ylim(len(rows), 0)
    ax.tick_params(length=0)
    ax.spines[:].set_visible(False)
    tall = min(10 / len(rows), 1)
    bar = ax.figure.colorbar(mesh, ax.inset_axes((1.02, 1 - tall, 0.02, tall)))
    bar.set_ticks(list(key[1]), labels=list(key[1].values()), size=8)
    bar.set_label(key[0], size=9)
    return ax


def _telling_columns(fitted: Fitted, labels: Sequence[int]) -> list[str]:
    """Every cluster's most telling column, then every cluster's second, and so on."""
    rounds = zip_longest(*(fitted.clusters[label].telling for label in labels))
    return list(dict.fromkeys(name for names in rounds for name in names if name is not None))


def cluster_map(
    model: Model, *, ax: Target = None, max_clusters: int = MOST_CLUSTERS, max_columns: int = 50
) -> Axes:
    """Which columns make each cluster. A cell is blank if the cluster does not use its column.

    The colour is the percentile, among all rows, of the cluster's median. If the clusters use
    more than `max_columns` columns, each keeps its most telling ones.
    """
    fitted = canvas.fitted_of(model)
    canvas.check_limit(max_columns)
    labels = canvas.largest_clusters(fitted, max_clusters)
    if not labels:
        return canvas.nothing(ax)
    used = _telling_columns(fitted, labels)
    kept = set(used[:max_columns])
    in_order = (name for label in labels for name in fitted.clusters[label].telling if name in kept)
    columns = [fitted.columns.index(name) for name in dict.fromkeys(in_order)]

    counts = fitted.histograms[:, :-1]
    places = (counts.cumsum(axis=1) - counts / 2) / counts.sum(axis=1, keepdims=True).clip(1)
    shades = np.full((len(labels), len(fitted.columns)), np.nan)
    for row, label in enumerate(labels):
        own = list(fitted.clusters[label].dimensions)
        medians = fitted.bins.quantiles(fitted.profiles[label], [0.5])[:, 0]
        shades[row, own] = places[own, medians]
    title = "The columns that make each cluster" + canvas.part_of(
        clusters=(len(labels), len(fitted.clusters)), columns=(len(columns), len(used))
    )
    names = canvas.short_names(fitted.columns)
    key = ("cluster's values", {0: "lowest", 0.5: "median", 1: "highest"})
    shown = [names[column] for column in columns]
    rows = [canvas.cluster_name(fitted, label) for label in labels]
    if len(columns) < len(used):  # or a cluster would seem to have only the columns shown
        for row, label in enumerate(labels):
            own_names = fitted.clusters[label].columns
            rows[row] += f", {len(kept.intersection(own_names))} of {len(own_names)} columns"
    wordy = fitted.reading.are_categories(fitted.columns)
    shades[:, wordy] = np.nan
    ax = _grid(ax, title, rows, shown, shades[:, columns], "cividis", key)
    for row, label in enumerate(labels):  # a level is neither low nor high, so it is written out
        for at, column in enumerate(columns):
            usual = fitted.clusters[label].usual_levels.get(fitted.columns[column], ())
            for text in canvas.short_names([level[:8] for level in usual[:1]]):
                ax.text(at + 0.5, row + 0.5, text, ha="center", va="center", size=6, rotation=45)
    return ax


def profile(
    model: Model, *, ax: Target = None, max_clusters: int = MOST_CLUSTERS, max_columns: int = 50
) -> Axes:
    """Each label's median in every column, as its percentile among all rows.

    The columns that the rules name come first.
    """
    fitted = canvas.fitted_of(model)
    canvas.check_limit(min(max_clusters, max_columns))
    if not (n := min(fitted.n_labels, max_clusters)):
        return canvas.nothing(ax)
    columns, names = telling_columns(fitted)[:max_columns], canvas.short_names(fitted.columns)
    medians = in_units(fitted, label_quartiles(fitted)[:n])[..., 1]
    title = "Each label's median" + canvas.part_of(
        clusters=(n, fitted.n_labels), columns=(len(columns), len(names))
    )
    rows = [canvas.cluster_name(fitted, label) for label in range(n)]
    key = ("among all rows", {0: "lowest", 0.5: "median", 1: "highest"})
    shades = percentiles(fitted, medians, columns)
    return _grid(ax, title, rows, [names[column] for column in columns], shades, "RdBu_r", key)


def sites(
    model: Model, *, ax: Target = None, max_clusters: int = MOST_CLUSTERS, max_sites: int = 50
) -> Axes:
    """The share of each site's rows in each cluster.

    A row's darkest cell is its largest share, so an even row is a cluster that all sites have.
    """
    fitted = canvas.fitted_of(model)
    canvas.check_limit(max_sites)
    labels = canvas.largest_clusters(fitted, max_clusters)
    if not labels:
        return canvas.nothing(ax)
    shown = fitted.sites[:max_sites]
    shares = np.array([np.take(site.sizes, labels) / max(site.n_rows, 1) for site in shown]).T
    shades = shares / shares.max(axis=1, keepdims=True).clip(1e-300)
    title = "Share of each site's rows in each cluster" + canvas.part_of(
        clusters=(len(labels), len(fitted.clusters)), sites=(len(shown), len(fitted.sites))
    )
    names = canvas.short_names([site.name for site in shown])
    key = ("share", {0.0: "none", 1.0: "cluster's\nlargest"})
    rows = [canvas.cluster_name(fitted, label) for label in labels]
    ax = _grid(ax, title, rows, names, shades, "Blues", key)
    if len(shown) <= MOST_PRINTED_SITES:
        for (row, at), share in np.ndenumerate(shares):
            colour = "white" if shades[row, at] > 0.6 else "black"
            text = format_share(share)
            ax.text(at + 0.5, row + 0.5, text, ha="center", va="center", size=8, color=colour)
    return ax
