"""Bring sites that measure the same things with offsets of their own onto one scale."""

from dataclasses import replace
from functools import partial

import numpy as np

from isc_dask.backends.connect import connect
from isc_dask.model.fitted import Alignment, Fitted
from isc_dask.model.table import Table, changed
from isc_dask.pipeline.sampling import draw_site_values

# Tails are matched by no quantile: they hold outliers and rare groups that a site may lack.
SHARES = np.linspace(0.05, 0.95, 19)


def _centre_and_spread(quantiles: np.ndarray) -> np.ndarray:
    """The mean and deviation of the central 90%, which two-peaked columns do not unsettle.

    A column with a tenth of its rows on one value is given no spread.
    """
    heaped = (quantiles[2:] == quantiles[:-2]).any(axis=0)
    return np.array([quantiles.mean(axis=0), np.where(heaped, 0, quantiles.std(axis=0))])


def _site_moments(shard: tuple[np.ndarray, np.ndarray]) -> np.ndarray:
    quantiles = np.full((len(SHARES), shard[0].shape[1]), np.nan)
    present = ~np.isnan(shard[0]).all(axis=0)
    quantiles[:, present] = np.nanquantile(shard[0][:, present].astype(np.float64), SHARES, axis=0)
    return _centre_and_spread(quantiles)


def estimate(table: Table, previous: Fitted | None) -> Alignment:
    """Give each site's columns the mean centre and spread of all sites, or those fitted before."""
    names = tuple(part.site for part in table.parts if part.site is not None)
    if not names:
        raise ValueError('align_sites needs named sites: fit({"first": a, "second": b}).')
    with connect(table) as backend:
        moments = np.array(draw_site_values(backend).each(_site_moments))
    if previous is None:
        target = np.nansum(moments, axis=0) / np.maximum((~np.isnan(moments)).sum(axis=0), 1)
    else:
        quantiles = previous.bins.values_at(slice(None), previous.histograms, SHARES.tolist())
        target = _centre_and_spread(quantiles.T)
    centres, spreads = moments[:, 0], moments[:, 1]
    # Flags, codes and heaps stay as they are: moved apart, their values would name the sites.
    varied = (spreads > 0) & (target[1] > 0) & (spreads != 0).all(axis=0)
    varied &= ~table.reading.are_categories(table.columns)
    scales = np.divide(target[1], spreads, out=np.ones_like(spreads), where=varied)
    shifts = np.where(varied, target[0] - scales * centres, 0.0)
    by_site = dict(zip(names, zip(scales, shifts, strict=True), strict=True))
    if previous is not None and (old := previous.alignment):  # a known site keeps its alignment
        by_site |= dict(zip(old.sites, zip(old.scales, old.shifts, strict=True), strict=True))
    return Alignment(tuple(by_site), *map(np.array, zip(*by_site.values(), strict=True)))


def _rescale(values: np.ndarray, scales: np.ndarray, shifts: np.ndarray) -> np.ndarray:
    return values * scales + shifts


def aligned(table: Table, alignment: Alignment | None, site: str | None = None) -> Table:
    """The table on the common scale. `site` says whose rows they are if the table does not."""
    parts = []
    for part in table.parts:
        if site is not None and part.site not in (None, site):
            raise ValueError(f"Got site={site!r} for the rows of site {part.site!r}.")
        name, values = site if part.site is None else part.site, part.values
        if alignment is not None:
            if name not in alignment.sites:
                raise ValueError(
                    f"This model's sites are aligned, so rows must come from one of "
                    f"{', '.join(map(repr, alignment.sites))}; got site={name!r}."
                )
            at = alignment.sites.index(name)
            move = partial(_rescale, scales=alignment.scales[at], shifts=alignment.shifts[at])
            values = changed(values, move, len(table.columns), np.float64)
        parts.append(replace(part, site=name, values=values))
    return replace(table, parts=tuple(parts))
