"""A search that labels no rows, on counts that are kept for the next."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from isc_dask.backends.backend import Backend
from isc_dask.backends.threads import one_blas_thread
from isc_dask.describing import describe
from isc_dask.describing.levels import account_for_levels
from isc_dask.describing.rerun import Outcome
from isc_dask.model.settings import Settings
from isc_dask.pipeline.sampling import Sampled, draw_sample, scoped
from isc_dask.pipeline.search import describe_nodes, search
from isc_dask.search import hierarchy
from isc_dask.search.density.scope import Scope
from isc_dask.summaries.rows import Rows

FINE_REACH = 4  # bins that were made for one ε can show one this many times smaller


@dataclass(frozen=True, eq=False)
class Counts:
    """A survey, and the smallest ε that its bins can show in each column."""

    found: Sampled
    rows: Rows
    scope: Scope
    least_eps: np.ndarray

    @classmethod
    def take(cls, backend: Backend, settings: Settings) -> "Counts":
        found = draw_sample(backend, settings)
        bins, (rows, scope) = found.bins, scoped(found, found.rows(), settings)
        blur, counts = bins.widths * ~bins.single, found.table[:, :-1]
        least = np.quantile(blur, 0.5, axis=1, weights=counts + 1e-9, method="inverted_cdf")
        for column, eps in settings.finest_eps().items():
            least[column] = eps / FINE_REACH
        return cls(found, rows, scope, least)

    def shows(self, settings: Settings) -> bool:
        return not (settings.eps < self.least_eps).any()


def _count_labels(shard: describe.Labelled) -> np.ndarray:
    """Per cluster: the sampled rows that it labels, and those that it holds."""
    labelled = np.bincount(shard.labels + 1, minlength=len(shard.members) + 1)[1:]
    return np.array([labelled, shard.members.sum(axis=1)])


def preview(backend: Backend, found: Sampled, settings: Settings, names: Sequence[str]) -> Outcome:
    """What `fit` does, but with sizes from the sample in place of a pass over all rows."""
    with one_blas_thread():
        searched = search(backend, found, settings)
    everything, chosen = hierarchy.eligible(searched.candidates, found.bins, settings)
    assigner = hierarchy.select(everything, chosen)
    labelled, described = describe_nodes(searched, assigner, chosen.tolist())
    counts = labelled.ask(_count_labels)
    order, sizes = hierarchy.reporting_order(assigner, counts), counts[1]
    boxes = [
        described[at].box for at in order if sizes[at] >= settings.min_cluster_size * found.rate
    ]
    steps = account_for_levels(
        searched.rows, searched.scope, found.table, found.seeds, boxes, names
    )
    return Outcome(steps, tuple(describe.ranges(box, found.bins, names) for box in boxes))
