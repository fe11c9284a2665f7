"""The search one level at a time, with the user's choices in between."""

from contextlib import ExitStack
from copy import deepcopy
from typing import Any, Self

import numpy as np

from isc_dask import parameters
from isc_dask.backends.connect import connect
from isc_dask.backends.layout import with_known_chunks
from isc_dask.describing.rerun import Outcome, Stage
from isc_dask.estimator import ISC
from isc_dask.io.inputs import as_table
from isc_dask.model.levels import Density, Level
from isc_dask.model.settings import Settings
from isc_dask.model.text import Bounds
from isc_dask.pipeline import align
from isc_dask.pipeline.preview import Counts, preview
from isc_dask.summaries.encoding import naming_infinities

Chosen = dict[int, dict[str, Any]]  # by level: any of eps, min_samples, include and exclude


class Stepper:
    """Look at each level of the search, rerun it with other values, and go on.

    `X` and `params` are those of `ISC` and its `fit`. A stepper starts at level 1. It reads the
    table once and keeps counts and a sample at the sites until it is closed; only an ε finer
    than its bins makes it read the table again.

    Attributes
    ----------
    level : Level
        The current level's dense regions, ε, μ, quality and jitter. A level without choices is
        that of `fit` with the choices made before it. A level with choices shows all that they
        lead to from the level before, of which `fit` keeps those that end in a cluster.
    columns : tuple of str
        The table's numeric columns.

    Examples
    --------
    >>> from isc_dask.datasets import make_subspace_clusters
    >>> X, y, planted = make_subspace_clusters(n_clusters=3, random_state=0)
    >>> stepper = Stepper(X)
    >>> len(stepper.step().clusters)
    3
    >>> level = stepper.rerun(eps=0.02)
    >>> stepper.params
    {'eps': ['auto', 0.02]}
    >>> len(stepper.finish().clusters_)
    3
    """

    level: Level
    _stage: Stage
    _chosen: Chosen
    _settings: Settings

    def __init__(self, X: Any, **params: Any) -> None:
        table = as_table(X)
        self.columns = table.columns
        self._params = deepcopy(params)
        settings = self._resolve(params)
        self._deepest = min(settings.max_dimensions, len(self.columns))
        self._table = table = with_known_chunks(table)
        self._outcomes: dict[str, Outcome] = {}
        self._place: tuple[int, str, Counts] | None = None
        with ExitStack() as stack, naming_infinities(self.columns):
            if settings.align_sites:
                table = align.aligned(table, align.estimate(table, None))
            self._backend = stack.enter_context(connect(table))
            self._counts = [Counts.take(self._backend, settings)]
            self._show(1, {})
            self._connection = stack.pop_all()

    @property
    def params(self) -> dict[str, Any]:
        """The starting parameters and all choices since: `ISC(**stepper.params)` replays them."""
        return deepcopy(self._with(self._chosen))

    @property
    def choices(self) -> dict[str, Any]:
        """What holds at this level, by column name, in the form that `rerun` takes."""
        settings, names = self._settings, self.columns
        row = settings.row(self.level.level)
        excluded = settings.excluded[row] & ~settings.excluded[: self.level.level - 1].any(axis=0)

        def given(values: np.ndarray, kind: type) -> dict[str, Any]:
            return {names[at]: kind(values[at]) for at in np.flatnonzero(values > 0)}

        return {
            "eps": given(settings.eps[row], float),
            "min_samples": given(settings.min_samples[row], int),
            "include": list(given(settings.included[row], bool)),
            "exclude": list(given(excluded, bool)),
        }

    @property
    def stems(self) -> tuple[Bounds, ...]:
        """The ranges of the regions that this level may extend; at level 1, the whole table."""
        return self._stage.stems

    @property
    def can_step(self) -> bool:
        """Whether this level has regions, and a column may still be added to them."""
        return bool(self.level.clusters) and self.level.level < self._deepest

    def step(self) -> Level:
        """Go on to the next level. After a change, this runs the whole search on the sample."""
        if not self.can_step:
            reason = "is the deepest allowed" if self.level.clusters else "has no regions to extend"
            raise ValueError(f"Level {self.level.level} {reason}: go back, rerun it or finish.")
        return self._show(self.level.level + 1, self._chosen)

    def back(self) -> Level:
        """Return to the level before. All choices are kept."""
        if self.level.level == 1:
            raise ValueError("Level 1 is the first: there is none to go back to.")
        return self._show(self.level.level - 1, self._chosen)

    def rerun(
        self, *, eps: Any = None, min_samples: Any = None, include: Any = None, exclude: Any = None
    ) -> Level:
        """Run this level again. Each argument that is given replaces this level's earlier one.

        `eps` and `min_samples` are "auto", a number or a dict by column. `include` lists the
        columns to use at this level, and `exclude` those not to use from it on.
        """
        given = {"eps": eps, "min_samples": min_samples, "include": include, "exclude": exclude}
        new = {name: deepcopy(value) for name, value in given.items() if value is not None}
        level = self.level.level
        return self._show(level, {**self._chosen, level: self._chosen.get(level, {}) | new})

    def reset(self) -> Level:
        """Drop the choices made at this level."""
        level = self.level.level
        return self._show(level, {at: own for at, own in self._chosen.items() if at != level})

    def ranking(self, stem: int = 0) -> dict[str, float]:
        """The columns that `stems[stem]` may add, best first, with the z of each one's clearest
        bump or valley among its rows. Those that an earlier level excluded are left out.
        """
        gone = self._settings.excluded[: self.level.level - 1].any(axis=0)
        barred = {self.columns[column] for column in np.flatnonzero(gone)}
        ranked = self._stage.ranking(self._check_stem(stem))
        return {name: z for name, z in ranked.items() if name not in barred}

    def density(self, column: int | str, stem: int = 0) -> Density:
        """A column among the rows of `stems[stem]`, with this level's ε, μ and windows."""
        dimension = parameters.column_index("density", column, self.columns)
        return self._stage.density(self._check_stem(stem), dimension, self._settings, self.level)

    def finest_eps(self, column: int | str) -> float:
        """The smallest ε for this column that does not make the stepper read the table again."""
        dimension = parameters.column_index("finest_eps", column, self.columns)
        return float(self._counts_for(self._settings, self._settings).least_eps[dimension])

    def finish(self) -> ISC:
        """The model that `params` give, fitted to all rows. Stepping may go on afterwards."""
        return ISC(**self.params).fit(self._table)

    def close(self) -> None:
        """Free what the stepper keeps on a cluster. Only `params` and `finish` work after this."""
        self._counts.clear()
        self._connection.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return repr(self.level)

    def _check_stem(self, stem: int) -> int:
        if stem not in range(len(self.stems)):
            raise ValueError(f"stem must be an index into the {len(self.stems)} stems; got {stem}.")
        return stem

    def _with(self, chosen: Chosen, up_to: float = np.inf) -> dict[str, Any]:
        early = {level: choices for level, choices in chosen.items() if level <= up_to}
        return parameters.with_choices(self._params, early, self._deepest)

    def _resolve(self, params: dict[str, Any]) -> Settings:
        return parameters.resolve(ISC(**params).get_params(), self.columns)

    def _counts_for(self, settings: Settings, wanted: Settings) -> Counts:
        """The first survey if it will do. A finer one is made for all that is `wanted` so far."""
        if not self._counts:
            raise ValueError("This stepper is closed.")
        if not any(counts.shows(settings) for counts in self._counts):
            self._counts[1:] = [Counts.take(self._backend, wanted)]
        return next(counts for counts in self._counts if counts.shows(settings))

    def _show(self, level: int, chosen: Chosen) -> Level:
        """Nothing changes unless the whole step succeeds."""
        wanted = self._resolve(self._with(chosen))
        before, now = self._with(chosen, level - 1), self._with(chosen, level)
        standing, settings = self._resolve(before), self._resolve(now)
        counts, key = self._counts_for(settings, wanted), repr(before)
        if key not in self._outcomes:
            found = self._counts_for(standing, wanted).found
            self._outcomes[key] = preview(self._backend, found, standing, self.columns)
        outcome, table = self._outcomes[key], counts.found.table
        stage = Stage(level, outcome, counts.rows, counts.scope, table, self.columns)
        if (level, key, counts) == self._place:
            stage = self._stage  # which has counted its stems already
        shown = stage.searched(level) if repr(now) == key else stage.rerun(settings)
        self.level, self._stage, self._chosen, self._settings = shown, stage, chosen, settings
        self._place = level, key, counts
        return shown
