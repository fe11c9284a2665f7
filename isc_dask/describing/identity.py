"""Keep clusters' ids from one batch to the next."""

from itertools import count

import numpy as np
import scipy

from isc_dask.labelling.labeller import Labeller
from isc_dask.model.assigner import Assigner
from isc_dask.model.fitted import Fitted

LEAST_LIKENESS = 1 / 3  # shared rows over all rows of both; the larger half of a split has more


def carry_over(previous: Fitted, assigner: Assigner, past_rows: np.ndarray) -> list[int]:
    """Each new cluster's id: that of the old cluster with the same past rows, or one never used."""
    old, new = (
        Labeller(one).membership(past_rows).astype(np.float32)
        for one in (previous.assigner, assigner)
    )
    shared = new.T @ old
    likeness = shared / np.maximum(new.sum(axis=0)[:, None] + old.sum(axis=0) - shared, 1)
    pairs = zip(*scipy.optimize.linear_sum_assignment(likeness, maximize=True), strict=True)
    ids = {a: previous.clusters[b].id for a, b in pairs if likeness[a, b] >= LEAST_LIKENESS}
    unused = count(previous.next_id)
    return [ids[label] if label in ids else next(unused) for label in range(new.shape[1])]
