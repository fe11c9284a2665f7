"""Each label's share and quartiles, as a data frame."""

from collections.abc import Sequence
from itertools import zip_longest

import numpy as np
import pandas as pd

from isc_dask.model.categories import titles
from isc_dask.model.described import Described
from isc_dask.model.fitted import Fitted
from isc_dask.model.quartiles import quartiles

STATISTICS = ("q1", "median", "q3")
_OTHER_PARTS = ("rows", "share", "level", "level_share")
DIGITS = 5  # of a column's scale; the bins know no more


def label_quartiles(fitted: Fitted) -> np.ndarray:
    """(labels, columns, 3) on the scale of the search. After the labels come noise and all rows."""
    by_label = fitted.summary.histograms
    counts = np.concatenate([by_label[: fitted.n_labels], by_label[-1:], fitted.histograms[None]])
    return quartiles(fitted.bins, counts, fitted.reading.are_categories(fitted.columns))


def in_units(fitted: Fitted, values: np.ndarray, site: str | None = None) -> np.ndarray:
    """(groups, columns, 3) in the user's units. With `site`, its alignment is undone."""
    values, scales = values.copy(), fitted.scales
    if site is not None and (alignment := fitted.alignment):
        at = alignment.sites.index(site)
        values = (values - alignment.shifts[at, :, None]) / alignment.scales[at, :, None]
        scales = scales / alignment.scales[at]
    for at, name in enumerate(fitted.columns):
        if name in fitted.reading.levels:
            continue
        scale = fitted.reading.cofactors.get(name, scales[at])
        decimals = int(np.clip(DIGITS - np.ceil(np.log10(scale)), 0, 300))
        values[:, at] = fitted.reading.to_units(name, values[:, at]).round(decimals) + 0.0
    return values


def percentiles(fitted: Fitted, values: np.ndarray, columns: Sequence[int]) -> np.ndarray:
    """From 0 to 1: where (groups, all columns) in the user's units lie among all rows."""
    places = np.empty((len(values), len(columns)))
    for at, column in enumerate(columns):
        running = np.r_[0, fitted.histograms[column, :-1].cumsum()]
        own = fitted.reading.to_search(fitted.columns[column], values[:, column])
        places[:, at] = np.interp(own, fitted.bins.edges[column], running / max(running[-1], 1))
    return places


def telling_columns(fitted: Fitted) -> list[int]:
    """Every rule's first column, then every rule's second and so on; then the others by rank."""
    places = {name: at for at, name in enumerate(fitted.columns)}
    rounds = zip_longest(*(cluster.rule.columns for cluster in fitted.clusters))
    ruling = [places[name] for names in rounds for name in names if name is not None]
    return list(dict.fromkeys([*ruling, *(one.dimension for one in fitted.preferences)]))


def commonest_levels(fitted: Fitted, values: np.ndarray, column: int) -> list[str | None]:
    """By group, from (groups, all columns, 3)."""
    own = titles(fitted.reading.levels[fitted.columns[column]])
    return [None if np.isnan(place) else own[round(place)] for place in values[:, column, 1]]


def _add_described(parts: dict[str, pd.DataFrame], one: Described) -> None:
    index, name = parts["rows"].index, one.column
    for at, statistic in enumerate(STATISTICS):
        parts[statistic][name] = np.nan if one.levels else one.figures[:, at]
    if one.levels:
        shares = one.figures.max(axis=1)
        commonest = pd.Series(np.array(one.levels)[one.figures.argmax(axis=1)], index, "string")
        parts.setdefault("level", pd.DataFrame(index=index))[name] = commonest.where(shares > 0)
        parts.setdefault("level_share", pd.DataFrame(index=index))[name] = shares.round(DIGITS)
        heading = f"{name} shares" if name in (*STATISTICS, *_OTHER_PARTS) else name
        parts[heading] = pd.DataFrame(one.figures.round(DIGITS), index, list(one.levels))


def _frame(
    fitted: Fitted, sizes: np.ndarray, values: np.ndarray, described: Sequence[Described] = ()
) -> pd.DataFrame:
    index = pd.Index([*range(fitted.n_labels), -1, "all"], name="label")
    parts = {
        "rows": pd.DataFrame({"": sizes}, index),
        "share": pd.DataFrame({"": sizes / sizes[-1]}, index),
    }
    wordy = fitted.reading.are_categories(fitted.columns)
    for at, statistic in enumerate(STATISTICS):
        numbers = np.where(wordy, np.nan, values[..., at])
        parts[statistic] = pd.DataFrame(numbers, index, list(fitted.columns))
    if wordy.any():
        levels = {
            fitted.columns[at]: commonest_levels(fitted, values, at)
            for at in np.flatnonzero(wordy).tolist()
        }
        parts["level"] = pd.DataFrame(levels, index, dtype="string")
        parts["level_share"] = pd.DataFrame(values[:, wordy, 0].round(DIGITS), index, list(levels))
    for one in described:
        _add_described(parts, one)
    return pd.concat(parts, axis=1)


def profile_frame(fitted: Fitted) -> pd.DataFrame:
    sizes = [cluster.n_labelled for cluster in fitted.clusters[: fitted.n_labels]]
    sizes += [max(fitted.n_rows - sum(sizes), 0), fitted.n_rows]
    return _frame(
        fitted, np.array(sizes), in_units(fitted, label_quartiles(fitted)), fitted.described
    )


def site_profile_frame(fitted: Fitted) -> pd.DataFrame:
    if (profiles := fitted.site_profiles) is None:
        raise ValueError(
            'This model has no profiles by site. Fit named sites: fit({"first": a, "second": b}).'
        )
    frames = {
        site.name: _frame(fitted, sizes, in_units(fitted, values, site.name))
        for site, sizes, values in zip(
            fitted.sites, profiles.sizes, profiles.quartiles, strict=True
        )
    }
    return pd.concat(frames, names=["site"])


def flat_profile(fitted: Fitted) -> pd.DataFrame:
    """For a file: a row for each label and column, beside the whole table's or site's quartiles.

    Where there are several sites, each follows, and the rows about all of them have no site.
    """
    frames: dict[str | None, pd.DataFrame] = {None: profile_frame(fitted)}
    if fitted.site_profiles is not None and len(fitted.sites) > 1:
        by_site = site_profile_frame(fitted)
        frames |= {site.name: by_site.loc[site.name] for site in fitted.sites}
    parts, n_labels = [], fitted.n_labels + 1
    for site, frame in frames.items():
        columns = list(frame["median"])
        n_columns = len(columns)
        own, cells = frame.iloc[:-1], {}
        if len(frames) > 1:
            cells["site"] = pd.array([site] * (n_labels * n_columns), "string")
        cells["label"] = np.repeat([*range(fitted.n_labels), -1], n_columns)
        cells |= {name: own[name].to_numpy().repeat(n_columns) for name in ("rows", "share")}
        cells["column"] = columns * n_labels
        shown = [*STATISTICS, *["level", "level_share"] * ("level" in frame)]
        figures = {name: frame[name].reindex(columns=columns).to_numpy() for name in shown}
        cells |= {name: figures[name][:-1].ravel() for name in shown}
        cells |= {f"all_{name}": np.tile(figures[name][-1], n_labels) for name in shown}
        texts = {name: "string" for name in ("level", "all_level") if name in cells}
        parts.append(pd.DataFrame(cells).astype(texts))
    return pd.concat(parts, ignore_index=True)
