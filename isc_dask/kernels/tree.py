"""Join pieces into one tree, and keep apart for as long as possible those that a valley parts."""

import math

import numpy as np

from isc_dask.kernels.jit import kernel
from isc_dask.kernels.scan import excess_z

GROWTH = 1.35  # of the steps in which distance from a border is counted
MOST_STEPS = 40
SMOOTHING = 2.5  # times its own variance spreads a piece so that rows of pieces leave no ripple
FLOW = 1.4  # the say of the links' flow in the evidence, beside that of the rows' counts
DEEP = 0.2  # of the lower peak: such a valley needs no other evidence
PEAK = 1.5  # radii from the border within which a group must show its peak
CERTAIN = 3.5  # a larger z says no more, and must not outvote a gap that is very narrow
DEPTH = 0.9  # of the lower peak, that a valley must be under
UNLINKED, PARTED = -1e3, -1e6  # added to affinities, to order the kinds of join

# The columns of `links`: weight, that times log density, that over length, the weight up to which
# it stays cut, and the evidence for that.
WEIGHT, DENSITY, CURRENT, APART, EVIDENCE, GAP, AFFINITY = range(7)
# Those of `groups`. A neck is the widest link within; a valley is negative until one is seen.
ROWS, LOG_ROWS, SCATTER, AREA, NECK, SPAN, VALLEY = range(7)


@kernel
def _valley(
    counts: np.ndarray, edges: np.ndarray, reaches: tuple[float, float], depth: float
) -> tuple[float, float]:
    """The z for a valley under `depth` of both peaks, and its density over the lower one's.

    `counts[side, i]` is the rows within `edges[i]` of the border on that side, where a peak must
    begin within that side's entry in `reaches`.
    """
    n = len(edges) - 1
    rows, widths = np.zeros((2, n)), np.zeros((2, n))
    for side in range(2):  # the peak beyond each edge: a density that chance is unlikely to give
        best, peak, breadth = -np.inf, 0.0, 1.0
        for start in range(n - 1, -1, -1):
            for stop in range(start + 1, n + 1):
                held, width = counts[side, stop] - counts[side, start], edges[stop] - edges[start]
                safe = (held - 2 * math.sqrt(max(held, 0.0)) - 2) / width
                if held > 2 and safe > best and edges[stop - 1] <= reaches[side] + edges[3]:
                    best, peak, breadth = safe, held, width
            rows[side, start], widths[side, start] = peak, breadth
    z, ratio = 0.0, 1.0
    for i in range(n):
        for j in range(0 if i else 1, n):
            held, width = max(counts[0, i] + counts[1, j], 0.0), edges[i] + edges[j]
            lower = min(rows[0, i] / widths[0, i], rows[1, j] / widths[1, j])
            if held / width < depth * lower:
                own = min(
                    excess_z(rows[0, i], widths[0, i] / depth, held, width),
                    excess_z(rows[1, j], widths[1, j] / depth, held, width),
                )
                if own > z:
                    z, ratio = own, held / width / lower
    return z, ratio


