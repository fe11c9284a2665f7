"""A rule as a filter for pandas or SQL."""

import re
import unicodedata
from collections.abc import Callable
from functools import cache
from importlib.metadata import version
from typing import NamedTuple

from isc_dask.model.categories import as_number
from isc_dask.model.rules import Condition, Rule
from isc_dask.model.text import format_number

_PANDAS_CONSTANTS = ("inf", "Inf")  # these win over a column, even in backticks
_PANDAS_2_SIGNS = re.compile(r"[ ?!$€()\[\]{}+\-*/%&|^~<>=.,:;@]")  # which it can respell
_EXACT_DIGITS = 15


class _Language(NamedTuple):
    both: str
    either: str
    compare: Callable[[Condition, str, float], str]
    absent: Callable[[Condition], str]
    present: Callable[[Condition], str]
    among: Callable[[Condition], str]


def _filter(rule: Rule, language: _Language) -> str:
    def any_of(tests: list[str]) -> str:
        return tests[0] if len(tests) == 1 else f"({language.either.join(tests)})"

    def has_value(one: Condition) -> list[str]:
        others = (language.compare(one, "!=", mark) for mark in rule.placeholders if not one.levels)
        return [language.present(one), *others]

    tests = []
    for one in rule.conditions:
        own = [language.compare(one, *comparison) for comparison in one.comparisons]
        own = own or [(language.among if one.levels else language.present)(one)]
        # A placeholder is named only where the range would judge it wrongly.
        marks = [mark for mark in rule.placeholders if one.within(mark) != one.or_missing]
        marks = [] if one.levels else marks
        if one.or_missing:
            equals = (language.compare(one, "=", mark) for mark in marks)
            tests.append(any_of([language.both.join(own), language.absent(one), *equals]))
        else:
            tests += [*own, *(language.compare(one, "!=", mark) for mark in marks)]
    if all(one.or_missing for one in rule.conditions):
        tests.append(any_of([language.both.join(has_value(one)) for one in rule.conditions]))
    return language.both.join(tests)


def pandas_query(rule: Rule, frame: str | None = None) -> str:
    """An expression for `DataFrame.query`. A name that pandas cannot quote is reached through
    the variable called `frame`, and without that it is a ValueError.
    """
    if frame is not None and not frame.isidentifier():
        raise ValueError(f"frame must be the name of a variable; got {frame!r}.")

    def column(one: Condition) -> str:
        if _quotable(one.column):
            return "`" + one.column.replace("`", "``") + "`"
        if frame is None:
            raise ValueError(
                f"A query in this pandas cannot name the column {one.column!r}. Give the name of "
                "your variable, as in query(frame='df'), or use rule.selects(df)."
            )
        # Escaped throughout, since pandas looks for its own signs even inside quotes.
        escaped = (c if c.isascii() and c.isalnum() else f"\\U{ord(c):08x}" for c in one.column)
        return f"@{frame}.get('{''.join(escaped)}')"

    def compare(one: Condition, sign: str, number: float) -> str:
        return f"{column(one)} {'==' if sign == '=' else sign} {format_number(number)}"

    def among(one: Condition) -> str:
        # A level that looks like a number may be one in the user's frame.
        numbers = {number for text in one.levels if (number := as_number(text)) is not None}
        texts = [*map(_python_text, one.levels), *map(format_number, sorted(numbers))]
        return f"{column(one)} in [{', '.join(texts)}]"

    absent, present = (lambda c: f"{column(c)}.isna()"), (lambda c: f"{column(c)}.notna()")
    return _filter(rule, _Language(" and ", " or ", compare, absent, present, among))


def _python_text(text: str) -> str:
    """With all signs escaped that pandas might look for, which it does even inside quotes."""
    plain = (c if c.isalnum() or c in " _-+./,:<>=" else f"\\U{ord(c):08x}" for c in text)
    return f'"{"".join(plain)}"'


@cache
def _is_pandas_2() -> bool:
    return version("pandas").startswith("2.")


def _quotable(name: str) -> bool:
    if _is_pandas_2() and not ("_" + _PANDAS_2_SIGNS.sub("", name)).isidentifier():
        return False
    # Python folds an identifier, such as µm, to another spelling before pandas looks it up.
    folded = (name.isidentifier() or _is_pandas_2()) and not unicodedata.is_normalized("NFKC", name)
    return name.isprintable() and not folded and name not in _PANDAS_CONSTANTS


def sql(rule: Rule) -> str:
    """A condition for a WHERE clause, with names in standard double quotes."""

    def column(one: Condition) -> str:
        return '"' + one.column.replace('"', '""') + '"'

    def compare(one: Condition, sign: str, number: float) -> str:
        # PostgreSQL casts a boolean to no other type of number.
        value = f"CAST({column(one)} AS INTEGER)" if one.flag else column(one)
        return f"{value} {'<>' if sign == '!=' else sign} {_literal(number)}"

    def among(one: Condition) -> str:
        texts = ("'" + text.replace("'", "''") + "'" for text in one.levels)
        return f"{column(one)} IN ({', '.join(texts)})"

    absent, present = (lambda c: f"{column(c)} IS NULL"), (lambda c: f"{column(c)} IS NOT NULL")
    return _filter(rule, _Language(" AND ", " OR ", compare, absent, present, among))


def _literal(number: float) -> str:
    """Without an exponent, SQL reads a decimal, and a long one need not round to the same float."""
    text = format_number(number)
    return text + "e0" * (len(text) > _EXACT_DIGITS and "e" not in text)
