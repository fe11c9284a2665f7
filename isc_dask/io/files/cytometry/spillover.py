"""Take out of each detector the light that spills over from other dyes."""

import re
from dataclasses import dataclass

import numpy as np

from isc_dask.io.files.cytometry.data_sets import DataSet
from isc_dask.model.text import listing

_COMPENSATED = re.compile(r"(fj)?comp-|<.*>$", re.IGNORECASE)  # as FlowJo names its exports


@dataclass(frozen=True)
class Compensation:
    positions: list[int]
    inverse: np.ndarray

    def __call__(self, values: np.ndarray) -> np.ndarray:
        # Not BLAS, whose last digit changes with the number of threads.
        values[:, self.positions] = np.einsum("ij,jk", values[:, self.positions], self.inverse)
        return values


def compensation(data: DataSet) -> Compensation | None:
    """None if the file has no matrix, or has been compensated already."""
    detectors = [channel.detector for channel in data.channels]
    texts = (data.keywords.get(key, "").strip(" ,") for key in ("spillover", "spill"))
    text = next((text for text in texts if text not in ("", "0")), None)
    if text is None or any(map(_COMPENSATED.match, detectors)):
        return None
    try:
        names, matrix = _parse(text)
        if np.array_equal(matrix, np.eye(len(names))):
            return None
        positions = _positions(names, detectors)
        if not np.isfinite(matrix).all() or np.linalg.matrix_rank(matrix) < len(names):
            raise ValueError("it has no inverse")
    except ValueError as error:
        raise ValueError(
            f"The spillover matrix cannot be applied: {error}. "
            "Give --no-compensate to read the values as they are."
        ) from error
    return Compensation(positions, np.linalg.inv(matrix))


def _parse(text: str) -> tuple[list[str], np.ndarray]:
    count, *cells = map(str.strip, text.split(","))
    if not count.isdecimal() or len(cells) != (n := int(count)) * (n + 1):
        raise ValueError("it is not a count, that many names, and a square of numbers")
    return cells[:n], np.array(cells[n:], float).reshape(n, n)


def _positions(names: list[str], detectors: list[str]) -> list[int]:
    """Some instruments give the parameters' numbers in place of their names."""
    if all(name.isdecimal() and name not in detectors for name in names):
        detectors = [str(number + 1) for number in range(len(detectors))]
    if unclear := [name for name in names if detectors.count(name) != 1 or names.count(name) > 1]:
        raise ValueError(f"the file does not have exactly one {listing(unclear)}")
    return [detectors.index(name) for name in names]