@kernel
def _border_valley(
    pieces: np.ndarray, n_first: int, shapes: tuple, radii: tuple[float, float]
) -> tuple[float, float, float]:
    """`_valley` in the rows' distance from the border between `pieces[:n_first]` and the rest.

    That distance is one more column, in which shapes of any kind lie on either side of zero.
    Between its z and its ratio comes the z for a `DEEP` valley.
    """
    n, (sizes, centres, variances, gaps) = len(pieces), shapes
    facing, apart = np.zeros(n, np.int64), np.zeros(n) + np.inf
    for i in range(n_first):
        for j in range(n_first, n):
            gap = gaps[pieces[i], pieces[j]]
            if gap < apart[i]:
                apart[i], facing[i] = gap, j
            if gap < apart[j]:
                apart[j], facing[j] = gap, i
    places, spreads, least, extent = np.zeros(n), np.zeros(n), np.inf, 0.0
    for i in range(n):
        own, other, variance = pieces[i], pieces[facing[i]], 0.0
        for at in range(centres.shape[1]):
            variance += variances[own, at] * (centres[own, at] - centres[other, at]) ** 2
        places[i] = (apart[i] - apart[facing[i]] / 2) * (-1 if i < n_first else 1)
        spreads[i] = math.sqrt(2 * SMOOTHING * variance) / apart[i] + 1e-30
        least, extent = min(least, apart[i]), max(extent, abs(places[i]) + 2 * spreads[i])
    n_steps = min(int(math.log(1 + 2 * extent / least) / math.log(GROWTH)) + 2, MOST_STEPS)
    edges, counts = np.zeros(n_steps + 1), np.zeros((2, n_steps + 1))
    for step in range(n_steps + 1):
        edges[step] = least / 2 * (GROWTH**step - 1)
        for side in range(2):
            for i in range(n):
                z = (edges[step] - (2 * side - 1) * places[i]) / spreads[i]
                share = math.erf(z) if abs(z) < 2.5 else math.copysign(1, z)
                counts[side, step] += sizes[pieces[i]] * share / 2
    for side in range(2):
        for step in range(n_steps, -1, -1):
            counts[side, step] -= counts[side, 0]
    # Far out, a curve that turns back piles up its rows into a false peak.
    z, ratio = _valley(counts, edges, (PEAK * radii[0], PEAK * radii[1]), DEPTH)
    deep, deep_ratio = _valley(counts, edges, (np.inf, np.inf), DEEP)
    return z, deep, min(ratio, deep_ratio)


@kernel
def _evidence(
    pieces: np.ndarray,
    n_first: int,
    one: np.ndarray,
    other: np.ndarray,
    weight: float,
    length: float,
    shapes: tuple,
) -> tuple[float, float]:
    """The evidence for a valley between two groups, and its ratio. A link has this `length`."""
    n_dims = min(shapes[1].shape[1], 3)
    # The flow of links across, against that across the widest neck within either group.
    flow = min(
        excess_z(one[NECK], one[SPAN], weight, length),
        excess_z(other[NECK], other[SPAN], weight, length),
    )
    if flow <= 0 and n_dims > 1:
        return 0.0, 1.0
    radii = math.sqrt(one[SCATTER]), math.sqrt(other[SCATTER])
    z, deep, ratio = _border_valley(pieces, n_first, shapes, radii)
    if n_dims == 1:  # there the counts are a density, and the flow is mostly chance
        return max(z, deep), ratio
    # Only where neither is a curve do the counts mean all that they say.
    compact = max(radii[0] ** n_dims / one[AREA], radii[1] ** n_dims / other[AREA]) < 2
    certain = CERTAIN + (2 if compact and n_dims == 2 else -0.5)
    evidence = min(z, certain) + FLOW * flow + math.log(length / min(radii)) if z > 0 else 0.0
    # A curve that runs beside itself makes a deep valley too, but its links flow on.
    if 2 * weight / length < DEEP * min(one[NECK] / one[SPAN], other[NECK] / other[SPAN]):
        evidence = max(evidence, deep)
    return evidence, ratio


@kernel
def _rate(links: np.ndarray, at: int, groups: np.ndarray, a: int, b: int, power: float) -> None:
    """Write the affinity of the link `at`, which is between groups a and b."""
    weight = links[at, WEIGHT]
    if links[at, APART]:  # among those, the small and the near join first
        smaller = min(groups[a, ROWS], groups[b, ROWS])
        links[at, AFFINITY] = PARTED - smaller * links[at, GAP] / (weight + 1)
    elif weight <= 0:
        links[at, AFFINITY] = UNLINKED - links[at, GAP]
    else:
        bulk = power * (groups[a, LOG_ROWS] + groups[b, LOG_ROWS])
        links[at, AFFINITY] = math.log(links[at, CURRENT]) - bulk + links[at, DENSITY] / weight


