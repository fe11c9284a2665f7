"""Standardise a view's columns, so that rows become points with comparable distances."""

from dataclasses import dataclass

import numpy as np

from isc_dask.kernels import pieces as kernels
from isc_dask.model.bins import Bins
from isc_dask.summaries.sample import Sample

GRID = 256  # coordinates are whole multiples of 1 / GRID
LINEAR = 2.5  # deviations from the median beyond which distances grow logarithmically
WILD = 100  # a value this many times the central 90% away says nothing of its row's group
FARTHEST = 3.0  # deviations; a few wild rows must not take pieces for themselves
SPIKE_WIDTH = 1.5  # deviations over which a heaped value is taken to be spread
MOST_SKEW = 10  # ratio of a column's two sides beyond which the long one is a tail


def on_grid(values: np.ndarray) -> np.ndarray:
    return (np.rint(values * GRID) / GRID).astype(np.float32)


@dataclass(frozen=True)
class Frame:
    """Standardised coordinates (columns, codes) of a view.

    `blur` is the variance, per column, that rounding and ties hide.
    """

    columns: np.ndarray
    coordinates: np.ndarray
    blur: np.ndarray

    @classmethod
    def of(cls, columns: np.ndarray, histograms: np.ndarray, bins: Bins) -> "Frame":
        counts = histograms[columns, :-1]
        means = bins.means[columns]
        quantiles = bins.values_at(columns, histograms[columns], [0.05, 0.5, 0.95])
        low, middle, high = quantiles.T[:, :, None]
        wild = (high > low) & (np.abs(means - middle) > WILD * (high - low))
        wild |= ~bins.closed[columns]
        weights = counts * ~wild / np.maximum((counts * ~wild).sum(axis=1, keepdims=True), 1e-9)
        # A column that is nearly all one value has no bulk to measure.
        fallback = 5 * (weights * np.abs(means - middle)).sum(axis=1, keepdims=True) + 1e-300
        down, up = (np.where(high > low, side, fallback) for side in (middle - low, high - middle))
        places, borders = (_even_out(a - middle, down, up) for a in (means, bins.edges[columns]))
        centre = (weights * places).sum(axis=1, keepdims=True)
        spread = np.sqrt((weights * (places - centre) ** 2).sum(axis=1, keepdims=True)) + 1e-12
        widths = np.diff(borders, axis=1) / spread
        widths = np.where(bins.spikes[columns], np.maximum(widths, SPIKE_WIDTH), widths)
        standard = (places - centre) / spread
        near = standard.clip(-FARTHEST, FARTHEST)
        coordinates = np.full((len(columns), bins.missing + 1), np.nan, np.float32)
        coordinates[:, :-1] = on_grid(near + np.sign(standard) * np.log1p(np.abs(standard - near)))
        coordinates[:, :-1][wild] = np.nan
        blur = (weights * np.minimum(widths, 4) ** 2).sum(axis=1) / 12
        return cls(columns, coordinates, blur + 1 / GRID**2)


def _even_out(offsets: np.ndarray, down: np.ndarray, up: np.ndarray) -> np.ndarray:
    """Take half of the skew out of offsets from the median, and draw in the far tails.

    `down` and `up` are the distances to the 5% and 95% quantiles. Only half, because a second
    group on one side looks like skew too, and a full logarithm would close its valley.
    """
    sign, short, long = np.where(up >= down, 1, -1), np.minimum(down, up), np.maximum(down, up)
    skew = np.minimum(long / np.maximum(short, long / MOST_SKEW), MOST_SKEW)
    bend = (skew**0.5 - 1 + 1e-6) / long
    offsets = offsets.clip(-1e100 * long, 1e100 * long)  # or the product below may overflow
    bent, floor = sign * offsets * bend, np.maximum(-short * bend, -0.9)
    logs = np.log1p(np.maximum(bent, floor)) + np.minimum(bent - floor, 0) / (1 + floor)
    deviations = 3.3 * logs / (np.log1p(long * bend) - np.log1p(floor))  # as in a bell
    return sign * np.arcsinh(deviations / LINEAR)


def place(sample: Sample, frame: Frame) -> np.ndarray:
    return kernels.look_up(sample.codes, frame.columns, frame.coordinates)
