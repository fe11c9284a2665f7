"""What the explorer shows: its picture, lists and sentences."""

import io
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import NullLocator

from isc_dask import plots
from isc_dask.display.html import Html, element, model_html, table
from isc_dask.display.text import headline
from isc_dask.model.fitted import Fitted
from isc_dask.model.levels import Density, Level
from isc_dask.model.text import counted, format_bounds
from isc_dask.plots import canvas
from isc_dask.search.density.dbscan import neighbours

N_SMALL = 5  # neighbours in the ranking that are drawn beneath the chosen column
SHOWN_REGIONS = 200
FAINT = 0.05  # a window under this share of the peak shows only on a log scale
DPI = 140


def note(*parts: str) -> Html:
    style = "line-height:1.4;color:var(--jp-ui-font-color2);overflow-wrap:anywhere"
    return element("div", *parts, style=style)


def code(text: str) -> Html:
    return element("code", text, style="white-space:normal")


def figure_text(value: float) -> str:
    """Three digits or a whole number, without a comma in what may be a year."""
    if 100 <= abs(value) < 1e9:
        return f"{value:,.0f}" if abs(value) >= 1e4 else f"{value:.0f}"
    return f"{value:z.3g}"


def as_png(figure: Figure) -> bytes:
    png = io.BytesIO()
    figure.savefig(png, format="png", pil_kwargs={"compress_level": 1})
    return png.getvalue()


def _curve(one: Density) -> np.ndarray:
    """The rows within ε of each bin that has rows, and zero elsewhere."""
    near = neighbours(one.histogram, one.bins, one.dimension, one.eps)
    return near * (one.histogram[: len(near)] > 0)


def _lowest_window(one: Density) -> float:
    """The curve's peak in the window where that is least."""
    curve = _curve(one)
    values = one.reading.to_units(one.column, one.bins.means[one.dimension, : len(curve)])
    peaks = (curve[(low <= values) & (values < high)].max(initial=0) for low, high in one.windows)
    return float(min(peaks, default=0.0))


class Picture:
    """One column large and a few small. Making Axes is the slow part, so they are kept."""

    def __init__(self) -> None:
        self.figure = Figure(figsize=(5.8, 3.1), dpi=DPI)
        self.large = self.figure.add_axes((0.15, 0.36, 0.84, 0.55))
        width = 0.99 / N_SMALL
        self.small = [
            self.figure.add_axes((0.01 + at * width, 0.01, width - 0.015, 0.16))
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
                reading=one.reading,
            )
            if one.column not in one.reading.cofactors:
                ax.locator_params("x", nbins=6)
            if 0 < (lowest := _lowest_window(one)) < FAINT * ax.get_ylim()[1]:
                ax.set_ylim(bottom=min(lowest / 10, one.min_samples / 2))
                ax.set_yscale("log")
                ax.set_ylabel("rows within ε (log scale)")
                ax.yaxis.set(major_formatter="{x:,.10g}", minor_locator=NullLocator())
            if ax is not self.large:
                ax.set_axis_off()
                name = canvas.as_text(canvas.shorten(one.column, 12))
                ax.set_title(name, loc="left", size=8, weight="bold" if one is chosen else "normal")
        self.large.annotate(
            "μ",
            (1, chosen.min_samples),
            xycoords=("axes fraction", "data"),
            ha="right",
            va="bottom",
            color=canvas.VERMILION,
        )
        return as_png(self.figure)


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
        text = (
            f"Rows that are dense in {counted(level.level, 'column')}. Quality is the share of "
            "them above the background; jitter is the share that a wider window would add."
        )
    else:
        text = "Nothing stands out at this level. Finish, go back, or change ε or μ."
    return str(element("div", element("strong", level.title), note(text)))


def caption(density: Density, choices: Mapping[str, Any], level: int, slow_eps: float) -> str:
    name = density.column
    if name in choices["exclude"]:
        text = "Left out from this level on."
    elif name in choices["eps"] or name in choices["include"]:
        if density.windows:
            text = (
                "Shaded: DBSCAN's clusters, where the curve reaches the dashed line μ and ε beyond."
            )
        elif _curve(density).max() < density.min_samples:
            text = "No window: the curve stays under the dashed line μ."
        else:
            text = (
                "No window: no cluster came of this column among these rows. Another column won, "
                "or the rows are a group of the tree, which only its cut changes."
            )
        if level == 1 and name in choices["include"]:
            text += " Clusters now start only from the columns that are always used."
    elif density.windows:
        text = "Shaded: windows that the search chose. Move ε or μ to set them by DBSCAN instead."
    else:
        text = "Not used at this level. Move ε or μ to try DBSCAN on this column."
    if cofactor := density.reading.cofactors.get(name):
        text += f" ε is on the scale that is drawn, arcsinh(value / {cofactor:g})."
    if slow_eps:
        text += f" An ε under {slow_eps:.2g} reads the table again."
    return str(note(text))


def scrolling(*parts: str, height: int = 300) -> Html:
    """In the notebook's own style for tables."""
    style = f"contain:inline-size;max-height:{height}px;overflow:auto;padding:0;line-height:1.3"
    left = element("div", *parts, style="width:fit-content")
    return element("div", left, style=style, **{"class": "jp-RenderedHTMLCommon"})


def result(fitted: Fitted) -> str:
    """With clusters, the tree's pane has the labels, so the fit's own table is folded away."""
    where = note("The fitted model is this widget's ", code(".model"))
    if not fitted.clusters:
        cure = note("To divide the rows anyway, use ", code("explore(X, n_clusters=2)"))
        return str(element("div", Html(model_html(fitted)), cure, where))
    summary = element("summary", headline(fitted), style="cursor:pointer;line-height:1.4")
    return str(
        element("div", where, element("details", summary, scrolling(Html(model_html(fitted)))))
    )


def call(params: Mapping[str, Any]) -> str:
    return f"ISC({', '.join(f'{name}={value!r}' for name, value in params.items())})"


def regions(level: Level, params: Mapping[str, Any]) -> str:
    """The level's regions, and the call that replays the choices."""
    rows = [
        [
            f"{region.size:,}",
            figure_text(region.eps),
            f"{region.min_samples:,.0f}",
            f"{region.quality:.2f}",
            f"{region.jitter:.2f}",
            element("div", format_bounds(region.bounds), style="min-width:16em"),
        ]
        for region in level.clusters[:SHOWN_REGIONS]
    ]
    parts = []
    if rows:
        header = ["rows", "ε", "μ", "quality", "jitter", "ranges (regions may share rows)"]
        parts.append(scrolling(table(header, rows, text={5})))
    if (hidden := len(level.clusters) - len(rows)) > 0:
        parts.append(element("div", f"and {hidden:,} smaller regions"))
    return str(element("div", *parts, note("Your choices so far: ", code(call(params)))))


def problem(error: Exception) -> str:
    return str(
        element("div", str(error), role="alert", style=f"color:{canvas.VERMILION};line-height:1.4")
    )
