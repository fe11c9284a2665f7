"""What a model remembers of its rows."""

from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True, eq=False)
class Summary:
    """What is remembered of the rows, so that later batches can be fitted without them.

    `histograms` is (labels, columns, codes) over a sample, with noise last. Where `columns`
    depend on one another, cell `i` is a bell of `sizes[i]` sampled rows with label `labels[i]`.
    """

    histograms: np.ndarray
    columns: np.ndarray
    labels: np.ndarray
    sizes: np.ndarray
    means: np.ndarray
    covariances: np.ndarray
