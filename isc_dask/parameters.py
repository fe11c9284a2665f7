"""Check the estimator's parameters, and resolve them by level and column."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from numbers import Integral, Real
from typing import Any

import numpy as np

from isc_dask.model.reading import Reading
from isc_dask.model.settings import FEWEST_ROWS, Settings

STRATEGIES = ("merge", "exact")


@dataclass(kw_only=True, eq=False, repr=False)
class Parameters:
    """The parameters of `ISC` and their defaults, which the command needs without scikit-learn."""

    n_clusters: int | str = "auto"
    eps: Any = "auto"
    min_samples: Any = "auto"
    min_cluster_size: int | str = "auto"
    max_dimensions: int | None = None
    target_quality: float | None = None
    include: dict[int, Any] | None = None
    exclude: dict[int, Any] | None = None
    strategy: str = "merge"
    align_sites: bool = False
    categories: bool = True
    describe: list[str] | None = None


def _is_number(value: Any, kind: type = Real) -> bool:
    return isinstance(value, kind) and not isinstance(value, bool)


def _is_auto(value: Any) -> bool:
    return value is None or (isinstance(value, str) and value == "auto")


def _is_list(value: Any) -> bool:
    return isinstance(value, list | tuple) or (isinstance(value, np.ndarray) and value.ndim > 0)


def column_index(parameter: str, column: Any, names: Sequence[str]) -> int:
    if isinstance(column, str) and column in names:
        return names.index(column)
    if _is_number(column, Integral) and 0 <= column < len(names):
        return int(column)
    raise ValueError(f"{parameter} names the column {column!r}, which the table does not have.")


def _by_column(parameter: str, value: Any, names: Sequence[str]) -> np.ndarray:
    """One level's value in each column, NaN for automatic."""
    row = np.full(len(names), np.nan)
    whole = parameter == "min_samples"
    for column, number in value.items() if isinstance(value, Mapping) else [(None, value)]:
        if _is_auto(number):
            continue
        if not (_is_number(number) and 0 < number < np.inf) or (whole and number % 1):
            raise ValueError(
                f"{parameter} must be 'auto', a positive {'whole ' * whole}number, a dict of those "
                f"by column, or a list with one of those per level; got {number!r}."
            )
        row[slice(None) if column is None else column_index(parameter, column, names)] = number
    return row


def _thresholds(parameter: str, value: Any, names: Sequence[str], n_levels: int) -> np.ndarray:
    """A list is automatic past its end; anything else holds at every level."""
    levels = (
        [*value, *["auto"] * (n_levels - len(value))] if _is_list(value) else [value] * n_levels
    )
    return np.array([_by_column(parameter, level, names) for level in levels])


def _choices(parameter: str, value: Any, names: Sequence[str], n_levels: int) -> np.ndarray:
    chosen = np.zeros((n_levels, len(names)), bool)
    for level, columns in value.items():
        listed = columns if _is_list(columns) else [columns]
        at = [column_index(parameter, column, names) for column in listed]
        chosen[slice(level - 1, None if parameter == "exclude" else level), at] = True
    return chosen


def _levels_of(parameter: str, value: Any, n_columns: int) -> Mapping[int, Any]:
    if value is None:
        return {}
    if isinstance(value, Mapping) and all(
        _is_number(level, Integral) and level > 0 for level in value
    ):
        if (deepest := max(value, default=0)) > n_columns:
            raise ValueError(
                f"{parameter} names level {deepest}, but the table has only {n_columns} columns."
            )
        return value
    raise ValueError(
        f"{parameter} must be a dict from a level (1, 2, ...) to its columns; got {value!r}."
    )


def _count(parameter: str, value: Any, default: int) -> int:
    if _is_auto(value):
        return default
    if not _is_number(value, Integral) or value < 1:
        raise ValueError(f"{parameter} must be a positive whole number; got {value!r}.")
    return int(value)


def _check_included(settings: Settings, names: Sequence[str]) -> None:
    for row, column in np.argwhere(settings.included).tolist():
        wish = f"include asks for {names[column]!r} at level {row + 1}"
        if settings.excluded[row, column]:
            raise ValueError(f"{wish}, where exclude rules it out.")
        if row >= settings.max_dimensions:
            raise ValueError(f"{wish}, but the deepest level is {settings.max_dimensions}.")


def _check_numeric(parameters: Mapping[str, Any], names: Sequence[str], wordy: np.ndarray) -> None:
    """Windows are ranges, which a category does not have."""
    for name in ("eps", "include"):
        value = parameters[name]
        if name == "include":
            levels = [own if _is_list(own) else [own] for own in (value or {}).values()]
        else:
            levels = [
                own for own in (value if _is_list(value) else [value]) if isinstance(own, Mapping)
            ]
        for column in (column_index(name, one, names) for own in levels for one in own):
            if wordy[column]:
                raise ValueError(f"{name} names {names[column]!r}, a category, which has no range.")


