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
UNLINKED, PARTED = -1e3, -1e6  # added to affinities, to order the kinds of join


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
    pieces: np.ndarray,
    n_first: int,
    sizes: np.ndarray,
    centres: np.ndarray,
    variances: np.ndarray,
    gaps: np.ndarray,
    radii: tuple[float, float],
    depth: float,
) -> tuple[float, float, float]:
    """`_valley` in the rows' distance from the border between `pieces[:n_first]` and the rest.

    That distance is one more column, in which shapes of any kind lie on either side of zero.
    Between its z and its ratio comes the z for a `DEEP` valley.
    """
    n = len(pieces)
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
    z, ratio = _valley(counts, edges, (PEAK * radii[0], PEAK * radii[1]), depth)
    deep, deep_ratio = _valley(counts, edges, (np.inf, np.inf), DEEP)
    return z, deep, min(ratio, deep_ratio)


@kernel
def _affinity(pair: np.ndarray, size: float, other_size: float, powers: tuple) -> float:
    """From a pair's [link weight, that times log density, flow, gap, whether it is parted]."""
    if pair[4]:  # among those, the small and the near join first
        return PARTED + math.log((pair[0] + 1) / min(size, other_size) / pair[3])
    if pair[0] <= 0:
        return UNLINKED - math.log(pair[3])
    return (
        math.log(pair[2]) - powers[1] * math.log(size * other_size) + powers[0] * pair[1] / pair[0]
    )


@kernel
def _highest(values: np.ndarray) -> int:
    best = 0
    for at in range(len(values)):
        best = at if values[at] > values[best] else best
    return best


