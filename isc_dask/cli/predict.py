"""`isc-dask predict`: label the rows of files with a saved model."""

from argparse import Namespace

import dask.array as da

from isc_dask.cli.paths import check_results, read_inputs
from isc_dask.cli.printing import say_table
from isc_dask.cli.running import progress, scheduler
from isc_dask.cli.terminal import say
from isc_dask.estimator import ISC
from isc_dask.io.labels import write_labels
from isc_dask.io.store.models import load_missing
from isc_dask.model.text import SHOWN_COLUMNS, format_bounds, listing


def run(arguments: Namespace) -> None:
    with scheduler(arguments) as ours:
        if not ours:
            return
        check_results(arguments)
        model = ISC.load(arguments.model)
        fitted = model.fitted_
        # What meant missing to the fit must not come back as a value.
        missing = [*load_missing(arguments.model), *arguments.missing]
        columns = arguments.columns or fitted.columns
        table = read_inputs(arguments, columns=columns, missing=missing, reading=fitted.reading)
        if fitted.alignment and len(table.parts) == 1 and arguments.site is None:
            sites = listing(fitted.alignment.sites)
            raise ValueError(f"This model's sites are aligned: give --site, one of {sites}.")
        say(*table.notes)
        with progress(["labelling rows"]):
            labels = model.predict(table, noise=arguments.noise, site=arguments.site)
            if arguments.labels:
                write_labels(table, labels, arguments.labels, overwrite=arguments.overwrite)
            else:
                n_labels = len(model.clusters_) + 1
                counts = da.bincount(da.asarray(labels) + 1, minlength=n_labels).compute()
    if arguments.labels:
        say(f"Wrote the labels to {arguments.labels}")
        return
    names = ["noise", *(format_bounds(c.bounds, SHOWN_COLUMNS) for c in model.clusters_)]
    rows = [[str(at - 1), f"{n:,}", names[at]] for at, n in enumerate(counts) if n]
    say_table(["label", "rows", "columns and ranges"], rows)
    say("Give --labels FILE for each row's label.")
