"""The one place that holds numba's options."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any

from numba import njit

from isc_dask.kernels.cache import KernelCache


def _compiled(function: Callable[..., Any], **options: Any) -> Any:
    options["no_cfunc_wrapper"] = True  # no C code calls a kernel, and its wrapper takes time
    compiled: Any = njit(function, error_model="numpy", **options)
    with suppress(RuntimeError):  # neither the package's folder nor the user's cache is writable
        compiled._cache = KernelCache(function)
    return compiled


def kernel(function: Callable[..., Any]) -> Any:
    """Compile on first use, without the GIL, and cache on disk where that is possible.

    A cached kernel does not notice edits to a callee in another file, so kernels that call
    each other share a file.
    """
    return _compiled(function, nogil=True)


def fused_kernel(function: Callable[..., Any]) -> Any:
    """A kernel that may round a product and its sum as one, but keeps the order of its sums."""
    return _compiled(function, nogil=True, fastmath={"contract"})


def brief_kernel(function: Callable[..., Any]) -> Any:
    """A kernel that keeps the GIL, since it mostly ends sooner than another thread would wake."""
    return _compiled(function, nogil=False)
