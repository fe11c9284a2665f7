"""Unwind on Ctrl-C and `kill`, so that temporary folders and cluster jobs are removed."""

import os
import signal
import threading
import traceback
from types import FrameType

_RETRY_SECONDS = 0.05


def unwind_on_signals() -> None:
    for number in signal.SIGINT, signal.SIGTERM:
        if signal.getsignal(number) != signal.SIG_IGN:
            signal.signal(number, _unwind)


def _unwind(number: int, frame: FrameType | None) -> None:
    modules = (caller.f_globals.get("__name__", "") for caller, _ in traceback.walk_stack(frame))
    if any(module.startswith("llvmlite.binding") for module in modules):
        # While a kernel compiles, LLVM's callbacks would print the exception and carry on.
        retry = threading.Timer(_RETRY_SECONDS, os.kill, (os.getpid(), number))
        retry.daemon = True
        retry.start()
    elif number == signal.SIGINT:
        raise KeyboardInterrupt
    else:
        raise SystemExit(128 + number)
