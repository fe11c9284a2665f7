"""A model's clusters as a data frame."""

import pandas as pd

from isc_dask.model.cluster import SubspaceCluster
from isc_dask.model.fitted import Fitted

_COLUMNS = {
    "id": "int64",
    "size": "int64",
    "n_labelled": "int64",
    "level": "int64",
    "strength": "float64",
    "separated": "bool",
    "parents": object,
    "columns": object,
    "bounds": object,
    "rule_precision": "float64",
    "rule_recall": "float64",
}


def summary_frame(fitted: Fitted) -> pd.DataFrame:
    """One row per cluster, by label: the attributes of `SubspaceCluster`, `query` and `sql`."""
    clusters = fitted.clusters
    frame = pd.DataFrame(
        {
            name: pd.Series([getattr(cluster, name) for cluster in clusters], dtype=dtype)
            for name, dtype in _COLUMNS.items()
        }
    )
    frame["query"] = pd.Series([_query(cluster) for cluster in clusters], dtype=object)
    frame["sql"] = pd.Series([cluster.sql() for cluster in clusters], dtype=object)
    return frame.rename_axis("label")


def _query(cluster: SubspaceCluster) -> str | None:
    try:
        return cluster.query()
    except ValueError:  # one name that pandas cannot quote must not cost the whole summary
        return None
