"""Threads that last for one computation.

Dask's own pool lasts for good. A forked child inherits it without its threads, and would wait for
them for ever.
"""

from concurrent.futures import ThreadPoolExecutor
from contextvars import Context, copy_context
from typing import Any

import dask
import dask.threaded
from dask.base import get_scheduler

from isc_dask.kernels.threads import n_threads


def _adopt(context: Context) -> None:
    """As on Dask's threads, the caller's context holds, and with it `numpy.errstate`."""
    for variable, value in context.items():
        variable.set(value)


def compute(*collections: Any, scheduler: Any = None, **options: Any) -> tuple[Any, ...]:
    """`dask.compute`, on new threads where that would take Dask's shared ones."""
    chosen = get_scheduler(scheduler=scheduler)
    if chosen not in (None, dask.threaded.get) or dask.config.get("pool", None):
        return dask.compute(*collections, scheduler=scheduler, **options)
    pool = ThreadPoolExecutor(n_threads(), initializer=_adopt, initargs=(copy_context(),))
    try:
        return dask.compute(*collections, scheduler="threads", pool=pool, **options)
    finally:
        pool.shutdown(wait=False, cancel_futures=True)  # Ctrl-C does not wait for a long task
