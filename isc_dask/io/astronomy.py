"""Astropy's tables as frames."""

from typing import Any

import numpy as np

from isc_dask.io.columns import check_unique, check_width


def astropy_frame(rows: Any) -> Any:
    """Masked cells are missing, and a column of vectors becomes `name_0`, `name_1`, ..."""
    from astropy.table import Column, Table

    table = Table(rows, copy=False)
    check_width(sum(int(np.prod(column.shape[1:])) for column in table.itercols()))
    names, columns = [], []
    for name, column in table.columns.items():
        width = int(np.prod(column.shape[1:]))
        if isinstance(column, Column) and column.dtype.kind == "S":
            column = np.strings.decode(np.ma.filled(column, b""), "utf-8", "replace")
        if len(column.shape) == 1:
            names.append(name)
            columns.append(column)
        else:
            names += [f"{name}_{position}" for position in range(width)]
            columns += [column.reshape(len(table), width)[:, at] for at in range(width)]
    check_unique(names)
    return Table(columns, names=names, copy=False).to_pandas(index=False)
