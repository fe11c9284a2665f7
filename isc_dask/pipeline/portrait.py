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
from isc_dask.summaries.strands import side_by_side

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
    backend: Backend, totals: Totals, answers: Sequence[SiteAnswer], n_labels: int, table: Table
) -> SiteProfiles:
    bins, sizes, by_site = totals.assigner.bins, [], []
    for site, (labelled, _), answer in zip(backend.sites, totals.by_site, answers, strict=True):
        assert answer.histograms is not None
        counts = np.zeros((n_labels + 2, bins.n_columns, bins.missing + 1), np.int32)
        counts.ravel()[answer.histograms.keys] = answer.histograms.counts
        counts[-1] = counts.sum(axis=0)
        by_site.append(quartiles(bins, counts, table.reading.are_categories(table.columns)))
        sizes.append([*labelled[:n_labels], site.n_rows - labelled.sum(), site.n_rows])
    return SiteProfiles(np.array(sizes), np.array(by_site))


def _bell_space(bins: Bins, histograms: np.ndarray) -> Space | None:
    if bins.n_columns > BELL_COLUMNS:
        return None
    return scaled_view(np.arange(bins.n_columns), histograms, bins).space


def _alone(labelled: Rows, inquiry: Inquiry[Any]) -> Any:
    return together(labelled.derive(_listed), [inquiry])[0]


def _listed(shard: Labelled) -> list[Labelled]:
    return [shard]


def _ask_sites(
    found: Sampled,
    searched: Searched,
    assigner: Assigner,
    rules: Sequence[Searchable],
    n_labels: int | None,
) -> list[SiteAnswer]:
    held = [one for one in (found.values if rules else None, searched.local_fits) if one]
    if not held and n_labels is None:
        return []
    own = found.shards.derive(itemgetter(0)).derive(describe.label, assigner)
    return own.each(partial(_answer_alone, rules, n_labels), *held)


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
    """Takes up to three rounds."""
    bins, names, reading, assigner = found.bins, table.columns, table.reading, totals.assigner
    n_rows, n = found.table[0].sum(), len(clusters)
    n_labels = int(np.count_nonzero(totals.total[0])) if backend.sites[0].named else None

    def count() -> Portrait:
        wordy = reading.are_categories(names)
        coded = _alone(labelled, find_rules(described, assigner, found.table * found.rate, wordy))
        rules = thresholds.word_rules(coded, bins, names, reading)
        ruled = [replace(one, rule=rule) for one, rule in zip(clusters, rules, strict=False)]
        scaled = [thresholds.searchable(rule, names, reading) for rule in rules]
        # A round number may lie inside a bin, so rules are judged on values if those are at hand.
        on_values = scaled if found.values is not None else []
        on_codes = [] if on_values else [thresholds.in_codes(rule, bins) for rule in scaled]
        pairs = scatter.choose_pairs(ruled, assigner.within, bins, names)
        space = _bell_space(bins, found.table)
        (matches, tallies, products, n_summed), at_sites = side_by_side(
            partial(labelled.ask, _count_last, on_codes, pairs, space, BELL_ROWS / n_rows),
            partial(_ask_sites, found, searched, assigner, on_values, n_labels),
        )
        matches = np.asarray(sum(one.matches for one in at_sites) if on_values else matches)
        return Portrait(
            clusters=tuple(
                thresholds.judged(one, rules[at::n], matches[at::n])
                for at, one in enumerate(clusters)
            ),
            scatters=tuple(
                scatter.scatter_of(pair.x, pair.y, pair.only, tally)
                for pair, tally in zip(pairs, tallies, strict=True)
            ),
            calibrated=None,
            bell=Bell(space, products / n_summed) if space and n_summed >= FEWEST_SHOWN else None,
            site_profiles=(
                None
                if n_labels is None
                else _site_profiles(backend, totals, at_sites, n_labels, table)
            ),
            at_sites=at_sites,
        )

    refit = calibrate(searched.candidates.regions, assigner, n_rows * found.rate, found.copies)
    portrait, calibrated = side_by_side(count, partial(_alone, labelled, refit))
    return replace(portrait, calibrated=calibrated)
