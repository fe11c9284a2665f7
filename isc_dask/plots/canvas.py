"""What all plots share: their Axes, colours, and names that are safe and short."""

from collections import Counter
from collections.abc import Sequence
from typing import TYPE_CHECKING, TypeAlias

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from sklearn.utils.validation import check_is_fitted

from isc_dask.display.words import label_text
from isc_dask.model.fitted import Fitted
from isc_dask.model.text import first_few

if TYPE_CHECKING:
    from isc_dask.estimator import ISC

Model: TypeAlias = "ISC | Fitted"
Target: TypeAlias = Axes | Figure | None

# Okabe and Ito's blue and vermilion stay apart in every common colour blindness.
BLUE, VERMILION, GREY, INK = "#0072B2", "#D55E00", "#BBBBBB", "#444444"
WIDTH, ROW_HEIGHT = 8.0, 0.24  # inches
NAME_LENGTH = 26
MOST_CLUSTERS = 50


def fitted_of(model: Model) -> Fitted:
    if isinstance(model, Fitted):
        return model
    check_is_fitted(model)
    return model.fitted_


def axes(target: Target, title: str, height: float, width: float = WIDTH) -> Axes:
    """The user's Axes, or new ones of this size in inches."""
    if target is None:
        from matplotlib import pyplot

        target = pyplot.figure()
    if isinstance(target, Figure):
        target.set_size_inches(width, height)
        target.set_layout_engine("constrained")
        target = target.add_subplot()
    target.set_title(title, loc="left", fontsize=11)
    target.spines[["top", "right"]].set_visible(False)
    target.tick_params(labelsize=9)
    return target


def nothing(target: Target, message: str = "No clusters were found.") -> Axes:
    ax = axes(target, "", 1.0)
    ax.set_axis_off()
    ax.text(0.5, 0.5, message, ha="center", va="center", color=INK, transform=ax.transAxes)
    return ax


def as_text(name: str) -> str:
    """A name that matplotlib draws as it is, on one line and never as mathematics."""
    return "".join(c if c.isprintable() else " " for c in name).replace("$", r"\$")


def shorten(name: str, length: int) -> str:
    half = (length - 1) // 2
    return name if len(name) <= length else f"{name[:half]}…{name[-half:]}"


def short_names(names: Sequence[str]) -> list[str]:
    """Labels with long names cut in the middle, and numbered where that leaves two alike."""
    cut = [shorten(name, NAME_LENGTH) for name in names]
    uses = Counter(cut)
    return [as_text(n if uses[n] == 1 else f"{n} [{at}]") for at, n in enumerate(cut)]


def listing(names: Sequence[str], length: int) -> str:
    """As many names as fit in about this many characters, and the number left out."""
    shown = 1
    while shown < len(names) and len(", ".join(names[: shown + 1])) <= length:
        shown += 1
    return first_few(names, shown)


def cluster_name(fitted: Fitted, label: int) -> str:
    cluster = fitted.clusters[label]
    return f"cluster {label_text(fitted, label)}, {cluster.extent}"


def cluster_title(fitted: Fitted, label: int) -> str:
    return f"Cluster {label_text(fitted, label)}: {fitted.clusters[label].extent}"


def check_label(fitted: Fitted, label: int | None) -> None:
    if label is not None and not 0 <= label < len(fitted.clusters):
        raise ValueError(f"label must be from 0 to {len(fitted.clusters) - 1}; got {label}.")


def largest_clusters(fitted: Fitted, most: int) -> list[int]:
    """Labels, in order. A cluster is never chosen without those that contain it."""
    check_limit(most)
    depths = fitted.assigner.within.sum(axis=1)
    by_size = sorted(range(len(depths)), key=lambda at: (-fitted.clusters[at].size, depths[at]))
    return sorted(by_size[:most])


def check_limit(most: int) -> None:
    if most < 1:
        raise ValueError(f"A plot must show at least 1 cluster, column or site; got {most}.")


def part_of(**counts: tuple[int, int]) -> str:
    """A title's admission of what is left out, from noun=(shown, all)."""
    cut = [f"{n} of {total:,} {noun}" for noun, (n, total) in counts.items() if n < total]
    return f" ({', '.join(cut)})" if cut else ""
