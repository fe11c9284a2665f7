"""A fitted model as an HTML table, for Jupyter and the report."""

from collections.abc import Collection, Iterable, Sequence
from html import escape

from isc_dask.display.text import SHOWN_CLUSTERS, cluster_figures, headline
from isc_dask.model.fitted import Fitted
from isc_dask.model.text import SHOWN_COLUMNS, Bounds, format_bounds

RANGES_LENGTH = 160  # two or three lines of a cell


class Html(str):
    """Markup that is already safe. Any other string is escaped on its way into a page."""


def element(tag: str, *children: str, **attributes: str) -> Html:
    inside = "".join(child if isinstance(child, Html) else escape(child) for child in children)
    settings = "".join(f' {name}="{escape(value)}"' for name, value in attributes.items())
    return Html(f"<{tag}{settings}>" + (f"{inside}</{tag}>" if tag != "img" else ""))


def table(header: Sequence[str], rows: Iterable[Sequence[str]], text: Collection[int]) -> Html:
    """The columns numbered in `text` are aligned to the left, and figures to the right."""

    def line(tag: str, cells: Sequence[str]) -> Html:
        styles = (f"text-align:{'left' if at in text else 'right'}" for at in range(len(cells)))
        return element(
            "tr", *(element(tag, c, style=s) for c, s in zip(cells, styles, strict=True))
        )

    body = element("tbody", *(line("td", row) for row in rows))
    return element("table", element("thead", line("th", header)), body)


def _brief(bounds: Bounds) -> str:
    texts = [format_bounds(bounds, most) for most in range(SHOWN_COLUMNS, 0, -1)]
    return next((text for text in texts if len(text) <= RANGES_LENGTH), texts[-1])


def clusters_table(fitted: Fitted, names: Sequence[str]) -> Html:
    """The first clusters, one for each of `names`."""
    figures = cluster_figures(fitted, len(names))
    ranges = (_brief(cluster.bounds) for cluster in fitted.clusters)
    rows = zip(names, *figures.values(), ranges, strict=False)
    return table(["label", *figures, "columns and ranges"], rows, text={len(figures) + 1})


def model_html(fitted: Fitted) -> str:
    n = len(fitted.clusters)
    parts = [element("p", element("strong", headline(fitted)))]
    if n:
        parts.append(clusters_table(fitted, [str(label) for label in range(SHOWN_CLUSTERS)]))
    if n > SHOWN_CLUSTERS:
        parts.append(element("p", f"and {n - SHOWN_CLUSTERS} more: see summary()"))
    parts += [element("p", note) for note in fitted.notes]
    # Notebooks typeset whatever lies between two dollar signs, except under these classes.
    return str(element("div", *parts, **{"class": "tex2jax_ignore mathjax_ignore"}))