@kernel
def join_pieces(
    pairs: np.ndarray,
    sizes: np.ndarray,
    centres: np.ndarray,
    variances: np.ndarray,
    gaps: np.ndarray,
    necks: np.ndarray,
    powers: tuple[float, float],
    depth: float,
    least_evidence: float,
    least_rows: float,
    least_gap: float,
) -> tuple[np.ndarray, np.ndarray]:
    """Join the two groups with the highest affinity until one is left.

    `pairs` is (pieces, pieces, 5), as `_affinity` reads it, and `necks` has for each piece the
    link weight across its own middle and that link's length; both are used up. The affinity is the
    flow of links, times the density and over the sizes, each to one of `powers`. Two groups of
    `least_rows` are parted, and join only at the end, if they are `least_gap` radii apart and the
    evidence for a valley between them passes `least_evidence`.

    Each row of the result is a join: its nearest two pieces, the smaller group's rows, the
    affinity, and the shallowest valley that was seen around either group, as a ratio. Each
    group that was parted also leaves its evidence, at the place of one of its pieces.
    """
    n = len(sizes)
    joins, affinities = np.zeros((n - 1, 5)), np.zeros((n, n)) - np.inf
    groups, best, pieces = np.arange(n), np.zeros(n, np.int64), np.zeros(n, np.int64)
    rows, means, scatters = sizes.copy(), centres.copy(), np.zeros(n)
    areas, n_dims = np.zeros(n), min(centres.shape[1], 3)  # that a group's pieces cover
    valleys = np.zeros(n) - 1.0  # negative until a group has been parted from another
    for a in range(n):
        for at in range(centres.shape[1]):
            scatters[a] += variances[a, at]
        areas[a] = scatters[a] ** (n_dims / 2)
        for b in range(a):
            affinities[a, b] = affinities[b, a] = _affinity(pairs[a, b], rows[a], rows[b], powers)
    for a in range(n):
        best[a] = _highest(affinities[a])
    n_joins, evidences = 0, np.zeros(n)
    while n_joins < n - 1:
        a, top = 0, -np.inf
        for group in range(n):
            if groups[group] == group and affinities[group, best[group]] > top:
                a, top = group, affinities[group, best[group]]
        b = best[a]
        if PARTED / 2 < top < UNLINKED / 2 and min(valleys[a], valleys[b]) >= 0:
            for other in range(n):  # no link is left, and each of these is a cluster already
                if groups[other] == other != a and valleys[other] >= 0:
                    pairs[a, other, 4] = pairs[other, a, 4] = 1
                    affinity = _affinity(pairs[a, other], rows[a], rows[other], powers)
                    affinities[a, other] = affinities[other, a] = affinity
                    best[other] = _highest(affinities[other]) if best[other] == a else best[other]
            best[a] = _highest(affinities[a])
            continue
        n_first = n_both = 0
        for group in (a, b):
            n_first = n_both
            for piece in range(n):
                pieces[n_both] = piece if groups[piece] == group else pieces[n_both]
                n_both = min(n_both + (groups[piece] == group), n)
                if n_both == n:
                    break
        weight = np.float64(pairs[a, b, 0])
        length = weight / pairs[a, b, 2] if weight > 0 else np.float64(pairs[a, b, 3])
        wide = 2 * pairs[a, b, 3] ** 2 >= least_gap**2 * (scatters[a] + scatters[b])
        if wide and not pairs[a, b, 4] and min(rows[a], rows[b]) >= least_rows:
            # The flow of links across, against that across the widest neck within either group.
            flow = min(
                excess_z(necks[a, 0], necks[a, 1], weight, length),
                excess_z(necks[b, 0], necks[b, 1], weight, length),
            )
            others = FLOW * flow + math.log(length / math.sqrt(min(scatters[a], scatters[b])))
            if flow > 0 or n_dims == 1:
                radii = math.sqrt(scatters[a]), math.sqrt(scatters[b])
                z, deep, ratio = _border_valley(
                    pieces[:n_both], n_first, sizes, centres, variances, gaps, radii, depth
                )
                # Only where neither is a curve do the counts mean all that they say.
                compact = max(radii[0] ** n_dims / areas[a], radii[1] ** n_dims / areas[b]) < 2
                certain = CERTAIN + (2 if compact and n_dims == 2 else -0.5)
                evidence = min(z, certain) + others if z > 0 else 0.0
                # A curve that runs beside itself makes a deep valley too, but its links flow on.
                widest = min(necks[a, 0] / necks[a, 1], necks[b, 0] / necks[b, 1])
                if 2 * weight / length < DEEP * widest:
                    evidence = max(evidence, deep)
                if n_dims == 1:  # there the counts are a density, and the flow is mostly chance
                    evidence = max(z, deep)
                if evidence > least_evidence:
                    evidences[a if rows[a] < rows[b] else b] = evidence
                    valleys[a], valleys[b] = max(valleys[a], ratio), max(valleys[b], ratio)
                    pairs[a, b, 4] = pairs[b, a, 4] = 1
                    affinities[a, b] = _affinity(pairs[a, b], rows[a], rows[b], powers)
                    affinities[b, a] = affinities[a, b]
                    best[a], best[b] = _highest(affinities[a]), _highest(affinities[b])
                    continue

        join, nearest = joins[n_joins], np.inf
        for i in pieces[:n_first]:
            for j in pieces[n_first:n_both]:
                if gaps[i, j] < nearest:
                    join[0], join[1], nearest = i, j, gaps[i, j]
        join[2], join[3], join[4] = min(rows[a], rows[b]), top, max(valleys[a], valleys[b])
        n_joins += 1
        for held, span in ((necks[b, 0], necks[b, 1]), (weight, length)):
            if (held - math.sqrt(held)) / span > (necks[a, 0] - necks[a, 0] ** 0.5) / necks[a, 1]:
                necks[a, 0], necks[a, 1] = held, span
        share = rows[b] / (rows[a] + rows[b])
        scatters[a] += share * (scatters[b] - scatters[a])
        for at in range(centres.shape[1]):
            step = means[b, at] - means[a, at]
            means[a, at] += share * step
            scatters[a] += share * (1 - share) * step * step
        rows[a], areas[a], valleys[a] = rows[a] + rows[b], areas[a] + areas[b], join[4]
        for piece in pieces[n_first:n_both]:
            groups[piece] = a
        for other in range(n):
            affinities[other, b] = -np.inf
            if groups[other] == other != a:
                own, gone = pairs[a, other], pairs[b, other]
                own[0], own[1], own[2] = own[0] + gone[0], own[1] + gone[1], own[2] + gone[2]
                own[3], own[4] = min(own[3], gone[3]), max(own[4], gone[4])
                for item in range(5):
                    pairs[other, a, item] = own[item]
                affinity = _affinity(own, rows[a], rows[other], powers)
                affinities[a, other] = affinities[other, a] = affinity
                if best[other] == a or best[other] == b:
                    best[other] = _highest(affinities[other])
                elif affinity > affinities[other, best[other]]:
                    best[other] = a
        best[a] = _highest(affinities[a])
    return joins, evidences
