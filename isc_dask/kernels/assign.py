"""Give rows their clusters."""

import numpy as np

from isc_dask.kernels.jit import kernel


@kernel
def best_bump(
    codes: np.ndarray,
    used: np.ndarray,
    misses: np.ndarray,
    starts: np.ndarray,
    columns: np.ndarray,
    scores: np.ndarray,
    priors: np.ndarray,
    winners: np.ndarray,
) -> None:
    """Give each row the bump with the highest log odds against noise, or -1 if none is positive.

    `misses[word, i, code]` has a bit set for each bump that this code of column `used[i]` lies
    far from. Only bumps that a row misses in at most one column are scored. Ties go to the first.
    """
    missing = scores.shape[1] - 1
    one = np.uint64(1)
    for row in range(codes.shape[0]):
        best, winner = np.float32(0), np.int64(-1)
        for word in range(misses.shape[0]):
            once = twice = np.uint64(0)
            for at in range(len(used)):
                missed = misses[word, at, codes[row, used[at]]]
                twice |= once & missed
                once |= missed
            left = ~twice
            if len(priors) - 64 * word < 64:
                left &= (one << np.uint64(len(priors) - 64 * word)) - one
            while left:
                lowest = left & (~left + one)
                left ^= lowest
                bump = 64 * word + (np.float64(lowest).view(np.int64) >> 52) - 1023
                score, seen = priors[bump], False
                for at in range(starts[bump], starts[bump + 1]):
                    code = codes[row, columns[np.uint64(at)]]
                    score += scores[np.uint64(at), code]
                    seen |= code != missing
                if seen and score > best:
                    best, winner = score, bump
        winners[row] = winner


@kernel
def tally_owners(
    owners: np.ndarray,
    starts: np.ndarray,
    ancestors: np.ndarray,
    precedence: np.ndarray,
    labels: np.ndarray,
    counts: np.ndarray,
) -> None:
    """Label each row by the first of its owners in precedence, and count labels and members.

    `owners` is (slots, rows), with -1 for none. Cluster `c` and all that contain it are
    `ancestors[starts[c]:starts[c + 1]]`. `counts` is (2, clusters): labelled rows, then members.
    """
    counted_for = np.full(len(precedence), -1)
    for row in range(owners.shape[1]):
        label = -1
        for slot in range(owners.shape[0]):
            owner = owners[slot, row]
            if owner >= 0:
                if label < 0 or precedence[owner] < precedence[label]:
                    label = owner
                for at in range(starts[owner], starts[owner + 1]):
                    counts[1, ancestors[at]] += counted_for[ancestors[at]] != row
                    counted_for[ancestors[at]] = row
        labels[row] = label
        if label >= 0:
            counts[0, label] += 1
