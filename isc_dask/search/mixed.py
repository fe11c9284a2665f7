"""Where categories and numbers tell of the same rows: whose groups are reported."""

from collections.abc import Sequence

import numpy as np

from isc_dask.search.agreement import COMPONENTS, WITNESSES, mixed_views, narrowed
from isc_dask.search.boxes.winning import Boxes
from isc_dask.search.latent import likeliest
from isc_dask.search.trees.find import Grouping, as_groupings, divide_each
from isc_dask.search.trees.space import View


def _stands(grouping: Grouping, n_categories: int) -> bool:
    """Whether the numbers' own groups stand against so many categories that agree with them.

    A few would only cut across the groups, as sex does across species, and so would any number
    where valleys in several columns have settled them.
    """
    parted = all(node.separated for node in grouping.nodes)
    return n_categories < WITNESSES or (parted and len(grouping.tree.space.columns) > 1)


def _overlap(grouping: Grouping, columns: np.ndarray) -> bool:
    return bool(np.isin(grouping.tree.space.columns, columns).any())


def _grow(boxes: Boxes, views: Sequence[View], n_groups: int | None) -> list[Grouping]:
    found = divide_each(boxes.won, boxes.everyone, views, boxes.scope, n_groups, False)
    return as_groupings(boxes.won, found, boxes.scope, len(boxes.regions))


def _without_crumbs(boxes: Boxes, views: Sequence[View], grouping: Grouping) -> Grouping:
    """Groups of levels span one component fewer than there are of them. Any more are crumbs."""
    view = next(view for view in views if view.space is grouping.tree.space)
    due, wordy = grouping.tree.centres.shape[1] + 1, boxes.scope.settings.categories()
    if wordy[view.columns].all() and due <= COMPONENTS and len(grouping.shared) > due:
        return next(iter(_grow(boxes, [view], due)), grouping)
    return grouping


def with_categories(
    boxes: Boxes,
    sound: np.ndarray,
    groupings: list[Grouping],
    views: Sequence[np.ndarray],
    most: int,
) -> list[Grouping]:
    """The `groupings` of the numbers' `views`, and up to `most` that categories add or replace."""
    scope, histograms, settings = boxes.scope, boxes.everyone, boxes.scope.settings
    if not (wordy := settings.categories()).any():
        return groupings
    numbers, n_groups = settings.viewable(len(histograms)), settings.n_clusters
    for at in np.flatnonzero(sound):  # a box has explained these, unless they are in a view
        numbers[list(boxes.regions[at].columns)] = False
    numbers[np.concatenate([[], *views]).astype(int)] = True
    mixed = mixed_views(boxes.won, histograms, scope, numbers, bool(n_groups and not views))
    founded = groupings if views else []  # or only `n_clusters` has called for them
    mixed = [
        view
        for view in mixed
        if not any(
            _overlap(one, view.columns) and _stands(one, wordy[view.columns].sum())
            for one in founded
        )
    ][:most]
    if not mixed:
        return groupings
    if n_groups:
        # Asking for as many groups as the view has by itself should not change them.
        found = [one for one in _grow(boxes, mixed, None) if len(one.shared) == n_groups]
        if not found:
            found = likeliest(
                boxes.won, _grow(boxes, narrowed(mixed[0], n_groups), n_groups), wordy
            )
    else:
        found = [_without_crumbs(boxes, mixed, one) for one in _grow(boxes, mixed, None)]
    used = np.concatenate([[], *(one.tree.space.columns for one in found)])
    rest = [one for one in groupings if not _overlap(one, used)]
    # Groups that valleys part come first, as the first tree is the one that can be cut.
    both = sorted(found + rest, key=lambda one: not all(node.separated for node in one.nodes))
    return both[:1] if n_groups else both
