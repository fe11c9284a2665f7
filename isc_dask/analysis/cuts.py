"""What the groups of any cut of a model's tree are like, from one count of a sample."""

from dataclasses import dataclass
from itertools import combinations, zip_longest

import numpy as np

from isc_dask.analysis.agglomerate import hierarchy_of, linkage_matrix
from isc_dask.describing import describe
from isc_dask.labelling.labeller import Labeller
from isc_dask.model.assigner import Assigner
from isc_dask.model.fitted import Fitted
from isc_dask.summaries.rows import Rows
from isc_dask.summaries.sample import Sample, count_groups

TWIGS = 30  # the finest cut on offer, unless the fit has over half as many labels
MOST_COLUMNS = 100  # each costs every site a histogram for every twig
CELLS = 56  # along either side of a picture
FEWEST_VALUES = 10
TAIL = 0.01  # of a group's rows at each end may be off a picture

Twigged = tuple[Sample, np.ndarray]  # a sample in some columns, and each row's twig, noise last


def _find_twigs(
    sample: Sample, assigner: Assigner, twigs: np.ndarray, columns: np.ndarray
) -> Twigged:
    """`twigs` is by unit of the model's `Hierarchy`, and then for noise."""
    units, by_leaf = describe.label(sample, assigner).labels, assigner.leaf_labels
    if len(by_leaf):  # a leaf divides only the rows that carry its group's label
        leaves = Labeller(assigner).owners(sample.codes)[1].astype(np.int64)
        divided = (leaves >= 0) & (units >= 0) & (by_leaf[leaves] == units)
        units = np.where(divided, leaves + len(assigner.within), units)
    return Sample(sample.codes.take(columns, axis=1), sample.hashes, sample.missing), twigs[units]


def _count_twigs(shard: Twigged, n_twigs: int) -> np.ndarray:
    return count_groups(*shard, n_twigs + 1)


def _count_cells(shard: Twigged, n_twigs: int, pair: list[int], cells: np.ndarray) -> np.ndarray:
    """(twigs, x, y). `cells` is (2, codes), with -1 for a value that is off the grid."""
    sample, twigs = shard
    x, y = (own[sample.codes[:, column]] for own, column in zip(cells, pair, strict=True))
    places = ((twigs * CELLS + x) * CELLS + y)[(x >= 0) & (y >= 0)]
    return np.bincount(places, minlength=(n_twigs + 1) * CELLS**2).reshape(-1, CELLS, CELLS)


@dataclass(frozen=True)
class Group:
    """A label of a cut.

    It is made of the fit's labels `sources`, or of only a `part` of one. It is `separated` if they
    all are and it is no part. `traits` has (column, whether high, median), most telling first.
    `colour` stays with a group's largest part as the cut moves.
    """

    size: int
    sources: tuple[int, ...]
    part: bool
    separated: bool
    traits: tuple[tuple[str, bool, float], ...]
    colour: int


