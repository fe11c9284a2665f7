"""Judge groups as latent classes: within each, the columns should have no more in common."""

from collections.abc import Sequence

import numpy as np
from scipy.special import entr

from isc_dask.labelling.owners import descend_tree
from isc_dask.model.assigner import Tree
from isc_dask.search.trees.find import Grouping
from isc_dask.summaries.rows import Rows
from isc_dask.summaries.sample import Sample, count_groups
from isc_dask.summaries.winners import Won

QUARTERS = 4  # a column of numbers counts as so many levels


def _count(shard: Won, trees: Sequence[Tree], columns: np.ndarray) -> tuple[np.ndarray, ...]:
    own = shard.sample
    narrow = Sample(own.codes.take(columns, axis=1), own.hashes, own.missing)
    return tuple(
        count_groups(narrow, descend_tree(own.codes, tree)[0], len(tree.nodes)) for tree in trees
    )


def _entropy(counts: np.ndarray) -> float:
    """Summed over all rows, along the last axis."""
    totals = counts.sum(axis=-1, keepdims=True)
    return float((totals * entr(counts / totals.clip(1e-9))).sum())


def _gain(counts: np.ndarray, wordy: np.ndarray) -> float:
    """The log likelihood of (groups, columns, codes), less that of the same rows as one group."""
    gain = -_entropy(counts[:, 0].sum(axis=1))
    for own, is_category in zip(counts[..., :-1].transpose(1, 0, 2), wordy, strict=True):
        if not is_category:
            rows = own.sum(axis=0)
            quarters = QUARTERS * (rows.cumsum() - rows / 2) // (rows.sum() + 1e-9)
            own = own @ (quarters[:, None] == np.arange(QUARTERS))
        gain += _entropy(own.sum(axis=0)) - _entropy(own)
    return gain


def likeliest(won: Rows, groupings: Sequence[Grouping], wordy: np.ndarray) -> list[Grouping]:
    """The best of these groupings of one view, if there is any."""
    if len(groupings) < 2:
        return list(groupings)
    columns = np.array(list(dict.fromkeys(groupings[0].tree.space.columns.tolist())))
    answers = won.ask(_count, [one.tree for one in groupings], columns)
    return [groupings[int(np.argmax([_gain(counts, wordy[columns]) for counts in answers]))]]
