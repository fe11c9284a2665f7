"""The columns that only describe, in words."""

import numpy as np

from isc_dask.model.described import Described
from isc_dask.model.fitted import Fitted
from isc_dask.model.text import first_few

MOST = 0.75  # of a label's rows are in the levels that are named
NAMED_LEVELS = 6


def _words(one: Described, row: int) -> str:
    figures = one.figures[row]
    if np.isnan(figures).any():
        return "–"
    if not one.levels:
        return f"{figures[1]:.5g} ({figures[0]:.5g} to {figures[2]:.5g})"
    order = np.argsort(-figures, kind="stable")
    order = order[: figures[order].cumsum().searchsorted(MOST) + 1]
    return first_few([f"{one.levels[at]} {figures[at]:.0%}" for at in order], NAMED_LEVELS)


def described_rows(fitted: Fitted, most_labels: int) -> list[list[str]]:
    """Rows of (column, label, its commonest levels or its quartiles)."""
    labels = {str(at): at for at in range(min(fitted.n_labels, most_labels))} | {"all": -1}
    return [
        [one.column, label, _words(one, row)]
        for one in fitted.described
        for label, row in labels.items()
        if fitted.n_labels
    ]
