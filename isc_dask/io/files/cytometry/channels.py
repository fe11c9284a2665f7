"""Name the channels of an FCS file, and tell clocks, scatter and intensities apart."""

import re
from collections import Counter
from collections.abc import Sequence

import numpy as np

from isc_dask.io.files.cytometry.data_sets import Channel
from isc_dask.io.files.source import clean_name

_CLOCK = re.compile(r"time\b.*|hdr-(t|ce|se|v)|event[ _]?(#|count|number)", re.IGNORECASE)
_MASS = re.compile(r".*\b\(?[A-Za-z]{1,5}\d{2,3}\)?D[id]")
_SCATTER_OR_WIDTH = re.compile(r"(^|[\W_])(FSC?|[VB]?SSC?)\d*($|[\W_])|-W$|width", re.IGNORECASE)
_FEWEST_EVENTS = 100  # to call a channel that never falls a clock
_FEWEST_NEGATIVES = 20
_MOST_TRANSFORMED = 20  # arcsinh, logicle and log values stay below this, and raw ones do not
_LEAST_RAW_RANGE = 2**14  # up to 4,096 linear steps may as well be a display's channels
_MASS_COFACTOR = 5.0
_COFACTOR_PER_RANGE = 150 / 2**18  # the usual 150 for 18 bits, and in proportion for others


def channel_names(channels: Sequence[Channel], markers: bool) -> list[str]:
    """A marker that is not unique gets its detector, and a name that still is not, a number."""
    detectors = [clean_name(channel.detector) for channel in channels]
    names = [clean_name(channel.marker) if markers else "" for channel in channels]
    names = [name or detector for name, detector in zip(names, detectors, strict=True)]
    counts = Counter(names)
    for at, (name, detector) in enumerate(zip(names, detectors, strict=True)):
        if name != detector and (counts[name] > 1 or name in detectors):
            names[at] = f"{name} ({detector})"
    counts, seen = Counter(names), Counter[str]()
    for at, name in enumerate(names):
        if counts[name] > 1:
            seen[name] += 1
            names[at] = f"{name} ({seen[name]})"
    return names


def is_clock(channel: Channel, sample: np.ndarray) -> bool:
    """Time, or what grows with it, such as the volume taken or a count of events."""
    rising = len(sample) >= _FEWEST_EVENTS and (sample[1:] >= sample[:-1]).all()
    steps = len(np.unique(sample)) if rising else 0
    return bool(_CLOCK.fullmatch(channel.detector)) or steps > _FEWEST_EVENTS // 10


def _says_log(channel: Channel) -> bool:
    return channel.display.startswith("log") or (channel.decades > 0 and not channel.is_float)


def intensities(channels: Sequence[Channel], sample: np.ndarray) -> list[int]:
    """The channels of dyes or metals, and scatter too where the file asks for a log scale."""
    masses = [at for at, channel in enumerate(channels) if _MASS.fullmatch(channel.detector)]
    return masses or [
        at
        for at, channel in enumerate(channels)
        if not is_clock(channel, sample[:, at])
        and (_says_log(channel) or not _SCATTER_OR_WIDTH.search(channel.detector))
    ]


def is_transformed(values: np.ndarray) -> bool:
    """Whether a program has put these intensities on a scale of its own already."""
    return bool(values.size) and not (values > _MOST_TRANSFORMED).any()


def cofactor(channel: Channel, sample: np.ndarray) -> float | None:
    """Where the scale turns from linear to logarithmic, or None if it should stay linear.

    Below the spread of the unstained cells, arcsinh would split them into two peaks around 0.
    So the cofactor is at least the 5th percentile of the negative values, as logicle's width is.
    """
    if _MASS.fullmatch(channel.detector):
        return _MASS_COFACTOR
    if not _says_log(channel) and channel.range < _LEAST_RAW_RANGE:
        return None
    amplified = channel.decades > 0 and not channel.is_float
    top = 10**channel.decades * channel.log_of_zero if amplified else channel.range
    least = _COFACTOR_PER_RANGE * top / (channel.gain or 1)
    negatives = -sample[np.isfinite(sample) & (sample < 0)]
    spread = np.quantile(negatives, 0.95) if len(negatives) >= _FEWEST_NEGATIVES else 0
    return float(f"{max(least, spread):.2g}") or None
