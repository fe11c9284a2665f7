"""A column that describes the labels, and had no part in finding them."""

from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True, eq=False)
class Described:
    """`figures` is (labels, then noise and all rows) by the shares of `levels`, or for a column of
    numbers by its quartiles. A figure of fewer than three rows is NaN.
    """

    column: str
    levels: tuple[str, ...]
    figures: np.ndarray
