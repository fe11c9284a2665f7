"""Steer the search by hand in Jupyter."""

import math
from collections.abc import Callable
from html import escape
from typing import Any

from isc_dask.extras import require

require("ipywidgets", "explore")

import ipywidgets as widgets

from isc_dask.display.text import headline
from isc_dask.estimator import ISC
from isc_dask.model.levels import Density
from isc_dask.model.text import format_bounds
from isc_dask.stepping import Stepper
from isc_dask.views import panels

AUTOMATIC, INCLUDE, EXCLUDE = "if dense", "always", "never"
EPS_DECADES = 1.0  # the ε slider reaches this far on either side of where it starts


def explore(X: Any, **params: Any) -> "Explorer":
    """A Jupyter widget to see each level of the search, change its ε, μ and columns, and go on.

    `X` and `params` are those of `ISC` and its `fit`. After Finish, the widget's `model` is the
    fitted `ISC`; its `stepper.params` replay the choices at any time.
    """
    return Explorer(Stepper(X, **params))


def _button(description: str, tooltip: str, **options: Any) -> widgets.Button:
    return widgets.Button(
        description=description, tooltip=tooltip, layout={"width": "auto"}, **options
    )


def _slider(description: str, tooltip: str, readout_format: str) -> widgets.FloatLogSlider:
    return widgets.FloatLogSlider(
        description=description,
        tooltip=tooltip,
        readout_format=readout_format,
        step=0.01,
        continuous_update=False,
        style={"description_width": "110px"},
        layout={"width": "98%"},
    )


def _place(slider: widgets.FloatLogSlider, value: float, low: float, high: float) -> None:
    with slider.hold_sync(), slider.hold_trait_notifications():
        slider.min, slider.max, slider.value = math.log10(low), math.log10(high), value


