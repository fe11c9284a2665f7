"""Place every row, noise included."""

import numpy as np

from isc_dask.labelling.labeller import Labeller
from isc_dask.model.fitted import Fitted
from isc_dask.summaries.encoding import tiles


class NearestLabeller(Labeller):
    """Gives noise the label of the nearest cluster that owns a label.

    Distance is the mean square, over the cluster's columns that the row has, of its distance from
    the members' median in units of the column's scale. A row with none gets the largest cluster.
    In a category, it is 1 from any level but the commonest.
    """

    def __init__(self, fitted: Fitted) -> None:
        super().__init__(fitted.assigner)
        self.scales, self.centres = fitted.scales, []
        self.wordy = fitted.reading.are_categories(fitted.columns)
        for cluster, profile in zip(
            fitted.clusters[: fitted.n_labels], fitted.profiles, strict=False
        ):
            columns = list(cluster.dimensions)
            medians = fitted.bins.values_at(columns, profile, [0.5])[:, 0]
            modes = fitted.bins.means[columns, profile[:, :-1].argmax(axis=1)]
            self.centres.append((columns, np.where(self.wordy[columns], modes, medians)))

    def labels(self, values: np.ndarray) -> np.ndarray:
        labels = super().labels(values)
        for rows, tile in tiles(values) if self.centres else ():
            noise = labels[rows] < 0
            strays = tile[noise]
            distances = np.empty((len(self.centres), len(strays)))
            for label, (columns, medians) in enumerate(self.centres):
                squares = ((strays[:, columns] - medians) / self.scales[columns]) ** 2
                squares = np.where(self.wordy[columns], np.sign(squares), squares)
                present = (~np.isnan(squares)).sum(axis=1)
                means = np.nansum(squares, axis=1) / np.maximum(present, 1)
                distances[label] = np.where(present > 0, means, np.inf)
            labels[rows][noise] = distances.argmin(axis=0)
        return labels
