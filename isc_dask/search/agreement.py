"""Views with categories: the columns that agree, and coordinates that show what they agree on."""

from dataclasses import replace

import numpy as np
import scipy
from scipy.special import chdtri

from isc_dask.kernels.connect import components
from isc_dask.model.assigner import Space
from isc_dask.search.density.scope import Scope
from isc_dask.search.density.significance import FALSE_ALARMS
from isc_dask.search.trees.space import View, scaled_view
from isc_dask.search.views import (
    ECHO,
    FEWEST_UNUSUAL,
    LEAST_CORRELATION,
    TESTED_COLUMNS,
    varied_columns,
)
from isc_dask.summaries.points import FIGURE_COLUMNS, GRID, on_grid, sum_products
from isc_dask.summaries.rows import Rows
from isc_dask.summaries.winners import Won

WITNESSES = 3  # any two columns that depend on each other could be read as groups
RESTATED = 0.99  # of a column's variation: a category that tells so much says the same again
COMPONENTS = 6  # at most, unless `n_clusters` needs more; later ones follow single columns


def _slots(columns: np.ndarray, histograms: np.ndarray, scope: Scope) -> Space:
    """A coordinate for each number, and one for each common level of each category."""
    unlike_a_figure = np.resize(columns, max(len(columns), FIGURE_COLUMNS + 1))
    numbers = scaled_view(unlike_a_figure, histograms, scope.bins).space.coordinates[:, :-1]
    owners, rows, most = [], [], 2 * TESTED_COLUMNS // len(columns)
    for column, places in zip(columns, numbers, strict=False):
        counts = histograms[column, :-1]
        shares = counts / counts.sum()
        if scope.settings.n_levels[column]:
            n_common = np.clip(np.sum(2 * counts >= FEWEST_UNUSUAL), 2, most)
            codes = np.argsort(-counts, kind="stable")[:n_common, None]
            # Midway between one-hot and correspondence analysis, which rare levels rule.
            own = ((np.arange(len(counts)) == codes) - shares[codes]) / shares[codes] ** 0.25
        else:
            own = places[None] / np.sqrt(places**2 @ shares + GRID**-2.0)
        owners += [column] * len(own)
        rows.append(own)
    coordinates = np.pad(on_grid(np.vstack(rows)), ((0, 0), (0, 1)), constant_values=np.nan)
    return Space(np.array(owners, np.int64), coordinates)


def _sum_products(shard: Won, space: Space) -> np.ndarray:
    return sum_products(shard.sample, space)


def _correlations(products: np.ndarray, owners: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Those of each column's own uncorrelated directions, and (directions, columns): whose."""
    whitenings = []
    for at in range(owners.max() + 1):
        variances, axes = np.linalg.eigh(products[np.ix_(owners == at, owners == at)])
        kept = variances > variances[-1] / 1000
        whitenings.append(axes[:, kept] / np.sqrt(variances[kept]))
    ranks, whitening = [one.shape[1] for one in whitenings], scipy.linalg.block_diag(*whitenings)
    return whitening.T @ products @ whitening, np.repeat(np.eye(len(ranks)), ranks, axis=0)


def _agreeing(
    shared: np.ndarray, ranks: np.ndarray, wordy: np.ndarray, n_present: np.ndarray
) -> tuple[list[np.ndarray], np.ndarray]:
    """Sets of columns as masks, the most dependent first; and the columns that none restates.

    `shared` is each two columns' summed squared canonical correlations.
    """
    kept = np.ones(len(ranks), bool)
    for at in np.lexsort((wordy, ranks)):  # a region goes, and its cities stay
        kept[at] = not (shared[at, kept & wordy] > RESTATED * ranks[at]).any()
    freedoms, n_rows = np.outer(ranks, ranks), np.maximum.outer(n_present, n_present)
    significant = shared > chdtri(freedoms, FALSE_ALARMS / shared.size) / n_rows
    excess = (shared - freedoms / n_rows) * significant * np.outer(kept, kept)
    strongest = excess.max(axis=1)
    linked = excess > (ECHO * np.maximum.outer(strongest, strongest)).clip(LEAST_CORRELATION**2)
    sets = components(linked)
    views = [sets == one for one in np.flatnonzero(np.bincount(sets) >= WITNESSES)]
    return sorted(views, key=lambda view: -strongest[view].sum()), kept


def _view(
    space: Space, covariance: np.ndarray, n_components: int, histograms: np.ndarray, scope: Scope
) -> View:
    variances, axes = np.linalg.eigh(covariance)
    projection = axes[:, ::-1][:, :n_components] / np.sqrt(variances[-1])
    wordy = scope.settings.n_levels[space.columns, None] > 0
    ties = wordy * np.ptp(space.coordinates[:, :-1], axis=1, keepdims=True) ** 2 / 12
    space = Space(space.columns, space.coordinates, np.ascontiguousarray(projection, np.float32))
    return View(
        space, np.zeros(0), ties, np.ones_like(ties), bool(histograms[space.columns, -1].any())
    )


def narrowed(view: View, n_groups: int) -> list[View]:
    """The view in ever more of its components, from the fewest that part so many groups."""
    projection = view.space.projection
    assert projection is not None
    most = projection.shape[1]
    counts = np.unique(np.geomspace(np.clip(n_groups - 1, 1, most), most, 3).round().astype(int))
    spaces = (replace(view.space, projection=projection[:, :n].copy()) for n in counts)
    return [replace(view, space=space) for space in spaces]


def mixed_views(
    won: Rows, histograms: np.ndarray, scope: Scope, numbers: np.ndarray, needed: bool
) -> list[View]:
    """The sets of categories and these `numbers` that agree, along their leading components.

    One category makes no view. If one is `needed`, it has all columns that none restates.
    """
    wordy, n_rows = scope.settings.categories(), histograms[0].sum()
    varied = varied_columns(histograms, 1 if needed else FEWEST_UNUSUAL)
    usable = np.flatnonzero((wordy | numbers) & varied)
    if not wordy[usable].any():
        return []
    order = np.lexsort((scope.bins.signatures(histograms)[usable], ~wordy[usable]))
    columns = usable[order[:TESTED_COLUMNS]]
    space = _slots(columns, histograms, scope)
    owners = np.cumsum(np.diff(space.columns, prepend=-1) != 0) - 1
    products = won.ask(_sum_products, space)
    correlations, members = _correlations(products, owners)
    shared = members.T @ correlations**2 @ members * (1 - np.eye(len(columns)))
    n_present, ranks = histograms[columns, :-1].sum(axis=1), members.sum(axis=0).clip(1)
    sets, kept = _agreeing(shared, ranks, wordy[columns], n_present)
    sets = [one for one in sets if wordy[columns[one]].sum() > 1]
    views = []
    for one in [kept] if needed else sets:
        slots, own = one[owners], members @ one > 0
        # In a component that chance explains, the levels of single columns would pass for groups.
        edge = (1 + np.sqrt(own.sum() / n_rows)) ** 2  # Marchenko and Pastur's
        n = min(np.sum(np.linalg.eigvalsh(correlations[np.ix_(own, own)]) > edge), COMPONENTS)
        n = max(n, min((scope.settings.n_clusters or 0) - 1, own.sum()), 1)
        part = Space(space.columns[slots], space.coordinates[slots])
        views.append(_view(part, products[np.ix_(slots, slots)] / n_rows, n, histograms, scope))
    return views