@kernel
def _link_all(
    owners: np.ndarray, kinds: np.ndarray, gaps: np.ndarray, places: np.ndarray, links: np.ndarray
) -> np.ndarray:
    """The links between every two groups that are left, with their gaps. `places` follows."""
    n, n_groups, at = len(owners), 0, 0
    for a in range(n):
        n_groups += owners[a] == a
    every = np.zeros((n_groups * (n_groups - 1) // 2, links.shape[1]))
    for a in range(n):
        for b in range(a if owners[a] == a else 0):
            if owners[b] == b:
                every[at, APART] = np.inf if kinds[a] != kinds[b] else 0
                for item in range(links.shape[1] if places[a, b] >= 0 else 0):
                    every[at, item] = links[places[a, b], item]
                every[at, GAP], places[a, b], places[b, a] = np.inf, at, at
                at += 1
    for i in range(n):
        for j in range(i):
            if owners[i] != owners[j]:
                at = places[owners[i], owners[j]]
                every[at, GAP] = min(every[at, GAP], gaps[i, j])
    return every


@kernel
def _absorb(groups: np.ndarray, means: np.ndarray, a: int, b: int, across: tuple) -> None:
    """Add group b to a. `across` is the weight and length of the link between them."""
    one, other = groups[a], groups[b]
    for held, span in ((other[NECK], other[SPAN]), across):
        if (held - math.sqrt(held)) / span > (one[NECK] - math.sqrt(one[NECK])) / one[SPAN]:
            one[NECK], one[SPAN] = held, span
    share = other[ROWS] / (one[ROWS] + other[ROWS])
    one[SCATTER] += share * (other[SCATTER] - one[SCATTER])
    for at in range(means.shape[1]):
        step = means[b, at] - means[a, at]
        means[a, at] += share * step
        one[SCATTER] += share * (1 - share) * step * step
    one[ROWS], one[AREA] = one[ROWS] + other[ROWS], one[AREA] + other[AREA]
    one[LOG_ROWS], one[VALLEY] = math.log(one[ROWS]), max(one[VALLEY], other[VALLEY])


@kernel
def join_pieces(
    places: np.ndarray,
    links: np.ndarray,
    groups: np.ndarray,
    means: np.ndarray,
    kinds: np.ndarray,
    shapes: tuple,
    power: float,
    least_evidence: float,
    rarity: float,
    least_rows: float,
    least_gap: float,
) -> tuple[np.ndarray, np.ndarray]:
    """Join the two groups with the highest affinity until one is left.

    `places[a, b]` is the row of `links` between two pieces, or -1. Those, `groups` and `means`
    start as the pieces' own and are used up; `shapes` is the pieces' sizes, centres, variances and
    gaps. The affinity is a link's current times its density, over the sizes to this `power`.
    Pieces of different `kinds` join only at the end. So do two groups of `least_rows` that are
    `least_gap` radii apart, if the evidence for a valley between them passes `least_evidence`.
    That bar rises by `rarity` for each e-fold by which the smaller group is under all rows.

    Each row of the result is a join: its nearest two pieces, the smaller group's rows, the
    affinity, and the shallowest valley that was seen around either group, as a ratio. With
    them comes each join's evidence, or 0.
    """
    n, gaps = len(groups), shapes[3]
    joins, evidences = np.zeros((n - 1, 5)), np.zeros(n - 1)
    owners, following, pieces = np.zeros(n, np.int64), np.zeros(n, np.int64), np.zeros(n, np.int64)
    # A link is never above the `tops` of both of its ends, which are put right only when chosen.
    tops, best = np.zeros(n), np.zeros(n, np.int64)
    n_rows = 0.0
    for a in range(n):
        owners[a], following[a], n_rows = a, -1, n_rows + groups[a, ROWS]
    n_joins, complete, rated = 0, False, False
    while n_joins < n - 1:
        for a in range(0 if rated else n):
            tops[a] = -np.inf
            for b in range(a if owners[a] == a else 0):
                if places[a, b] >= 0:
                    _rate(links, places[a, b], groups, a, b, power)
                    if links[places[a, b], AFFINITY] > tops[a]:
                        tops[a], best[a] = links[places[a, b], AFFINITY], b
        a, top, rated = 0, -np.inf, True
        for group in range(n):
            if tops[group] > top:
                a, top = group, tops[group]
        if top < UNLINKED / 2 and not complete:
            links, complete, rated = _link_all(owners, kinds, gaps, places, links), True, False
            continue
        b, link = best[a], places[a, best[a]]
        if link < 0 or links[link, AFFINITY] != top:
            tops[a] = -np.inf
            for other in range(n):
                if places[a, other] >= 0 and links[places[a, other], AFFINITY] > tops[a]:
                    tops[a], best[a] = links[places[a, other], AFFINITY], other
            continue
        if PARTED / 2 < top < UNLINKED / 2 and min(groups[a, VALLEY], groups[b, VALLEY]) >= 0:
            for other in range(n):  # no link is left, and each of these is a cluster already
                if places[a, other] >= 0 and groups[other, VALLEY] >= 0:
                    links[places[a, other], APART] = np.inf
                    _rate(links, places[a, other], groups, a, other, power)
            continue
        n_first = n_both = 0
        for piece in (a, b):
            n_first = n_both
            while piece >= 0:
                pieces[n_both], piece, n_both = piece, following[piece], n_both + 1
        join, gap = joins[n_joins], np.inf
        for i in range(n_first):
            for j in range(n_first, n_both):
                if gaps[pieces[i], pieces[j]] < gap:
                    join[0], join[1], gap = pieces[i], pieces[j], gaps[pieces[i], pieces[j]]
        one, two, weight = groups[a], groups[b], links[link, WEIGHT]
        length = weight / links[link, CURRENT] if weight > 0 else gap
        smaller = a if one[ROWS] < two[ROWS] else b
        wide = 2 * gap**2 >= least_gap**2 * (one[SCATTER] + two[SCATTER])
        if wide and not links[link, APART] and groups[smaller, ROWS] >= least_rows:
            evidence, ratio = _evidence(pieces[:n_both], n_first, one, two, weight, length, shapes)
            evidence -= rarity * math.log(n_rows / groups[smaller, ROWS])
            if evidence > least_evidence:
                one[VALLEY], two[VALLEY] = max(one[VALLEY], ratio), max(two[VALLEY], ratio)
                links[link, EVIDENCE], links[link, APART] = evidence, weight + 1e-9
                _rate(links, link, groups, a, b, power)
                continue
        join[2], join[3], join[4] = groups[smaller, ROWS], top, max(one[VALLEY], two[VALLEY])
        evidences[n_joins] = links[link, EVIDENCE]
        _absorb(groups, means, a, b, (weight, length))
        for at in range(n_first, n_both):
            owners[pieces[at]] = a
        following[pieces[n_first - 1]], n_joins = b, n_joins + 1
        tops[a] = tops[b] = -np.inf
        places[a, b] = places[b, a] = -1
        for other in range(n):
            own, gone = places[a, other], places[b, other]
            if gone >= 0:
                places[other, b] = -1
                if own < 0:
                    own = places[a, other] = places[other, a] = gone
                else:
                    for item in (WEIGHT, DENSITY, CURRENT, APART):
                        links[own, item] += links[gone, item]
                    links[own, GAP] = min(links[own, GAP], links[gone, GAP])
                    links[own, EVIDENCE] = max(links[own, EVIDENCE], links[gone, EVIDENCE])
                    if links[own, WEIGHT] > links[own, APART]:  # the valley may have filled
                        links[own, APART] = links[own, EVIDENCE] = 0
            if own >= 0:
                _rate(links, own, groups, a, other, power)
                if links[own, AFFINITY] > tops[a]:
                    tops[a], best[a] = links[own, AFFINITY], other
    return joins, evidences
