"""Write the files that a command was asked for."""

import re
from argparse import Namespace
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from isc_dask.io.columns import select
from isc_dask.io.labels import write_labels, write_profile
from isc_dask.io.outputs import replacing_file
from isc_dask.model.fitted import Fitted
from isc_dask.model.table import Table

if TYPE_CHECKING:
    from isc_dask.estimator import ISC


def source_name(path: str) -> str:
    """Without folders, nor a URL's user and query, which may hold a password or a signature."""
    if "://" in path:
        path = re.split(r"[?#]", path)[0].rpartition("@")[2]
    return re.split(r"[/\\]", path.rstrip("/\\"))[-1]


def write_rows(fitted: Fitted, table: Table, labels: Any, arguments: Namespace) -> None:
    scores = None
    if arguments.scores:
        from isc_dask.analysis.rows import row_scores

        nearest = getattr(arguments, "noise", "keep") == "nearest"
        scores = row_scores(fitted, table, getattr(arguments, "site", None), nearest)
    table = select(table, fitted.columns) if fitted.named and table.named else table
    write_labels(table, labels, arguments.labels, overwrite=arguments.overwrite, scores=scores)


def write_descriptions(fitted: Fitted, arguments: Namespace, tell: Callable[[str], None]) -> None:
    overwrite = arguments.overwrite
    if arguments.profile:
        from isc_dask.display.profile import flat_profile

        write_profile(flat_profile(fitted), arguments.profile, overwrite=overwrite)
        tell(f"Wrote the profile to {arguments.profile}")
    if arguments.gates:
        from isc_dask.display.gates import gating_ml

        with replacing_file(arguments.gates, overwrite=overwrite) as draft:
            draft.write_text(gating_ml(fitted, None), encoding="utf-8")
        tell(f"Wrote the gates to {arguments.gates}")


def write_page(model: "ISC", arguments: Namespace, tell: Callable[[str], None]) -> None:
    from isc_dask.views.report import write_report

    write_report(model, arguments.report, overwrite=arguments.overwrite)
    tell(f"Wrote the report to {arguments.report}")
