"""One self-contained HTML page about a fitted model, for a reader who did not run the fit."""

import base64
import io
import warnings
from collections.abc import Callable, Iterator
from typing import Any

from isc_dask import plots  # first: it says how to install matplotlib

# isort: split
from matplotlib import style
from matplotlib.figure import Figure

from isc_dask.display.html import Html, clusters_table, element, table
from isc_dask.display.text import headline
from isc_dask.io.outputs import Location, check_output_file, replacing_file
from isc_dask.model.fitted import Fitted
from isc_dask.model.text import format_range, format_share

MOST_PICTURES = 60  # of single clusters, so that the page stays small and quick to write
POLICY = "default-src 'none'; img-src data:; style-src 'unsafe-inline'"
STYLE = Html("""
body { font: 16px/1.5 system-ui, sans-serif; color: #222; background: #fff; max-width: 54rem;
       margin: 2rem auto; padding: 0 1rem; overflow-wrap: break-word }
h2 { margin-top: 2.5rem; border-bottom: 1px solid #ccc }
h3 { margin: 2rem 0 0 }
a { color: #0072b2 }
nav a { margin-right: 1rem }
table { border-collapse: collapse; font-size: .9rem; margin: .8rem 0 }
th, td { padding: .2rem .6rem; border-bottom: 1px solid #e4e4e4; vertical-align: top }
td[style$=left] { overflow-wrap: anywhere }
figure { margin: 1.2rem 0; break-inside: avoid }
img { max-width: 100% }
figcaption, small { color: #555; font-size: .9rem }
pre { background: #f4f4f4; padding: .6rem; white-space: pre-wrap; user-select: all }
summary { cursor: pointer; color: #0072b2 }
aside { border-left: 4px solid #d55e00; padding: .3rem .8rem; margin: .8rem 0 }
""")


