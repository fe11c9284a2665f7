"""The `isc-dask` command."""

import gc
import signal
from collections.abc import Sequence
from importlib import import_module

from isc_dask.cli.arguments import parse
from isc_dask.cli.signals import unwind_on_signals
from isc_dask.cli.terminal import warn

_INTERRUPTED = 128 + signal.SIGINT
_OBJECTS_PER_COLLECTION = 100_000


def main(argv: Sequence[str] | None = None) -> int:
    """Run a command, by default this process's own, and return its exit status."""
    arguments = parse(argv)
    if argv is None:
        unwind_on_signals()
        gc.disable()  # imports make many objects and little garbage
    try:
        # Imported late, so that --help and a mistyped option wait for no library.
        command = import_module(f"isc_dask.cli.{arguments.command}")
        if argv is None:
            gc.freeze()
            gc.set_threshold(_OBJECTS_PER_COLLECTION)
            gc.enable()
        command.run(arguments)
    except KeyboardInterrupt:
        warn("isc-dask: interrupted")
        return _INTERRUPTED
    except Exception as error:
        if arguments.traceback:
            raise
        warn(f"isc-dask: error: {_explain(error)}")
        return 1
    finally:
        if argv is None:
            gc.freeze()  # or Python searches all those objects again as it exits
    return 0


def _explain(error: Exception) -> str:
    message = " ".join(line.strip() for line in str(error).splitlines())
    if message and isinstance(error, ValueError | OSError | RuntimeError | ImportError):
        return message
    return f"{type(error).__name__}: {message} (--traceback shows where)"
