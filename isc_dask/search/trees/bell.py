"""Whether one bell explains a view, however skewed, tied or correlated its columns are."""

from dataclasses import replace
from functools import partial, reduce
from itertools import combinations_with_replacement, product

import numpy as np
from scipy.special import chdtri, ndtr, ndtri

from isc_dask.model.assigner import Space
from isc_dask.search.density.significance import FALSE_ALARMS
from isc_dask.summaries import points
from isc_dask.summaries.points import Placed, on_grid, place
from isc_dask.summaries.rows import Inquiry

BELL_COLUMNS, BELL_AXES = 128, 5  # the most that are looked at, and their leading components
BELL_ROWS = 4096  # are drawn from the bell; more real ones would make a trifle significant


def _normal_scores(histograms: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each bin's upper end on a standard bell, and the mean of that bell within it."""
    counts = histograms[:, :-1]
    shares = counts / np.maximum(counts.sum(axis=1, keepdims=True), 1e-9)
    ends = ndtri(np.pad(shares.cumsum(axis=1), ((0, 0), (1, 0))).clip(1e-12, 1 - 1e-12))
    heights = np.exp(-(ends**2) / 2) / np.sqrt(2 * np.pi)
    means = -np.diff(heights, axis=1) / np.maximum(np.diff(ndtr(ends), axis=1), 1e-12)
    return ends[:, 1:], np.pad(means, ((0, 0), (0, 1)))


def _waves(scores: np.ndarray, most: int) -> np.ndarray:
    """(orders from 0 to `most`, axes, rows): cosines of the scores' ranks on a bell."""
    return np.cos(np.pi * np.arange(most + 1, dtype=np.float32)[:, None, None] * ndtr(scores))


def _shape_terms(codes: np.ndarray, space: Space) -> list[np.ndarray]:
    """(terms, rows): products of waves along the axes, as whole numbers; finer if axes are few."""
    n_axes = len(axes := place(codes, space))
    most = 12 - 2 * n_axes if n_axes <= 3 else 4
    waves = np.rint(16 * _waves(axes, most))
    return [
        reduce(np.multiply, (waves[order, axis] for axis, order in enumerate(orders)))
        for orders in product(range(most + 1), repeat=n_axes)
        if 3 <= sum(orders) < most
        or (sum(orders) == most and (n_axes <= 3 or not any(o % 2 for o in orders)))
    ]


def _sum_products(shard: Placed, space: Space) -> np.ndarray:
    return points.sum_products(shard.sample, space)


def _sum_shape_terms(shard: Placed, space: Space) -> np.ndarray:
    return np.array([term.sum(dtype=float) for term in _shape_terms(shard.sample.codes, space)])


def _draw_bell(histograms: np.ndarray, covariance: np.ndarray) -> np.ndarray:
    """Codes of rows from a bell, such that their normal scores have this covariance."""
    ends, means = _normal_scores(histograms)
    rng = np.random.default_rng(0)
    draws = rng.normal(size=(BELL_ROWS // 2, len(ends)))
    draws = np.r_[draws, -draws] @ np.linalg.inv(np.linalg.cholesky(2 * draws.T @ draws)).T
    gaps = rng.random(draws.shape) < histograms[:, -1] / histograms[0].sum()
    # Ties and gaps weaken a correlation, so the bell's own must be stronger than that seen.
    kept = np.maximum(np.outer(covariance.diagonal(), covariance.diagonal()), 1e-9)
    correlations = covariance / kept
    for _ in range(3 if kept.min() < 0.95 else 1):
        np.fill_diagonal(correlations, 1)
        variances, axes = np.linalg.eigh(correlations.clip(-1, 1))
        root = axes * np.sqrt(variances.clip(min=0)) @ axes.T
        bell = draws @ (root * np.sqrt(BELL_ROWS) / np.linalg.norm(root, axis=0))
        codes = np.column_stack([e[:-1].searchsorted(x) for e, x in zip(ends, bell.T, strict=True)])
        codes[gaps] = ends.shape[1]
        scores = np.take_along_axis(means, codes.T, axis=1)
        correlations += (covariance - scores @ scores.T / BELL_ROWS) / np.sqrt(kept)
    return codes.astype(np.min_scalar_type(ends.shape[1]))


def _matched_terms(codes: np.ndarray, space: Space) -> np.ndarray:
    """(terms, rows) that say no more than the histograms and correlations do."""
    axes, scores = place(codes, space), place(codes, replace(space, projection=None))
    terms = [
        np.ones(len(codes)),
        *axes,
        *(a * b for a, b in combinations_with_replacement(axes, 2)),
    ]
    n_orders = min(BELL_COLUMNS // len(scores), 8)
    return np.vstack([terms, *_waves(scores, n_orders)[1:]], dtype=np.float64)


def one_bell_explains(columns: np.ndarray, histograms: np.ndarray, doubtful: bool) -> Inquiry[bool]:
    """Compare the rows' shape along their leading axes with that of rows drawn from the one bell
    that has their histograms and correlations. Less is asked if a valley has made it `doubtful`.
    """
    columns = columns[:: -(-len(columns) // BELL_COLUMNS)]
    histograms = histograms[columns]
    n_rows, space = histograms[0].sum(), Space(columns, on_grid(_normal_scores(histograms)[1]))
    covariance = (yield partial(_sum_products, space=space)) / n_rows
    variances, axes = np.linalg.eigh(covariance)
    leading = np.flatnonzero(variances > variances[-1] / 1000)[-BELL_AXES:]
    if len(leading) < 2:
        return True
    whitening = (axes[:, leading] / np.sqrt(variances[leading])).astype(np.float32)
    seen = yield partial(_sum_shape_terms, space=replace(space, projection=whitening))

    drawn = _draw_bell(histograms, covariance)
    space = Space(np.arange(len(columns)), space.coordinates, whitening)
    terms, matched = np.array(_shape_terms(drawn, space), float), _matched_terms(drawn, space)
    spread = terms.std(axis=1, keepdims=True) + 1
    expected = terms.mean(axis=1, keepdims=True)
    excess, terms = (seen / n_rows - expected[:, 0]) / spread[:, 0], (terms - expected) / spread
    # The bell was fitted to these rows, so chance can move only the rest of each term.
    fit = np.linalg.solve(matched @ matched.T + np.eye(len(matched)), matched @ terms.T)
    rest = np.cov(terms - fit.T @ matched)
    noise = (rest + 0.05 * np.eye(len(terms))) / n_rows + 2 * np.cov(terms) / BELL_ROWS
    square = excess @ np.linalg.solve(noise, excess)
    return bool(square < chdtri(len(terms), FALSE_ALARMS * (10 if doubtful else 0.2)))
