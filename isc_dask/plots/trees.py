"""Trees of clusters: which contains which, and which is near which."""

import numpy as np
from matplotlib.axes import Axes
from scipy.cluster import hierarchy as scipy_hierarchy

from isc_dask.analysis.agglomerate import hierarchy_of, linkage_matrix
from isc_dask.display.words import ROOT, traits, walk
from isc_dask.model.fitted import Fitted
from isc_dask.model.rules import MOST_CONDITIONS
from isc_dask.model.text import first_few
from isc_dask.plots import canvas
from isc_dask.plots.canvas import BLUE, GREY, MOST_CLUSTERS, Model, Target

INDENTS = 24  # across the plot


def _describe(fitted: Fitted, label: int, length: int) -> str:
    """As much of the cluster's rule as fits in about this many characters."""
    texts = [traits(fitted, label, most) for most in range(MOST_CONDITIONS, 0, -1)]
    fitting = (text for text in texts if len(text) <= length)
    return canvas.as_text(next(fitting, canvas.shorten(texts[-1], 2 * length)))


def hierarchy(model: Model, *, ax: Target = None, max_clusters: int = MOST_CLUSTERS) -> Axes:
    """Each cluster under the one that contains it, with its rule."""
    fitted = canvas.fitted_of(model)
    labels = canvas.largest_clusters(fitted, max_clusters)
    if not labels:
        return canvas.nothing(ax)
    cut = canvas.part_of(clusters=(len(labels), len(fitted.clusters)))
    height = 0.7 + canvas.ROW_HEIGHT * (len(labels) + 1)
    ax = canvas.axes(ax, f"Clusters inside clusters{cut}", height)
    rows, by_id = {ROOT: 0}, fitted.labels_by_id
    ax.plot(0, 0, "o", color=GREY)
    ax.text(0.4, 0, f"all {fitted.n_rows:,} rows", va="center", size=9)
    for label, parent, depth in walk(fitted, labels):
        row = rows[label] = len(rows)
        ax.plot([depth, depth, depth + 1], [rows[parent], row, row], color=GREY, linewidth=1)
        ax.plot(depth + 1, row, "o", color=BLUE, zorder=3)
        text = f"{canvas.cluster_name(fitted, label)}: {_describe(fitted, label, 56)}"
        above = (by_id[one] for one in fitted.clusters[label].parents)
        if others := [str(one) for one in above if one != parent]:
            text += f"; also inside {', '.join(others)}"
        ax.text(depth + 1.4, row, text, va="center", size=9)
    ax.set(xlim=(-0.5, INDENTS), ylim=(len(rows) - 0.5, -0.5))
    ax.set_axis_off()
    return ax


def _leaf_names(fitted: Fitted, method: str, n_clusters: int | None, rules: bool) -> list[str]:
    """A label of a cut is named by the fit's labels that it joins, or is a part of."""
    if n_clusters is None:
        return [
            canvas.cluster_name(fitted, label) + f": {_describe(fitted, label, 26)}" * rules
            for label in range(fitted.n_labels)
        ]
    tree, names = hierarchy_of(fitted, method), []
    cut, owners = (
        tree.labels(n_clusters),
        np.r_[: len(fitted.clusters), fitted.assigner.leaf_labels],
    )
    for label in range(n_clusters):
        size, own = (
            tree.sizes[cut == label].sum(),
            np.unique(owners[(cut == label) & (tree.sizes > 0)]),
        )
        part = size < sum(fitted.clusters[one].n_labelled for one in own)
        overlapping = part or not any(fitted.clusters[one].separated for one in own)
        listed = first_few(list(map(str, own)), 4)
        origin = f"{'part of ' * int(part)}cluster{'s' * (len(own) > 1)} {listed}"
        names.append(f"{label}: {size:,} rows{', overlapping' * int(overlapping)} ({origin})")
    return names


def dendrogram(
    model: Model,
    method: str = "tree",
    *,
    n_clusters: int | None = None,
    rules: bool = True,
    ax: Target = None,
    max_clusters: int = MOST_CLUSTERS,
) -> Axes:
    """The clusters that own a label, or the labels of `model.cut(n_clusters)`, as a cut joins them.

    With `rules`, a cluster's name has the start of its rule.
    With more than `max_clusters`, the nearest are drawn already joined.
    """
    fitted = canvas.fitted_of(model)
    canvas.check_limit(max_clusters)
    n = fitted.n_labels if n_clusters is None else n_clusters
    if not fitted.n_labels or n == 1:
        return canvas.nothing(ax, "A dendrogram needs two clusters or more.")
    links, names = (
        linkage_matrix(fitted, method, n_clusters),
        _leaf_names(fitted, method, n_clusters, rules),
    )

    def leaf(node: int) -> str:
        return names[node] if node < n else f"{links[node - n, 3]:.0f} clusters"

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
    joined = "along the tree" if method == "tree" else f"{method} link"
    finer = "\n(within a cluster, only the order is known)" * (n > fitted.n_labels)
    ax.set_xlabel(f"Subspace Distance,\n{joined}{finer}")
    return ax
