"""Refit the bells of boxes that overlap their background, so that their odds are true chances.

The search takes a bell from the rows that stand above a plateau, which makes a faint one too
narrow and too small. Steps of expectation-maximisation put that right. Labels do not change.
"""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np
from scipy.special import ndtr

from isc_dask.describing.describe import Labelled
from isc_dask.labelling.chances import box_chances
from isc_dask.model.assigner import STRAY, Assigner, BoxTables
from isc_dask.model.bins import Bins
from isc_dask.model.region import Region
from isc_dask.summaries.boxes import inside
from isc_dask.summaries.rows import Inquiry

STEPS = 3  # which share the rounds of the rules
STRIDE = 1.8  # each goes so much further than it must, since plain steps all fall short
CLEAR = 0.97  # a box of this quality has too little background for that to matter
WHOLE = 64  # a row's weight, if it is surely a member
REACH = 4.5  # deviations from a bell's mean, beyond which no row has weight


def sum_weights(shard: Labelled, tables: BoxTables, reaches: dict[int, np.ndarray]) -> tuple:
    """For each box: its columns' histograms, in which a row counts by its chance."""
    answers, sample = [], shard.sample
    for box, reach in reaches.items():
        codes = sample.codes[inside(sample, reach)]
        weights = np.rint(WHOLE * box_chances(codes, tables)[box])
        own = [np.bincount(codes[:, at], weights, sample.missing + 1) for at in reach[:, 0]]
        answers.append(np.array(own, np.int64))
    return tuple(answers)


class _Bell:
    """One box's means, deviations and rows."""

    def __init__(self, region: Region, bins: Bins, copies: int) -> None:
        self.columns = region.box[:, 0]
        self.bins, self.mass = bins.only(self.columns), max(region.mass, 1.0) * copies
        self.means, self.sds = np.array([(w.mean, w.sd) for w in region.windows]).T[:, :, None]

    def _shares(self) -> np.ndarray:
        offsets = np.clip(self.bins.edges - self.means, -40 * self.sds, 40 * self.sds)
        return np.diff(ndtr(offsets / np.maximum(self.sds, 1e-300)), axis=1)

    def reach(self) -> np.ndarray:
        ends = self.means + self.sds * [-REACH, REACH]
        codes = [[self.bins.code(at, end) for end in own] for at, own in enumerate(ends)]
        return np.column_stack([self.columns, codes])

    def step(self, weights: np.ndarray, scores: np.ndarray, n_rows: float) -> float:
        """Move the bell, and its `scores` with it. Returns the change in its prior log odds."""
        before, middles = self._shares(), self.bins.means - self.means

        def moments(counts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            shares = counts / np.maximum(counts.sum(axis=1, keepdims=True), 1e-300)
            mean = (shares * middles).sum(axis=1, keepdims=True)
            return mean, (shares * (middles - mean) ** 2).sum(axis=1, keepdims=True)

        # The bell's own moments are taken over the same bins, so that wide bins bias nothing.
        (mean, variance), (own_mean, own_variance) = moments(weights[:, :-1]), moments(before)
        ratios = np.divide(variance, own_variance, out=np.ones_like(mean), where=own_variance > 0)
        self.means = self.means + STRIDE * (mean - own_mean).clip(-self.sds / 2, self.sds / 2)
        self.sds = self.sds * ratios.clip(0.5, 2) ** (STRIDE / 2)
        change = STRIDE * float(np.log(max(weights[0].sum() / WHOLE, 1) / self.mass))
        old, self.mass = self.mass, self.mass * np.exp(change)
        odds = np.exp(scores[:, :-1], dtype=float) - STRAY
        known = odds > STRAY / 100  # elsewhere the background cannot be read from the score
        background, after = before / np.where(known, odds, 1) + 1e-300, self._shares()
        # The rows that the bell gains were counted as background.
        gained = (self.mass * after - old * before) / max(n_rows - old, old)
        rest = np.maximum(background - gained, background / 2) / max(1 - gained[0].sum(), 0.5)
        scores[:, :-1] = np.where(known, np.log(after / rest + STRAY), scores[:, :-1])
        return change


def calibrate(
    regions: Sequence[Region], assigner: Assigner, n_rows: float, copies: int
) -> Inquiry[BoxTables | None]:
    """None if the search's own odds will do. `n_rows` are in the sample.

    A box is left as it is if it shares its rows, or if a tree shows its background to be lumpy.
    """
    tables = assigner.boxes
    lumpy = {column for tree in assigner.trees for column in tree.space.columns.tolist()}
    bells = {
        box: _Bell(region, assigner.bins, copies)
        for box, region in enumerate(regions)
        if region.quality < CLEAR
        and not (region.steered or tables.overlaps[box].any() or region.columns & lumpy)
    }
    for _ in range(STEPS if bells else 0):
        reaches = {box: bell.reach() for box, bell in bells.items()}
        answers = yield partial(sum_weights, tables=tables, reaches=reaches)
        tables = replace(tables, scores=tables.scores.copy(), priors=tables.priors.copy())
        for (box, bell), weights in zip(bells.items(), answers, strict=True):
            own = tables.scores[tables.starts[box] : tables.starts[box + 1]]
            tables.priors[box] += bell.step(weights, own, n_rows)
    return tables if bells else None
