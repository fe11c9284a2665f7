"""The report's tables of how sites differ, and of what alignment did about it."""

from collections.abc import Iterator, Sequence

import numpy as np

from isc_dask.display.html import Html, element, table
from isc_dask.display.profile import in_units
from isc_dask.model.fitted import Fitted
from isc_dask.model.text import first_few
from isc_dask.views import heat

MOST_SITES = 50


def site_table(fitted: Fitted) -> Html:
    labels = fitted.labels_by_id
    rows = [
        [
            site.name,
            f"{site.n_rows:,}",
            str(site.n_clusters),
            first_few([str(labels[one]) for one in site.only_here], 12) or "none",
        ]
        for site in fitted.sites
    ]
    return table(["site", "rows", "clusters", "only here"], rows, text={0, 3})


def by_site(fitted: Fitted, label: int, columns: Sequence[int], measured: bool = True) -> Html:
    """One label's quartiles at each site, or with -1 all rows': as `measured`, or as fitted."""
    assert fitted.site_profiles is not None
    names = [site.name for site in fitted.sites[:MOST_SITES]]
    values = [
        in_units(fitted, own[[label]], name if measured else None)[0]
        for name, own in zip(names, fitted.site_profiles.quartiles, strict=False)
    ]
    return heat.heat_map(fitted, "site", names, np.array(values), columns, spelled_out=True)


def differences(fitted: Fitted) -> Iterator[Html]:
    columns, alignment = heat.shown_columns(fitted), fitted.alignment
    if fitted.site_profiles is not None:
        yield element("h3", "How the columns differ")
        yield element(
            "p",
            "Each site's median and quartiles, as measured. A column of one colour is alike at all "
            "sites, and a dash is a column that a site lacks."
            + f" The first {MOST_SITES} sites are shown."
            * (len(fitted.sites) > MOST_SITES),
        )
        yield by_site(fitted, -1, columns)
    if alignment is None:
        return
    yield element("h3", "What alignment did")
    yield element(
        "p",
        "Each site's values were multiplied and then shifted, to give all sites the same centre "
        "and spread."
        + " For intensities, that was on the arcsinh scale."
        * bool(fitted.reading.cofactors),
    )
    rows = []
    for name, *moves in zip(
        alignment.sites[:MOST_SITES], alignment.scales, alignment.shifts, strict=False
    ):
        texts = (
            "unchanged"
            if (scale, shift) == (1, 0)
            else f"×{scale:.3g} {'+' * (shift >= 0)}{heat.brief(shift, 0)}"
            for scale, shift in np.transpose(moves)[columns].tolist()
        )
        rows.append([name, *(element("td", text) for text in texts)])
    yield heat.scrolling("site", [fitted.columns[column] for column in columns], rows)
    if fitted.site_profiles is not None:
        yield element("p", "The medians and quartiles after that:")
        yield by_site(fitted, -1, columns, measured=False)
