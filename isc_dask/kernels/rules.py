"""Count the rows around a rule, and improve the rule from those counts.

A rule is a row of (lowest code, highest code, whether a missing value passes) for each candidate
column. The row (0, missing - 1, 1) passes everything, so that column is not in the rule.
"""

import numpy as np

from isc_dask.kernels.jit import brief_kernel, kernel
from isc_dask.model.rules import MOST_CONDITIONS

COLUMN_COST = 0.005  # of F1, which one more column must gain
SIDE_COST = 0.004  # likewise for each end of a range
ROUNDING = 0.002  # of F1, which moving one end to a round number may lose
SHORTLIST = 6  # new columns that are still tried after the first change


@kernel
def _is_open(condition: np.ndarray, missing: int) -> bool:
    return condition[0] == 0 and condition[1] == missing - 1 and condition[2] == 1


@kernel
def count_members(
    codes: np.ndarray, members: np.ndarray, candidates: np.ndarray, histograms: np.ndarray
) -> None:
    """Add the rows listed in `members` to (candidates, codes)."""
    for row in members:
        own = codes[np.uint64(row)]
        for at in range(len(candidates)):
            histograms[at, own[np.uint64(candidates[at])]] += 1


@kernel
def count_around(
    codes: np.ndarray,
    columns: np.ndarray,
    members: np.ndarray,
    candidates: np.ndarray,
    rule: np.ndarray,
    histograms: np.ndarray,
) -> None:
    """Count ([others, members], candidates, codes), each column with its own condition lifted.

    `columns` is the transposed codes.
    """
    n_rows, missing = len(codes), histograms.shape[2] - 1
    failed, which = np.zeros(n_rows, np.int16), np.zeros(n_rows, np.int16)
    for at in range(len(candidates)):
        if not _is_open(rule[at], missing):
            own, place = columns[candidates[at]], np.int16(at)
            low, high = np.uint16(rule[at, 0]), np.uint16(rule[at, 1])
            spared = np.uint16(missing + 1 - rule[at, 2])
            for row in range(n_rows):
                out = ((own[row] < low) | (own[row] > high)) & (own[row] != spared)
                failed[row] += out
                which[row] += place * out  # a conditional store would be slow
    near, n_near, n_inside = np.empty(n_rows + 1, np.uint32), np.uint64(0), np.uint64(0)
    for row in range(n_rows):
        near[n_near] = row
        n_near += np.uint64(failed[row] < 2)
    for listed in range(n_near):
        one = near[listed]
        only = np.uint64(which[one])
        code = codes[one, np.uint64(candidates[only])]
        histograms[np.uint64(members[one]), only, code] += failed[one]
        near[n_inside] = one
        n_inside += np.uint64(failed[one] == 0)
    for listed in range(n_inside):
        own, kind = codes[near[listed]], np.uint64(members[near[listed]])
        for at in range(len(candidates)):
            histograms[kind, at, own[np.uint64(candidates[at])]] += 1


@kernel
def _cost(low: int, high: int, spared: int, missing: int) -> float:
    n_sides = (low > 0) + (high < missing - 1)
    return (COLUMN_COST + SIDE_COST * n_sides) * (n_sides > 0 or not spared)


@kernel
def _passing(running: np.ndarray, low: int, high: int, spared: int) -> float:
    """`running` is a histogram's cumulative sums, from 0."""
    return running[high + 1] - running[low] + spared * (running[-1] - running[-2])


@kernel
def _merit(
    running: np.ndarray, scales: np.ndarray, due: float, low: int, high: int, spared: int
) -> float:
    hits = scales[1] * _passing(running[1], low, high, spared)
    others = scales[0] * _passing(running[0], low, high, spared)
    return 2 * hits / (hits + others + due) - _cost(low, high, spared, running.shape[1] - 2)


@kernel
def _best_end(
    running: np.ndarray, scales: np.ndarray, due: float, low: int, high: int, spared: int, up: int
) -> int:
    """The best upper or lower end, with the other held. Ties go to the wider range."""
    missing, others, hits = running.shape[1] - 2, running[0], running[1]
    sign, start, stop = 1 - 2 * up, up * missing, low if up else high + 1
    all_hits = _passing(hits, low if up else 0, missing - 1 if up else high, spared)
    all_others = _passing(others, low if up else 0, missing - 1 if up else high, spared)
    best, end = -1.0, start
    for edge in range(start, stop, sign):
        kept = scales[1] * (all_hits - abs(hits[edge] - hits[start]))
        if 2 * kept <= best * (kept + due):  # it would lose even if it shed all other rows
            break
        total = kept + scales[0] * (all_others - abs(others[edge] - others[start])) + due
        if 2 * kept > best * total:
            best, end = 2 * kept / total + (SIDE_COST if edge == start else 0.0), edge
    return end - up


