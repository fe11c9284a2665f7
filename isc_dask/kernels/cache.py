"""Load kernels from numba's cache, have it filled when one is missing, and tell the user so."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import Any

from numba.core.caching import FunctionCache
from numba.core.event import Event, Listener, install_listener
from numba.core.runtime import rtsys

from isc_dask.kernels import ahead

MESSAGE = "Compiling kernels, which takes some seconds and is kept for later runs."
_announcers: list[Callable[[], object]] = []  # of the blocks that are open, outermost first


def _announce() -> None:
    for announce in _announcers[:1]:
        announce()


class KernelCache(FunctionCache):
    """numba's cache, in which the first miss compiles all that ordinary tables need."""

    def load_overload(self, types: Any, context: Any) -> Any:
        # numba's own method first imports all of the compiler, which takes a third of a second.
        rtsys.initialize(context)
        found = self._load(types, context)
        if found is None and ahead.can_help(ahead.signature_line(self._py_func, types)):
            _announce()
            with ahead.alone(Path(self.cache_path)):
                if (found := self._load(types, context)) is None:
                    ahead.compile_listed()
                    found = self._load(types, context)
        return found

    def _load(self, types: Any, context: Any) -> Any:
        with self._guard_against_spurious_io_errors():
            return self._load_overload(types, context)


class _Compilations(Listener):
    """Notices what is compiled in this process: unusual types, or all if there is no cache."""

    def on_start(self, event: Event) -> None:
        if event.data["dispatcher"].py_func.__module__.startswith(__package__):
            _announce()

    def on_end(self, event: Event) -> None:
        """numba requires this method; only the start is news."""


@contextmanager
def announcing_compilation(say: Callable[[str], object]) -> Iterator[None]:
    """Call `say` once, just before a kernel is first compiled, unless an outer block says it."""
    once = cache(lambda: say(MESSAGE))
    _announcers.append(once)
    try:
        with install_listener("numba:compile", _Compilations()):
            yield
    finally:
        _announcers.remove(once)
