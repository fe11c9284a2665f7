"""The scikit-learn estimator."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from sklearn.base import BaseEstimator, ClusterMixin, TransformerMixin
from sklearn.utils import Tags, estimator_html_repr
from sklearn.utils.validation import check_is_fitted

from isc_dask.analysis.likelihood import Likelihood
from isc_dask.analysis.unusual import Surprise
from isc_dask.backends import apply
from isc_dask.describing.thresholds import for_users_files
from isc_dask.display.html import model_html
from isc_dask.display.text import model_text
from isc_dask.fitting import fit_rows
from isc_dask.io.inputs import as_fitted_table
from isc_dask.labelling.chances import Chances
from isc_dask.labelling.labeller import Labeller
from isc_dask.labelling.nearest import NearestLabeller
from isc_dask.model.fitted import Fitted
from isc_dask.model.table import Table
from isc_dask.parameters import Parameters
from isc_dask.pipeline import align

if TYPE_CHECKING:
    import pandas as pd

    from isc_dask.analysis.neighbors import Neighbors


class ISC(ClusterMixin, TransformerMixin, BaseEstimator, Parameters):
    """Intelligent Subspace Clustering: clusters that hide in only some columns of a table.

    No parameter needs setting, and columns need no scaling. Time is linear in the table's cells,
    and memory follows its block size.

    Parameters
    ----------
    n_clusters : "auto" or int
        Exactly this many labels. "auto" chooses, and gives none if one bell explains the table.
    eps : "auto", float, dict or list
        DBSCAN's ε, in each column's own units: one number, a dict by column name or index, or a
        list of those with one per level. Columns and levels that are left out are automatic.
        For a column that is searched on an arcsinh scale, it is on that scale.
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
    categories : bool
        Search text and category columns too. False skips them.
    describe : list of str, optional
        Columns that are not searched, but are in the profile. Dates always are, by month.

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

    def fit(self, X: Any, y: Any = None, *, progress: Callable[[str], None] | None = None) -> Self:
        """Find the clusters of a table.

        Parameters
        ----------
        X : table of shape (n_rows, n_columns), or dict from site names to tables
            An array, a data frame, a Dask array or frame, or a Zarr array. NaN is missing.
        y : ignored
        progress : callable, optional
            Is called with the name of each stage as it begins.

        Returns
        -------
        self : ISC
        """
        return self._adopt(*fit_rows(X, self.get_params(), None, progress))

    def partial_fit(self, X: Any, y: Any = None) -> Self:
        """Take in more rows or sites, without the earlier ones.

        Parameters
        ----------
        X : table, or dict from site names to tables
            The new rows, with the columns of the first batch. `labels_` will cover these only.
        y : ignored

        Returns
        -------
        self : ISC
        """
        return self._adopt(*fit_rows(X, self.get_params(), getattr(self, "fitted_", None)))

    def predict(self, X: Any, *, noise: str = "keep", site: str | None = None) -> Any:
        """Each row's label.

        Parameters
        ----------
        X : table, or dict from site names to tables
            Columns are matched by name if they have names.
        noise : "keep" or "nearest"
            With "nearest", noise gets its nearest cluster's label instead of -1.
        site : str, optional
            Whose rows these are. A model with aligned sites needs to know.

        Returns
        -------
        labels : array of shape (n_rows,)
            A Dask array if `X` is lazy.
        """
        if noise not in ("keep", "nearest"):
            raise ValueError(f"noise must be 'keep' or 'nearest'; got {noise!r}.")
        table, fitted = self._as_aligned_table(X, site), self.fitted_
        labeller = Labeller(fitted.assigner) if noise == "keep" else NearestLabeller(fitted)
        return apply.map_rows(table, labeller.labels, np.int32)

    def membership(self, X: Any, *, site: str | None = None) -> Any:
        """Every cluster that holds each row, with overlap and nesting.

        Parameters
        ----------
        X, site
            As in `predict`.

        Returns
        -------
        members : array of bool of shape (n_rows, n_clusters)
            Column `i` is `clusters_[i]`. A parent holds its children's rows.
        """
        table, labeller = self._as_aligned_table(X, site), Labeller(self.fitted_.assigner)
        return apply.map_rows(table, labeller.membership, bool, len(self.clusters_))

    def predict_proba(self, X: Any, *, site: str | None = None) -> Any:
        """Each row's chance of having each label.

        Parameters
        ----------
        X, site
            As in `predict`.

        Returns
        -------
        chances : array of shape (n_rows, n_labels)
            What a row lacks of 1 is its chance of being noise. A Dask array if `X` is lazy.
        """
        table, fitted = self._as_aligned_table(X, site), self.fitted_
        return apply.map_rows(table, Chances(fitted).chances, np.float64, fitted.n_labels)

    def transform(self, X: Any, *, site: str | None = None) -> Any:
        """Each row's chances as features, for the next step of a pipeline.

        Parameters
        ----------
        X, site
            As in `predict`.

        Returns
        -------
        features : array of shape (n_rows, n_labels + 1)
            Those of `predict_proba`, and last the chance of being noise.
        """
        table, fitted = self._as_aligned_table(X, site), self.fitted_
        return apply.map_rows(table, Chances(fitted).with_noise, np.float64, fitted.n_labels + 1)

    def get_feature_names_out(self, input_features: Any = None) -> np.ndarray:
        """The names of the columns of `transform`.

        Parameters
        ----------
        input_features : ignored

        Returns
        -------
        names : array of str of shape (n_labels + 1,)
            `cluster_0`, `cluster_1` and so on, and `noise`.
        """
        check_is_fitted(self)
        return np.array(
            [*(f"cluster_{at}" for at in range(self.fitted_.n_labels)), "noise"], object
        )

    def score_samples(self, X: Any, *, site: str | None = None) -> Any:
        """How usual each row is. This works without clusters too.

        Parameters
        ----------
        X, site
            As in `predict`.

        Returns
        -------
        scores : array of shape (n_rows,)
            Higher is more usual, and a typical row has about -2. A Dask array if `X` is lazy.
        """
        table = self._as_aligned_table(X, site)
        return apply.map_rows(table, Surprise(self.fitted_).scores, np.float64)

    def surprise(self, X: Any, *, site: str | None = None) -> Any:
        """The columns that make each row unusual.

        Parameters
        ----------
        X, site
            As in `predict`.

        Returns
        -------
        parts : array of shape (n_rows, n_features_in_)
            What each column takes off the row's `score_samples`, so the largest is most to blame.
        """
        table, width = self._as_aligned_table(X, site), self.n_features_in_
        return apply.map_rows(table, Surprise(self.fitted_).by_column, np.float64, width)

    def score(self, X: Any, y: Any = None, *, site: str | None = None) -> float:
        """How well the labels describe these rows, for choosing parameters on held-out ones.

        Parameters
        ----------
        X, site
            As in `predict`.
        y : ignored

        Returns
        -------
        score : float
            The mean log likelihood of a row under a mixture of the labels, each with its own
            histograms, less that under the whole table's histograms. It is 0 without clusters.
        """
        table = self._as_aligned_table(X, site)
        return float(apply.map_rows(table, Likelihood(self.fitted_).gains, np.float64).mean())

    def summary(self, *, site: str | None = None) -> "pd.DataFrame":
        """The clusters as a table.

        Parameters
        ----------
        site : str, optional
            Whose rows the rules are for. After alignment, `query` and `sql` are None without it.

        Returns
        -------
        summary : DataFrame
            By label: the attributes of `SubspaceCluster`, and its rule as `query` and `sql`.
        """
        from isc_dask.display.frame import summary_frame

        check_is_fitted(self)
        return summary_frame(self.fitted_, site)

    def profile(self, *, by_site: bool = False) -> "pd.DataFrame":
        """Each label's share, and its median and quartiles in every column.

        Parameters
        ----------
        by_site : bool
            Give them for each named site, on that site's own scale.

        Returns
        -------
        profile : DataFrame
            By label, then -1 for noise and "all" for the whole table. `profile["rows"]` and
            `profile["share"]` are series, and `profile["q1"]`, `profile["median"]` and
            `profile["q3"]` have the table's columns. Figures of fewer than three values are NaN.
            A category has `profile["level"]`, its commonest, and `profile["level_share"]` instead.
            Described columns follow the searched ones, and `profile[name]` has a described
            category's or date's shares by level or month.
        """
        from isc_dask.display.profile import profile_frame, site_profile_frame

        check_is_fitted(self)
        return (site_profile_frame if by_site else profile_frame)(self.fitted_)

    def gating_ml(self, *, site: str | None = None) -> str:
        """The clusters' rules as gates, for cytometry programs.

        Parameters
        ----------
        site : str, optional
            After alignment, whose files they are for. By default each site gets gates of its own.

        Returns
        -------
        document : str
            Gating-ML 2.0, in which `clusters_[i]` is the rectangle gate `cluster_i`.
        """
        from isc_dask.display.gates import gating_ml

        check_is_fitted(self)
        return gating_ml(self.fitted_, site)

    def linkage(self, method: str = "single", *, n_clusters: int | None = None) -> np.ndarray:
        """The order in which clusters join, for SciPy's `dendrogram`.

        Parameters
        ----------
        method : "tree", "single", "complete" or "average"
            As in `cut`.
        n_clusters : int, optional
            Reach into the tree: leaf `i` is label `i` of `cut(n_clusters, method=method)`. By
            default it is `clusters_[i]`, for the clusters that own a label.

        Returns
        -------
        links : array of shape (n_leaves - 1, 4)
            Heights are Subspace Distances. Below the fit's labels they only give the order.
        """
        from isc_dask.analysis.agglomerate import linkage_matrix

        check_is_fitted(self)
        return linkage_matrix(self.fitted_, method, n_clusters)

    def cut(self, n_clusters: int, *, method: str = "tree", X: Any = None) -> Any:
        """Labels that are coarser or finer than the fit's, without fitting again.

        Parameters
        ----------
        n_clusters : int
            Fewer than the fit's labels join those. More divide them along the tree that they were
            cut from; boxes have none.
        method : "tree", "single", "complete" or "average"
            How labels join: along their tree, or by that link on the Subspace Distance. Labels
            that are not all from one tree take "tree" as "average".
        X : table, optional
            The rows to label. By default, those of `labels_`.

        Returns
        -------
        labels : array of shape (n_rows,)
            From 0 to `n_clusters - 1`, largest first. Noise stays -1.
        """
        from isc_dask.analysis.agglomerate import cut_labels

        check_is_fitted(self)
        labels, leaves = self.labels_, self._leaves
        if X is not None:
            table, labeller = self._as_aligned_table(X), Labeller(self.fitted_.assigner)
            labels = apply.map_rows(table, labeller.labels, np.int32)
            if leaves is not None and n_clusters > self.fitted_.n_labels:
                leaves = apply.map_rows(table, labeller.leaves, np.int16)
        return cut_labels(self.fitted_, labels, leaves, n_clusters, method)

    def neighbors(
        self, X: Any, query: Any, *, cluster: int | None = None, n_neighbors: int = 5
    ) -> "Neighbors":
        """The rows most like a query in one cluster's subspace, exactly, in one pass.

        Parameters
        ----------
        X : table, or dict from site names to tables
            The rows to search.
        query : vector, Series, dict by column, or table of many
        cluster : int, optional
            The label whose subspace is used. By default, the query's own.
        n_neighbors : int

        Returns
        -------
        neighbors : Neighbors
            Their `indices` and `distances`, nearest first.
        """
        from isc_dask.analysis.neighbors import find_neighbors

        table = self._as_aligned_table(X)
        return find_neighbors(self.fitted_, table, query, cluster, n_neighbors)

    def save(self, path: Any, *, overwrite: bool = False) -> None:
        """Write the model and its labels to a Zarr store, which holds no rows and no pickle.

        Parameters
        ----------
        path : str or path
            A folder on a local or mounted disk.
        overwrite : bool
            Replace a model that is there. Anything else is never replaced.
        """
        from isc_dask.io.store.models import save_model

        check_is_fitted(self)
        saved = self.get_params(), self.fitted_, self.labels_, self._leaves
        save_model(path, *saved, overwrite=overwrite)

    @classmethod
    def load(cls, path: Any) -> Self:
        """Read a saved model.

        Parameters
        ----------
        path : str or path
            A store that `save` wrote, in this release or an earlier one.

        Returns
        -------
        model : ISC
            It predicts exactly as the saved one did.
        """
        from isc_dask.io.store.models import load_model

        parameters, fitted, labels, leaves = load_model(path)
        return cls(**parameters)._adopt(for_users_files(fitted), labels, leaves)

    def _as_aligned_table(self, X: Any, site: str | None = None) -> Table:
        check_is_fitted(self)
        return align.aligned(as_fitted_table(self.fitted_, X), self.fitted_.alignment, site)

    def _adopt(self, fitted: Fitted, labels: Any, leaves: Any) -> Self:
        """Become this fitted model. `leaves` has each labelled row's place in its tree."""
        self.fitted_ = fitted
        self.labels_, self._leaves = labels, leaves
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
        tags.input_tags.allow_nan = tags.input_tags.sparse = True
        return tags


def as_estimator(parameters: dict[str, Any], fitted: Fitted, labels: Any, leaves: Any) -> ISC:
    """The estimator that these parameters and the result of `fit_rows` make."""
    return ISC(**parameters)._adopt(fitted, labels, leaves)