@kernel
def _best_condition(
    running: np.ndarray, scales: np.ndarray, due: float, condition: np.ndarray
) -> float:
    """Write one column's best condition, with the others' held, and return its merit."""
    missing = running.shape[1] - 2
    best, ends = -np.inf, np.empty(2, np.int64)
    for trial in range(3 + 2 * (running[1, -1] > running[1, -2])):  # no condition comes first
        ends[0], ends[1], spared = 0, missing - 1, np.int64(trial not in (1, 2))
        for step in range(trial, trial + 3 * (trial > 0)):
            up = step % 2
            ends[up] = _best_end(running, scales, due, ends[0], ends[1], spared, up)
        merit = _merit(running, scales, due, ends[0], ends[1], spared)
        if merit > best + 1e-12:
            best, condition[0], condition[1], condition[2] = merit, ends[0], ends[1], spared
    return best


@kernel
def _leeway(
    running: np.ndarray, scales: np.ndarray, due: float, condition: np.ndarray, edges: np.ndarray
) -> None:
    """Write for both ends the first and last edge to which it could move at little loss."""
    low, high, spared = condition[0], condition[1], condition[2]
    least = _merit(running, scales, due, low, high, spared) - ROUNDING
    for up in range(2):
        for last in range(2):
            edge, step = high + 1 if up else low, 2 * last - 1
            while 0 < edge + step < running.shape[1] - 2:
                a, b = low if up else edge + step, edge + step - 1 if up else high
                if a > b or _merit(running, scales, due, a, b, spared) < least:
                    break
                edge += step
            edges[up, last] = edge


@brief_kernel
def improve(
    histograms: np.ndarray, rule: np.ndarray, due: float, n_changes: int, n_new: int
) -> tuple[float, np.ndarray]:
    """Change `rule` greedily. Return its F1 less the cost of its conditions, and their leeway.

    `histograms` is what `count_around` gave for it, and `due` the members; more favours recall.
    The first change is judged exactly. Later ones take the columns as independent, so at most
    `n_new` columns are added and one dropped.
    """
    n_columns, missing = histograms.shape[1], histograms.shape[2] - 1
    running = np.zeros((n_columns, 2, missing + 2))
    for at in range(n_columns):
        for kind in range(2):
            for code in range(missing + 1):
                running[at, kind, code + 1] = running[at, kind, code] + histograms[kind, at, code]
    selected, scales = np.empty(2), np.ones((n_columns, 2))
    trial, chosen, n_drops = rule[0].copy(), rule[0].copy(), 1
    for kind in range(2):
        selected[kind] = _passing(running[0, kind], rule[0, 0], rule[0, 1], rule[0, 2])
    gains, least_gain = np.zeros(n_columns), 0.0
    for change in range(n_changes):
        n_used, best, column = 0, 1e-4, -1
        for at in range(n_columns):
            n_used += not _is_open(rule[at], missing)
        for at in range(n_columns):
            was_open, (low, high, spared) = _is_open(rule[at], missing), rule[at]
            if was_open and (n_new == 0 or n_used == MOST_CONDITIONS or gains[at] < least_gain):
                continue
            for kind in range(2):
                held = _passing(running[at, kind], low, high, spared)
                scales[at, kind] = (selected[kind] + 1) / (held + 1)
            gain = _best_condition(running[at], scales[at], due, trial)
            gain -= _merit(running[at], scales[at], due, low, high, spared)
            gains[at] = gains[at] if change else gain
            if gain > best and (n_drops or not _is_open(trial, missing)):
                best, column = gain, at
                chosen[0], chosen[1], chosen[2] = trial[0], trial[1], trial[2]
        if column < 0:
            break
        while not change and (gains >= least_gain).sum() > SHORTLIST:
            least_gain = max(gains[gains >= least_gain].min() * (1 + 1e-9), 1e-9)
        n_new -= _is_open(rule[column], missing)
        n_drops -= _is_open(chosen, missing)
        rule[column, 0], rule[column, 1], rule[column, 2] = chosen[0], chosen[1], chosen[2]
        for kind in range(2):
            held = _passing(running[column, kind], chosen[0], chosen[1], chosen[2])
            selected[kind] = scales[column, kind] * held
    merit = 2 * selected[1] / (selected[0] + selected[1] + due)
    leeway = np.zeros((n_columns, 2, 2), np.int64)
    for at in range(n_columns):
        if not _is_open(rule[at], missing):
            merit -= _cost(rule[at, 0], rule[at, 1], rule[at, 2], missing)
            _leeway(running[at], np.ones(2), due, rule[at], leeway[at])
    return merit, leeway
