from collections import Counter
from itertools import permutations, product

import numpy as np
import pytest

from isc_dask.metrics import clustering_error, e4sc, rnia

MEASURES = (clustering_error, rnia, e4sc)


def scores(true, found):
    return [measure(true, found) for measure in MEASURES]


def brute_force(true, found):
    a, b = ([set(product(*cluster)) for cluster in side] for side in (true, found))
    in_a, in_b = (Counter(cell for cells in side for cell in cells) for side in (a, b))
    union = (in_a | in_b).total()
    few, many = sorted((a, b), key=len)
    matched = max(
        sum(len(x & y) for x, y in zip(few, chosen, strict=True))
        for chosen in permutations(many, len(few))
    )
    there, back = (
        np.mean([max(2 * len(x & y) / (len(x) + len(y)) for y in other) for x in one])
        for one, other in ((a, b), (b, a))
    )
    harmonic = 2 * there * back / (there + back) if there else 0
    return [1 - matched / union, 1 - (in_a & in_b).total() / union, harmonic]


def test_a_case_worked_by_hand():
    true = [([0, 1, 2, 3], [0, 1]), ([4, 5], [2])]  # 8 and 2 cells
    found = [([0, 1, 2], [0, 1, 2]), ([3], [0, 1])]  # 9 and 2 cells; 6 and 2 are in true[0]
    there, back = (12 / 17 + 0) / 2, (12 / 17 + 4 / 10) / 2
    expected = [(13 - 6) / 13, (13 - 8) / 13, 2 * there * back / (there + back)]
    assert scores(true, found) == pytest.approx(expected)


def test_a_repeated_cluster_counts_twice():
    one = ([0, 1], [0])
    assert scores([one], [one, one]) == [0.5, 0.5, 1]


@pytest.mark.parametrize("seed", range(40))
def test_overlapping_clusterings_match_brute_force(seed):
    rng = np.random.default_rng(seed)
    true, found = (
        [
            [rng.choice(n, rng.integers(1, n), replace=False).tolist() for n in (12, 5)]
            for _ in range(rng.integers(1, 5))
        ]
        for _ in range(2)
    )
    assert scores(true, found) == pytest.approx(brute_force(true, found))
    assert scores(found, true) == pytest.approx(scores(true, found))


def test_masks_sets_and_positions_are_the_same():
    assert scores([([False, True, True], (3,))], [({2, 1}, np.array([3]))]) == [0, 0, 1]


def test_empty_clusterings():
    assert scores([], [([], [0])]) == [0, 0, 1]
    assert scores([([0], [0])], []) == scores([], [([0], [0])]) == [1, 1, 0]


@pytest.mark.parametrize(
    ("cluster", "cause"),
    [(([0, 1, 1], [0]), "rows repeat"), (([-1], [0]), "rows must"), (([0], ["a"]), "dimensions")],
)
def test_labels_and_names_are_refused(cluster, cause):
    with pytest.raises(ValueError, match=cause):
        clustering_error([cluster], [])
