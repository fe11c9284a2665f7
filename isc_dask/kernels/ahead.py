"""Fill numba's cache with all that ordinary tables need, in processes that work side by side.

`signatures.txt` lists each kernel with the argument types that it is called with, and
`python tests/ordinary_inputs.py` writes it. Whatever fails here is compiled on use instead.
"""

import gc
import os
import subprocess
import sys
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from importlib import import_module
from pathlib import Path
from threading import Lock
from typing import Any

from numba import config
from numba.core.sigutils import normalize_signature

SIGNATURES = Path(__file__).with_name("signatures.txt")
MOST_HELPERS = 4  # each takes some 300 MB, and the largest file bounds what more could gain

# A program of its own: `multiprocessing` would run an unguarded script again, and a Dask worker
# may not use it.
_HELPER = f"import sys; sys.path[:] = sys.argv[1:]; from {__name__} import serve; serve()"
_only_attempt = Lock()


def signature_line(function: Callable[..., Any], types: Sequence[Any]) -> str:
    """The file, the kernel, and its argument types as text that numba reads back."""
    text = repr(tuple(types)).replace(", aligned=True", "").replace(", False)", ")")
    return f"{function.__module__.removeprefix(f'{__package__}.')} {function.__name__} {text}"


def listed() -> list[str]:
    return SIGNATURES.read_text(encoding="utf-8").splitlines()


def _jobs() -> list[tuple[str, list[list[str]]]]:
    """A job is a file, whose kernels share callees. The longest come first, to end together."""
    by_file = defaultdict(list)
    for file, *call in (line.split(" ", 2) for line in listed()):
        by_file[file].append(call)
    return sorted(by_file.items(), key=lambda job: -_length(job[0]))


def _length(file: str) -> int:
    path = SIGNATURES.with_name(f"{file}.py")
    return path.stat().st_size if path.exists() else 0


def serve() -> None:
    """Be a helper: each byte of the input, which all helpers share, is the number of a job."""
    _only_attempt.acquire()
    gc.disable()  # collecting takes a good part of the time, and this process is short-lived
    jobs = _jobs()
    while number := os.read(0, 1):
        file, calls = jobs[number[0]]
        for name, types in calls:
            with suppress(Exception):  # a line that is out of date must not hold up the others
                kernel = getattr(import_module(f"{__package__}.{file}"), name)
                kernel.compile(normalize_signature(types)[0])  # the cache's key is not the text
    os._exit(0)  # everything is on disk, and Python would first free it object by object


def can_help(line: str) -> bool:
    """Whether to call `compile_listed` for want of this signature. It is true once at most."""
    # In a frozen or embedded program, `sys.executable` is that program.
    is_python = Path(sys.executable or "").name.lower().startswith("python")
    return is_python and line in listed() and _only_attempt.acquire(blocking=False)


@contextmanager
def alone(folder: Path) -> Iterator[None]:
    """Of the workers that share a cache, one compiles and the others wait, where locks work."""
    with ExitStack() as stack:
        with suppress(ImportError, OSError):
            import fcntl

            fcntl.lockf(stack.enter_context(open(folder / "compiling.lock", "w")), fcntl.LOCK_EX)
        yield


def compile_listed() -> None:
    """Start the helpers, and wait until they have ended."""
    numba = vars(config)  # a program may have changed these since numba read the environment
    environment = os.environ | {"NUMBA_CACHE_DIR": numba["CACHE_DIR"], "OPENBLAS_NUM_THREADS": "1"}
    with suppress(OSError), ExitStack() as stack:
        queue, filling = os.pipe()
        stack.callback(os.close, queue)
        with open(filling, "wb") as stream:
            stream.write(bytes(range(len(_jobs()))))
        helpers = []
        for _ in range(min(numba["NUMBA_NUM_THREADS"], MOST_HELPERS)):
            helper = subprocess.Popen(
                [sys.executable, "-c", _HELPER, *map(str, sys.path)],
                stdin=queue,
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                env=environment,
            )
            helpers.append(stack.enter_context(helper))
            stack.callback(helper.kill)  # if the wait is interrupted
        for helper in helpers:
            helper.wait()
