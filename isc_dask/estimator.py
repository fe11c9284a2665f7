"""The scikit-learn estimator."""

import logging
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from sklearn.base import BaseEstimator, ClusterMixin
from sklearn.utils import Tags, estimator_html_repr
from sklearn.utils.validation import check_is_fitted

from isc_dask import parameters
from isc_dask.backends import apply
from isc_dask.display.html import model_html
from isc_dask.display.text import model_text
from isc_dask.io.inputs import as_table
from isc_dask.kernels.cache import announcing_compilation
from isc_dask.labelling.labeller import Labeller
from isc_dask.labelling.nearest import NearestLabeller
from isc_dask.model.fitted import Fitted
from isc_dask.model.table import Table
from isc_dask.pipeline import align
from isc_dask.pipeline.fit import fit_table

if TYPE_CHECKING:
    import pandas as pd

    from isc_dask.analysis.neighbors import Neighbors

_log = logging.getLogger("isc_dask")


class ISC(ClusterMixin, BaseEstimator):
    """Intelligent Subspace Clustering: clusters that hide in only some columns of a table.

    No parameter needs setting, and columns need no scaling. Time is linear in the table's cells,
    and memory follows its block size.

    Parameters
    ----------
    eps : "auto", float, dict or list
        DBSCAN's ε, in each column's own units: one number, a dict by column name or index, or a
        list of those with one per level. Columns and levels that are left out are automatic.
    min_samples : "auto", int, dict or list
        DBSCAN's μ, in the same forms. Where `eps` is automatic, the fewest rows in a window.
    min_cluster_size : "auto" or int
        Smaller clusters are not reported. "auto" keeps all that are significant.
    max_dimensions : int, optional
        The deepest level: a cluster keeps at most this many columns.
    target_quality : float, optional
        From 0 to 1. A cluster stops being divided once its strength reaches this, and is not
        reported if it never does.
    include, exclude : dict, optional
        From a level to columns that must be used at that level, or may not be used from it on.
    strategy : "merge" or "exact"
        "merge" starts from what each site finds alone. "exact" does not, takes more rounds, and
        gives identical labels for any partitioning, row order or scheduler.
    align_sites : bool
        Shift and scale each named site's columns to match the others' before fitting.

    Attributes
    ----------
    labels_ : array of shape (n_rows,)
        Each row's most specific cluster, or -1. A Dask array if the input was lazy.
    clusters_ : list of SubspaceCluster
        Label `i` is `clusters_[i]`. Those that own a label come first, largest first.
    ranking_ : array of shape (n_columns,)
        Column indices, most preferred first. `preferences_` has the figures behind it.
    levels_ : list of Level
        Each level's dense regions, ε, μ, quality and jitter.
    sites_ : dict of Site
        By name: each site's local clusters, and its share of the global ones.
    traffic_ : dict of Traffic
        By name: each site's bytes and rounds.
    notes_ : tuple of str
        What else the user should know, such as why there are no clusters.

    Examples
    --------
    >>> from isc_dask.datasets import make_subspace_clusters
    >>> X, y, planted = make_subspace_clusters(n_clusters=3, random_state=0)
    >>> model = ISC().fit(X)
    >>> {c.dimensions for c in model.clusters_} == {p.dimensions for p in planted}
    True
    """

    def __init__(
        self,
        *,
        eps: Any = "auto",
        min_samples: Any = "auto",
        min_cluster_size: int | str = "auto",
        max_dimensions: int | None = None,
        target_quality: float | None = None,
        include: dict[int, Any] | None = None,
        exclude: dict[int, Any] | None = None,
        strategy: str = "merge",
        align_sites: bool = False,
    ) -> None:
        self.eps = eps
        self.min_samples = min_samples
        self.min_cluster_size = min_cluster_size
        self.max_dimensions = max_dimensions
        self.target_quality = target_quality
        self.include = include
        self.exclude = exclude
        self.strategy = strategy
        self.align_sites = align_sites

    def fit(self, X: Any, y: Any = None, *, progress: Callable[[str], None] | None = None) -> Self:
        """Find the clusters of a table, or of `{"site name": table}`.

        A table is an array, a data frame, a Dask array or frame, or a Zarr array, with NaN for
        missing values. `progress` is called with the name of each stage as it begins.
        """
        return self._fit(as_table(X), None, progress)

    def partial_fit(self, X: Any, y: Any = None) -> Self:
        """Take in more rows or sites, without the earlier ones. `labels_` covers these rows."""
        if not hasattr(self, "fitted_"):
            return self.fit(X)
        return self._fit(self._as_fitted_table(X), self.fitted_, None)

    def predict(self, X: Any, *, noise: str = "keep", site: str | None = None) -> Any:
        """Each row's label. With `noise="nearest"`, noise gets its nearest cluster's instead of -1.

        Columns are matched by name if they have names. A model with aligned sites needs to know
        which `site` the rows are from.
        """
        if noise not in ("keep", "nearest"):
            raise ValueError(f"noise must be 'keep' or 'nearest'; got {noise!r}.")
        table = align.aligned(self._as_fitted_table(X), self.fitted_.alignment, site)
        fitted = self.fitted_
        labeller = Labeller(fitted.assigner) if noise == "keep" else NearestLabeller(fitted)
        return apply.map_rows(table, labeller.labels, np.int32)

    def membership(self, X: Any, *, site: str | None = None) -> Any:
        """(n_rows, n_clusters) of bool, with overlap and nesting: a parent holds its children."""
        table = align.aligned(self._as_fitted_table(X), self.fitted_.alignment, site)
        labeller = Labeller(self.fitted_.assigner)
        return apply.map_rows(table, labeller.membership, bool, len(self.clusters_))

    def summary(self) -> "pd.DataFrame":
        """One row per cluster: its size, strength, parents, columns and rule."""
        from isc_dask.display.frame import summary_frame

        check_is_fitted(self)
        return summary_frame(self.fitted_)

    def linkage(self, method: str = "single") -> np.ndarray:
        """A SciPy linkage matrix over the clusters that own a label, by Subspace Distance.

        `method` is "single", "complete" or "average". Leaf `i` is `clusters_[i]`.
        """
        from isc_dask.analysis.agglomerate import linkage_matrix

        check_is_fitted(self)
        return linkage_matrix(self.fitted_, method)

    def cut(self, n_clusters: int, *, method: str = "average", X: Any = None) -> Any:
        """`labels_`, or the labels of `X`, with the nearest clusters joined into `n_clusters`."""
        from isc_dask.analysis.agglomerate import cut_labels

        check_is_fitted(self)
        labels = self.labels_ if X is None else self.predict(X)
        return cut_labels(self.fitted_, labels, n_clusters, method)

    def neighbors(
        self, X: Any, query: Any, *, cluster: int | None = None, n_neighbors: int = 5
    ) -> "Neighbors":
        """The rows of `X` most like `query` in the subspace of `clusters_[cluster]`, exactly.

        By default the subspace is that of the query's own cluster.
        """
        from isc_dask.analysis.neighbors import find_neighbors

        table = align.aligned(self._as_fitted_table(X), self.fitted_.alignment)
        return find_neighbors(self.fitted_, table, query, cluster, n_neighbors)

    def save(self, path: Any, *, overwrite: bool = False) -> None:
        """Write the model and its labels to a Zarr store, which holds no rows and no pickle."""
        from isc_dask.io.store.models import save_model

        check_is_fitted(self)
        save_model(path, self.get_params(), self.fitted_, self.labels_, overwrite=overwrite)

    @classmethod
    def load(cls, path: Any) -> Self:
        """The model that `save` wrote. It predicts exactly as that one did."""
        from isc_dask.io.store.models import load_model

        parameters, fitted, labels = load_model(path)
        return cls(**parameters)._adopt(fitted, labels)

    def _as_fitted_table(self, X: Any) -> Table:
        check_is_fitted(self)
        fitted = self.fitted_
        return as_table(X, columns=fitted.columns, named=fitted.named, reading=fitted.reading)

    def _fit(
        self, table: Table, previous: Fitted | None, progress: Callable[[str], None] | None
    ) -> Self:
        settings = parameters.resolve(self.get_params(), table.columns)
        with announcing_compilation(_log.warning):
            return self._adopt(*fit_table(table, settings, previous, progress or _log.debug))

    def _adopt(self, fitted: Fitted, labels: Any) -> Self:
        """Become this fitted model."""
        self.fitted_ = fitted
        self.labels_ = labels
        self.clusters_ = list(fitted.clusters)
        self.preferences_ = list(fitted.preferences)
        self.ranking_ = np.array([preference.dimension for preference in fitted.preferences])
        self.levels_ = list(fitted.levels)
        self.sites_ = {site.name: site for site in fitted.sites}
        self.traffic_ = dict(fitted.traffic)
        self.notes_ = fitted.notes
        self.n_features_in_ = len(fitted.columns)
        if fitted.named:
            self.feature_names_in_ = np.array(fitted.columns, dtype=object)
        elif hasattr(self, "feature_names_in_"):
            del self.feature_names_in_
        return self

    def __str__(self) -> str:
        return model_text(self.fitted_) if hasattr(self, "fitted_") else repr(self)

    def _repr_html_(self) -> str:
        return model_html(self.fitted_) if hasattr(self, "fitted_") else estimator_html_repr(self)

    def _repr_mimebundle_(self, **options: Any) -> dict[str, str]:
        return {"text/plain": str(self), "text/html": self._repr_html_()}

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags
