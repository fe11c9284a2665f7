"""A fitted model as an HTML table, for Jupyter and the report."""

from collections.abc import Collection, Iterable, Sequence
from html import escape

from isc_dask.display.text import cluster_figures, footnotes, headline, shown_tree
from isc_dask.display.words import label_text, traits
from isc_dask.model.fitted import Fitted
from isc_dask.model.rules import MOST_CONDITIONS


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


def _clusters_table(fitted: Fitted, tree: Sequence[tuple[int, int]]) -> Html:
    figures = cluster_figures(fitted, [label for label, _ in tree])
    names = (label_text(fitted, label) for label, _ in tree)
    rules = (
        element(
            "div",
            "└ " * bool(depth) + traits(fitted, label, MOST_CONDITIONS),
            style=f"margin-left:{max(depth - 1, 0)}em",
        )
        for label, depth in tree
    )
    rows = zip(names, *figures.values(), rules, strict=True)
    return table(["label", *figures, "what sets it apart"], rows, text={len(figures) + 1})


def model_html(fitted: Fitted) -> str:
    parts, tree = [element("p", element("strong", headline(fitted)))], shown_tree(fitted)
    if tree:
        parts.append(_clusters_table(fitted, tree))
    parts += [element("p", note) for note in footnotes(fitted, [label for label, _ in tree])]
    parts += [element("p", note) for note in fitted.notes]
    # Notebooks typeset whatever lies between two dollar signs, except under these classes.
    return str(element("div", *parts, **{"class": "tex2jax_ignore mathjax_ignore"}))
