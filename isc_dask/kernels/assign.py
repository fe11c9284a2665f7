"""Give rows their clusters."""

import numpy as np

from isc_dask.kernels.jit import kernel


@kernel
def _shortlist(
    codes: np.ndarray, used: np.ndarray, misses: np.ndarray, rows: np.ndarray
) -> np.ndarray:
    """List in `rows[b]` the rows that miss box `b` at most once, and return how many they are."""
    one, everyone = np.uint64(1), ~np.uint64(0) >> np.uint64(64 - len(rows))
    left, waiting = np.empty(len(codes), np.uint64), np.empty(len(codes) + 1, np.uint32)
    n_waiting, n_listed = np.uint64(0), np.zeros(len(rows), np.uint32)
    for row in range(len(codes)):
        once = twice = np.uint64(0)
        for at in range(len(used)):
            missed = misses[at, codes[row, np.uint64(used[at])]]
            twice |= once & missed
            once |= missed
        left[row], waiting[n_waiting] = ~twice & everyone, row
        n_waiting += np.uint64(left[row] != 0)
    # One box of every row at a time, since a loop over each row's own would be mispredicted.
    while n_waiting:
        n_rows, n_waiting = n_waiting, np.uint64(0)
        for at in range(n_rows):
            listed = waiting[at]
            lowest = left[listed] & (~left[listed] + one)
            box = np.uint64((np.float64(lowest).view(np.int64) >> 52) - 1023)
            rows[box, n_listed[box]], waiting[n_waiting] = listed, listed
            n_listed[box] += 1
            left[listed] ^= lowest
            n_waiting += np.uint64(left[listed] != 0)
    return n_listed


@kernel
def best_box(
    codes: np.ndarray,
    used: np.ndarray,
    misses: np.ndarray,
    starts: np.ndarray,
    columns: np.ndarray,
    scores: np.ndarray,
    priors: np.ndarray,
    winners: np.ndarray,
) -> None:
    """Give each row the box with the highest log odds against noise, if one is positive.

    `misses[word, i, code]` has a bit set for each box that this code of column `used[i]` lies
    far from. Only boxes that a row misses in at most one column are scored. Ties go to the first.
    """
    missing, step = scores.shape[1] - 1, 1024
    rows = np.empty((64, step), np.uint32)
    for first in range(0, len(codes), step):
        some_codes, some_winners = codes[first : first + step], winners[first:]
        best = np.zeros(step, np.float32)
        for word in range(len(misses)):
            n_listed = _shortlist(some_codes, used, misses[word], rows[: len(priors) - 64 * word])
            for bit in range(len(n_listed)):
                box = 64 * word + bit
                start, stop = np.uint64(starts[box]), np.uint64(starts[box + 1])
                for listed in range(n_listed[bit]):
                    row, score, seen = rows[bit, listed], priors[box], False
                    for at in range(start, stop):
                        code = some_codes[row, np.uint64(columns[at])]
                        score += scores[at, code]
                        seen |= code != missing
                    wins = seen & (score > best[row])
                    best[row] = score if wins else best[row]
                    some_winners[row] = box if wins else some_winners[row]


@kernel
def settle(
    leaves: np.ndarray,
    distances: np.ndarray,
    reaches: np.ndarray,
    names: np.ndarray,
    groups: np.ndarray,
) -> None:
    """Give each row the name of its leaf, or -1 if it has none or is beyond its reach."""
    for row in range(len(leaves)):
        leaf = np.uint32(max(leaves[row], 0))
        name = names[leaf]
        groups[row] = name if (leaves[row] >= 0) & (distances[row] <= reaches[leaf]) else -1


@kernel
def rename(numbers: np.ndarray, names: np.ndarray, renamed: np.ndarray) -> None:
    """NumPy's `take` would first copy the numbers to 64 bits."""
    for at in range(len(numbers)):
        renamed[at] = names[numbers[at]]


@kernel
def tally_owners(
    owners: np.ndarray,
    starts: np.ndarray,
    ancestors: np.ndarray,
    ranks: np.ndarray,
    labels: np.ndarray,
    counts: np.ndarray,
) -> None:
    """Label each row by its owner of lowest rank, and count labels and members.

    `owners` is (slots, rows), with -1 for none, whose rank is the last and highest. Cluster `c`
    and all that contain it are `ancestors[starts[c]:starts[c + 1]]`. `counts` is (2, clusters):
    labelled rows, then members.
    """
    by_label, counted_for = np.zeros(len(ranks), np.int64), np.zeros(len(ranks), np.int64)
    shared, n_shared = np.zeros(len(labels) + 1, np.int64), np.uint64(0)
    for row in range(len(labels)):
        label, n_owners = owners[0, row], np.int64(owners[0, row] >= 0)
        for slot in range(1, len(owners)):
            owner = owners[slot, row]
            label = owner if ranks[owner] < ranks[label] else label
            n_owners += owner >= 0
        labels[row], shared[n_shared] = label, row
        by_label[label] += 1
        n_shared += np.uint64(n_owners > 1)
    for which in range(n_shared):  # only these rows have clusters that their label does not imply
        row = shared[which]
        for at in range(starts[labels[row]], starts[labels[row] + 1]):
            counted_for[ancestors[at]] = row + 1
        for slot in range(len(owners)):
            owner = owners[slot, row]
            for at in range(starts[max(owner, 0)], starts[owner + 1]):
                counts[1, ancestors[at]] += counted_for[ancestors[at]] <= row
                counted_for[ancestors[at]] = row + 1
    for cluster in range(len(ranks) - 1):
        counts[0, cluster] += by_label[cluster]
        for at in range(starts[cluster], starts[cluster + 1]):
            counts[1, ancestors[at]] += by_label[cluster]


@kernel
def tally_leaves(
    leaves: np.ndarray, labels: np.ndarray, by_leaf: np.ndarray, kept: np.ndarray, sizes: np.ndarray
) -> None:
    """Keep and count the leaves of the rows that carry their leaf's label; the others get -1."""
    for row in range(len(leaves)):
        leaf = np.uint32(max(leaves[row], 0))
        counted = (leaves[row] >= 0) & (labels[row] >= 0) & (by_leaf[leaf] == labels[row])
        kept[row] = leaves[row] if counted else -1
        sizes[leaf] += counted
