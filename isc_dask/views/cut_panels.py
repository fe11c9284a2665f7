"""What the explorer shows of one cut of the tree."""

from collections.abc import Sequence

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.colors import to_hex, to_rgba_array
from matplotlib.figure import Figure
from matplotlib.patheffects import withStroke
from scipy.cluster.hierarchy import leaves_list

from isc_dask.analysis.cuts import Cuts, Group
from isc_dask.display.html import element, table
from isc_dask.model.text import counted, first_few, format_share
from isc_dask.plots import canvas, scales
from isc_dask.views import panels

SHOWN_TRAITS = 4
# Strong colours first. Grey is left for noise.
_COLOURS = [
    to_hex(colormaps["tab20"](at + pale)) for pale in (0, 1) for at in (*range(0, 14, 2), 16, 18)
]


def _colour(group: Group) -> str:
    return _COLOURS[group.colour % len(_COLOURS)]


def _axes(place: tuple[float, float, float, float]) -> tuple[Figure, Axes]:
    figure = Figure(figsize=(4.4, 3.2), dpi=panels.DPI)
    return figure, figure.add_axes(place)


def tree(cuts: Cuts, groups: Sequence[Group]) -> bytes:
    """Joins are drawn in even steps, as only their order is known within the fit's labels."""
    figure, ax = _axes((0.01, 0.01, 0.98, 0.98))
    most, n = cuts.most, len(groups)
    order = leaves_list(cuts.links) if most > 1 else np.zeros(1, int)
    labels, places, heights = cuts.labels(n).tolist(), order.argsort().tolist(), [0] * most
    cut = most - n + 0.5

    def line(xs: Sequence[float], ys: Sequence[float], label: int) -> None:
        ax.plot(xs, ys, color=_colour(groups[label]) if label >= 0 else canvas.GREY, linewidth=2)

    for height, pair in enumerate(cuts.links[:, :2].astype(int).tolist(), 1):
        label = labels[pair[0]] if height < cut else -1
        for node in pair:
            bend = np.clip(cut, heights[node], height)
            line([places[node]] * 2, [heights[node], bend], labels[node])
            line([places[node]] * 2, [bend, height], label)
        line([places[node] for node in pair], [height] * 2, label)
        labels.append(label)
        places.append(sum(places[node] for node in pair) / 2)
        heights.append(height)
    line([places[-1]] * 2, [heights[-1], most], labels[-1])
    for at, label in enumerate(dict.fromkeys(labels[twig] for twig in order)):
        own = [place for place, one in zip(places[:most], labels, strict=False) if one == label]
        drop = 0.02 + 0.05 * (at % 2) * (n > 10)  # numbers of two digits need two lines
        ax.text(np.mean(own), -most * drop, str(label), ha="center", va="top", size=min(9, 360 / n))
    ax.axhline(cut, color=canvas.VERMILION, linestyle="--", linewidth=1)
    ax.set(xlim=(-1, most), ylim=(-most / 8, most))
    ax.set_axis_off()
    return panels.as_png(figure)


def scatter(cuts: Cuts, groups: Sequence[Group], x: str, y: str) -> bytes:
    """Each cell in the colour of its commonest label, the stronger the denser it is."""
    figure, ax = _axes((0.18, 0.15, 0.8, 0.83))
    (xs, ys), counts = cuts.grid(x, y, len(groups))
    if counts.any():
        widths, heights = (np.maximum(np.diff(one), 1e-150) for one in (xs, ys))
        density = counts.sum(axis=0) / np.outer(widths / widths.mean(), heights / heights.mean())
        cells = to_rgba_array([*map(_colour, groups), canvas.GREY])[counts.argmax(axis=0)]
        cells[..., 3] = (density > 0) * (0.3 + 0.7 * np.log1p(density) / np.log1p(density.max()))
        ax.pcolormesh(xs, ys, cells.transpose(1, 0, 2))
        for label, own in enumerate(counts[:-1]):
            if own.any():
                across, up = (
                    np.interp(own.sum() / 2, np.r_[0, own.sum(axis=axis).cumsum()], edges)
                    for axis, edges in ((1, xs), (0, ys))
                )
                halo = [withStroke(linewidth=2.5, foreground="white")]
                ax.text(across, up, str(label), ha="center", va="center", path_effects=halo)
    ax.locator_params(nbins=5)
    for axis, name, edges in ((ax.xaxis, x, xs), (ax.yaxis, y, ys)):
        axis.set_label_text(canvas.short_names([name])[0])
        if (
            name in {*cuts.fitted.reading.cofactors, *cuts.fitted.reading.levels}
            and edges[-1] > edges[0]
        ):
            axis.set_ticks(*scales.ticks(cuts.fitted.reading, name, edges[0], edges[-1]))
    ax.tick_params(labelsize=9)
    ax.spines[["top", "right"]].set_visible(False)
    return panels.as_png(figure)


def caption(cuts: Cuts, groups: Sequence[Group]) -> str:
    n_labels = cuts.fitted.n_labels
    text = f"Each branch under the dashed line is a label. The fit has {counted(n_labels, 'label')}"
    text += ", and no tree within them." if cuts.most == n_labels else "."
    if not all(group.separated for group in groups):
        text += (
            " No valley was found around an overlapping label, so its border could lie elsewhere."
        )
    return str(panels.note(text))


def listing(cuts: Cuts, groups: Sequence[Group], call: str) -> str:
    """The labels of this cut, and the code that gives them."""
    rows = []
    for label, group in enumerate(groups):
        traits = [
            f"{name} {'high' if high else 'low'} ({panels.figure_text(median)})"
            for name, high, median in group.traits[:SHOWN_TRAITS]
        ]
        sources = first_few(list(map(str, group.sources)), SHOWN_TRAITS)
        remarks = ["overlapping"] * (not group.separated)
        if len(groups) != cuts.fitted.n_labels:
            remarks.append(f"{'part of ' * group.part}the fit's {sources}")
        swatch = element("span", "■ ", style=f"color:{_colour(group)}")
        share = format_share(group.size / cuts.fitted.n_rows)
        rows.append(
            [
                element("span", swatch, str(label), style="white-space:nowrap"),
                f"{group.size:,} ({share})",
                element(
                    "div",
                    ", ".join(traits),
                    panels.note("; ".join(remarks)),
                    style="overflow-wrap:anywhere",
                ),
            ]
        )
    ending = "labels_" if len(groups) == cuts.fitted.n_labels else f"cut({len(groups)})"
    where = panels.note(
        "These labels are this widget's ",
        panels.code(".labels"),
        ", or ",
        panels.code(f"{call}.fit(X).{ending}"),
    )
    labels = table(["label", "rows", "stands out by (median)"], rows, text={0, 2})
    return str(element("div", panels.scrolling(labels, height=560), where))
