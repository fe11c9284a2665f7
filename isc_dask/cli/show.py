"""`isc-dask show`: a saved model, for people or as JSON."""

import json
from argparse import Namespace
from dataclasses import asdict
from typing import Any

from isc_dask.cli.paths import check_results
from isc_dask.cli.printing import say_columns, say_model, say_sites
from isc_dask.cli.results import write_descriptions, write_page
from isc_dask.cli.terminal import say, warn
from isc_dask.display.frame import summary_frame
from isc_dask.estimator import ISC


def run(arguments: Namespace) -> None:
    check_results(arguments)
    model = ISC.load(arguments.model)
    if arguments.json:
        text = json.dumps(_document(model), indent=2)
        say(*text.splitlines())
    else:
        say_columns(model.fitted_.columns, model.fitted_.skipped)
        say_model(model.fitted_)
        if len(model.sites_) > 1:
            say_sites(model.fitted_)
    tell = warn if arguments.json else say
    write_descriptions(model.fitted_, arguments, tell)
    if arguments.report:
        write_page(model, arguments, tell)


def _document(model: ISC) -> dict[str, Any]:
    fitted = model.fitted_
    aligned = fitted.alignment.sites if fitted.alignment else ()
    rules = {site: summary_frame(fitted, site)[["rule", "query", "sql"]] for site in aligned}
    return {
        "n_rows": fitted.n_rows,
        "columns": fitted.columns,
        "skipped": fitted.skipped,
        "clusters": summary_frame(fitted).reset_index().to_dict("records"),
        "rules_by_site": {site: own.to_dict("records") for site, own in rules.items()},
        "ranking": [preference.column for preference in fitted.preferences],
        "sites": [asdict(site) for site in fitted.sites],
        "traffic": {name: asdict(traffic) for name, traffic in fitted.traffic.items()},
        "notes": fitted.notes,
    }
