"""Write lines that are safe for a terminal, whatever the user's files hold."""

import os
import sys
import unicodedata
from typing import TextIO

_UNSEEN = ("Cc", "Cf", "Cs", "Zl", "Zp")  # controls, direction marks and other line ends


def printable(text: str) -> str:
    """Spell out the characters that a terminal would obey."""
    if text.isprintable():
        return text
    return "".join(ascii(c)[1:-1] if unicodedata.category(c) in _UNSEEN else c for c in text)


def say(*lines: str) -> None:
    _write(sys.stdout, lines)


def warn(*lines: str) -> None:
    _write(sys.stderr, lines)


def _write(stream: TextIO, lines: tuple[str, ...]) -> None:
    text = "".join(f"{printable(line)}\n" for line in lines)
    try:
        stream.write(text.encode(stream.encoding, "backslashreplace").decode(stream.encoding))
        stream.flush()
    except BrokenPipeError:
        # Go on in silence: `fit -o MODEL | head -1` must still save the model.
        os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())
