"""A model's clusters as a data frame."""

import pandas as pd

from isc_dask.model.filters import pandas_query, sql
from isc_dask.model.fitted import Fitted
from isc_dask.model.rules import Rule

_COLUMNS = {
    "id": "int64",
    "size": "int64",
    "n_labelled": "int64",
    "level": "int64",
    "strength": "float64",
    "stability": "float64",
    "separated": "bool",
    "parents": object,
    "columns": object,
    "bounds": object,
    "rule_precision": "float64",
    "rule_recall": "float64",
}


def summary_frame(fitted: Fitted, site: str | None = None) -> pd.DataFrame:
    """One row per cluster, by label: the attributes of `SubspaceCluster`, `query` and `sql`.

    After alignment those two are None, unless `site` says whose rows they are for.
    """
    clusters = fitted.clusters
    frame = pd.DataFrame(
        {
            name: pd.Series([getattr(cluster, name) for cluster in clusters], dtype=dtype)
            for name, dtype in _COLUMNS.items()
        }
    )
    if fitted.reading.levels:
        frame["usual_levels"] = pd.Series([c.usual_levels for c in clusters], dtype=object)
    rules = [c.rule if site is None else c.rule.at(site) for c in clusters]
    frame["rule"] = pd.Series([str(rule) for rule in rules], dtype=object)
    frame["query"] = pd.Series([query_or_none(rule) for rule in rules], dtype=object)
    frame["sql"] = pd.Series([None if rule.by_site else sql(rule) for rule in rules], dtype=object)
    return frame.rename_axis("label")


def query_or_none(rule: Rule) -> str | None:
    try:
        return None if rule.by_site else pandas_query(rule)
    except ValueError:  # one name that pandas cannot quote must not cost the whole summary
        return None
