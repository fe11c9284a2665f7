"""Labelled real tables, and large tables that are drawn from them."""

from pathlib import Path

import numpy as np
import pandas as pd

NOISE = 0.05  # of each column's deviation
BLOCK = 500_000


def read_frame(path: Path) -> tuple[pd.DataFrame, np.ndarray]:
    """A CSV file with a `label` column, in which -1 is a row that nobody labelled."""
    frame = pd.read_csv(path)
    label = frame.pop("label")
    return frame, np.where(label == -1, -1, pd.factorize(label)[0])


def read(path: Path) -> tuple[np.ndarray, np.ndarray]:
    frame, y = read_frame(path)
    return frame.to_numpy(float), y


def name(path: Path) -> str:
    return path.name.split(".")[0]


def with_noise(X: np.ndarray, y: np.ndarray, picks: np.ndarray, noise: np.ndarray) -> np.ndarray:
    """The picked rows, each moved a little."""
    return X[picks] + NOISE * X.std(axis=0) * noise


def as_bells(X: np.ndarray, y: np.ndarray, picks: np.ndarray, noise: np.ndarray) -> np.ndarray:
    """Rows from the bell that has the mean and covariance of each picked row's class."""
    for label in np.unique(y):
        own, rows = X[y == label], y[picks] == label
        variances, axes = np.linalg.eigh(np.cov(own.T, bias=True))
        noise[rows] = own.mean(axis=0) + noise[rows] @ (axes * variances.clip(min=0) ** 0.5).T
    return noise


WAYS = {"with noise": with_noise, "as bells": as_bells}


def drawn(X: np.ndarray, y: np.ndarray, n_rows: int, way: str, seed: int) -> tuple[np.ndarray, ...]:
    """So many rows in float32, and their classes."""
    rng, X = np.random.default_rng(seed), np.where(np.isnan(X), np.nanmean(X, axis=0), X)
    picks, rows = rng.integers(len(X), size=n_rows), np.empty((n_rows, X.shape[1]), np.float32)
    for first in range(0, n_rows, BLOCK):
        own = picks[first : first + BLOCK]
        rows[first : first + BLOCK] = WAYS[way](X, y, own, rng.normal(size=(len(own), X.shape[1])))
    return rows, y[picks]
