"""The passes before the search: agree on bins, count every row, and keep a sample at each site."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from operator import itemgetter
from typing import Any

import numpy as np

from isc_dask.backends.backend import Backend, Shards, reader
from isc_dask.describing.past import Past
from isc_dask.describing.summary import Batch
from isc_dask.model.bins import Bins
from isc_dask.model.region import Region
from isc_dask.model.settings import Settings
from isc_dask.search.boxes.find import significant_seeds
from isc_dask.search.density.marginals import Marginals
from isc_dask.search.density.scope import Scope
from isc_dask.summaries import binning, sample
from isc_dask.summaries.encoding import Encoder
from isc_dask.summaries.rows import DiscountedRows, JoinedRows, LocalRows, Rows, Tally, add_up
from isc_dask.summaries.sample import Sample
from isc_dask.summaries.strands import side_by_side

EDGE_ROWS = 4096  # about 18 for each bin
SEARCH_ROWS = 32_768  # a cluster of 0.1% still has 30 of them
NEIGHBOURHOOD_ROWS = 50  # a user's μ is scaled to the sample, but to no less than this
BATCH_ROWS = 1024  # of a later batch are sampled, however small a part of all rows it is
MOST_CELLS = 2**26  # in the sample, at a byte each, or two with a fine ε


@dataclass(frozen=True)
class Sampled:
    """`shards` holds each site's (sample, histograms); `table` is the histograms of all rows.

    `rate` is the share of rows in the sample, and `base_rate` the share that is enough for all
    but rare clusters. Most rows are there in `copies`. `replayed` stands in for the past's part
    of the sample, and `batch` is the new rows alone. If the sample is the whole table, `values`
    may have each site's rows as they were read. `again` draws at a higher rate, if there is room.
    """

    bins: Bins
    table: np.ndarray
    seeds: list[Region]
    shards: Shards
    rate: float
    base_rate: float
    copies: int
    replayed: np.ndarray | None
    batch: Batch
    values: Shards | None
    again: "Callable[[float], Sampled] | None"

    def rows(self) -> Rows:
        rows = self.shards.derive(itemgetter(0)).pooled()
        if self.replayed is None:
            return rows
        past = sample.draw_codes(self.replayed, Encoder(self.bins), 1.0)[0]
        hashes = (past.hashes * self.rate).astype(np.uint32)
        return JoinedRows([rows, LocalRows([Sample(past.codes, hashes, past.missing)])])


def scoped(found: Sampled, rows: Rows, settings: Settings) -> tuple[Rows, Scope]:
    """The sample as the search should count it, and the scope that goes with that."""
    counted = DiscountedRows(rows, found.copies) if found.copies > 1 else rows
    marginals = Marginals(found.bins, counted.ask(sample.count_all))
    return counted, Scope(settings, marginals, found.rate / found.copies, found.base_rate)


def _sweep_values(backend: Backend, rate: float) -> Shards:
    return backend.sweep("rank", reader(sample.draw_values, rate=rate), sample.join_values)


def _code_reader(bins: Bins, rate: float) -> Callable[..., Any]:
    return partial(sample.draw_codes, encoder=Encoder(bins), rate=rate)


def _join_codes(*drawn: tuple[Sample, np.ndarray]) -> tuple[Sample, np.ndarray]:
    samples, histograms = zip(*drawn, strict=True)
    return Sample.join(*samples), add_up(*histograms)


def _count_hashes(shard: tuple[np.ndarray, np.ndarray]) -> Tally:
    return Tally.of(shard[1].astype(np.uint32) & 0xFFFFF)


def draw_site_values(backend: Backend) -> Shards:
    """Raw values of a sample that is large enough at the smallest site too."""
    sizes = [site.n_rows for site in backend.sites]
    most = MOST_CELLS / 4 / backend.sites[0].values.shape[1] / sum(sizes)
    rate = min(EDGE_ROWS / min(sizes), most)
    return _sweep_values(backend, rate)


def _thin(shard: tuple[Sample, np.ndarray], rate: float) -> tuple[Sample, np.ndarray]:
    return sample.thin(shard[0], rate), shard[1]


def _draw_values(
    backend: Backend, n_rows: int, n_columns: int, least_rate: float, past: Past | None
) -> tuple[Shards, float, np.ndarray, list[binning.Values]]:
    """Raw values of a small sample, its rate, how often each distinct row is in it, and each
    column's values there and in the past.

    Copies are all in a sample or all out, so a table of few distinct rows needs a higher rate.
    """
    wanted = int(np.clip(MOST_CELLS // 16 // n_columns, EDGE_ROWS // 4, EDGE_ROWS))
    # All rows of a small table, so that its bins do not depend on the order of its columns.
    small = n_rows <= min(SEARCH_ROWS, MOST_CELLS // 16 // n_columns)
    rate = 1.0 if small else min(wanted / n_rows, 1.0)
    expected = rate * sum(site.n_rows for site in backend.sites)
    while True:
        shards = _sweep_values(backend, max(rate, least_rate))
        values = JoinedRows([shards, LocalRows([(past.quantiles(rate), None)])]) if past else shards
        hashes, columns = side_by_side(
            partial(shards.ask, _count_hashes), partial(binning.distinct_values, values, n_columns)
        )
        repeats = hashes.counts
        shortfall = (expected + 16) / (len(repeats) + 16)
        if shortfall < 3 or rate == 1 or rate * n_rows * n_columns > MOST_CELLS / 4:
            return shards, rate, repeats, columns
        rate = min(rate * shortfall, 1.0)


def _count_copies(
    repeats: np.ndarray, columns: list[binning.Values], n_rows: int
) -> tuple[int, bool]:
    """The copies of the median distinct row, and whether chance could not have made them."""
    if not len(repeats):
        return 1, False
    copies = int(np.quantile(repeats, 0.5, method="inverted_cdf"))
    if copies == 1:
        return 1, False
    # Dependent columns meet more often than independent ones, so only the three finest count.
    meetings = sorted(((n / n.sum()) ** 2).sum() for _, n in columns if len(n))
    return copies, bool(n_rows * np.prod(meetings[:3]) < copies / 10)


def _fine_values(
    backend: Backend, columns: list[binning.Values], settings: Settings, past: Past | None
) -> dict[int, binning.Values]:
    """For each column with a user's ε, all of its values on a grid much finer than that."""
    grids = binning.fine_grids(columns, settings.finest_eps())
    if not grids:
        return {}
    tallies = backend.sweep("rank", reader(binning.count_grid_cells, grids=grids), add_up).ask(
        tuple
    )
    if past is not None:
        values = past.quantiles(min(SEARCH_ROWS / past.n_rows, 1.0))
        tallies = add_up(tallies, binning.count_grid_cells(values, grids))
    fine = {}
    for (column, (origin, step)), tally in zip(grids.items(), tallies, strict=True):
        if len(tally.keys) > binning.MAX_FINE_BINS:
            raise ValueError(
                f"eps is too small for the column at index {column}: its values would need more "
                f"than {binning.MAX_FINE_BINS:,} bins. Give a larger eps, or 'auto'."
            )
        fine[column] = origin + step * tally.keys, tally.counts
    return fine


