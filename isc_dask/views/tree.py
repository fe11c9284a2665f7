"""The explorer's tree: move the cut, and see the clusters change."""

import ipywidgets as widgets

from isc_dask.analysis.cuts import Cuts
from isc_dask.views import controls, cut_panels


class TreePane(widgets.VBox):
    """`cut` is the number of labels, and `x` and `y` are the columns that they are drawn in."""

    def __init__(self, watch: controls.Watch) -> None:
        self._cuts: Cuts | None = None
        self._call = ""
        self.cut = widgets.IntSlider(
            1, 1, 1, continuous_update=False, layout={"flex": "1 1 200px", "max_width": "560px"}
        )
        self.x, self.y = (
            widgets.Dropdown(
                description=name, style={"description_width": "44px"}, layout={"width": "200px"}
            )
            for name in ("Across", "Up")
        )
        self.tree, self.scatter = (controls.picture("1 1 300px", "520px") for _ in range(2))
        self.caption, self.groups = widgets.HTML(), widgets.HTML()
        for control in (self.cut, self.x, self.y):
            watch(control, lambda _: self._draw())
        super().__init__(
            [
                controls.row(widgets.Label("Cut into"), self.cut, self.x, self.y),
                controls.row(self.tree, self.scatter),
                self.caption,
                self.groups,
            ]
        )
        self.show(None, "")

    @property
    def n_clusters(self) -> int | None:
        """Where the cut is, if the user has moved it from the fit's."""
        moved = self._cuts is not None and self.cut.value != self._cuts.fitted.n_labels
        return self.cut.value if moved else None

    def show(self, cuts: Cuts | None, call: str) -> None:
        """Start at the fit's own cut, or hide. `call` is the code that makes the model."""
        self._cuts, self._call = cuts, call
        self.layout.display = None if cuts else "none"
        if cuts:
            self.cut.max = cuts.most
            self.cut.value, self.cut.disabled = cuts.fitted.n_labels, cuts.most == 1
            self.x.options = self.y.options = cuts.columns
            self.x.value, self.y.value = cuts.best_pair()
            self._draw()

    def _draw(self) -> None:
        if cuts := self._cuts:
            groups = cuts.groups(self.cut.value)
            self.tree.value = cut_panels.tree(cuts, groups)
            self.scatter.value = cut_panels.scatter(cuts, groups, self.x.value, self.y.value)
            self.caption.value = cut_panels.caption(cuts, groups)
            self.groups.value = cut_panels.listing(cuts, groups, self._call)
