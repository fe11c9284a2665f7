"""Ranges and tables as short text."""

import math
from collections.abc import Iterable, Mapping, Sequence

Bounds = Mapping[str, tuple[float, float]]
SHOWN_COLUMNS = 5  # of a cluster, in one line of a table


def format_range(low: float, high: float) -> str:
    """Both ends with enough digits to show two of the range's own."""
    if low == high or not math.isfinite(high - low):
        return f"[{low:.6g}, {high:.6g}]"
    decimals = 1 - math.floor(math.log10((high - low) / 2))
    largest = max(abs(low), abs(high))
    if 1e-4 <= largest < 1e9:
        return f"[{low:z.{max(decimals, 0)}f}, {high:z.{max(decimals, 0)}f}]"
    digits = max(decimals + math.floor(math.log10(largest)), 0)
    return f"[{low:.{digits}e}, {high:.{digits}e}]"


def format_number(number: float) -> str:
    """The shortest text that reads back as this number."""
    return repr(float(number) + 0.0).removesuffix(".0")


def format_bounds(bounds: Bounds, most: int | None = None) -> str:
    ranges = [f"{name} in {format_range(*ends)}" for name, ends in bounds.items()]
    if most is not None and len(ranges) > most:
        ranges[most:] = [f"and {len(ranges) - most} more"]
    return ", ".join(ranges)


def format_table(header: Sequence[str], rows: Sequence[Sequence[str]]) -> str:
    """Columns aligned to the right, except the last."""
    widths = [max(map(len, column)) for column in zip(header, *rows, strict=True)]
    widths[-1] = 0
    lines = ("  ".join(map(str.rjust, row, widths)) for row in (header, *rows))
    return "\n".join(lines)


def format_share(share: float) -> str:
    """A percentage that does not round a few rows to none."""
    return "<0.1%" if 0 < share < 0.001 else f"{share:.1%}"


def first_few(names: Sequence[str], most: int) -> str:
    return ", ".join(names[:most]) + f" and {len(names) - most:,} more" * (len(names) > most)


def listing(names: Iterable[str]) -> str:
    """The first few names in quotes, for a one-line message."""
    return first_few(list(map(repr, names)), 8)


def counted(n: int, noun: str) -> str:
    return f"{n:,} {noun}{'s' * (n != 1)}"