class Explorer(widgets.VBox):
    """Controls and pictures over a `Stepper`. `model` is None until Finish is pressed."""

    def __init__(self, stepper: Stepper) -> None:
        self.stepper = stepper
        self.model: ISC | None = None
        self._fitted_params: dict[str, Any] = {}
        self._busy = False
        self._focus: tuple[int, int, str] | None = None
        self._picture = panels.Picture()

        self.back = _button("◀ Back", "Return to the level before; choices are kept")
        self.next = _button("Next level ▶", "Add one more column to these regions")
        self.reset = _button("Reset level", "Drop your choices at this level")
        self.finish = _button("Finish", "Fit all rows with your choices", button_style="primary")
        self.stem = widgets.Dropdown(description="Among", layout={"width": "98%"})
        self.column = widgets.Select(rows=22, layout={"width": "98%"})
        self.eps = _slider("ε, radius", "In this column's units", ".3g")
        self.min_samples = _slider("μ, rows within ε", "The dashed line", ",.0f")
        self.use = widgets.ToggleButtons(
            description="Use this column",
            options=[AUTOMATIC, INCLUDE, EXCLUDE],
            tooltips=["Let the density decide", "At this level", "From this level on"],
            style={"button_width": "90px"},
        )
        self.image = widgets.Image(format="png", layout={"width": "100%"})
        self.title, self.status, self.caption, self.regions, self.result = (
            widgets.HTML() for _ in range(5)
        )

        self._on_click(self.back, stepper.back)
        self._on_click(self.next, stepper.step)
        self._on_click(self.reset, stepper.reset)
        self._on_click(self.finish, self._finish)
        self._on_change(self.stem, lambda _: None)
        self._on_change(self.column, lambda _: None)
        self._on_change(self.eps, self._set_eps)
        self._on_change(self.min_samples, self._set_min_samples)
        self._on_change(self.use, self._set_use)

        heading = widgets.HTML("<strong>Columns</strong>, clearest first (z score)")
        left = widgets.VBox([heading, self.column], layout={"flex": "0 0 240px"})
        controls = [self.stem, self.image, self.caption, self.eps, self.min_samples, self.use]
        right = widgets.VBox(controls, layout={"flex": "1 1 0", "max_width": "780px"})
        buttons = widgets.HBox([self.back, self.next, self.reset, self.finish, self.status])
        body = widgets.HBox([left, right])
        super().__init__([buttons, self.title, body, self.regions, self.result])
        self.add_class("mathjax_ignore").add_class("tex2jax_ignore")
        self._act(lambda: None)

    def close(self) -> None:
        """Remove the widget, and free what it keeps on a cluster."""
        super().close()
        self.stepper.close()

    def _on_click(self, button: widgets.Button, action: Callable[[], Any]) -> None:
        button.on_click(lambda _: self._act(action))

    def _on_change(self, control: widgets.ValueWidget, action: Callable[[Any], Any]) -> None:
        control.observe(lambda change: self._act(lambda: action(change.new)), "value")

    def _act(self, action: Callable[[], Any]) -> None:
        """Do what the user asked and redraw, deaf to the changes that redrawing makes."""
        if self._busy:
            return
        self._busy, self.status.value = True, "Working…"
        try:
            action()
            self.status.value = ""
            if self.model is not None and self._fitted_params != self.stepper.params:
                self.model, self.result.value = None, ""
            elif self.model is not None:
                self.status.value = f"Fitted: {escape(headline(self.model.fitted_))}. See below."
        except Exception as error:
            self.status.value = panels.problem(error)
            if not isinstance(error, ValueError):  # a refused choice is no fault
                raise
        finally:
            try:
                self._redraw()
            finally:
                self._busy = False

    def _finish(self) -> None:
        self.model = self.stepper.finish()
        self._fitted_params = self.stepper.params
        self.result.value = panels.result(self.model.fitted_)

    def _set_eps(self, value: float) -> None:
        eps = {self.column.value: float(f"{value:.3g}")}
        self.stepper.rerun(eps=self.stepper.choices["eps"] | eps)

    def _set_min_samples(self, value: float) -> None:
        """μ is DBSCAN's only beside a given ε, so the ε on show becomes a choice too."""
        name, choices = self.column.value, self.stepper.choices
        self.stepper.rerun(
            eps={name: float(f"{self.eps.value:.3g}")} | choices["eps"],
            min_samples=choices["min_samples"] | {name: round(value)},
        )

    def _set_use(self, use: str) -> None:
        name, choices = self.column.value, self.stepper.choices
        include, exclude = (
            [other for other in choices[kind] if other != name] + [name] * (use == wanted)
            for kind, wanted in (("include", INCLUDE), ("exclude", EXCLUDE))
        )
        self.stepper.rerun(include=include, exclude=exclude)

    def _redraw(self) -> None:
        stepper, level = self.stepper, self.stepper.level
        self.back.disabled, self.next.disabled = level.level == 1, not stepper.can_step
        self.reset.disabled = not any(stepper.choices.values())
        self.title.value = panels.level_heading(level)
        self.regions.value = panels.regions(level, stepper.params)

        moved = self._focus is None or self._focus[0] != level.level
        stems = [f"{at + 1}. {format_bounds(stem, 3)}" for at, stem in enumerate(stepper.stems)]
        stem = 0 if moved else self.stem.index or 0
        self.stem.options, self.stem.index = stems, stem if stems else None
        self.stem.layout.display = "none" if level.level == 1 else None
        ranking = stepper.ranking(stem) if stems else {}
        for control in (self.eps, self.min_samples, self.use):
            control.disabled = not ranking
        self.image.layout.display = None if ranking else "none"
        if not ranking:
            self.column.options, self.caption.value = [], "No column is left to add."
            self._focus = level.level, 0, ""
            return

        names, name = list(ranking), self.column.value
        if moved or name not in ranking or (self._focus and self._focus[1] != stem):
            used = (n for n in names if n in level.eps and stepper.density(n, stem).windows)
            name = next(used, names[0])
        self.column.options = panels.ranking_options(ranking, stepper.choices)
        self.column.value = name
        first = names.index(name) // panels.N_SMALL * panels.N_SMALL
        page = [stepper.density(n, stem) for n in names[first : first + panels.N_SMALL]]
        density = page[names.index(name) - first]
        self._show_controls(density, (level.level, stem, name))
        self.image.value = self._picture.draw(density, page)

    def _show_controls(self, density: Density, focus: tuple[int, int, str]) -> None:
        name, choices, slider = density.column, self.stepper.choices, self.eps
        eps = density.eps or 1.0  # a constant column suggests none
        low, high, finest = 10**slider.min, 10**slider.max, self.stepper.finest_eps(name)
        if focus != self._focus or not low * 1.05 < eps < high / 1.05:
            low, high = eps / 10**EPS_DECADES, eps * 10**EPS_DECADES
            if low < finest < eps / 1.1:  # stop once before the values that are slow to show
                low = 1.02 * finest
        self._focus = focus
        _place(slider, eps, low, high)
        rows, min_samples = density.histogram.sum(), max(density.min_samples, 1)
        _place(self.min_samples, min_samples, 1, max(rows, min_samples, 10))
        included, excluded = name in choices["include"], name in choices["exclude"]
        self.use.value = INCLUDE if included else EXCLUDE if excluded else AUTOMATIC
        self.caption.value = panels.caption(density, choices, focus[0], finest * (low < finest))
