"""Heat maps as HTML tables, which scroll under their headings however narrow the page is."""

import math
from collections.abc import Iterator, Sequence
from functools import partial

import numpy as np

from isc_dask.display.html import Html, element
from isc_dask.display.profile import (
    commonest_levels,
    in_units,
    label_quartiles,
    percentiles,
    telling_columns,
)
from isc_dask.model.fitted import Fitted
from isc_dask.model.text import format_share

MOST_COLUMNS, MOST_ROWS = 120, 200
MOST_LEVEL_NAMES = 8  # more are turned upright, so that long ones do not widen their columns
# ColorBrewer's RdBu, which colour-blind readers can order, without its darkest ends.
SHADES = ("#4393c3", "#92c5de", "#d1e5f0", "#f7f7f7", "#fddbc7", "#f4a582", "#d6604d")
STYLE = "".join(f".s{at} {{ background: {colour} }}\n" for at, colour in enumerate(SHADES))


def brief(value: float, spread: float) -> str:
    """With three digits, or as many as it takes to show two of `spread`."""
    if not math.isfinite(value) or not value:
        return "0" if value == 0 else "–"
    size = math.floor(math.log10(abs(value)))
    digits = min(max(3, size - math.floor(math.log10(spread or abs(value))) + 2), 15)
    if -4 <= size < 9:
        return np.format_float_positional(round(value, max(digits - 1 - size, 0)), trim="-")
    return f"{value:.{digits}g}"


def shown_columns(fitted: Fitted) -> list[int]:
    return telling_columns(fitted)[:MOST_COLUMNS]


def scrolling(corner: str, names: Sequence[str], rows: Sequence[Sequence[str]]) -> Html:
    """Each row is its heading and then its `td` elements."""
    settings = {"class": "upright"} if len(names) > MOST_LEVEL_NAMES else {}
    turned = (element("span", name, **settings) for name in names)
    head = element("tr", *(element("th", name) for name in (corner, *turned)))
    body = (element("tr", element("th", first), *cells) for first, *cells in rows)
    table = element("table", element("thead", head), element("tbody", *body))
    return element("div", table, tabindex="0", **{"class": "heat"})


def heat_map(
    fitted: Fitted,
    corner: str,
    headings: Sequence[str],
    values: np.ndarray,
    columns: Sequence[int],
    spelled_out: bool = False,
) -> Html:
    """`values` is (headings, all columns, quartiles) in the user's units.

    The quartiles show on hovering, unless they are `spelled_out`.
    """
    shades = np.minimum(percentiles(fitted, values[..., 1], columns) * len(SHADES), len(SHADES) - 1)
    known = np.nan_to_num(values[:, columns, 2] - values[:, columns, 0])
    spreads = known.max(axis=0).tolist()

    levels = {
        column: commonest_levels(fitted, values, column)
        for column in columns
        if fitted.columns[column] in fitted.reading.levels
    }

    def cell(row: int, column: int, shade: float, spread: float) -> Html:
        if math.isnan(shade):
            return element("td", "–")
        quartiles = values[row, column].tolist()
        if column in levels:
            return element("td", str(levels[column][row]), element("small", f"{quartiles[0]:.0%}"))
        first, median, third = (brief(value, spread) for value in quartiles)
        between, settings = f"{first} to {third}", {"class": f"s{int(shade)}"}
        if spelled_out:
            return element("td", median, element("small", between), **settings)
        return element("td", median, title=between, **settings)

    rows = [
        [heading, *map(partial(cell, row), columns, shade.tolist(), spreads)]
        for row, (heading, shade) in enumerate(zip(headings, shades, strict=True))
    ]
    return scrolling(corner, [fitted.columns[column] for column in columns], rows)


def profile_map(fitted: Fitted, names: Sequence[str]) -> Iterator[Html]:
    """`names` has a heading for each label, in which to show it."""
    columns, n = shown_columns(fitted), min(fitted.n_labels, MOST_ROWS)
    sizes = [cluster.n_labelled for cluster in fitted.clusters]
    rows = [(at, names[at], sizes[at]) for at in range(n)]
    rows += [(-2, "noise", n_noise) for n_noise in [fitted.n_rows - sum(sizes)] if n_noise > 0]
    rows.insert(0, (-1, "all", fitted.n_rows))
    headings = [
        element("span", name, " ", element("small", format_share(size / fitted.n_rows)))
        for _, name, size in rows
    ]
    values = in_units(fitted, label_quartiles(fitted)[[at for at, _, _ in rows]])
    yield heat_map(fitted, "label", headings, values, columns)
    key = (
        element("span", text, **{"class": f"key s{at}"})
        for at, text in ((0, "low"), (3, "usual"), (6, "high"))
    )
    yield element(
        "p",
        element(
            "small",
            "Each label's median, coloured by its place among all rows: ",
            *key,
            ". Point at a cell for its quartiles."
            + " A category shows its commonest level, with that level's share."
            * bool(fitted.reading.levels)
            + " A star marks an overlapping cluster."
            * any(not c.separated for c in fitted.clusters[:n])
            + f" The {len(columns)} most telling of {len(fitted.columns):,} columns are shown."
            * (len(columns) < len(fitted.columns))
            + f" The first {n} labels are shown." * (n < fitted.n_labels),
        ),
    )
