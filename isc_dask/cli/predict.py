"""`isc-dask predict`: label the rows of files with a saved model."""

from argparse import Namespace

import dask.array as da

from isc_dask.cli.paths import check_results, read_inputs
from isc_dask.cli.printing import say_table
from isc_dask.cli.results import write_rows
from isc_dask.cli.running import progress, scheduler
from isc_dask.cli.terminal import say
from isc_dask.display.words import traits
from isc_dask.estimator import ISC
from isc_dask.model.rules import MOST_CONDITIONS
from isc_dask.model.text import listing


def run(arguments: Namespace) -> None:
    with scheduler(arguments) as ours:
        if not ours:
            return
        check_results(arguments)
        model = ISC.load(arguments.model)
        fitted = model.fitted_
        columns = arguments.columns or fitted.columns
        table = read_inputs(arguments, columns=columns, reading=fitted.reading)
        if fitted.alignment and len(table.parts) == 1 and arguments.site is None:
            sites = listing(fitted.alignment.sites)
            raise ValueError(f"This model's sites are aligned: give --site, one of {sites}.")
        say(*table.notes)
        with progress(["labelling rows"]):
            labels = model.predict(table, noise=arguments.noise, site=arguments.site)
            if arguments.labels:
                write_rows(fitted, table, labels, arguments)
            else:
                n_labels = len(model.clusters_) + 1
                counts = da.bincount(da.asarray(labels) + 1, minlength=n_labels).compute()
    if arguments.labels:
        say(f"Wrote the labels to {arguments.labels}")
        return
    names = ["noise"]
    for label, cluster in enumerate(fitted.clusters):
        names.append(
            traits(fitted, label, MOST_CONDITIONS) + "; overlapping" * (not cluster.separated)
        )
    rows = [[str(at - 1), f"{n:,}", names[at]] for at, n in enumerate(counts) if n]
    say_table(["label", "rows", "what sets it apart"], rows)
    say("Give --labels FILE for each row's label.")
