"""Tables and models as lines for the terminal."""

import copy
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

from isc_dask.cli.terminal import printable, say
from isc_dask.model.text import counted, format_table

if TYPE_CHECKING:
    from isc_dask.estimator import ISC

_NAMES_SHOWN = 30


def _listed(names: Sequence[str]) -> str:
    more = len(names) - _NAMES_SHOWN
    return ", ".join(names[:_NAMES_SHOWN]) + f" and {more:,} more" * (more > 0)


def say_columns(used: Sequence[str], skipped: Mapping[str, str]) -> None:
    by_reason = defaultdict(list)
    for name, reason in skipped.items():
        by_reason[reason].append(name)
    say(f"Using {counted(len(used), 'column')}: {_listed(used)}")
    say(*(f"Skipped {_listed(names)}: {reason}" for reason, names in by_reason.items()), "")


def say_table(header: Sequence[str], rows: Sequence[Sequence[str]]) -> None:
    say(*format_table(header, [list(map(printable, row)) for row in rows]).splitlines())


def say_model(model: "ISC") -> None:
    """Names are made printable first, so that a line end in one cannot pass for the table's own."""
    shown = copy.copy(model)
    shown.clusters_ = [
        replace(cluster, bounds={printable(name): ends for name, ends in cluster.bounds.items()})
        for cluster in model.clusters_
    ]
    shown.fitted_ = replace(model.fitted_, notes=tuple(map(printable, model.notes_)))
    say(*str(shown).splitlines())


def say_sites(model: "ISC") -> None:
    rows = [
        [f"{site.n_rows:,}", str(sum(size > 0 for size in site.sizes)), site.name]
        for site in model.sites_.values()
    ]
    say("")
    say_table(["rows", "clusters", "site"], rows)
