"""Turn an FCS file into columns: one source for each sample that it holds."""

from collections.abc import Iterator

import numpy as np
import pyarrow as pa
from fsspec.core import OpenFile

from isc_dask.io.files.cytometry import channels
from isc_dask.io.files.cytometry.data_sets import DataSet, data_sets
from isc_dask.io.files.cytometry.spillover import compensation
from isc_dask.io.files.source import BATCH_CELLS, Options, Source, choose_sheet, contents
from isc_dask.io.verdicts import Verdict

_SAMPLE_EVENTS = 100_000
_CLOCK = Verdict("time of acquisition", "unless --keep-time")


def read_fcs(file: OpenFile, options: Options) -> list[Source]:
    found = data_sets(contents(file).getvalue())
    if len(found) > 1 and options.sheet is not None:
        numbers = [str(number + 1) for number in range(len(found))]
        return [_source(found[choose_sheet(numbers, options, "data set")], options, [])]
    if len(found) == 2 and _same_events(*found):
        note = "The file holds its events twice. Read the first data set (--sheet 2 for the other)."
        return [_source(found[0], options, [note])]
    return [_source(one, options, []) for one in [d for d in found if len(d.events)] or found[:1]]


def _same_events(first: DataSet, second: DataSet) -> bool:
    """Coulter adds an FCS 3 copy to its FCS 2 data. Two wells may merely be of one size."""
    is_copy = first.version != second.version and len(first.events) == len(second.events)
    return is_copy or np.array_equal(first.events, second.events)


def _source(data: DataSet, options: Options, notes: list[str]) -> Source:
    reading = options.reading
    names = channels.channel_names(data.channels, reading.markers)
    detectors = {
        n: c.detector for n, c in zip(names, data.channels, strict=True) if n != c.detector
    }
    if reading.markers and any(c.marker not in ("", c.detector) for c in data.channels):
        notes.append("Columns are named by marker (--no-markers for the detectors' names).")

    step = 1 + len(data.events) // _SAMPLE_EVENTS
    sample = data.values(slice(None, None, step), reading.linear_floats)
    clocks = [at for at, one in enumerate(data.channels) if channels.is_clock(one, sample[:, at])]
    raw = channels.intensities(data.channels, sample)
    # A 0.2.0 model took every file as it came.
    if reading.linear_floats and channels.is_transformed(sample[:, raw]):
        notes.append("The intensities look transformed already, so they are used as they are.")
        raw, compensate = [], None
    elif compensate := compensation(data) if reading.compensate else None:
        sample = compensate(sample)
        notes.append(
            f"Applied the spillover matrix to {len(compensate.positions)} channels "
            "(--no-compensate if the values are compensated already)."
        )
    cofactors = {names[at]: channels.cofactor(data.channels[at], sample[:, at]) for at in raw}

    def batches() -> Iterator[list[pa.Array]]:
        n_rows = max(1, BATCH_CELLS // len(names))
        for start in range(0, len(data.events), n_rows):
            values = data.values(slice(start, start + n_rows), reading.linear_floats)
            yield [pa.array(column) for column in (compensate(values) if compensate else values).T]

    return Source(
        names,
        batches(),
        {} if options.keep_time else {names[at]: _CLOCK for at in clocks},
        notes,
        cofactors={name: value for name, value in cofactors.items() if value},
        detectors=detectors,
    )
