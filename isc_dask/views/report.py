"""One self-contained HTML page about a fitted model, for a reader who did not run the fit."""

import base64
import io
import warnings
from collections import defaultdict
from collections.abc import Callable, Iterator
from typing import Any

from isc_dask import plots  # first: it says how to install matplotlib

# isort: split
from matplotlib import style
from matplotlib.figure import Figure

from isc_dask.display.described import described_rows
from isc_dask.display.frame import query_or_none
from isc_dask.display.html import Html, element, table
from isc_dask.display.text import BRACKETS, cluster_figures, headline
from isc_dask.display.words import ROOT, label_text, traits, walk
from isc_dask.io.outputs import Location, check_output_file, replacing_file
from isc_dask.model.filters import pandas_query, sql
from isc_dask.model.fitted import Fitted
from isc_dask.model.rules import MOST_CONDITIONS, Rule
from isc_dask.model.text import counted, first_few, format_range, format_share
from isc_dask.plots.canvas import Model, fitted_of
from isc_dask.plots.dots import default_pair, stored_scatter
from isc_dask.views import heat, sites

MOST_PICTURES = 60  # of single clusters, so that the page stays small and quick to write
MOST_UNFOLDED = 4  # with more clusters, each one's section starts folded
MOST_SPELLED = 12  # with more, sentences are cut short and no one picture shows all labels
NARROW = 4.3  # inches: such a picture can be read on a phone, and two fit side by side
CHANCE_Z = 4.0  # about the highest score of a column that has no bump or valley
POLICY = "default-src 'none'; img-src data:; style-src 'unsafe-inline'"
STYLE = """
body { font: 16px/1.5 system-ui, sans-serif; color: #222; background: #fff; max-width: 54rem;
       margin: 1rem auto; padding: 0 1rem; overflow-wrap: break-word }
html { scroll-padding-top: 3rem }
h2 { margin-top: 2.5rem; border-bottom: 1px solid #ccc }
h3 { margin: 1.5rem 0 0 }
a { color: #0072b2 }
nav { position: sticky; top: 0; z-index: 3; background: #fff; border-bottom: 1px solid #e4e4e4;
      padding: .5rem 0; white-space: nowrap; overflow-x: auto }
nav a { margin-right: 1rem }
dl { display: grid; grid-template-columns: auto 1fr; gap: 0 .8rem; font-size: .9rem; color: #555 }
dd { margin: 0; overflow-wrap: anywhere }
ul { list-style: none; margin: 0; padding: 0; font-size: .95rem; line-height: 1.35 }
li { margin: .45rem 0 }
li ul { margin-left: .2rem; padding-left: .7rem; border-left: 2px solid #ddd }
table { border-collapse: collapse; font-size: .9rem; margin: .8rem 0 }
th, td { padding: .2rem .5rem; border-bottom: 1px solid #e4e4e4; vertical-align: top }
td[style$=left] { overflow-wrap: anywhere }
figure { margin: 1.2rem 0; break-inside: avoid }
figure div { overflow-x: auto }
img { max-width: 100%; min-width: 36rem }
.pair { display: flex; flex-wrap: wrap; gap: 0 1rem }
.pair figure { flex: 0 1 26rem; min-width: 0; margin: .5rem 0 }
.narrow img { min-width: 0 }
figcaption, small { color: #555; font-size: .9rem }
pre { background: #f4f4f4; padding: .6rem; margin-top: 0; white-space: pre-wrap; user-select: all }
summary { cursor: pointer; padding: .3rem 0 }
.cluster { border-bottom: 1px solid #e4e4e4 }
.cluster > summary { white-space: nowrap; overflow: hidden; text-overflow: ellipsis }
.cluster[open] > summary { white-space: normal }
.cluster > div { scroll-margin-top: 6rem; padding-bottom: 1rem }
aside { border-left: 4px solid #d55e00; padding: .3rem .8rem; margin: .8rem 0 }
.heat { overflow: auto; max-height: 80vh; margin: .8rem 0 }
.heat table { border-collapse: separate; border-spacing: 0; margin: 0; font-size: .8rem }
.heat td, .heat tbody th { white-space: nowrap; padding: .1rem .4rem; border-color: #fff }
.heat td { text-align: right; color: #000 }
.heat small { font-size: .7rem; font-weight: normal }
.heat td small { display: block; color: inherit }
.heat th { position: sticky; background: #fff }
.heat thead th { top: 0; z-index: 1; vertical-align: bottom; text-align: right; padding: .3rem }
.upright { display: inline-block;
           writing-mode: vertical-rl; rotate: 180deg; max-height: 12rem; text-align: left }
.heat th:first-child { left: 0; text-align: left; max-width: 9rem; overflow: hidden }
.heat thead th:first-child { z-index: 2 }
.key { padding: 0 .4rem; color: #000 }
@media print { nav { display: none } .heat { max-height: none } * { print-color-adjust: exact } }
"""


