"""Whether one bell explains a view, however skewed, tied or correlated its columns are."""

from functools import partial
from itertools import combinations_with_replacement

import numpy as np
from scipy.special import chdtri, ndtr, ndtri

from isc_dask.labelling.owners import place
from isc_dask.model.assigner import Space
from isc_dask.search.density.significance import FALSE_ALARMS
from isc_dask.summaries import points
from isc_dask.summaries.points import Placed, on_grid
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


def _shape_terms(codes: np.ndarray, space: Space) -> np.ndarray:
    """(terms, rows): bounded products of the third and fourth order, as whole numbers."""
    axes = np.rint(16 * np.tanh(place(codes, space) / 2)).astype(np.float64)
    n = range(len(axes))
    terms = [axes[a] * axes[b] * axes[c] for a, b, c in combinations_with_replacement(n, 3)]
    return np.array(terms + [(axes[a] * axes[b]) ** 2 for a in n for b in n[a:]])


def _sum_products(shard: Placed, space: Space) -> np.ndarray:
    return points.sum_products(shard.sample, space)


def _sum_shape_terms(shard: Placed, space: Space) -> np.ndarray:
    return _shape_terms(shard.sample.codes, space).sum(axis=1)


def one_bell_explains(columns: np.ndarray, histograms: np.ndarray) -> Inquiry[bool]:
    """Compare the rows' higher moments with those of rows drawn from the one bell that has their
    histograms and correlations.
    """
    columns = columns[:: -(-len(columns) // BELL_COLUMNS)]
    histograms = histograms[columns]
    n_rows, (ends, means) = histograms[0].sum(), _normal_scores(histograms)
    space = Space(columns, on_grid(means))
    covariance = (yield partial(_sum_products, space=space)) / n_rows
    variances, axes = np.linalg.eigh(covariance)
    leading = np.flatnonzero(variances > variances[-1] / 1000)[-BELL_AXES:]
    if len(leading) < 2:
        return True
    whitening = (axes[:, leading] / np.sqrt(variances[leading])).astype(np.float32)
    seen = yield partial(_sum_shape_terms, space=Space(columns, space.coordinates, whitening))

    # Ties and gaps weaken a correlation, so the bell's own must be stronger than those seen.
    rng, missing = np.random.default_rng(0), histograms[:, -1] / n_rows
    draws, gaps = rng.normal(size=(BELL_ROWS // 2, len(columns))), None
    draws = np.r_[draws, -draws] @ np.linalg.inv(np.linalg.cholesky(2 * draws.T @ draws)).T
    gaps = rng.random(draws.shape) < missing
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
    drawn = Space(np.arange(len(columns)), space.coordinates, whitening)
    terms = _shape_terms(codes.astype(np.min_scalar_type(ends.shape[1])), drawn)
    spread = terms.std(axis=1) + 1e-9
    excess = (seen / n_rows - terms.mean(axis=1)) / spread
    noise = np.cov(terms / spread[:, None]) + 0.01 * np.eye(len(terms))
    square = excess @ np.linalg.solve(noise, excess) / (1 / n_rows + 2 / BELL_ROWS)
    return bool(square < chdtri(len(terms), FALSE_ALARMS / 10))