def draw_sample(backend: Backend, settings: Settings, past: Past | None = None) -> Sampled:
    n_columns = backend.sites[0].values.shape[1]
    n_new = sum(site.n_rows for site in backend.sites)
    n_rows = n_new + (past.n_rows if past else 0)
    least_rate = min(BATCH_ROWS / n_new, 1.0) if past else 0.0
    drawn, rate, repeats, columns = _draw_values(backend, n_rows, n_columns, least_rate, past)
    whole = drawn if rate == 1 and past is None else None
    if past is not None:
        # A batch of one row repeated must not make all earlier rows count as copies.
        earlier = past.fitted.summary.copies
        n_distinct = min(past.n_rows * max(rate, least_rate) / earlier, len(repeats) + 1)
        repeats = np.r_[repeats, np.full(round(n_distinct), earlier)]
    equal, replicated = _count_copies(repeats, columns, n_rows)
    for column in np.flatnonzero(settings.n_levels):  # a level that the sample lacks gets a bin too
        n_levels = settings.n_levels[column]
        columns[column] = np.arange(float(n_levels)), np.ones(n_levels, np.int64)
    bins = binning.make_bins(columns, _fine_values(backend, columns, settings, past))
    del columns, drawn  # of a wide table, these are larger than the sample

    def capped(rate: float) -> float:
        return min(rate, MOST_CELLS / n_columns / n_rows, 1.0)

    # Rows that are equal by chance are true counts, but they make a sample noisier than its size
    # suggests; the square keeps that in check.
    base_rate = capped(SEARCH_ROWS * (equal if replicated else equal**2) / n_rows)
    copies = equal if replicated else 1
    least_mu = np.fmin.reduce(np.where(np.isnan(settings.eps), np.inf, settings.min_samples), None)

    def at_rate(rate: float) -> Sampled:
        own_rate = max(rate := capped(rate), least_rate)
        shards = backend.sweep("rank", partial(_code_reader, bins, own_rate), _join_codes)
        new = shards.ask(itemgetter(1))
        table = new + past.rebin(bins) if past else new
        return Sampled(
            bins=bins,
            table=table,
            seeds=significant_seeds(Marginals(bins, table / copies)),
            shards=shards.derive(_thin, rate) if own_rate > rate else shards,
            rate=rate,
            base_rate=base_rate,
            copies=copies,
            replayed=past.replay(rate) if past else None,
            batch=Batch(shards.derive(itemgetter(0)), own_rate, new, equal),
            values=whole if rate == 1 else None,
            again=at_rate if 2 * rate < capped(1.0) else None,
        )

    return at_rate(float(np.fmax(base_rate, NEIGHBOURHOOD_ROWS / least_mu)))