def _picture(
    plot: Callable[..., Any],
    *arguments: Any,
    caption: str = "",
    narrow: bool = False,
    **options: Any,
) -> Html:
    """The browser sets the picture's text, so it can show scripts that matplotlib's font lacks."""
    settings = {"svg.fonttype": "none", "svg.hashsalt": "isc-dask"}
    with style.context(["default", settings]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing from")
        figure, drawing = Figure(), io.BytesIO()
        ax = plot(*arguments, ax=figure, **options)
        title = ax.get_title("left")
        if narrow:  # its heading and caption are title enough
            ax.set_title("", loc="left")
            ax.xaxis.label.set_wrap(True)
            figure.set_size_inches(
                NARROW, 0.9 * NARROW if plot is plots.scatter else figure.get_figheight()
            )
        figure.savefig(drawing, format="svg", dpi=130, metadata={"Date": None})
    source = "data:image/svg+xml;base64," + base64.b64encode(drawing.getvalue()).decode()
    image = element("div", element("img", src=source, alt=title))
    settings = {"class": "narrow"} if narrow else {}
    return element("figure", image, element("figcaption", caption), **settings)


def _link(label: int, text: str) -> Html:
    return element("a", text, href=f"#cluster-{label}")


def _provenance(model: Model) -> Html:
    """The input, and the options that are not at their defaults."""
    fitted = fitted_of(model)
    reading, named = fitted.reading, [site.name for site in fitted.sites if fitted.site_profiles]
    facts = {"Input": first_few(fitted.sources or named, 12) or "a table given in Python"}
    options = []
    if not isinstance(model, Fitted):
        defaults = type(model)().get_params()
        given = {name: repr(value) for name, value in model.get_params().items()}
        options += [
            f"{name}={text}" for name, text in given.items() if text != repr(defaults[name])
        ]
    options += [f"missing: {', '.join(reading.missing)}"] * bool(reading.missing)
    options += [
        f"{name}: {value}" for name in ("layer", "obsm") if (value := getattr(reading, name))
    ]
    if reading.cofactors:
        cofactors = [f"{name} {value:g}" for name, value in reading.cofactors.items()]
        options += [f"arcsinh cofactors: {first_few(cofactors, 12)}"]
        options += ["not compensated"] * (not reading.compensate)
    if options or not isinstance(model, Fitted):
        facts["Options"] = "; ".join(options) or "the defaults"
    return element(
        "dl",
        *(
            element(tag, text)
            for fact in facts.items()
            for tag, text in zip(("dt", "dd"), fact, strict=True)
        ),
    )


def _sentences(fitted: Fitted) -> Html:
    """A sentence for each cluster, in lists that nest as the clusters do."""
    items: dict[int, list[Html]] = defaultdict(list)
    most = MOST_CONDITIONS if len(fitted.clusters) <= MOST_SPELLED else MOST_CONDITIONS // 2
    for label, parent, _ in reversed(list(walk(fitted, range(len(fitted.clusters))))):
        cluster = fitted.clusters[label]
        share = format_share(cluster.size / fitted.n_rows)
        sentence = (
            _link(label, f"Cluster {label_text(fitted, label)}"),
            f"{', overlapping,' * (not cluster.separated)} is {share} of the rows, with "
            f"{traits(fitted, label, most)}.",
        )
        inside = [element("ul", *items[label])] * bool(items[label])
        items[parent].insert(0, element("li", *sentence, *inside))
    return element("ul", *items[ROOT])


def _overview(fitted: Fitted) -> Iterator[Html]:
    if not fitted.clusters:
        return
    yield _sentences(fitted)
    notes = [
        "A cluster is a set of rows that lie close together in some columns, and rows in no "
        "cluster are noise. Clusters can share rows, so their shares may add to more than 100%."
    ]
    if not all(cluster.separated for cluster in fitted.clusters):
        notes.append(
            "No valley parts an overlapping cluster from its neighbours: its border could as well "
            "lie a little to either side."
        )
    notes += [BRACKETS] * (len(fitted.clusters) > fitted.n_labels)
    yield element("p", element("small", " ".join(notes)))


def _profile(fitted: Fitted) -> Iterator[Html]:
    if not fitted.n_labels:
        return
    names = [_link(at, f"{at}{'*' * (not c.separated)}") for at, c in enumerate(fitted.clusters)]
    yield from heat.profile_map(fitted, names)
    if described := described_rows(fitted, heat.MOST_ROWS):
        yield element("p", "These columns were not searched, and only describe the labels.")
        yield table(["column", "label", "usually"], described, text={0, 2})
    pictures = []
    if fitted.n_labels <= MOST_SPELLED and stored_scatter(fitted, default_pair(fitted, None), None):
        caption = "Rows by label, in the two columns that most rules lead with."
        pictures.append(_picture(plots.scatter, fitted, caption=caption, narrow=True))
    if fitted.n_labels > 2:
        caption = "The further left two clusters join, the more alike they are in their columns."
        pictures.append(
            _picture(plots.dendrogram, fitted, caption=caption, narrow=True, rules=False)
        )
    yield element("div", *pictures, **{"class": "pair"})


def _filters(rule: Rule, whose: str = "") -> Iterator[Html]:
    query = query_or_none(rule)
    yield element("small", f"For DataFrame.query{'' if query else ' on a frame called df'}{whose}:")
    yield element("pre", query or pandas_query(rule, "df"))
    yield element("small", f"For a WHERE clause{whose}:")
    yield element("pre", sql(rule))


def _rule(fitted: Fitted, label: int) -> Html:
    cluster = fitted.clusters[label]
    names = list(cluster.rule.by_site)[: sites.MOST_SITES]
    filters = [one for name in names for one in _filters(cluster.rule.at(name), f" at {name}")]
    ranges = [(name, format_range(*ends)) for name, ends in cluster.bounds.items()]
    levels = [(name, ", ".join(own)) for name, own in cluster.usual_levels.items()]
    tables = {"holds 99% of its rows": ranges, "levels of 90% of its rows": levels}
    return element(
        "details",
        element("summary", "The rule for pandas and SQL, and the cluster's ranges"),
        *(filters or _filters(cluster.rule)),
        *(
            table(["column", title], rows[: heat.MOST_COLUMNS], text={0, 1})
            for title, rows in tables.items()
            if rows
        ),
    )


def _cluster(fitted: Fitted, label: int) -> Iterator[Html]:
    cluster, labels = fitted.clusters[label], fitted.labels_by_id
    figures = cluster_figures(fitted, [label])
    yield table(list(figures), [[cell for (cell,) in figures.values()]], text=())
    facts = [
        f"Its rule catches {cluster.rule_recall:.0%} of its rows, and "
        f"{cluster.rule_precision:.0%} of the rows that the rule catches are in the cluster. "
    ]
    if (others := cluster.size - cluster.n_labelled) > 0:
        facts += [f"Of its rows, {others:,} carry another cluster's label. "]
    for parent in map(labels.__getitem__, cluster.parents):
        facts += ["It lies inside ", _link(parent, f"cluster {label_text(fitted, parent)}"), ". "]
    yield element("p", *facts)
    if label < MOST_PICTURES:
        pictures = [_picture(plots.cluster, fitted, label, narrow=True, max_columns=5)]
        if stored_scatter(fitted, default_pair(fitted, label), label):
            rest = list(map(str, cluster.rule.conditions[2:]))
            caption = f"The rule also needs {', '.join(rest)}." * bool(rest)
            pictures[:0] = [
                _picture(plots.scatter, fitted, cluster=label, caption=caption, narrow=True)
            ]
        yield element("div", *pictures, **{"class": "pair"})
        if fitted.site_profiles and len(fitted.sites) > 1 and label < fitted.n_labels:
            yield element("small", "Its median and quartiles at each site, as measured:")
            yield sites.by_site(
                fitted, label, list(map(fitted.columns.index, cluster.rule.columns))
            )
    yield _rule(fitted, label)


def _clusters(fitted: Fitted) -> Iterator[Html]:
    if not fitted.clusters:
        return
    yield element(
        "p",
        "Each cluster is blue, the other rows are grey, and its rule is the orange line. Dots are "
        "drawn from counts, so none is a row. Strength, from 0 to 1, is how far the density falls "
        "between a cluster and what is next to it.",
    )
    settings = {"class": "cluster"} | (
        {"open": ""} if len(fitted.clusters) <= MOST_UNFOLDED else {}
    )
    for label, cluster in enumerate(fitted.clusters):
        name = element("strong", f"Cluster {label_text(fitted, label)}")
        heading = element(
            "summary", name, f"{', overlapping' * (not cluster.separated)}: {cluster.rule}"
        )
        # A link to something inside a folded section unfolds it.
        content = element("div", *_cluster(fitted, label), id=f"cluster-{label}")
        yield element("details", heading, content, **settings)


def _sites(fitted: Fitted) -> Iterator[Html]:
    if len(fitted.sites) < 2:
        return
    yield element("p", "A site is a part of the table, such as one file, lab or block of rows.")
    yield sites.site_table(fitted)
    if fitted.clusters:
        caption = "A cluster with an even colour is equally common at every site."
        yield _picture(plots.sites, fitted, caption=caption)
    yield from sites.differences(fitted)


def _search(fitted: Fitted) -> Iterator[Html]:
    used = {name for cluster in fitted.clusters for name in cluster.columns}
    idle = [
        p.column for p in fitted.preferences if p.significance > CHANCE_Z and p.column not in used
    ]
    caption = f"Columns by rank. Chance alone gives scores up to about {CHANCE_Z:.0f}. "
    if idle:
        caption += (
            f"Beyond that, yet in no cluster, {'is' if len(idle) == 1 else 'are'} "
            f"{counted(len(idle), 'column')}: {first_few(idle, 6)}. A bump in one column alone, "
            "such as codes or rounded values make, is no cluster. "
        )
    caption += "A column with a low score can still matter together with others."
    yield _picture(plots.ranking, fitted, caption=caption, narrow=True)
    if fitted.clusters and fitted.levels:
        caption = (
            "The search adds one column per level, and a line follows one dense region as it "
            "narrows. Quality is the share of a level's rows that stand above the background. "
            "Jitter is the share that come or go when its ranges are nudged."
        )
        yield _picture(plots.levels, fitted, caption=caption)
    if fitted.skipped:
        yield element("p", "These columns of the input played no part in the search.")
        yield table(["column", "reason"], fitted.skipped.items(), text={0, 1})


def report_html(model: Model) -> str:
    fitted = fitted_of(model)
    notes = list(fitted.notes)
    if fitted.alignment is not None:
        notes.append(
            "Sites were aligned, so figures are on their common scale unless they name a site. "
            "Each cluster's section has its rule on each site's own scale."
        )
    if len(fitted.clusters) > MOST_PICTURES:
        notes.append(f"Only the first {MOST_PICTURES} clusters have pictures.")
    sections = {
        "Found": ("What was found", _overview),
        "Profile": ("Profile", _profile),
        "Clusters": ("Each cluster", _clusters),
        "Sites": ("Sites", _sites),
        "Search": ("The search", _search),
    }
    links, body = [], []
    for name, (title, write) in sections.items():
        if parts := list(write(fitted)):
            links.append(element("a", name, href=f"#{name.lower()}"))
            body += [element("h2", title, id=name.lower()), *parts]
    title = "Subspace clusters" + f" in {first_few(fitted.sources, 1)}" * bool(fitted.sources)
    head = element(
        "head",
        Html('<meta charset="utf-8"><meta name="viewport" content="width=device-width">'),
        Html(f'<meta http-equiv="Content-Security-Policy" content="{POLICY}">'),
        element("title", title),
        element("style", Html(STYLE + heat.STYLE)),
    )
    top = [
        element("h1", "Subspace clusters"),
        element("p", f"{headline(fitted)}."),
        _provenance(model),
    ]
    top += [*(element("aside", note) for note in notes), element("nav", *links)]
    return f"<!DOCTYPE html>\n{element('html', head, element('body', *top, *body), lang='en')}\n"


def write_report(model: Model, path: Location, *, overwrite: bool = False) -> None:
    """Write the page, whole or not at all. It holds counts and ranges, no rows and no scripts."""
    check_output_file(path, overwrite=overwrite)
    with replacing_file(path, overwrite=overwrite) as draft:
        draft.write_text(report_html(model), encoding="utf-8", errors="replace")
