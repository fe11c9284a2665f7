"""Tables and models as lines for the terminal."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from functools import partial

from isc_dask.cli.terminal import printable, say
from isc_dask.display.text import model_text
from isc_dask.model.fitted import Fitted
from isc_dask.model.text import counted, first_few, format_table

_listed = partial(first_few, most=30)


def say_columns(used: Sequence[str], skipped: Mapping[str, str]) -> None:
    by_reason = defaultdict(list)
    for name, reason in skipped.items():
        by_reason[reason].append(name)
    say(f"Using {counted(len(used), 'column')}: {_listed(used)}")
    say(*(f"Skipped {_listed(names)}: {reason}" for reason, names in by_reason.items()), "")


def say_table(header: Sequence[str], rows: Sequence[Sequence[str]]) -> None:
    say(*format_table(header, [list(map(printable, row)) for row in rows]).splitlines())


def say_model(fitted: Fitted) -> None:
    """Names are made printable first, so that a line end in one cannot pass for the table's own."""
    say(*model_text(fitted, printable).splitlines())


def say_sites(fitted: Fitted) -> None:
    rows = [[f"{site.n_rows:,}", str(site.n_clusters), site.name] for site in fitted.sites]
    say("")
    say_table(["rows", "clusters", "site"], rows)
