"""Count how text columns are written, and choose their levels from the counts of all sites."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import replace

import numpy as np

from isc_dask.io import verdicts
from isc_dask.io.columns import select
from isc_dask.model.categories import Level, fold, is_absent, key
from isc_dask.model.reading import Reading
from isc_dask.model.sites import FEWEST_SHOWN
from isc_dask.model.table import Table

MOST_SPELLINGS, LONGEST = 1000, 200  # beyond either, a column is free text and is not counted
MOST_LEVELS = 50  # of one column, beside the pool
RARE = 0.005  # of a column's values: a level with fewer is pooled

Spellings = Counter[str]


def keys_of(texts: Sequence[str], places: np.ndarray) -> np.ndarray:
    """The keys of the cells `texts[places]`, in which -1 is missing."""
    return np.array([*(np.nan if is_absent(text) else key(text) for text in texts), np.nan])[places]


def spellings_of(texts: Sequence[str], places: np.ndarray) -> Spellings | None:
    """How often each text is among those cells; None for free text."""
    counts, found = np.bincount(places + 1, minlength=len(texts) + 1)[1:], Counter[str]()
    if np.count_nonzero(counts) > MOST_SPELLINGS:
        return None
    for at in np.flatnonzero(counts).tolist():
        found[texts[at]] += int(counts[at])
    return None if any(len(text) > LONGEST for text in found) else found


def added(counts: Iterable[Spellings | None]) -> Spellings | None:
    total = Counter[str]()
    for one in counts:
        total.update(one or {})
        if one is None or len(total) > MOST_SPELLINGS:
            return None
    return total


def _by_level(spellings: Spellings, missing: Collection[str]) -> dict[Level, int]:
    """Each level's rows, commonest first, in an order that no order of the rows changes."""
    groups, absent = defaultdict(list), set(map(key, missing))
    for text in sorted(spellings, key=lambda text: (-spellings[text], text)):
        if not is_absent(text) and key(text) not in absent:
            groups[key(text)].append(text)
    rows = {tuple(texts): sum(spellings[text] for text in texts) for texts in groups.values()}
    return dict(sorted(rows.items(), key=lambda item: (-item[1], fold(item[0][0]))))


def _common(rows: Mapping[Level, int]) -> list[Level]:
    least = max(FEWEST_SHOWN, RARE * sum(rows.values()))
    return [level for level, n in rows.items() if n >= least][:MOST_LEVELS]


def _verdict(
    name: str, spellings: Spellings, missing: Collection[str], asked: bool
) -> verdicts.Verdict:
    rows = _by_level(spellings, missing)
    if not rows:
        return verdicts.EMPTY
    if 2 * sum(n for level, n in rows.items() if verdicts.is_date(level[0])) > sum(rows.values()):
        return verdicts.DATES
    if not asked and (named := verdicts.of_text_name(name)):
        return named
    if len(rows) == 1:
        return verdicts.CATEGORIES if asked and _common(rows) else verdicts.ONE_LEVEL
    if len(spellings) > MOST_SPELLINGS or 2 * sum(map(rows.__getitem__, _common(rows))) < sum(
        rows.values()
    ):
        return verdicts.FREE_TEXT
    return verdicts.CATEGORIES


def without(table: Table, reasons: Mapping[str, str]) -> Table:
    """The table less these columns."""
    if not reasons:
        return table
    table = select(table, [name for name in table.columns if name not in reasons])
    spellings = {name: one for name, one in table.spellings.items() if name not in reasons}
    return replace(table, skipped={**table.skipped, **reasons}, spellings=spellings)


def only_categories(table: Table, asked: Collection[str] = ()) -> Table:
    """Skip the text columns that are no categories, now that all sites have been counted.

    One that is `asked` for may have any name.
    """
    missing = table.reading.missing
    found = {
        name: _verdict(name, one, missing, name in asked) for name, one in table.spellings.items()
    }
    return without(table, {n: one.reason for n, one in found.items() if one != verdicts.CATEGORIES})


def without_text(table: Table, spared: Collection[str] = ()) -> Table:
    return without(table, {n: verdicts.TEXT.reason for n in table.spellings if n not in spared})


def with_levels(reading: Reading, spellings: Mapping[str, Spellings]) -> Reading:
    """The reading with these columns' levels added. Those that it has keep their places."""
    chosen = dict(reading.levels)
    for name, counts in spellings.items():
        rows, levels = _by_level(counts, reading.missing), list(chosen.get(name, ()))
        places = {key(text): at for at, level in enumerate(levels) for text in level}
        common, pool = set(_common(rows)), []
        for level in rows:
            if (at := places.get(key(level[0]))) is not None:
                levels[at] = tuple(dict.fromkeys(levels[at] + level))
            elif level in common and len(levels) < MOST_LEVELS:
                levels.append(level)
            else:
                pool.append(level)
        # A pool that is there stays as it is, since earlier batches were counted in it.
        if name not in chosen and sum(rows[level] for level in pool) >= FEWEST_SHOWN:
            levels.append(tuple(text for level in sorted(pool) for text in level))
        chosen[name] = tuple(levels)
    return replace(reading, levels=chosen)
