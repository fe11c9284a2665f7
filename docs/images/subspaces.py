"""Draw subspaces.png: three clusters, lost among all columns and plain in their own two."""

import sys
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from PIL import Image
from sklearn.decomposition import PCA

from isc_dask import ISC
from isc_dask.datasets import make_subspace_clusters

COLOURS = ("#0072B2", "#D55E00", "#009E73")
GREY = "#C4C4C4"


def draw(path: Path) -> None:
    X, _, _ = make_subspace_clusters(
        3000, 50, shares=[0.1] * len(COLOURS), n_dimensions=2, spread=0.025, random_state=1
    )
    model = ISC().fit(X)
    figure = Figure(figsize=(10, 2.9), layout="constrained")
    whole, *panels = figure.subplots(1, 1 + len(COLOURS))
    colours = np.array([*COLOURS, GREY])[model.labels_]
    whole.scatter(*PCA(2, random_state=0).fit_transform(X).T, c=colours, s=4, linewidths=0)
    whole.set(xlabel="principal component 1", ylabel="principal component 2")
    whole.set_title("All 50 columns: one blob", size=11)
    for label, (ax, cluster) in enumerate(zip(panels, model.clusters_, strict=True)):
        across, up = cluster.dimensions
        for rows, colour in ((slice(None), GREY), (model.labels_ == label, COLOURS[label])):
            ax.scatter(X[rows, across], X[rows, up], c=colour, s=4, linewidths=0)
        ax.set(xlabel=f"column {across}", ylabel=f"column {up}")
        ax.set_title(f"Cluster {label} in its 2 columns", size=11, color=COLOURS[label])
    for ax in figure.axes:
        ax.set(xticks=[], yticks=[], box_aspect=1)
    figure.savefig(path, dpi=100)
    # A small palette makes the file a fraction of the size.
    Image.open(path).convert("RGB").quantize(48, Image.Quantize.FASTOCTREE).save(
        path, optimize=True
    )


if __name__ == "__main__":
    draw(Path(sys.argv[1]) if len(sys.argv) > 1 else Path(__file__).with_suffix(".png"))
