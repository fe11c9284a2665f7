"""Pictures of a fitted model, drawn from its stored counts: no rows are needed.

Each plot takes the model and `ax`, and returns the Axes that it drew on. `ax` may be an Axes, an
empty Figure that is then sized to fit, or None for a new pyplot figure.
"""

from isc_dask.extras import require

require("matplotlib", "plot")

from isc_dask.plots.densities import cluster, density
from isc_dask.plots.dots import scatter
from isc_dask.plots.grids import cluster_map, profile, sites
from isc_dask.plots.steps import levels, ranking
from isc_dask.plots.trees import dendrogram, hierarchy

__all__ = [
    "cluster",
    "cluster_map",
    "dendrogram",
    "density",
    "hierarchy",
    "levels",
    "profile",
    "ranking",
    "scatter",
    "sites",
]
