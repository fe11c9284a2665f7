"""Every benchmark still runs, on tables too small for its figures to mean anything."""

import subprocess
import sys
from pathlib import Path

import pytest
from sklearn import datasets

FOLDER = Path(__file__).parent.parent / "benchmarks"


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("speed.py kmeans jobs --scale 0.001 --tables small", "exact over default"),
        ("scaling.py partial_fit --scale 0.05", "ARI"),
        ("explorer.py --rows 5000 --repeats 1", "level 2: move eps"),
        ("neighbor_crossover.py --rows 999 --dimensions 2 --queries 4", "dimensions"),
    ],
    ids=lambda text: text.split()[0],
)
def test_benchmark_runs(line, expected):
    run = subprocess.run(
        [sys.executable, *line.split()], cwd=FOLDER, capture_output=True, text=True
    )
    assert run.returncode == 0, run.stderr
    assert expected in run.stdout


def test_accuracy_is_given_for_both_halves(tmp_path):
    for name in ("iris", "wine"):
        table = getattr(datasets, f"load_{name}")(as_frame=True).frame
        table.rename(columns={"target": "label"}).to_csv(tmp_path / f"{name}.csv", index=False)
    run = subprocess.run(
        [sys.executable, "accuracy.py", tmp_path], cwd=FOLDER, capture_output=True, text=True
    )
    assert run.returncode == 0, run.stderr
    assert [line.split()[0] for line in run.stdout.splitlines()[3:6]] == ["even", "odd", "mean"]
