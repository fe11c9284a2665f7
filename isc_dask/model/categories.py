"""A category's levels. On the scale of the search, a cell is the place of its level."""

import hashlib
import re
import unicodedata
from collections.abc import Iterable, Sequence

from isc_dask.model.text import first_few

# Every way in which a level was written, commonest first. A pool has those of several rare ones.
Level = tuple[str, ...]

POOL = "(rare levels)"
_NUMBER = re.compile(r"-?(0|[1-9][0-9]{0,14})(\.[0-9]+)?")
SHOWN_LEVELS = 6  # of one column, in a sentence
_ABSENT = {"", "?", ".", "n/a", "<na>", "#n/a", "nan", "null", "\\n"}
_FLAGS = {"false": 0.0, "true": 1.0}


def fold(text: str) -> str:
    return unicodedata.normalize("NFC", text.strip().casefold())


def is_absent(text: str) -> bool:
    """Unlike among numbers, "none" and "-" are answers here, and "Na" is sodium."""
    return fold(text) in _ABSENT or text.strip() == "NA"


def as_number(text: str) -> float | None:
    """What another reader would make of this text, if that is a number or a flag."""
    text = fold(text)
    return float(text) if _NUMBER.fullmatch(text) else _FLAGS.get(text)


def key(text: str) -> float:
    """A number for this level on which all sites agree without talking: its own, or a hash."""
    if (number := as_number(text)) is not None:
        return number
    digest = hashlib.blake2b(fold(text).encode(errors="replace"), digest_size=6).digest()
    return (int.from_bytes(digest) + 0.5) / 2**48


def names(spellings: Iterable[str]) -> list[str]:
    """The first spelling of each level."""
    firsts: dict[float, str] = {}
    for text in spellings:
        firsts.setdefault(key(text), text.strip())
    return list(firsts.values())


def quoted(texts: Sequence[str]) -> str:
    return "(" + first_few([f'"{text}"' for text in texts], SHOWN_LEVELS) + ")"


def titles(levels: Sequence[Level]) -> list[str]:
    return [own[0] if len(own := names(level)) == 1 else POOL for level in levels]