def check_flag(name: str, value: Any) -> bool:
    if not isinstance(value, bool | np.bool_):
        raise ValueError(f"{name} must be True or False; got {value!r}.")
    return bool(value)


def check_names(name: str, value: Any) -> tuple[str, ...]:
    names = [] if value is None else list(value) if _is_list(value) else [value]
    if not all(isinstance(one, str) for one in names):
        raise ValueError(f"{name} must be a list of column names; got {value!r}.")
    return tuple(dict.fromkeys(names))


def _by_marker(parameters: Mapping[str, Any], names: Sequence[str], reading: Reading) -> dict:
    """The parameters, with each detector's name replaced by those of its columns."""

    def meant(given: Any) -> list:
        if _is_list(given):
            return [column for one in given for column in meant(one)]
        return reading.columns_called(given, names) if isinstance(given, str) else [given]

    def by_column(value: Any) -> Any:
        if isinstance(value, Mapping):
            return {column: own for name, own in value.items() for column in meant(name)}
        return list(map(by_column, value)) if _is_list(value) else value

    renamed = {name: by_column(parameters[name]) for name in ("eps", "min_samples")}
    for name in ("include", "exclude"):
        if isinstance(parameters[name], Mapping):
            renamed[name] = {level: meant(given) for level, given in parameters[name].items()}
    return {**parameters, **renamed}


def resolve(
    parameters: Mapping[str, Any], names: Sequence[str], reading: Reading | None = None
) -> Settings:
    if reading is not None and reading.detectors:
        parameters = _by_marker(parameters, names, reading)
    if not isinstance(parameters["strategy"], str) or parameters["strategy"] not in STRATEGIES:
        raise ValueError(f"strategy must be 'merge' or 'exact'; got {parameters['strategy']!r}.")
    target = parameters["target_quality"]
    if not _is_auto(target) and not (_is_number(target) and 0 <= target <= 1):
        raise ValueError(f"target_quality must be between 0 and 1; got {target!r}.")

    eps, min_samples = parameters["eps"], parameters["min_samples"]
    include, exclude = (
        _levels_of(name, parameters[name], len(names)) for name in ("include", "exclude")
    )
    lengths = [len(value) for value in (eps, min_samples) if _is_list(value)]
    n_levels = max([0, *lengths, *include, *exclude]) + 1
    radii = _thresholds("eps", eps, names, n_levels)
    sizes = np.array([len(reading.levels.get(name, ())) if reading else 0 for name in names])
    _check_numeric(parameters, names, sizes > 0)
    radii[:, sizes > 0] = np.nan
    counts = _thresholds("min_samples", min_samples, names, n_levels)
    n_clusters = _count("n_clusters", parameters["n_clusters"], 0) or None
    # What the user asks for needs no significance.
    fewest = 1 if n_clusters or not np.isnan(radii).all() else FEWEST_ROWS
    if np.isnan(radii).all() and not np.isnan(counts).any():  # a tree's groups obey μ too
        fewest = int(counts.min())
    settings = Settings(
        eps=radii,
        min_samples=counts,
        included=_choices("include", include, names, n_levels),
        excluded=_choices("exclude", exclude, names, n_levels),
        n_clusters=n_clusters,
        min_cluster_size=_count("min_cluster_size", parameters["min_cluster_size"], fewest),
        max_dimensions=_count("max_dimensions", parameters["max_dimensions"], len(names)),
        target_quality=None if _is_auto(target) else float(target),
        merge=parameters["strategy"] == "merge",
        align_sites=check_flag("align_sites", parameters["align_sites"]),
        n_levels=sizes,
    )
    _check_included(settings, names)
    return settings


def with_choices(
    params: Mapping[str, Any], chosen: Mapping[int, Mapping[str, Any]], deepest: int
) -> dict:
    """`params`, with each level's choices in place of what they say of that level."""
    merged = dict(params)
    for level, choices in sorted(chosen.items()):
        for name, value in choices.items():
            if name in ("include", "exclude"):
                by_level = {**(merged.get(name) or {}), level: value}
                merged[name] = {at: columns for at, columns in by_level.items() if np.size(columns)}
            else:
                merged[name] = _with_threshold(merged.get(name), level, value, deepest)
            if not merged[name]:
                del merged[name]
    return merged


def _with_threshold(values: Any, level: int, value: Any, deepest: int) -> list:
    by_level = list(values) if _is_list(values) else [values] * deepest
    by_level += [None] * (level - len(by_level))
    by_level[level - 1] = None if isinstance(value, Mapping) and not value else value
    while by_level and _is_auto(by_level[-1]):
        by_level.pop()
    return ["auto" if _is_auto(own) else own for own in by_level]
