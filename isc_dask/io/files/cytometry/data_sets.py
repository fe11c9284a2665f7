"""The data sets of an FCS file. FlowIO parses the keywords, and NumPy the events.

FlowIO's own events lack 24-bit integers, and guess at a byte order that it does not know.
"""

import io
from dataclasses import dataclass
from typing import Any

import numpy as np

from isc_dask.extras import require


@dataclass(frozen=True)
class Channel:
    """A parameter's keywords: $PnN, $PnS, $PnB, $PnR, $PnE and $PnG, and how it is displayed."""

    detector: str
    marker: str
    is_float: bool
    n_bytes: int
    range: float
    decades: float
    log_of_zero: float
    gain: float
    display: str


@dataclass(frozen=True)
class DataSet:
    """`keywords` are in lower case and without the $. `events` has a row of bytes for each."""

    version: str
    keywords: dict[str, str]
    channels: list[Channel]
    order: str
    events: np.ndarray

    def values(self, rows: slice, linear_floats: bool) -> np.ndarray:
        """These events on a linear scale, as (event, channel)."""
        events, start = self.events[rows], 0
        values = np.empty((len(events), len(self.channels)), order="F")
        for position, channel in enumerate(self.channels):
            column = self._decode(events[:, start : start + channel.n_bytes], channel)
            start += channel.n_bytes
            # The standard keeps floats linear, though some programs leave a $PnE behind.
            if channel.decades and not (channel.is_float and linear_floats):
                column = 10 ** (channel.decades * column / channel.range) * channel.log_of_zero
            if channel.detector.lower() == "time":
                values[:, position] = column * float(self.keywords.get("timestep", "").strip() or 1)
            else:
                values[:, position] = column / (channel.gain or 1)
        return values

    def _decode(self, cells: np.ndarray, channel: Channel) -> np.ndarray:
        if channel.is_float:
            return cells.copy().view(f"{self.order}f{channel.n_bytes}")[:, 0].astype(np.float64)
        wide = np.zeros((len(cells), 8), np.uint8)
        wide[:, : channel.n_bytes] = cells if self.order == "<" else cells[:, ::-1]
        used_bits = min((int(channel.range) - 1).bit_length(), 64)  # the rest may hold flags
        return (wide.view("<u8")[:, 0] & np.uint64(2**used_bits - 1)).astype(np.float64)


def data_sets(content: bytes) -> list[DataSet]:
    if not content.startswith(b"FCS"):
        raise ValueError("This is not an FCS file.")
    found, offset = [], 0
    while True:
        head = _head(content, offset)
        channels = [_channel(head, number) for number in range(1, head.channel_count + 1)]
        events = _events(head, content, offset, sum(channel.n_bytes for channel in channels))
        found.append(DataSet(head.version, head.text, channels, _byte_order(head), events))
        if (step := int(head.text.get("nextdata", 0))) <= 0:
            return found
        offset += step


def _head(content: bytes, offset: int) -> Any:
    flowio = require("flowio", "fcs")
    try:
        head = flowio.FlowData(
            io.BytesIO(content),
            only_text=True,
            ignore_offset_discrepancy=True,
            nextdata_offset=offset,
        )
    except KeyError as error:
        raise ValueError(f"This FCS file lacks the keyword ${error.args[0].upper()}.") from error
    except Exception as error:  # a damaged file raises whatever its parser meets first
        raise ValueError(f"This FCS file is damaged or cut short: {error}") from error
    if head.text.get("mode", "L").strip().upper() != "L":
        raise ValueError("This FCS file holds histograms. Export its events in list mode.")
    return head


def _channel(head: Any, number: int) -> Channel:
    def keyword(suffix: str) -> str:
        return head.text.get(f"p{number}{suffix}", "").strip()

    kind, bits = (keyword("datatype") or head.data_type).strip().upper(), keyword("b")
    widths = {"F": ["32"], "D": ["64"], "I": [str(n) for n in range(8, 65, 8)]}
    if number not in head.channels or bits not in widths.get(kind, ()):
        raise ValueError(
            f"Parameter {number} has no name, or is of a type that is not read ($DATATYPE {kind}, "
            f"$P{number}B {bits}). Export the file again as FCS 3.1 with floats."
        )
    own = head.channels[number]
    decades, log_of_zero = own["pne"]
    return Channel(
        detector=keyword("n"),
        marker=keyword("s"),
        is_float=kind != "I",
        n_bytes=int(bits) // 8,
        range=own["pnr"],
        decades=decades,
        log_of_zero=log_of_zero,
        gain=own["png"],
        display=(keyword("d") or keyword("display")).lower(),
    )


def _byte_order(head: Any) -> str:
    places = head.text.get("byteord", "").replace(" ", "").split(",")
    rising = [str(place + 1) for place in range(len(places))]
    if places not in (rising, rising[::-1]):
        raise ValueError(
            f"The byte order {','.join(places)!r} is neither little- nor big-endian. "
            "Export the file again as FCS 3.1."
        )
    return "<" if places == rising else ">"


def _events(head: Any, content: bytes, offset: int, width: int) -> np.ndarray:
    """$TOT says where the events end, as instruments often miss that by a byte."""
    size = head.event_count * width
    if not size:
        return np.empty((0, width), np.uint8)
    spans = [(head.header["data_start"], head.header["data_stop"])]
    if head.version != "2.0":
        spans.append((int(head.text["begindata"]), int(head.text["enddata"])))
    starts = {
        offset + start
        for start, stop in spans
        if start > 0
        and stop - start + 2 >= size
        and offset + start + size <= len(content)
        and not content[offset + start + size + 1 : offset + stop + 1].strip(b"\0 ")  # padding
    }
    if len(starts) != 1:
        raise ValueError(
            f"This FCS file is damaged or cut short: its offsets do not show where its "
            f"{head.event_count:,} events lie. Export it again."
        )
    return np.frombuffer(content, np.uint8, size, starts.pop()).reshape(-1, width)