class Cuts:
    """The cuts of a model into 1 to `most` labels. The labels of the finest are called twigs.

    Attributes
    ----------
    most : int
    columns : list of str
        Those that were counted, the most telling first.
    links : array of shape (most - 1, 4)
        SciPy's linkage matrix of the twigs.
    """

    def __init__(self, fitted: Fitted, rows: Rows) -> None:
        self.fitted, self._hierarchy = fitted, hierarchy_of(fitted, "tree")
        self.most = min(len(self._hierarchy.joins) + 1, max(TWIGS, 2 * fitted.n_labels))
        self.links = (
            linkage_matrix(fitted, "tree", self.most) if self.most > 1 else np.zeros((0, 4))
        )
        telling = zip_longest(*(cluster.telling for cluster in fitted.clusters))
        names = [name for names in telling for name in names if name is not None]
        names += [preference.column for preference in fitted.preferences]
        self.columns = list(dict.fromkeys(names))[:MOST_COLUMNS]
        places = np.array([fitted.columns.index(name) for name in self.columns])
        self._bins, self._twigs = fitted.bins.only(places), self._hierarchy.labels(self.most)
        twigs = np.append(self._twigs, self.most)
        self._rows = rows.derive(_find_twigs, fitted.assigner, twigs, places)
        self._histograms = self._rows.ask(_count_twigs, self.most)
        self._grids: dict[tuple[str, str], tuple[list[np.ndarray], np.ndarray]] = {}
        # Each finer cut parts one more twig from all larger ones, and gives it the next colour.
        largest = (np.unique(self.labels(n), return_index=True)[1] for n in range(1, self.most + 1))
        self._colours = np.argsort([*dict.fromkeys(np.concatenate([*largest]).tolist())])

    def labels(self, n_clusters: int) -> np.ndarray:
        """Each twig's label.

        Parameters
        ----------
        n_clusters : int
            From 1 to `most`.

        Returns
        -------
        labels : array of shape (most,)
        """
        labels = np.empty(self.most, np.int64)
        labels[self._twigs] = self._hierarchy.labels(n_clusters)
        return labels

    def groups(self, n_clusters: int) -> list[Group]:
        """What each label of `model.cut(n_clusters)` is like.

        Parameters
        ----------
        n_clusters : int
            From 1 to `most`.

        Returns
        -------
        groups : list of Group
            Sizes count all rows, and traits the sampled ones.
        """
        fitted, sizes = self.fitted, self._hierarchy.sizes
        owners = np.r_[np.arange(len(fitted.clusters)), fitted.assigner.leaf_labels]
        by_unit, by_twig = self._hierarchy.labels(n_clusters), self.labels(n_clusters)
        groups = []
        for label in range(n_clusters):
            own = (by_unit == label) & (sizes > 0)
            sources = np.unique(owners[own]).tolist()
            size, twigs = int(sizes[own].sum()), np.flatnonzero(by_twig == label)
            part = size < sum(fitted.clusters[one].n_labelled for one in sources)
            separated = not part and all(fitted.clusters[one].separated for one in sources)
            traits = self._traits(self._histograms[twigs].sum(axis=0))
            colour = int(self._colours[twigs[0]])
            groups.append(Group(size, tuple(sources), part, separated, traits, colour))
        return groups

    def best_pair(self) -> tuple[str, str]:
        """The column that best tells the fit's labels apart, and the one that adds most to it.

        Returns
        -------
        x, y : str
        """
        n = self.fitted.n_labels
        counts = self._by_label(self._histograms, n)[..., :-1].cumsum(axis=2)
        # Noise is the only other thing that a lone label can be told from.
        shares = (counts / np.maximum(counts[..., -1:], 1))[: np.clip(n, 2, TWIGS)]
        apart = np.array([np.abs(a - b).max(axis=1) for a, b in combinations(shares, 2)])
        # A column of a few values makes a poor axis.
        n_values = np.count_nonzero(self._histograms.sum(axis=0), axis=1)
        poor = len(apart) * (n_values < FEWEST_VALUES)
        x = int((apart.sum(axis=0) - poor).argmax())
        gains = np.hypot(apart, apart[:, [x]]).clip(max=1).sum(axis=0) - poor
        gains[x] = -np.inf
        return self.columns[x], self.columns[gains.argmax()]

    def grid(self, x: str, y: str, n_clusters: int) -> tuple[list[np.ndarray], np.ndarray]:
        """The sampled rows of each label, counted in two columns.

        Parameters
        ----------
        x, y : str
            Two of `columns`.
        n_clusters : int
            From 1 to `most`.

        Returns
        -------
        edges : list of two arrays
            Of the cells in each column, on the scale of the search.
        counts : array of shape (n_clusters + 1, x cells, y cells)
            Noise is last.
        """
        if (x, y) not in self._grids:
            pair = [self.columns.index(x), self.columns.index(y)]
            edges, cells = zip(*map(self._cells, pair), strict=True)
            counts = self._rows.ask(_count_cells, self.most, pair, np.array(cells))
            self._grids = {
                (x, y): (list(edges), counts[:, : len(edges[0]) - 1, : len(edges[1]) - 1])
            }
        ends, by_twig = self._grids[x, y]
        return ends, self._by_label(by_twig, n_clusters)

    def _by_label(self, by_twig: np.ndarray, n_clusters: int) -> np.ndarray:
        by_label = np.zeros((n_clusters + 1, *by_twig.shape[1:]))
        np.add.at(by_label, np.append(self.labels(n_clusters), n_clusters), by_twig)
        return by_label

    def _traits(self, histograms: np.ndarray) -> tuple[tuple[str, bool, float], ...]:
        """By how surely one of these rows lies above, or below, one of the others."""
        own, rest = histograms[:, :-1], (self._histograms.sum(axis=0) - histograms)[:, :-1]
        wins = own * (2.0 * rest.cumsum(axis=1) - rest - rest.sum(axis=1, keepdims=True))
        lead = wins.sum(axis=1) / np.maximum(histograms[0].sum() * rest.sum(axis=1, dtype=float), 1)
        medians = self._bins.values_at(slice(None), histograms, [0.5])[:, 0]
        whole = np.isclose(
            medians, np.rint(medians), rtol=0, atol=1e-9 * np.ptp(self._bins.edges, axis=1)
        )
        medians = np.where(whole, np.rint(medians), medians)  # bins carry a rounding error
        reading, names = self.fitted.reading, self.columns
        return tuple(
            (names[at], bool(lead[at] > 0), float(reading.to_units(names[at], medians[at])))
            for at in np.argsort(-np.abs(lead), kind="stable")
            if abs(lead[at]) > np.abs(lead).max() / 2
        )

    def _cells(self, column: int) -> tuple[np.ndarray, np.ndarray]:
        """About even cells made of whole bins, as their edges and each code's cell."""
        bins, n = self._bins, self._bins.n_bins[column]
        by_label = self._histograms[:, column]
        low, high = bins.quantiles(by_label.sum(axis=0), [TAIL, 1 - TAIL])
        middles = bins.quantiles(by_label[by_label[:, :-1].any(axis=1)], [0.25, 0.75])
        low, high = np.clip([middles.min(initial=low), middles.max(initial=high)], 1, n - 2)
        edges = bins.edges[column]
        even = np.linspace(edges[low], edges[high + 1], CELLS + 1)
        starts = np.unique(edges[:n].searchsorted(even).clip(low, high + 1))
        cells = starts.searchsorted(np.arange(bins.missing + 1), "right") - 1
        return edges[starts], np.where(cells < len(starts) - 1, cells, -1)
