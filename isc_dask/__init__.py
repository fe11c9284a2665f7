"""Find clusters that hide in only some columns of a wide table."""

from importlib import import_module
from typing import Any

# Names load on first use, so that `isc-dask --help` does not wait for Dask and numba.
_HOMES = {
    "ISC": "isc_dask.estimator",
    "SiteError": "isc_dask.backends.placement",
    "Stepper": "isc_dask.stepping",
    "explore": "isc_dask.views.explorer",
    "SubspaceCluster": "isc_dask.model.cluster",
    "preference_vectors": "isc_dask.rank",
    "rank_dimensions": "isc_dask.rank",
    "read_table": "isc_dask.io.files.read",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(_HOMES[name]), name)


def __dir__() -> list[str]:
    return __all__
