"""The explorer's controls, which fit a narrow page too."""

import math
import re
from collections.abc import Callable
from typing import Any

import ipywidgets as widgets

_GROUPED = re.compile(r"[1-9]\d{0,2}(,\d{3})+(\.\d*)?")
_DOTTED = re.compile(r"[1-9]\d{0,2}(\.\d{3})+")

Watch = Callable[[widgets.ValueWidget, Callable[[Any], Any]], None]


def read_number(text: str, name: str, whole: bool) -> float:
    """A positive number as people type it: 2,430, 2 430, 0,5 or 1e-3."""
    plain = re.sub(r"[\s'_]", "", text)
    if _GROUPED.fullmatch(plain):
        plain = plain.replace(",", "")
    elif whole and _DOTTED.fullmatch(plain):
        plain = plain.replace(".", "")
    try:
        number = float(plain.replace(",", "."))
    except ValueError:
        number = math.nan
    if not 0 < number < math.inf or (whole and number % 1):
        raise ValueError(f"{name} must be a positive {'whole ' * whole}number; got {text!r}.")
    return number


def button(description: str, tooltip: str, **options: Any) -> widgets.Button:
    return widgets.Button(
        description=description, tooltip=tooltip, layout={"width": "auto"}, **options
    )


def row(*children: widgets.Widget) -> widgets.Box:
    """Side by side where there is room."""
    return widgets.Box(children, layout={"flex_flow": "row wrap", "align_items": "flex-start"})


def picture(flex: str, width: str) -> widgets.Image:
    layout = {"flex": flex, "width": "100%", "min_width": "0", "max_width": width, "margin": "0"}
    return widgets.Image(format="png", layout=layout)


class Dial(widgets.Box):
    """A slider on a log scale, and a box in which any positive number may be typed."""

    def __init__(self, name: str, meaning: str, whole: bool) -> None:
        self.name, self.whole = name, whole
        self.text = widgets.Text(continuous_update=False, layout={"width": "90px"}, tooltip=name)
        # The slider's own readout would read 2,430 as 2, and clamp what is typed.
        self.slider = widgets.FloatLogSlider(
            step=0.01,
            readout=False,
            continuous_update=False,
            layout={"flex": "1 1 180px", "width": "auto"},
        )
        label = widgets.Label(f"{name}, {meaning}", layout={"width": "105px"})
        super().__init__([label, self.text, self.slider], layout={"flex_flow": "row wrap"})

    @property
    def span(self) -> tuple[float, float]:
        """The values at the slider's ends."""
        return 10**self.slider.min, 10**self.slider.max

    def connect(self, watch: Watch, choose: Callable[[float], Any]) -> None:
        """Have `watch` call `choose` with each value: as typed, or rounded if it was dragged."""
        watch(self.text, lambda text: choose(read_number(text, self.name, self.whole)))
        watch(self.slider, lambda value: choose(round(value) if self.whole else rounded(value)))

    def show(self, value: float, low: float, high: float) -> None:
        """Put the slider at `value` between these ends, and write it in the box."""
        slider = self.slider
        with slider.hold_sync(), slider.hold_trait_notifications():
            slider.min, slider.max, slider.value = math.log10(low), math.log10(high), value
        self.text.value = f"{value:,.0f}" if self.whole else f"{value:.10g}"

    def enable(self, enabled: bool) -> None:
        """Let the user change the value, or not."""
        self.text.disabled = self.slider.disabled = not enabled


def rounded(eps: float) -> float:
    """To three digits, or to the half that keeps an ε off the steps between whole numbers."""
    return eps if eps % 1 == 0.5 else float(f"{eps:.3g}")
