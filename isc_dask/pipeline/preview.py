"""A search that labels no rows, on counts that are kept for the next."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from isc_dask.backends.backend import Backend
from isc_dask.backends.threads import one_blas_thread
from isc_dask.describing.outcome import Outcome
from isc_dask.model.reading import Reading
from isc_dask.model.settings import Settings
from isc_dask.pipeline.rare import final_sample
from isc_dask.pipeline.sampling import Sampled
from isc_dask.pipeline.search import describe_nodes, search, trace_levels
from isc_dask.search import hierarchy

FINE_REACH = 4  # bins that were made for one ε can show one this many times smaller


@dataclass(frozen=True, eq=False)
class Counts:
    """A survey, and the smallest ε that its bins can show in each column."""

    found: Sampled
    least_eps: np.ndarray

    @classmethod
    def take(cls, backend: Backend, settings: Settings) -> "Counts":
        found = final_sample(backend, settings)
        bins = found.bins
        blur, counts = bins.widths * ~bins.single, found.table[:, :-1]
        least = np.quantile(blur, 0.5, axis=1, weights=counts + 1e-9, method="inverted_cdf")
        for column, eps in settings.finest_eps().items():
            least[column] = eps / FINE_REACH
        return cls(found, least)

    def shows(self, settings: Settings) -> bool:
        return not (settings.eps < self.least_eps).any()


def preview(
    backend: Backend, found: Sampled, settings: Settings, names: Sequence[str], reading: Reading
) -> Outcome:
    """The steps of `fit`, less its pass over all rows: clusters have their sizes in the sample."""
    with one_blas_thread():
        searched = search(backend, found, settings)
        everything, chosen = hierarchy.eligible(searched.candidates, found.bins, settings)
        _, described = describe_nodes(
            searched, hierarchy.select(everything, chosen), chosen.tolist()
        )
    least = settings.min_cluster_size * found.rate
    boxes = [one.box for one in described if one.profile[0].sum() >= least]
    measured = trace_levels(searched, found, boxes, names)
    return Outcome(measured, searched.rows, searched.scope, found.table, names, reading)
