"""Clusters in words, and in the order of their tree."""

import math
from collections.abc import Iterator, Sequence

from isc_dask.model.fitted import Fitted
from isc_dask.model.rules import Condition

ROOT = -1


def walk(fitted: Fitted, labels: Sequence[int]) -> Iterator[tuple[int, int, int]]:
    """(label, parent, depth), each under the first of its parents in `labels`.

    First come those that label most of their rows and have clear borders, and then the largest.
    """
    within, clusters = fitted.assigner.within, fitted.clusters
    labelled = [one.n_labelled for one in clusters] @ within
    blurred = [not one.separated for one in clusters] @ within

    def place(label: int) -> tuple[bool, bool, int]:
        return 2 * labelled[label] < clusters[label].size, blurred[label], -clusters[label].size

    by_id = {fitted.clusters[label].id: label for label in labels}
    children: dict[int, list[int]] = {label: [] for label in (ROOT, *labels)}
    for label in sorted(labels, key=place):
        parents = (by_id[one] for one in fitted.clusters[label].parents if one in by_id)
        children[next(parents, ROOT)].append(label)

    def below(parent: int, depth: int) -> Iterator[tuple[int, int, int]]:
        for label in children[parent]:
            yield label, parent, depth
            yield from below(label, depth + 1)

    return below(ROOT, 0)


def label_text(fitted: Fitted, label: int) -> str:
    """In brackets if no row carries it."""
    return str(label) if label < fitted.n_labels else f"({label})"


def height(fitted: Fitted, one: Condition) -> str:
    """High, low or middling: by whether the condition leaves out more rows below or above."""
    if math.isinf(one.low) or math.isinf(one.high):
        return "high" if math.isfinite(one.low) else "low" if math.isfinite(one.high) else ""
    column = fitted.columns.index(one.column)
    counts, values = fitted.histograms[column, :-1], fitted.bins.means[column]
    low, high = fitted.reading.to_search(one.column, [one.low, one.high])
    below, above = counts[values < low].sum(), counts[values > high].sum()
    few = counts.sum() / 10 * (one.low < one.high)  # or it only trims the tails
    return "high" if below > 3 * above + few else "low" if above > 3 * below + few else "middling"


def traits(fitted: Fitted, label: int, most: int | None = None) -> str:
    """The cluster's rule, as in `CD4 high (> 2.2), CD8 low (< 1.1)`."""
    conditions = fitted.clusters[label].rule.conditions
    parts = [
        str(one)
        if one.levels
        else " ".join(filter(None, [one.column, height(fitted, one), f"({one.words()})"]))
        for one in conditions[:most]
    ]
    return ", ".join(parts) + f" and {len(conditions) - len(parts)} more" * (
        len(conditions) > len(parts)
    )
