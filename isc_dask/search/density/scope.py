"""What every stage of one search needs to know."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from isc_dask.model.bins import Bins
from isc_dask.model.region import Region
from isc_dask.model.settings import Settings
from isc_dask.search.density.dbscan import dense_threshold
from isc_dask.search.density.marginals import Marginals
from isc_dask.search.density.significance import N_WINDOWS, strict_z

FEWEST_BINS = 4  # in an ε that we choose: under that, the bins would show through


@dataclass(frozen=True)
class Scope:
    """The user's settings, the sample's histograms, and the share of the table that it holds.

    Groups are sought in the part of the sample that `base_rate` draws.
    """

    settings: Settings
    marginals: Marginals
    rate: float
    base_rate: float

    @property
    def bins(self) -> Bins:
        return self.marginals.bins

    @property
    def least_rows(self) -> float:
        """The fewest sampled rows of a cluster that the search finds for itself."""
        return self.settings.fewest_rows(fixed=False) * self.rate

    @cached_property
    def strict_z(self) -> float:
        """The z that the best of all windows in all columns must pass."""
        return strict_z(N_WINDOWS * self.bins.n_columns)

    def is_strong(self, region: Region) -> bool:
        return region.steered or region.evidence >= self.strict_z**2 / 2

    def thresholds(
        self, histogram: np.ndarray, level: int, column: int, rate: float
    ) -> tuple[float, float]:
        """DBSCAN's ε and μ for a column that the user steers, in a histogram drawn at `rate`."""
        row = self.settings.row(level)
        eps, min_samples = self.settings.eps[row, column], self.settings.min_samples[row, column]
        if np.isnan(eps):
            # Rice's rule for a histogram's bars, but long tails must not blur a narrow peak.
            codes = self.bins.quantiles(histogram, [0.01, 0.25, 0.5, 0.75, 0.99])
            low, lower, _, upper, high = self.bins.means[column, codes]
            span = min(high - low, 8 * (upper - lower)) or high - low
            eps = span / (2 * max(histogram.sum(), 1) ** (1 / 3))
            if not self.bins.single[column, codes[2]]:
                eps = max(eps, FEWEST_BINS * self.bins.widths[column, codes[2]])
        if np.isnan(min_samples):
            return eps, dense_threshold(histogram, self.marginals, column, eps)
        return eps, min_samples * rate
