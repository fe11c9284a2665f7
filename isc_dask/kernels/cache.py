"""Tell the user when kernels are compiled, rather than loaded from numba's cache."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from threading import Lock

from numba.core.event import Event, Listener, install_listener

MESSAGE = "Compiling kernels, which takes some seconds and is kept for later runs."
_listening = Lock()


class _FirstCompilation(Listener):
    def __init__(self, say: Callable[[str], object]) -> None:
        self.say, self.said = say, False

    def on_start(self, event: Event) -> None:
        if not self.said and event.data["dispatcher"].py_func.__module__.startswith(__package__):
            self.said = True
            self.say(MESSAGE)

    def on_end(self, event: Event) -> None:
        """numba requires this method; only the start is news."""


@contextmanager
def announcing_compilation(say: Callable[[str], object]) -> Iterator[None]:
    """Call `say` once, just before this process first compiles a kernel inside the block.

    numba sends the event only after a cache miss, so a stale or unwritable cache counts too.
    """
    if not _listening.acquire(blocking=False):  # an outer block will say it
        yield
        return
    try:
        with install_listener("numba:compile", _FirstCompilation(say)):
            yield
    finally:
        _listening.release()
