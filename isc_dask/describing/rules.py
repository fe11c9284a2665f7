"""Find each cluster's rule from counts, all clusters in the same rounds.

A first guess comes from the cluster's profile. Each round then counts the rows around the rule,
which shows exactly what any one change would do, and suggests several at once.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import partial

import numpy as np

from isc_dask.describing.describe import Description, Labelled
from isc_dask.describing.level_sets import by_liking
from isc_dask.kernels import rules as kernels
from isc_dask.kernels.rules import COLUMN_COST
from isc_dask.model.assigner import Assigner
from isc_dask.model.rules import MOST_CONDITIONS
from isc_dask.summaries.rows import Inquiry

ROUNDS = 2  # a third gains less than 0.005 of F1 on real tables
MOST_CANDIDATES = 32  # columns for one rule; each costs the sites two histograms a round
N_CHANGES = 8  # to one rule between rounds, of which so many may be new columns:
N_NEW_AT_FIRST, N_NEW = 3, 2
# The first guess counts a lost member double: later conditions can only shed rows.
LENIENCE = 2.0
LACKING = 0.05  # of the members may lack all of a rule's columns before it gets one more


@dataclass(frozen=True)
class Found:
    """A rule in codes, most telling first. A row of `conditions` is (column, lowest code, highest
    code, whether a missing value passes).

    `leeway[i, end]` has the first and last bin edge at which that end would do about as well.
    A category's range is in the order that `orders` has for its column.
    """

    conditions: np.ndarray
    leeway: np.ndarray
    orders: dict[int, np.ndarray] = field(default_factory=dict)

    @classmethod
    def tight(cls, conditions: np.ndarray, orders: dict[int, np.ndarray] | None = None) -> "Found":
        edges = conditions[:, 1:3] + [0, 1]
        return cls(conditions, np.stack([edges, edges], axis=2), orders or {})


def count_around(shard: Labelled, asked: dict[int, tuple[np.ndarray, np.ndarray, dict]]) -> tuple:
    """For each cluster's (candidates, rule, orders), the histograms of the kernel of this name."""
    sample, answers = shard.sample, []
    for label, (candidates, rule, orders) in asked.items():
        counts = np.zeros((2, len(candidates), sample.missing + 1), np.int32)
        members, codes, columns = shard.members[label], sample.codes, sample.columns
        if orders:
            columns = columns[candidates]
            for at, column in enumerate(candidates.tolist()):
                if column in orders:
                    columns[at] = orders[column].argsort()[columns[at]]
            codes, candidates = np.ascontiguousarray(columns.T), np.arange(len(candidates))
        kernels.count_around(codes, columns, members, candidates, rule, counts)
        answers.append(counts)
    return tuple(answers)


class _Search:
    """One cluster's rule, and the best that has been judged exactly."""

    def __init__(
        self, one: Description, others: Sequence[int], everyone: np.ndarray, wordy: np.ndarray
    ) -> None:
        others = [column for column in others if not wordy[column]]  # its liking is not known
        self.box, own = one.box, one.box[:MOST_CANDIDATES, 0]
        self.candidates = np.array(list(dict.fromkeys([*own, *others]))[:MOST_CANDIDATES])
        self.open = np.array([0, everyone.shape[1] - 2, 1])
        self.rule = np.tile(self.open, (len(self.candidates), 1))
        members = one.profile[: len(own)]
        self.size = float(members[0].sum())
        self.marginals = np.array([(everyone[own] - members).clip(min=0), members])
        self.orders = {}
        for at in np.flatnonzero(wordy[own]):
            self.orders[int(own[at])] = order = by_liking(members[at], everyone[own[at]])
            self.marginals[:, at] = self.marginals[:, at, order]
        self.merit, self.best = -np.inf, self.rule.copy()
        self.leeway = np.zeros((len(self.rule), 2, 2), np.int64)
        self.lacking = np.zeros(len(self.rule))
        due = LENIENCE * self.size + 1e-9
        kernels.improve(self.marginals, self.rule[: len(own)], due, N_CHANGES, N_NEW_AT_FIRST)

    def take_in(self, counts: np.ndarray, last: bool) -> bool:
        """Whether another round is worth asking for."""
        counts, due, stepped = counts.astype(np.float64), self.size + 1e-9, self.rule.copy()
        merit, leeway = kernels.improve(counts, stepped, due, 1, 1)
        if merit > self.merit:
            self.merit, self.best, self.leeway = merit, stepped, leeway
            self.lacking = counts[1, :, -1]
        if last:
            return False
        hoped, _ = kernels.improve(counts, self.rule, due, N_CHANGES, N_NEW)
        return bool(hoped > self.merit + COLUMN_COST)

    def found(self) -> Found:
        used = np.flatnonzero((self.best != self.open).any(axis=1))
        if not len(used):  # the cluster is nearly all of the sample, or none of it
            box = self.box[: 1 if self.size else MOST_CONDITIONS]
            return Found.tight(np.c_[box, np.zeros(len(box), int)])
        used = np.array(sorted(used.tolist(), key=self._alone, reverse=True))
        # A row needs a value in one of the rule's columns, so members may need one that they have.
        fullest, lacking = int(self.lacking.argmin()), (self.lacking * self.best[:, 2])[used].min()
        if lacking - self.lacking[fullest] > LACKING * self.size and len(used) < MOST_CONDITIONS:
            used, self.best[fullest, 2] = np.append(used, fullest), 0
        conditions = np.column_stack([self.candidates[used], self.best[used]])
        conditions[:, 3] &= len(used) > 1
        return Found(conditions, self.leeway[used], self.orders)

    def _alone(self, at: int) -> float:
        """The F1 of one condition. Those outside the cluster's own columns come last."""
        if at >= self.marginals.shape[1]:
            return -1.0
        others, hits = self.marginals[:, at, self.best[at, 0] : self.best[at, 1] + 1].sum(axis=1)
        return float(hits / (hits + others + self.size))


def _view_columns(assigner: Assigner) -> list[list[int]]:
    """For each cluster, the columns of its tree: it may differ from a neighbour in any of them."""
    views: list[list[int]] = [[] for _ in assigner.within]
    for tree in assigner.trees:
        groups = assigner.clusters[tree.nodes]
        for label in np.flatnonzero(assigner.within[groups[groups >= 0]].any(axis=0)):
            views[label] += tree.space.columns.tolist()
    return views


def find_rules(
    described: Sequence[Description], assigner: Assigner, everyone: np.ndarray, wordy: np.ndarray
) -> Inquiry[list[Found]]:
    """`everyone` is about the histograms of all sampled rows, and `wordy` marks categories."""
    views = _view_columns(assigner)
    searches = [_Search(*own, everyone, wordy) for own in zip(described, views, strict=True)]
    pending = dict(enumerate(searches))
    for left in reversed(range(ROUNDS)):
        if pending:
            asked = {
                label: (one.candidates, one.rule, one.orders) for label, one in pending.items()
            }
            answers = zip(pending.items(), (yield partial(count_around, asked=asked)), strict=True)
            pending = {at: one for (at, one), counts in answers if one.take_in(counts, not left)}
    return [search.found() for search in searches]
