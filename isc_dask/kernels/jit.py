"""The one place that holds numba's options."""

from collections.abc import Callable
from typing import Any

from numba import njit


def _compiled(function: Callable[..., Any], **options: Any) -> Any:
    try:
        return njit(function, cache=True, error_model="numpy", **options)
    except RuntimeError:  # neither the package's folder nor the user's cache is writable
        return njit(function, error_model="numpy", **options)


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
