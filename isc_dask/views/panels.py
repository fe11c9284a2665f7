"""What the explorer shows: its picture, lists and sentences."""

import io
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, NullLocator

from isc_dask import plots
from isc_dask.display.html import Html, element, model_html, table
from isc_dask.model.fitted import Fitted
from isc_dask.model.levels import Density, Level
from isc_dask.model.text import counted, format_bounds
from isc_dask.plots import canvas
from isc_dask.search.density.peaks import rows_between

N_SMALL = 5  # neighbours in the ranking that are drawn beneath the chosen column
SHOWN_REGIONS = 200
FAINT = 0.05  # a window under this share of the peak shows only on a log scale
_NOTE = "line-height:1.4;color:var(--jp-ui-font-color2)"


def _lowest_window(one: Density) -> float:
    """The curve's mean height in the window where that is least."""
    counts, edges = one.histogram[:-1], one.bins.edges[one.dimension]
    heights = [
        rows_between(counts, edges, np.array([low, high]))[0] * 2 * one.eps / (high - low)
        for low, high in one.windows
        if high > low
    ]
    return min(heights, default=0.0)


class Picture:
    """One column large and a few small. Making Axes is the slow part, so they are kept."""

    def __init__(self) -> None:
        self.figure = Figure(figsize=(7.8, 3.5), dpi=110)
        self.large = self.figure.add_axes((0.11, 0.36, 0.88, 0.56))
        self.large.xaxis.set_major_locator(MaxNLocator(7, steps=[1, 2, 5, 10]))
        width = 0.89 / N_SMALL
        self.small = [
            self.figure.add_axes((0.11 + at * width, 0.01, width - 0.015, 0.16))
            for at in range(N_SMALL)
        ]

    def draw(self, chosen: Density, page: Sequence[Density]) -> bytes:
        for ax in (self.large, *self.small):
            for artist in (*ax.lines, *ax.patches, *ax.collections, *ax.texts):
                artist.remove()
            ax.relim()
            ax.set_visible(False)
        for ax, one in zip((self.large, *self.small), (chosen, *page), strict=False):
            ax.set_visible(True)
            ax.set_yscale("linear")
            ax.set_autoscaley_on(True)
            plots.density(
                ax,
                one.bins,
                one.dimension,
                one.histogram,
                name=one.column,
                windows=one.windows,
                eps=one.eps,
                min_samples=one.min_samples,
            )
            if 0 < (lowest := _lowest_window(one)) < FAINT * ax.get_ylim()[1]:
                ax.set_ylim(bottom=min(lowest / 10, one.min_samples / 2))
                ax.set_yscale("log")
                ax.set_ylabel("rows within ε (log scale)")
                ax.yaxis.set(major_formatter="{x:,.10g}", minor_locator=NullLocator())
            if ax is not self.large:
                ax.set_axis_off()
                name = canvas.as_text(canvas.shorten(one.column, 15))
                ax.set_title(name, loc="left", size=9, weight="bold" if one is chosen else "normal")
        self.large.annotate(
            "μ",
            (1, chosen.min_samples),
            xycoords=("axes fraction", "data"),
            ha="right",
            va="bottom",
            color=canvas.VERMILION,
        )
        png = io.BytesIO()
        self.figure.savefig(png, format="png", pil_kwargs={"compress_level": 1})
        return png.getvalue()


def ranking_options(
    ranking: Mapping[str, float], choices: Mapping[str, Any]
) -> list[tuple[str, str]]:
    """(label, column), with a mark on the columns that the user steers."""
    steered = {name for columns in choices.values() for name in columns}
    return [
        (f"{at}. {'✎ ' * (name in steered)}{canvas.shorten(name, 21)}  ({z:.0f})", name)
        for at, (name, z) in enumerate(ranking.items(), 1)
    ]


def level_heading(level: Level) -> str:
    if level.clusters:
        note = (
            f"Rows that are dense in {counted(level.level, 'column')}. Quality is the share of "
            "them above the background; jitter is the share that a nudge of the window moves."
        )
    else:
        note = "Nothing stands out at this level. Finish, go back, or change ε or μ."
    return str(element("div", element("strong", level.title), element("div", note, style=_NOTE)))


def caption(density: Density, choices: Mapping[str, Any], level: int, slow_eps: float) -> str:
    name = density.column
    if name in choices["exclude"]:
        text = "Left out from this level on."
    elif name in choices["eps"] or name in choices["include"]:
        text = "Shaded: DBSCAN's clusters, where the curve is above the dashed line μ."
        if not density.windows:
            text = "No window: the curve stays under the dashed line μ"
            text += (
                ", the other rows are as dense there, or a denser column won." if level > 1 else "."
            )
        if name not in choices["min_samples"]:
            text += " μ follows ε until you move it."
    elif density.windows:
        text = "Shaded: windows that the search chose. Move ε or μ to set them by DBSCAN instead."
    else:
        text = "Not used at this level. Move ε or μ to try DBSCAN on this column."
    if slow_eps:
        text += f" An ε under {slow_eps:.2g} reads the table again."
    return str(element("div", text, style=_NOTE))


def _scrolling(*parts: str) -> Html:
    """In the notebook's own style for tables."""
    style = "max-height:260px;max-width:fit-content;overflow:auto"
    return element("div", *parts, style=style, **{"class": "jp-RenderedHTMLCommon"})


def result(fitted: Fitted) -> str:
    where = element("div", "The fitted model is this widget's ", element("code", ".model"))
    return str(element("div", element("hr"), _scrolling(Html(model_html(fitted))), where))


def regions(level: Level, params: Mapping[str, Any]) -> str:
    """The level's regions, and the call that replays the choices."""
    rows = [
        [
            f"{region.size:,}",
            f"{region.eps:.3g}",
            f"{region.min_samples:,.0f}",
            f"{region.quality:.2f}",
            f"{region.jitter:.2f}",
            format_bounds(region.bounds),
        ]
        for region in level.clusters[:SHOWN_REGIONS]
    ]
    parts = []
    if rows:
        header = ["rows", "ε", "μ", "quality", "jitter", "ranges (regions may share rows)"]
        parts.append(_scrolling(table(header, rows, text={5})))
    if (hidden := len(level.clusters) - len(rows)) > 0:
        parts.append(element("div", f"and {hidden:,} smaller regions"))
    call = ", ".join(f"{name}={value!r}" for name, value in params.items())
    return str(element("div", *parts, "Your choices so far: ", element("code", f"ISC({call})")))


def problem(error: Exception) -> str:
    return str(element("span", str(error), role="alert", style=f"color:{canvas.VERMILION}"))
