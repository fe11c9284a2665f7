"""The search one level at a time, with the user's choices in between."""

from contextlib import ExitStack
from copy import deepcopy
from typing import Any, Self

import numpy as np

from isc_dask import parameters
from isc_dask.analysis.cuts import Cuts
from isc_dask.backends.connect import connect
from isc_dask.backends.layout import with_known_chunks
from isc_dask.describing.outcome import Outcome
from isc_dask.estimator import ISC
from isc_dask.io.inputs import as_table
from isc_dask.model.levels import Density, Level
from isc_dask.model.settings import Settings
from isc_dask.model.text import Bounds
from isc_dask.pipeline import align
from isc_dask.pipeline.preview import Counts, preview
from isc_dask.pipeline.rare import final_sample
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
        The current level's dense regions, ε, μ, quality and jitter: those of a `fit` with all
        choices so far.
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
    _outcome: Outcome
    _chosen: Chosen
    _settings: Settings

    def __init__(self, X: Any, **params: Any) -> None:
        describe = parameters.check_names("describe", params.get("describe"))
        categories = parameters.check_flag("categories", params.get("categories", True))
        self._table = table = as_table(X, categories=categories, describe=describe)
        self._whole = X if table.skipped else None  # the fit may describe columns that are skipped
        self.columns = table.columns
        self._params = deepcopy(params)
        settings = self._resolve(params)
        self._deepest = min(settings.max_dimensions, len(self.columns))
        self._table = table = with_known_chunks(table)
        with ExitStack() as stack, naming_infinities(self.columns):
            if settings.align_sites:
                table = align.aligned(table, align.estimate(table, None))
            self._backend = stack.enter_context(connect(table))
            self._counts = [Counts.take(self._backend, settings)]
            self._search(1, {})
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

        def given(values: np.ndarray, kind: type) -> dict[str, Any]:
            return {names[at]: kind(values[at]) for at in np.flatnonzero(values > 0)}

        return {
            "eps": given(settings.eps[row], float),
            "min_samples": given(settings.min_samples[row], int),
            "include": list(given(settings.included[row], bool)),
            "exclude": list(given(settings.excluded[row] & ~self._gone, bool)),
        }

    @property
    def stems(self) -> tuple[Bounds, ...]:
        """The ranges of the level before's regions, the extended ones first.

        At level 1, the one stem is the whole table.
        """
        return tuple(bounds for _, bounds in self._outcome.stems(self.level.level))

    @property
    def can_step(self) -> bool:
        """Whether this level has regions, and a column may still be added to them."""
        return bool(self.level.clusters) and self.level.level < self._deepest

    def step(self) -> Level:
        """Go on to the next level.

        Returns
        -------
        level : Level

        Raises
        ------
        ValueError
            Unless `can_step`.
        """
        if not self.can_step:
            reason = "is the deepest allowed" if self.level.clusters else "has no regions to extend"
            raise ValueError(f"Level {self.level.level} {reason}: go back, rerun it or finish.")
        return self._move(self.level.level + 1)

    def back(self) -> Level:
        """Return to the level before. All choices are kept.

        Returns
        -------
        level : Level

        Raises
        ------
        ValueError
            At level 1.
        """
        if self.level.level == 1:
            raise ValueError("Level 1 is the first: there is none to go back to.")
        return self._move(self.level.level - 1)

    def rerun(
        self, *, eps: Any = None, min_samples: Any = None, include: Any = None, exclude: Any = None
    ) -> Level:
        """Search again, with other choices for this level.

        Each argument that is given replaces this level's earlier one.

        Parameters
        ----------
        eps, min_samples : "auto", number or dict by column, optional
            DBSCAN's ε and μ.
        include : list of columns, optional
            Those to use at this level.
        exclude : list of columns, optional
            Those not to use from this level on.

        Returns
        -------
        level : Level

        Raises
        ------
        ValueError
            If `ISC` refuses the choices. The stepper is then as it was.
        """
        given = {"eps": eps, "min_samples": min_samples, "include": include, "exclude": exclude}
        new = {name: deepcopy(value) for name, value in given.items() if value is not None}
        level = self.level.level
        return self._search(level, {**self._chosen, level: self._chosen.get(level, {}) | new})

    def reset(self) -> Level:
        """Drop the choices made at this level.

        Returns
        -------
        level : Level
        """
        level = self.level.level
        return self._search(level, {at: own for at, own in self._chosen.items() if at != level})

    def ranking(self, stem: int = 0) -> dict[str, float]:
        """The columns that a stem may add, best first.

        Parameters
        ----------
        stem : int
            An index into `stems`.

        Returns
        -------
        ranking : dict
            By name, the z of the column's clearest bump or valley among the stem's rows. Columns
            that an earlier level excluded are left out.
        """
        box = self._stem(stem)
        z, usable = self._outcome.significance(box), ~self._gone
        usable[box[:, 0]] = False
        order = np.argsort(-z, kind="stable")
        return {self.columns[column]: float(z[column]) for column in order[usable[order]]}

    def density(self, column: int | str, stem: int = 0) -> Density:
        """One column among a stem's rows.

        Parameters
        ----------
        column : int or str
        stem : int
            An index into `stems`.

        Returns
        -------
        density : Density
            Its histogram, and this level's ε, μ and windows.
        """
        dimension = parameters.column_index("density", column, self.columns)
        return self._outcome.density(self._stem(stem), dimension)

    def finest_eps(self, column: int | str) -> float:
        """The smallest ε that does not make the stepper read the table again.

        Parameters
        ----------
        column : int or str

        Returns
        -------
        eps : float
        """
        dimension = parameters.column_index("finest_eps", column, self.columns)
        return float(self._counts_for(self._settings).least_eps[dimension])

    def finish(self) -> ISC:
        """Fit all rows with `params`. Stepping may go on afterwards.

        Returns
        -------
        model : ISC
        """
        return ISC(**self.params).fit(self._table if self._whole is None else self._whole)

    def cuts(self, model: ISC) -> Cuts:
        """The tree of a finished model, counted so that any cut can be shown at once.

        Parameters
        ----------
        model : ISC
            What `finish` returned, with the choices unchanged since.

        Returns
        -------
        cuts : Cuts

        Raises
        ------
        ValueError
            If the model has no clusters.
        """
        fitted, found = model.fitted_, self._counts_for(self._settings).found
        if not np.array_equal(found.bins.edges, fitted.bins.edges):
            found = final_sample(self._backend, self._settings)
        return Cuts(fitted, found.rows())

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

    @property
    def _gone(self) -> np.ndarray:
        """Which columns an earlier level excluded."""
        return np.asarray(self._settings.excluded[: self.level.level - 1].any(axis=0))

    def _check_open(self) -> None:
        if not self._counts:
            raise ValueError("This stepper is closed.")

    def _stem(self, stem: int) -> np.ndarray:
        self._check_open()
        stems = self._outcome.stems(self.level.level)
        if stem not in range(len(stems)):
            raise ValueError(f"stem must be an index into the {len(stems)} stems; got {stem}.")
        return stems[stem][0]

    def _with(self, chosen: Chosen) -> dict[str, Any]:
        return parameters.with_choices(self._params, chosen, self._deepest)

    def _resolve(self, params: dict[str, Any]) -> Settings:
        return parameters.resolve(ISC(**params).get_params(), self.columns, self._table.reading)

    def _counts_for(self, settings: Settings) -> Counts:
        """The first survey if it will do, or else a finer one."""
        self._check_open()
        if not any(counts.shows(settings) for counts in self._counts):
            self._counts[1:] = [Counts.take(self._backend, settings)]
        return next(counts for counts in self._counts if counts.shows(settings))

    def _search(self, level: int, chosen: Chosen) -> Level:
        """Nothing changes unless the whole search succeeds."""
        settings = self._resolve(self._with(chosen))
        found = self._counts_for(settings).found
        self._outcome = preview(self._backend, found, settings, self.columns, self._table.reading)
        self._chosen, self._settings = chosen, settings
        return self._move(level)

    def _move(self, level: int) -> Level:
        self._check_open()
        self.level = self._outcome.level(level)
        return self.level
