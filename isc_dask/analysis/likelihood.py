"""How much better a model's labels predict rows than each column alone does."""

import numpy as np
from scipy.special import logsumexp

from isc_dask.model.fitted import Fitted
from isc_dask.summaries.encoding import Encoder, tiles

N_CELLS = 16  # of about equal rows, into which each column is cut
PRIOR_ROWS = 16  # spread like the whole table's, are added to each label's own


class Likelihood:
    """A mixture of the labels and noise, with independent columns within each."""

    def __init__(self, fitted: Fitted) -> None:
        by_label = fitted.summary.histograms.astype(np.float64)
        sizes = by_label[:, 0].sum(axis=1)
        by_label, sizes = by_label[sizes > 0], sizes[sizes > 0]
        whole = by_label.sum(axis=0)[:, :-1]
        middles = (whole.cumsum(axis=1) - whole / 2) / np.maximum(whole.sum(axis=1)[:, None], 1)
        cells = np.minimum(middles * N_CELLS, N_CELLS - 1).astype(int)
        self.cells = np.pad(cells, ((0, 0), (0, 1)), constant_values=N_CELLS)
        counts = np.zeros((len(cells), N_CELLS + 1, len(sizes)))
        np.add.at(counts, (np.arange(len(cells))[:, None], self.cells), by_label.transpose(1, 2, 0))
        shares = counts.sum(axis=2, keepdims=True) / sizes.sum()
        own = (counts + PRIOR_ROWS * shares) / (sizes + PRIOR_ROWS)
        self.odds = np.log(np.divide(own, shares, out=np.ones_like(own), where=shares > 0))
        self.priors, self.encoder = np.log(sizes / sizes.sum()), Encoder(fitted.bins, lenient=True)

    def gains(self, values: np.ndarray) -> np.ndarray:
        """Each row's log likelihood ratio."""
        gains = np.empty(len(values))
        for rows, tile in tiles(values):
            totals = np.tile(self.priors, (len(tile), 1))
            for odds, cells, codes in zip(self.odds, self.cells, self.encoder(tile).T, strict=True):
                totals += odds[cells[codes]]
            gains[rows] = logsumexp(totals, axis=1)
        return gains
