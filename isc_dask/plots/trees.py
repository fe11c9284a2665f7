"""Trees of clusters: which contains which, and which is near which."""

from collections.abc import Iterator

from matplotlib.axes import Axes
from scipy.cluster import hierarchy as scipy_hierarchy

from isc_dask.analysis.agglomerate import linkage_matrix
from isc_dask.model.fitted import Fitted
from isc_dask.model.text import format_bounds
from isc_dask.plots import canvas
from isc_dask.plots.canvas import BLUE, GREY, MOST_CLUSTERS, Model, Target

ROOT = -1
INDENTS = 24  # across the plot


def _describe(
    fitted: Fitted, label: int, names: list[str], length: int, known: tuple[str, ...] = ()
) -> str:
    """The cluster's columns other than the `known` ones, with their ranges if there is room."""
    cluster = fitted.clusters[label]
    places = dict(zip(cluster.columns, cluster.dimensions, strict=True))
    bounds = {names[places[n]]: ends for n, ends in cluster.bounds.items() if n not in known}
    ranges = format_bounds(bounds)
    return ranges if len(ranges) <= length else canvas.listing(list(bounds), length)


def _walk(parents: dict[int, list[int]], node: int, depth: int) -> Iterator[tuple[int, int, int]]:
    """(label, parent, depth) of everything below a node, each under its first parent."""
    for label, above in parents.items():
        if above[0] == node:
            yield label, node, depth
            yield from _walk(parents, label, depth + 1)


def hierarchy(model: Model, *, ax: Target = None, max_clusters: int = MOST_CLUSTERS) -> Axes:
    """Each cluster under the one that contains it, with the columns that it adds."""
    fitted = canvas.fitted_of(model)
    labels = canvas.largest_clusters(fitted, max_clusters)
    if not labels:
        return canvas.nothing(ax)
    by_id = {fitted.clusters[label].id: label for label in labels}
    parents = {
        label: [by_id[one] for one in fitted.clusters[label].parents if one in by_id] or [ROOT]
        for label in sorted(labels, key=lambda label: -fitted.clusters[label].size)
    }
    cut = canvas.part_of(clusters=(len(labels), len(fitted.clusters)))
    height = 0.7 + canvas.ROW_HEIGHT * (len(labels) + 1)
    ax = canvas.axes(ax, f"Clusters inside clusters{cut}", height)
    names, rows = canvas.short_names(fitted.columns), {ROOT: 0}
    ax.plot(0, 0, "o", color=GREY)
    ax.text(0.4, 0, f"all {fitted.n_rows:,} rows", va="center", size=9)
    for label, parent, depth in _walk(parents, ROOT, 1):
        row = rows[label] = len(rows)
        ax.plot([depth - 1, depth - 1, depth], [rows[parent], row, row], color=GREY, linewidth=1)
        ax.plot(depth, row, "o", color=BLUE, zorder=3)
        known = fitted.clusters[parent].columns if parent != ROOT else ()
        added = _describe(fitted, label, names, 56, known)
        text = f"{canvas.cluster_name(fitted, label)}: "
        text += f"{'adds ' * bool(known)}{added}" if added else "same columns"
        if others := parents[label][1:]:
            text += f"; also inside {', '.join(map(str, others))}"
        ax.text(depth + 0.4, row, text, va="center", size=9)
    ax.set(xlim=(-0.5, INDENTS), ylim=(len(rows) - 0.5, -0.5))
    ax.set_axis_off()
    return ax


def dendrogram(
    model: Model, method: str = "average", *, ax: Target = None, max_clusters: int = MOST_CLUSTERS
) -> Axes:
    """The clusters that own a label, joined nearest first, as `model.cut` joins them.

    With more than `max_clusters`, the nearest are drawn already joined.
    """
    fitted = canvas.fitted_of(model)
    canvas.check_limit(max_clusters)
    n = fitted.n_labels
    if n < 2:
        return canvas.nothing(ax, "A dendrogram needs two clusters or more.")
    links, names = linkage_matrix(fitted, method), canvas.short_names(fitted.columns)

    def leaf(node: int) -> str:
        if node >= n:
            return f"{links[node - n, 3]:.0f} clusters"
        return f"cluster {node}: {_describe(fitted, node, names, 26)}"

    height = 1.1 + canvas.ROW_HEIGHT * min(n, max_clusters)
    ax = canvas.axes(ax, "Which clusters are alike", height)
    scipy_hierarchy.dendrogram(
        links,
        p=max_clusters,
        truncate_mode="lastp",
        orientation="right",
        leaf_label_func=leaf,
        leaf_font_size=9,
        leaf_rotation=0,
        link_color_func=lambda node: BLUE,
        ax=ax,
    )
    ax.invert_yaxis()
    ax.spines["left"].set_visible(False)
    ax.set_xlabel(f"Subspace Distance, {method} link")
    return ax
