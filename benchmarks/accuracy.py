"""Accuracy and steadiness on folders of labelled tables: `python accuracy.py FOLDER...`.

A folder holds CSV files with a `label` column, in which -1 is a row that nobody labelled. Means are
also given for the even and the odd tables in sorted order, so that one half can be held out.
"""

import argparse
from pathlib import Path

import numpy as np
import pandas as pd
import real_tables
from sklearn.cluster import KMeans
from sklearn.impute import SimpleImputer
from sklearn.metrics import adjusted_rand_score, roc_auc_score
from sklearn.preprocessing import scale

from isc_dask import ISC
from isc_dask.metrics import class_ari

RETURNED = 0.75  # Jaccard's index at which a cluster has come back


def measure(path: Path, rng: np.random.Generator) -> tuple[dict[str, float], list[tuple]]:
    """A table's figures, and for each label its stability and whether it returns on 90%."""
    X, y = real_tables.read(path)
    model, kept, k = ISC().fit(X), rng.random(len(X)) < 0.9, y.max() + 1
    first, second = model.labels_[kept], ISC().fit_predict(X[kept])
    scaled = scale(SimpleImputer().fit_transform(X))
    figures = {
        "ISC": class_ari(y, model.labels_),
        "told": class_ari(y, ISC(n_clusters=k).fit_predict(X)),
        "K-means, told": class_ari(y, KMeans(k, n_init=3, random_state=0).fit_predict(scaled)),
        "90% of rows": adjusted_rand_score(first, second),
    }
    both = pd.crosstab(first, second)
    either = both.sum(axis=1).to_numpy()[:, None] + both.sum().to_numpy() - both
    best = (both / either).drop(index=-1, columns=-1, errors="ignore").max(axis=1)
    return figures, [(model.clusters_[at].stability, one >= RETURNED) for at, one in best.items()]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folders", type=Path, nargs="+")
    for folder in parser.parse_args().folders:
        paths, rng = sorted(folder.glob("*.csv*")), np.random.default_rng(0)
        rows, labels = zip(*(measure(path, rng) for path in paths), strict=True)
        table = pd.DataFrame(rows, index=list(map(real_tables.name, paths)))
        means = {"even": table[::2].mean(), "odd": table[1::2].mean(), "mean": table.mean()}
        print(pd.concat([table, pd.DataFrame(means).T]).round(3).to_string())
        stability, returned = np.array([one for own in labels for one in own]).T
        if 0 < returned.mean() < 1:
            auc = roc_auc_score(returned, stability)
            print(f"stability tells which of {len(returned)} labels return: AUC {auc:.2f}")


if __name__ == "__main__":
    main()