def _picture(plot: Callable[..., Any], *arguments: Any, caption: str = "") -> Html:
    """The browser sets the picture's text, so it can show scripts that matplotlib's font lacks."""
    settings = {"svg.fonttype": "none", "svg.hashsalt": "isc-dask"}
    with style.context(["default", settings]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing from")
        figure, drawing = Figure(), io.BytesIO()
        title = plot(*arguments, ax=figure).get_title("left")
        figure.savefig(drawing, format="svg", metadata={"Date": None})
    source = "data:image/svg+xml;base64," + base64.b64encode(drawing.getvalue()).decode()
    return element("figure", element("img", src=source, alt=title), element("figcaption", caption))


def _link(label: int, text: str) -> Html:
    return element("a", text, href=f"#cluster-{label}")


def _overview(fitted: Fitted) -> Iterator[Html]:
    if not fitted.clusters:
        return
    yield element(
        "p",
        "A cluster is a set of rows that lie close together in some columns, whatever their values "
        "in the others. Rows in no cluster are noise. Clusters can overlap and nest, so their "
        "shares may add to more than 100%.",
    )
    nested = any(cluster.parents for cluster in fitted.clusters)
    yield clusters_table(fitted, [_link(at, str(at)) for at in range(len(fitted.clusters))])
    yield element(
        "small",
        "Strength, from 0 to 1, is how far the density falls between a cluster and what is next to "
        "it. Each range holds about 99% of the cluster's rows."
        + " Inside gives the label of a cluster that contains this one."
        * nested,
    )
    if len(fitted.clusters) > 1:
        caption = "A blank cell is a column that the cluster does not use."
        yield _picture(plots.cluster_map, fitted, caption=caption)
    if nested:
        caption = "A cluster's rows include those of the clusters below it."
        yield _picture(plots.hierarchy, fitted, caption=caption)
    if fitted.n_labels > 2:
        caption = "The further left two clusters join, the more alike they are in their columns."
        yield _picture(plots.dendrogram, fitted, caption=caption)


def _rule(fitted: Fitted, label: int) -> Html:
    cluster = fitted.clusters[label]
    ranges = [(name, format_range(*ends)) for name, ends in cluster.bounds.items()]
    try:
        query = element("pre", cluster.query())
    except ValueError as error:  # pandas cannot quote every name
        query = element("p", str(error))
    return element(
        "details",
        element("summary", "The rule in full, and for pandas and SQL"),
        table(["column", "range"], ranges, text={0, 1}),
        *(element("small", "For DataFrame.query:"), query),
        *(element("small", "For a WHERE clause:"), element("pre", cluster.sql())),
    )


def _clusters(fitted: Fitted) -> Iterator[Html]:
    if not fitted.clusters:
        return
    yield element(
        "p",
        "A cluster's rule is that a row lies within all of its ranges; a missing value passes. "
        "Each picture draws the cluster and the other rows to the same height, however few the "
        "cluster's rows are.",
    )
    labels = fitted.labels_by_id
    for label, cluster in enumerate(fitted.clusters):
        yield element("h3", f"Cluster {label}", id=f"cluster-{label}")
        facts = [f"{cluster.size:,} rows, {format_share(cluster.size / fitted.n_rows)} of all. "]
        if cluster.n_labelled < cluster.size:
            others = cluster.size - cluster.n_labelled
            facts += [f"Of these, {others:,} carry the label of a nested or overlapping cluster. "]
        for parent in map(labels.__getitem__, cluster.parents):
            facts += ["Inside ", _link(parent, f"cluster {parent}"), ". "]
        facts += [
            f"Its rule catches {cluster.rule_recall:.0%} of its rows, and "
            f"{cluster.rule_precision:.0%} of the rows that the rule catches are in the cluster."
        ]
        yield element("p", *facts)
        if label < MOST_PICTURES:
            yield _picture(plots.cluster, fitted, label)
        yield _rule(fitted, label)


def _sites(fitted: Fitted) -> Iterator[Html]:
    if len(fitted.sites) < 2:
        return
    labels = fitted.labels_by_id
    rows = [
        [
            site.name,
            f"{site.n_rows:,}",
            str(site.n_clusters),
            ", ".join(str(labels[one]) for one in site.only_here) or "none",
        ]
        for site in fitted.sites
    ]
    yield element("p", "A site is a part of the table, such as one file, lab or block of rows.")
    yield table(["site", "rows", "clusters", "clusters only here"], rows, text={0, 3})
    if fitted.clusters:
        caption = "A cluster with an even colour is equally common at every site."
        yield _picture(plots.sites, fitted, caption=caption)


def _columns(fitted: Fitted) -> Iterator[Html]:
    caption = (
        "Chance alone gives scores up to about 4. A column with a low score can still matter "
        "together with others."
    )
    yield _picture(plots.ranking, fitted, caption=caption)
    if fitted.clusters and fitted.levels:
        caption = (
            "The search adds one column per level, and a line follows one dense region as it "
            "narrows. Quality is the share of a level's rows that stand above the background. "
            "Jitter is the share that come or go when its ranges are nudged."
        )
        yield _picture(plots.levels, fitted, caption=caption)


def _skipped(fitted: Fitted) -> Iterator[Html]:
    if fitted.skipped:
        yield element("p", "These columns of the input played no part.")
        yield table(["column", "reason"], fitted.skipped.items(), text={0, 1})


def report_html(fitted: Fitted) -> str:
    notes = list(fitted.notes)
    if fitted.alignment is not None:
        notes.append("Sites were aligned: ranges and rules are on their common scale.")
    if len(fitted.clusters) > MOST_PICTURES:
        notes.append(f"Only the first {MOST_PICTURES} clusters have a picture.")
    sections = {
        "What was found": _overview,
        "Sites": _sites,
        "Each cluster": _clusters,
        "The search": _columns,
        "Skipped columns": _skipped,
    }
    links, body = [], []
    for title, write in sections.items():
        if parts := list(write(fitted)):
            anchor = title.lower().replace(" ", "-")
            links.append(element("a", title, href=f"#{anchor}"))
            body += [element("h2", title, id=anchor), *parts]
    head = element(
        "head",
        Html('<meta charset="utf-8"><meta name="viewport" content="width=device-width">'),
        Html(f'<meta http-equiv="Content-Security-Policy" content="{POLICY}">'),
        element("title", "Subspace clusters"),
        element("style", STYLE),
    )
    top = [element("h1", "Subspace clusters"), element("p", f"{headline(fitted)}.")]
    top += [*(element("aside", note) for note in notes), element("nav", *links)]
    return f"<!DOCTYPE html>\n{element('html', head, element('body', *top, *body), lang='en')}\n"


def write_report(fitted: Fitted, path: Location, *, overwrite: bool = False) -> None:
    """Write the page, whole or not at all. It holds counts and ranges, no rows and no scripts."""
    check_output_file(path, overwrite=overwrite)
    with replacing_file(path, overwrite=overwrite) as draft:
        draft.write_text(report_html(fitted), encoding="utf-8", errors="replace")
