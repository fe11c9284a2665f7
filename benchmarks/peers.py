"""Other methods, each giving its seconds and its labels. Those not installed are left out."""

import importlib.util
import re
import shutil
import subprocess
from functools import partial
from pathlib import Path

import numpy as np
from measuring import timed
from sklearn.impute import SimpleImputer
from sklearn.neighbors import kneighbors_graph
from sklearn.preprocessing import scale

ELKI = Path("/usr/share/java/elki.jar")
HAS_ELKI = ELKI.exists() and bool(shutil.which("java"))
EVOC_COLUMNS = 4  # it fails on fewer


def _fast_hdbscan(X: np.ndarray) -> np.ndarray:
    import fast_hdbscan

    return fast_hdbscan.HDBSCAN(min_cluster_size=15).fit_predict(X)


def _evoc(X: np.ndarray) -> np.ndarray:
    import evoc

    return evoc.EVoC().fit_predict(X.astype(np.float32))


def _leiden(X: np.ndarray) -> np.ndarray:
    """On the graph of 15 neighbours, with the two passes that scanpy advises."""
    import igraph

    graph = igraph.Graph(len(X), np.transpose(kneighbors_graph(X, 15, n_jobs=-1).nonzero()))
    return np.array(graph.simplify().community_leiden("modularity", n_iterations=2).membership)


WITHOUT_K = {"fast_hdbscan": _fast_hdbscan, "evoc": _evoc, "igraph": _leiden}


def without_k(X: np.ndarray) -> dict[str, tuple[float, np.ndarray]]:
    """Those that need no number of clusters, on scaled columns and once they are compiled."""
    scaled, runs = np.ascontiguousarray(scale(SimpleImputer().fit_transform(X.astype(float)))), {}
    for package, run in WITHOUT_K.items():
        if importlib.util.find_spec(package) and (run is not _evoc or X.shape[1] >= EVOC_COLUMNS):
            run(scaled)  # with fewer rows, a peer takes other paths and leaves code uncompiled
            runs[run.__name__.lstrip("_")] = timed(partial(run, scaled))
    return runs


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
