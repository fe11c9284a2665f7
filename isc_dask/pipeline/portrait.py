"""The last rounds of a fit: rules and how well they match, pictures, and each site's profile."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from operator import itemgetter
from typing import Any, NamedTuple

import numpy as np

from isc_dask.backends.backend import Backend
from isc_dask.describing import describe, scatter, thresholds
from isc_dask.describing.calibration import calibrate
from isc_dask.describing.describe import Description, Labelled
from isc_dask.describing.rules import find_rules
from isc_dask.describing.thresholds import Searchable
from isc_dask.model.assigner import Assigner, BoxTables, Space
from isc_dask.model.bins import Bins
from isc_dask.model.cluster import SubspaceCluster
from isc_dask.model.fitted import Bell, SiteProfiles
from isc_dask.model.quartiles import quartiles
from isc_dask.model.rules import Rule
from isc_dask.model.scatter import Scatter
from isc_dask.model.sites import FEWEST_SHOWN
from isc_dask.model.table import Table
from isc_dask.pipeline import local
from isc_dask.pipeline.sampling import Sampled
from isc_dask.pipeline.search import Searched
from isc_dask.pipeline.totals import Totals
from isc_dask.search.trees.space import scaled_view
from isc_dask.summaries import points, sample
from isc_dask.summaries.rows import Inquiry, Rows, Tally, together

BELL_ROWS, BELL_COLUMNS = 4096, 256  # a covariance is from about so many, and in at most so many


class SiteAnswer(NamedTuple):
    """A site's local clusters as `local.compare` has them, its rules' exact matches, and its
    histograms by label. What was not asked for is empty.
    """

    compared: list
    matches: np.ndarray
    histograms: Tally | None


@dataclass(frozen=True)
class Portrait:
    clusters: tuple[SubspaceCluster, ...]
    scatters: tuple[Scatter, ...]
    calibrated: BoxTables | None
    bell: Bell | None
    site_profiles: SiteProfiles | None
    at_sites: list[SiteAnswer]


def _count_last(
    shard: Labelled,
    rules: Sequence[Searchable],
    pairs: Sequence[scatter.Pair],
    space: Space | None,
    rate: float,
) -> tuple:
    thinned = sample.thin(shard.sample, rate)
    products = np.zeros((0, 0)) if space is None else points.sum_products(thinned, space)
    matches = thresholds.count_matches(shard, rules)
    return matches, scatter.count_pairs(shard, pairs), products, len(thinned.codes)


def _answer_alone(
    rules: Sequence[Searchable], n_labels: int | None, shard: Labelled, *held: Any
) -> SiteAnswer:
    """`held` has the site's values if there are `rules`, and then its local fit if it has one."""
    matches = thresholds.count_matches(shard, rules, held[0][0] if rules else None)
    compared = [one for fit in held[bool(rules) :] for one in local.compare(fit, shard)]
    if n_labels is None:
        return SiteAnswer(compared, matches, None)
    groups = np.where(shard.labels < 0, n_labels, np.minimum(shard.labels, n_labels))
    counts = sample.count_groups(shard.sample, groups, n_labels + 1).ravel()
    keys = np.flatnonzero(counts)
    return SiteAnswer(compared, matches, Tally(keys, counts[keys]))


def _site_profiles(
    backend: Backend, totals: Totals, answers: Sequence[SiteAnswer], n_labels: int
) -> SiteProfiles:
    bins, sizes, by_site = totals.assigner.bins, [], []
    for site, (labelled, _), answer in zip(backend.sites, totals.by_site, answers, strict=True):
        assert answer.histograms is not None
        counts = np.zeros((n_labels + 2, bins.n_columns, bins.missing + 1), np.int32)
        counts.ravel()[answer.histograms.keys] = answer.histograms.counts
        counts[-1] = counts.sum(axis=0)
        by_site.append(quartiles(bins, counts))
        sizes.append([*labelled[:n_labels], site.n_rows - labelled.sum(), site.n_rows])
    return SiteProfiles(np.array(sizes), np.array(by_site))


def _bell_space(bins: Bins, histograms: np.ndarray) -> Space | None:
    if bins.n_columns > BELL_COLUMNS:
        return None
    return scaled_view(np.arange(bins.n_columns), histograms, bins).space


class _Counted(NamedTuple):
    """`unjudged` has the rules if their `matches` are still to be counted on values."""

    rules: list[Rule]
    unjudged: list[Searchable]
    matches: np.ndarray
    scatters: tuple[Scatter, ...]
    bell: Bell | None


def _count(
    found: Sampled,
    assigner: Assigner,
    described: Sequence[Description],
    clusters: Sequence[SubspaceCluster],
    table: Table,
) -> Inquiry[_Counted]:
    bins, names, reading = found.bins, table.columns, table.reading
    coded = yield from find_rules(described, assigner, found.table * found.rate)
    rules = thresholds.word_rules(coded, bins, names, reading)
    clusters = [replace(cluster, rule=rule) for cluster, rule in zip(clusters, rules, strict=False)]
    scaled = [thresholds.searchable(rule, names, reading) for rule in rules]
    # A round number may lie inside a bin, so rules are judged on values where those are at hand.
    unjudged = scaled if found.values is not None else []
    pairs = scatter.choose_pairs(clusters, assigner.within, bins, names)
    space = _bell_space(bins, found.table)
    matches, tallies, products, n_rows = yield partial(
        _count_last,
        rules=[] if unjudged else [thresholds.in_codes(rule, bins) for rule in scaled],
        pairs=pairs,
        space=space,
        rate=BELL_ROWS / found.table[0].sum(),
    )
    scatters = tuple(
        scatter.scatter_of(pair.x, pair.y, pair.only, tally)
        for pair, tally in zip(pairs, tallies, strict=True)
    )
    bell = Bell(space, products / n_rows) if space and n_rows >= FEWEST_SHOWN else None
    return _Counted(rules, unjudged, matches, scatters, bell)


def _twice(shard: Labelled) -> list[Labelled]:
    return [shard, shard]


def portray(
    backend: Backend,
    found: Sampled,
    searched: Searched,
    labelled: Rows,
    totals: Totals,
    described: Sequence[Description],
    clusters: Sequence[SubspaceCluster],
    table: Table,
) -> Portrait:
    """Takes up to three rounds of sums, and one that each site answers for itself."""
    assigner, n_sampled = totals.assigner, found.table[0].sum() * found.rate
    inquiries: list[Inquiry[Any]] = [
        _count(found, assigner, described, clusters, table),
        calibrate(searched.candidates.regions, assigner, n_sampled, found.copies),
    ]
    counted, calibrated = together(labelled.derive(_twice), inquiries)

    n_labels = int(np.count_nonzero(totals.total[0])) if backend.sites[0].named else None
    held = [one for one in (counted.unjudged and found.values, searched.local_fits) if one]
    at_sites = []
    if held or n_labels is not None:
        own = found.shards.derive(itemgetter(0)).derive(describe.label, assigner)
        at_sites = own.each(partial(_answer_alone, counted.unjudged, n_labels), *held)
    matches = sum(one.matches for one in at_sites) if counted.unjudged else counted.matches
    n = len(clusters)
    return Portrait(
        clusters=tuple(
            thresholds.judged(one, counted.rules[at::n], np.asarray(matches)[at::n])
            for at, one in enumerate(clusters)
        ),
        scatters=counted.scatters,
        calibrated=calibrated,
        bell=counted.bell,
        site_profiles=(
            None if n_labels is None else _site_profiles(backend, totals, at_sites, n_labels)
        ),
        at_sites=at_sites,
    )
