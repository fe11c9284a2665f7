"""A fitted model as plain text."""

from collections.abc import Callable, Sequence

import numpy as np

from isc_dask.display.described import described_rows
from isc_dask.display.words import label_text, traits, walk
from isc_dask.model.fitted import Fitted
from isc_dask.model.rules import MOST_CONDITIONS
from isc_dask.model.text import counted, format_share, format_table

SHOWN_CLUSTERS = 40
BRACKETS = "A number in brackets is no label: its rows carry those of other clusters."


def headline(fitted: Fitted) -> str:
    n_noise = max(fitted.n_rows - sum(cluster.n_labelled for cluster in fitted.clusters), 0)
    return (
        f"{counted(len(fitted.clusters), 'cluster')} in {counted(fitted.n_rows, 'row')} and "
        f"{counted(len(fitted.columns), 'column')}; "
        f"{format_share(n_noise / fitted.n_rows)} of the rows are noise"
    )


def cluster_figures(fitted: Fitted, labels: Sequence[int]) -> dict[str, list[str]]:
    """By heading, the figures of these clusters. A heading with no figures is left out."""
    clusters = [fitted.clusters[label] for label in labels]
    figures = {
        "rows": [f"{cluster.size:,}" for cluster in clusters],
        "share": [format_share(cluster.size / fitted.n_rows) for cluster in clusters],
        "strength": [f"{cluster.strength:.2f}" for cluster in clusters],
        "stability": ["" if c.stability is None else f"{c.stability:.2f}" for c in clusters],
        "border": ["" if cluster.separated else "overlapping" for cluster in clusters],
    }
    return {heading: cells for heading, cells in figures.items() if any(cells)}


def shown_tree(fitted: Fitted) -> list[tuple[int, int]]:
    """(label, depth) of the first labels, and of the clusters that hold them."""
    n_first = min(len(fitted.clusters), SHOWN_CLUSTERS)
    held = fitted.assigner.within[:n_first].any(axis=0)
    return [(label, depth) for label, _, depth in walk(fitted, np.flatnonzero(held).tolist())]


def footnotes(fitted: Fitted, labels: Sequence[int]) -> list[str]:
    hidden = len(fitted.clusters) - len(labels)
    notes = [f"and {counted(hidden, 'more cluster')}: see summary() or show --json"] * bool(hidden)
    return notes + [BRACKETS] * any(label >= fitted.n_labels for label in labels)


def model_text(fitted: Fitted, clean: Callable[[str], str] = str) -> str:
    """`clean` is applied to all that holds the user's own text."""
    lines, tree = [headline(fitted)], shown_tree(fitted)
    labels = [label for label, _ in tree]
    if labels:
        figures = cluster_figures(fitted, labels)
        del figures["share"]  # a terminal needs the room for the rules
        rules = [
            "   " * (depth - 1)
            + "+- " * bool(depth)
            + clean(traits(fitted, label, MOST_CONDITIONS))
            for label, depth in tree
        ]
        names = (label_text(fitted, label) for label in labels)
        rows = zip(names, *figures.values(), rules, strict=True)
        lines.append(format_table(["label", *figures, "what sets it apart"], list(rows)))
    lines += footnotes(fitted, labels)
    if described := [list(map(clean, row)) for row in described_rows(fitted, SHOWN_CLUSTERS)]:
        lines += ["", format_table(["described", "label", "usually"], described)]
    return "\n".join([*lines, *map(clean, fitted.notes)])
