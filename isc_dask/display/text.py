"""A fitted model as plain text."""

from collections.abc import Callable

from isc_dask.model.fitted import Fitted
from isc_dask.model.text import SHOWN_COLUMNS, counted, format_bounds, format_share, format_table

SHOWN_CLUSTERS = 40


def headline(fitted: Fitted) -> str:
    n_noise = max(fitted.n_rows - sum(cluster.n_labelled for cluster in fitted.clusters), 0)
    return (
        f"{counted(len(fitted.clusters), 'cluster')} in {counted(fitted.n_rows, 'row')} and "
        f"{counted(len(fitted.columns), 'column')}; "
        f"{format_share(n_noise / fitted.n_rows)} of the rows are noise"
    )


def cluster_figures(fitted: Fitted, most: int) -> dict[str, list[str]]:
    """By heading, the figures of the first clusters. A heading with no figures is left out."""
    clusters, labels = fitted.clusters[:most], fitted.labels_by_id
    figures = {
        "rows": [f"{cluster.size:,}" for cluster in clusters],
        "share": [format_share(cluster.size / fitted.n_rows) for cluster in clusters],
        "strength": [f"{cluster.strength:.2f}" for cluster in clusters],
        "border": ["" if cluster.separated else "overlapping" for cluster in clusters],
        "inside": [",".join(str(labels[one]) for one in cluster.parents) for cluster in clusters],
    }
    return {heading: cells for heading, cells in figures.items() if any(cells)}


def model_text(fitted: Fitted, clean: Callable[[str], str] = str) -> str:
    """`clean` is applied to all that holds the user's own text."""
    lines, shown = [headline(fitted)], fitted.clusters[:SHOWN_CLUSTERS]
    if shown:
        figures = cluster_figures(fitted, len(shown))
        del figures["share"]  # a terminal needs the room for the ranges
        ranges = [clean(format_bounds(cluster.bounds, SHOWN_COLUMNS)) for cluster in shown]
        rows = zip(map(str, range(len(shown))), *figures.values(), ranges, strict=True)
        lines.append(format_table(["label", *figures, "columns and ranges"], list(rows)))
    if hidden := len(fitted.clusters) - len(shown):
        lines.append(f"and {hidden} more clusters")
    return "\n".join([*lines, *map(clean, fitted.notes)])
