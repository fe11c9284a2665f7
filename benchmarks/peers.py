"""Other methods, each giving its seconds and its labels. Those not installed are left out."""

import importlib.util
import re
import shutil
import subprocess
from collections.abc import Callable
from pathlib import Path

import numpy as np
from measuring import timed
from sklearn.cluster import HDBSCAN
from sklearn.impute import SimpleImputer
from sklearn.preprocessing import scale

ELKI = Path("/usr/share/java/elki.jar")
HAS_ELKI = ELKI.exists() and bool(shutil.which("java"))
MOST_HDBSCAN_ROWS = 35_000  # scikit-learn's takes minutes on more


def hdbscans(X: np.ndarray) -> dict[str, tuple[float, np.ndarray]]:
    """On scaled columns."""
    scaled = np.ascontiguousarray(scale(SimpleImputer().fit_transform(X.astype(np.float64))))
    rivals: dict[str, Callable[[np.ndarray], np.ndarray]] = {}
    if len(X) <= MOST_HDBSCAN_ROWS:
        rivals["HDBSCAN"] = HDBSCAN(min_cluster_size=15, copy=True).fit_predict
    if importlib.util.find_spec("fast_hdbscan"):
        import fast_hdbscan

        rivals["fast_hdbscan"] = fast_hdbscan.HDBSCAN(min_cluster_size=15).fit_predict
        rivals["fast_hdbscan"](scaled)  # all rows: a part of them leaves some code uncompiled
    return {name: timed(lambda run=run: run(scaled)) for name, run in rivals.items()}


def proclus(X: np.ndarray, n_clusters: int, folder: Path) -> tuple[float, np.ndarray]:
    """Debian's ELKI, by its own count of the algorithm's seconds."""
    np.savetxt(folder / "elki.csv", X, "%.5f")
    arguments = (
        "-dbc.in elki.csv -time -evaluator NoAutomaticEvaluation -resulthandler ResultWriter "
        f"-out elki -algorithm clustering.subspace.PROCLUS -projectedclustering.k {n_clusters} "
        "-projectedclustering.l 6 -proclus.seed 1"
    )
    java = ["java", "-Xmx8g", "-cp", ELKI, "de.lmu.ifi.dbs.elki.application.KDDCLIApplication"]
    run = subprocess.run(
        [*java, *arguments.split()], cwd=folder, capture_output=True, text=True, check=True
    )
    found = np.full(len(X), -1)
    for label, path in enumerate(sorted((folder / "elki").glob("cluster*.txt"))):
        found[np.array(re.findall(r"^ID=(\d+)", path.read_text(), re.M), int) - 1] = label
    return int(re.search(r"PROCLUS.runtime: (\d+) ms", run.stdout + run.stderr)[1]) / 1e3, found
