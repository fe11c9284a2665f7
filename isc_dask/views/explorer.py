"""Steer the search by hand in Jupyter."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from isc_dask.extras import require

require("ipywidgets", "explore")

import ipywidgets as widgets

from isc_dask.estimator import ISC
from isc_dask.model.levels import Density
from isc_dask.model.text import Bounds, format_bounds
from isc_dask.stepping import Stepper
from isc_dask.views import controls, panels
from isc_dask.views.tree import TreePane

AUTOMATIC, INCLUDE, EXCLUDE = "if dense", "always", "never"
TREE = 1  # the tab
LISTED_COLUMNS = 14  # at once; the rest scroll
EPS_DECADES = 1.0  # the ε slider reaches this far on either side of where it starts


def explore(X: Any, **params: Any) -> "Explorer":
    """A Jupyter widget to steer each level of the search, and to move the cut of its tree.

    Parameters
    ----------
    X : table, or dict from site names to tables
        As in `ISC.fit`.
    **params
        Those of `ISC`.

    Returns
    -------
    explorer : Explorer
    """
    return Explorer(Stepper(X, **params))


def _nearest(stems: Sequence[Bounds], old: Bounds) -> int:
    """The stem that shares most with one from before a change."""

    def shared(stem: Bounds) -> float:
        pairs = ([*stem[name], *old[name]] for name in stem.keys() & old.keys())
        return sum(
            max(min(b, d) - max(a, c), 0) / (max(b, d) - min(a, c) or 1) for a, b, c, d in pairs
        )

    return max(range(len(stems)), key=lambda at: shared(stems[at]), default=0)


class Explorer(widgets.VBox):
    """Controls and pictures over a `Stepper`.

    Parameters
    ----------
    stepper : Stepper

    Attributes
    ----------
    stepper : Stepper
        Its `params` replay the choices at any time.
    model : ISC or None
        The fit of all rows, from when Finish is pressed or the tree opened until a choice changes.
    labels : array of shape (n_rows,) or None
        The model's labels at the cut on show.
    """

    def __init__(self, stepper: Stepper) -> None:
        self.stepper = stepper
        self.model: ISC | None = None
        self._fitted_params: dict[str, Any] = {}
        self._busy = False
        self._level, self._stem, self._name = 0, dict[str, tuple[float, float]](), ""
        self._thresholds = 1.0, 1
        self._picture = panels.Picture()

        button = controls.button
        self.back = button("◀ Back", "Return to the level before; choices are kept")
        self.next = button("Next level ▶", "Add one more column to these regions")
        self.reset = button("Reset level", "Drop your choices at this level")
        self.finish = button("Finish", "Fit all rows with your choices", button_style="primary")
        self.stem = widgets.Dropdown(
            description="Among", style={"description_width": "48px"}, layout={"width": "auto"}
        )
        self.column = widgets.Select(layout={"width": "auto"})
        self.eps = controls.Dial("ε", "radius", whole=False)
        self.min_samples = controls.Dial("μ", "rows within ε", whole=True)
        self.use = widgets.ToggleButtons(
            options=[AUTOMATIC, INCLUDE, EXCLUDE],
            tooltips=["Let the density decide", "At this level", "From this level on"],
            style={"button_width": "auto"},
        )
        self.image = controls.picture("0 0 auto", "680px")
        self.title, self.status, self.caption, self.regions, self.result = (
            widgets.HTML() for _ in range(5)
        )
        self.tree = TreePane(partial(self._on_change, redraw=False))

        heading = widgets.HTML("<strong>Columns</strong>, clearest first (z score)")
        left = widgets.VBox([heading, self.column], layout={"flex": "1 1 200px"})
        use = controls.row(widgets.Label("Use this column", layout={"width": "105px"}), self.use)
        dials = [self.stem, self.image, self.eps, self.min_samples, use, self.caption]
        right = widgets.VBox(dials, layout={"flex": "9 1 380px", "max_width": "680px"})
        buttons = controls.row(self.back, self.next, self.reset, self.finish)
        levels = widgets.VBox([buttons, self.title, controls.row(left, right), self.regions])
        self.tabs = widgets.Tab(
            [levels, widgets.VBox([self.tree, self.result])], titles=["Levels", "Tree"]
        )

        self._on_click(self.back, stepper.back)
        self._on_click(self.next, stepper.step)
        self._on_click(self.reset, stepper.reset)
        self._on_click(self.finish, self._finish)
        self._on_change(self.stem, self._set_stem)
        self._on_change(self.column, lambda _: None)
        self._on_change(self.use, self._set_use)
        self.eps.connect(self._on_change, lambda eps: self._steer(eps, self._thresholds[1]))
        self.min_samples.connect(self._on_change, lambda mu: self._steer(self._thresholds[0], mu))
        self.tabs.observe(self._open_tab, "selected_index")

        self.status.layout.min_height = "28px"  # so that a message moves no control
        super().__init__([self.status, self.tabs], layout={"max_width": "1100px"})
        self.add_class("mathjax_ignore").add_class("tex2jax_ignore")
        self._act(lambda: None)

    @property
    def labels(self) -> Any:
        """The labels at the cut on show, or None while there is no `model`."""
        if self.model is None:
            return None
        n_clusters = self.tree.n_clusters
        return self.model.labels_ if n_clusters is None else self.model.cut(n_clusters)

    def close(self) -> None:
        """Remove the widget, and free what it keeps on a cluster. `model` and `labels` stay."""
        super().close()
        self.stepper.close()

    def _on_click(self, button: widgets.Button, action: Callable[[], Any]) -> None:
        button.on_click(lambda _: self._act(action))

    def _on_change(
        self, control: widgets.ValueWidget, action: Callable[[Any], Any], redraw: bool = True
    ) -> None:
        control.observe(lambda change: self._act(lambda: action(change.new), redraw), "value")

    def _act(self, action: Callable[[], Any], redraw: bool = True) -> None:
        """Do what the user asked and redraw, deaf to the changes that redrawing makes."""
        if self._busy:
            return
        self._busy, self.status.value, message = True, "Working…", ""
        try:
            action()
            if self.model is not None and self._fitted_params != self.stepper.params:
                self.model, self.result.value = None, ""
                self.tree.show(None, "")
        except Exception as error:
            message = panels.problem(error)
            if not isinstance(error, ValueError):  # a refused choice is no fault
                raise
        finally:
            try:
                if redraw:
                    self._redraw()
            finally:
                self._busy, self.status.value = False, message

    def _open_tab(self, change: Any) -> None:
        if change.new == TREE:
            self._act(self._finish)

    def _finish(self) -> None:
        if self.model is None or self._fitted_params != self.stepper.params:
            model = self.stepper.finish()
            cuts = self.stepper.cuts(model) if model.fitted_.n_labels else None
            self.model, self._fitted_params = model, self.stepper.params
            self.result.value = panels.result(model.fitted_)
            self.tree.show(cuts, panels.call(self._fitted_params))
        self.tabs.selected_index = TREE

    def _steer(self, eps: float, min_samples: float) -> None:
        """Both values on show become choices, so that moving one leaves the other where it is."""
        name, choices = self.column.value, self.stepper.choices
        self.stepper.rerun(
            eps=choices["eps"] | {name: eps},
            min_samples=choices["min_samples"] | {name: round(min_samples)},
        )

    def _set_stem(self, at: int) -> None:
        self._stem, self._name = dict(self.stepper.stems[at]), ""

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

        stems = stepper.stems
        if self._level != level.level:
            self._level, self._stem, self._name = level.level, {}, ""
        stem = _nearest(stems, self._stem)
        self._stem = dict(stems[stem]) if stems else {}
        self.stem.options = [(f"{at + 1}. {format_bounds(s, 3)}", at) for at, s in enumerate(stems)]
        self.stem.index = stem if stems else None
        self.stem.layout.display = "none" if level.level == 1 else None
        ranking = stepper.ranking(stem) if stems else {}
        self.eps.enable(bool(ranking))
        self.min_samples.enable(bool(ranking))
        self.use.disabled = not ranking
        self.image.layout.display = None if ranking else "none"
        if not ranking:
            self.column.options, self.caption.value = [], "No column is left to add."
            return

        names, name = list(ranking), self.column.value
        if not self._name or name not in ranking:
            used = (n for n in names if n in level.eps and stepper.density(n, stem).windows)
            name = next(used, names[0])
        self.column.options = panels.ranking_options(ranking, stepper.choices)
        self.column.value, self.column.rows = name, min(max(len(names), 2), LISTED_COLUMNS)
        first = names.index(name) // panels.N_SMALL * panels.N_SMALL
        page = [stepper.density(n, stem) for n in names[first : first + panels.N_SMALL]]
        density = page[names.index(name) - first]
        self._show_controls(density)
        self.image.value = self._picture.draw(density, page)

    def _show_controls(self, density: Density) -> None:
        name, choices = density.column, self.stepper.choices
        # A constant column suggests no ε.
        eps = choices["eps"].get(name) or controls.rounded(density.eps) or 1.0
        (low, high), finest = self.eps.span, self.stepper.finest_eps(name)
        if name != self._name or not low * 1.05 < eps < high / 1.05:
            low, high = eps / 10**EPS_DECADES, eps * 10**EPS_DECADES
            if low < finest < eps / 1.1:  # stop once before the values that are slow to show
                low = 1.02 * finest
        rows, min_samples = density.histogram.sum(), round(density.min_samples)
        self._name, self._thresholds = name, (eps, min_samples)
        self.eps.show(eps, low, high)
        self.min_samples.show(min_samples, 1, max(rows, min_samples, 10))
        included, excluded = name in choices["include"], name in choices["exclude"]
        self.use.value = INCLUDE if included else EXCLUDE if excluded else AUTOMATIC
        self.caption.value = panels.caption(density, choices, self._level, finest * (low < finest))
