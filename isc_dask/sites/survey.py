"""The passes before the search: agree on bins, count every row, and keep a sample at each site."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from operator import itemgetter
from typing import Any

import numpy as np

from isc_dask.model.bins import Bins
from isc_dask.model.region import Region
from isc_dask.model.settings import Settings
from isc_dask.search import binning, sample
from isc_dask.search.bumps import significant_seeds
from isc_dask.search.density import Marginals
from isc_dask.search.rows import JoinedRows, LocalRows, Rows, Tally, add_up
from isc_dask.search.sample import Encoder, Sample
from isc_dask.search.summary import Past
from isc_dask.sites.backend import Backend, Shards

EDGE_ROWS = 4096  # about 18 for each bin
SEARCH_ROWS = 32_768  # a cluster of 0.1% still has 30 of them
BUMP_ROWS = 300  # of the faintest significant bump, when the sample must grow to follow it
NEIGHBOURHOOD_ROWS = 50  # a user's μ is scaled to the sample, but to no less than this
MOST_CELLS = 2**26  # in the sample, at two bytes each


@dataclass(frozen=True)
class Survey:
    """`shards` holds each site's (sample, histograms); `table` is the histograms of all rows.

    `rate` is the share of rows in the sample, and `base_rate` the share that is enough for all
    but rare clusters. `replayed` stands in for the past's part of the sample.
    """

    bins: Bins
    table: np.ndarray
    seeds: list[Region]
    shards: Shards
    rate: float
    base_rate: float
    replayed: np.ndarray | None

    def rows(self) -> Rows:
        rows = self.shards.derive(itemgetter(0)).pooled(Sample.join)
        if self.replayed is None:
            return rows
        past = sample.draw_codes(self.replayed, Encoder(self.bins), 1.0)[0]
        hashes = (past.hashes * self.rate).astype(np.uint32)
        return JoinedRows([rows, LocalRows([Sample(past.codes, hashes, past.missing)])])


def _bound(function: Callable[..., Any], **options: Any) -> Callable[..., Any]:
    return partial(function, **options)


def _code_reader(bins: Bins, rate: float) -> Callable[..., Any]:
    return partial(sample.draw_codes, encoder=Encoder(bins), rate=rate)


def _join_values(*drawn: tuple[np.ndarray, np.ndarray]) -> tuple[np.ndarray, ...]:
    return tuple(map(np.concatenate, zip(*drawn, strict=True)))


def _join_codes(*drawn: tuple[Sample, np.ndarray]) -> tuple[Sample, np.ndarray]:
    samples, histograms = zip(*drawn, strict=True)
    return Sample.join(*samples), add_up(*histograms)


def _count_hashes(shard: tuple[np.ndarray, np.ndarray]) -> Tally:
    return Tally.of(shard[1].astype(np.uint16))


def _itself(shard: Any) -> Any:
    return shard


def draw_site_values(backend: Backend) -> Shards:
    """Raw values of a sample that is large enough at the smallest site too."""
    sizes = [site.n_rows for site in backend.sites]
    most = MOST_CELLS / 4 / backend.sites[0].values.shape[1] / sum(sizes)
    rate = min(EDGE_ROWS / min(sizes), most)
    return backend.sweep("rank", partial(_bound, sample.draw_values, rate=rate), _join_values)


def _draw_values(backend: Backend, n_rows: int, n_columns: int) -> tuple[Shards, float, float]:
    """Raw values of a small sample, its rate, and how many copies of itself a typical row has.

    Copies are all in a sample or all out, so a table of few distinct rows needs a higher rate.
    """
    wanted = int(np.clip(MOST_CELLS // 16 // n_columns, EDGE_ROWS // 4, EDGE_ROWS))
    rate = min(wanted / n_rows, 1.0)
    new_share = sum(site.n_rows for site in backend.sites) / n_rows
    while True:
        shards = backend.sweep("rank", partial(_bound, sample.draw_values, rate=rate), _join_values)
        if wanted >= n_rows:
            return shards, rate, 1.0
        shortfall = (wanted * new_share + 16) / (len(shards.ask(_count_hashes).keys) + 16)
        if shortfall < 2 or rate == 1 or rate * n_rows * n_columns > MOST_CELLS / 4:
            return shards, rate, max(shortfall * rate * n_rows / wanted, 1.0)
        rate = min(rate * shortfall, 1.0)


def _fine_values(
    backend: Backend, columns: list[binning.Values], settings: Settings, past: Past | None
) -> dict[int, binning.Values]:
    """For each column with a user's ε, all of its values on a grid much finer than that."""
    grids = binning.fine_grids(columns, settings.finest_eps())
    if not grids:
        return {}
    reader = partial(_bound, binning.count_grid_cells, grids=grids)
    tallies = backend.sweep("rank", reader, add_up).ask(_itself)
    if past is not None:
        replayed = past.replay(min(SEARCH_ROWS / past.n_rows, 1.0))
        tallies = add_up(tallies, binning.count_grid_cells(replayed, grids))
    fine = {}
    for (column, (origin, step)), tally in zip(grids.items(), tallies, strict=True):
        if len(tally.keys) > binning.MAX_FINE_BINS:
            raise ValueError(
                f"eps is too small for the column at index {column}: its values would need more "
                f"than {binning.MAX_FINE_BINS:,} bins. Give a larger eps, or 'auto'."
            )
        fine[column] = origin + step * tally.keys, tally.counts
    return fine


def survey(backend: Backend, n_columns: int, settings: Settings, past: Past | None) -> Survey:
    n_rows = sum(site.n_rows for site in backend.sites) + (past.n_rows if past else 0)
    drawn, rate, copies = _draw_values(backend, n_rows, n_columns)
    values: Rows = drawn.pooled(_join_values) if backend.in_process else drawn
    if past is not None:
        values = JoinedRows([values, LocalRows([(past.replay(rate), None)])])
    columns = binning.distinct_values(values, n_columns)
    bins = binning.make_bins(columns, _fine_values(backend, columns, settings, past))

    def capped(rate: float) -> float:
        return min(rate, MOST_CELLS / n_columns / n_rows, 1.0)

    # Copies make a sample noisier than its size suggests; the square keeps that in check.
    base_rate = capped(SEARCH_ROWS * (copies**2 if copies > 1.2 else 1.0) / n_rows)
    least_mu = np.fmin.reduce(np.where(np.isnan(settings.eps), np.inf, settings.min_samples), None)
    rate = capped(float(np.fmax(base_rate, NEIGHBOURHOOD_ROWS / least_mu)))
    shards = backend.sweep("rank", partial(_code_reader, bins, rate), _join_codes)
    table = shards.ask(itemgetter(1)) + (past.rebin(bins) if past else 0)
    seeds = significant_seeds(Marginals(bins, table))
    needed = capped(BUMP_ROWS / min((seed.mass for seed in seeds), default=np.inf))
    if needed > 2 * rate:
        rate = needed
        shards = backend.sweep("rank", partial(_code_reader, bins, rate), _join_codes)
    return Survey(bins, table, seeds, shards, rate, base_rate, past.replay(rate) if past else None)
