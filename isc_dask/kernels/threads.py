"""Threads for work that is mostly in kernels, which do not hold the GIL."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar

import dask
import dask.system

Result = TypeVar("Result")


def n_threads() -> int:
    if dask.config.get("scheduler", None) in ("sync", "synchronous", "single-threaded"):
        return 1
    return int(dask.config.get("num_workers", None) or dask.system.CPU_COUNT)


def on_threads(work: Callable[[Any], Result], items: Sequence[Any]) -> list[Result]:
    if len(items) < 2 or n_threads() < 2:
        return list(map(work, items))
    with ThreadPoolExecutor(n_threads()) as pool:
        return list(pool.map(work, items))
