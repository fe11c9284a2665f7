"""Every benchmark still runs, on tables too small for its figures to mean anything."""

import subprocess
import sys
from pathlib import Path

import pytest
from sklearn import datasets

FOLDER = Path(__file__).parent.parent / "benchmarks"


def output(*arguments):
    run = subprocess.run([sys.executable, *arguments], cwd=FOLDER, capture_output=True, text=True)
    assert run.returncode == 0, run.stderr
    return run.stdout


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
    assert expected in output(*line.split())


@pytest.fixture
def tables(tmp_path):
    for name in ("iris", "wine"):
        table = getattr(datasets, f"load_{name}")(as_frame=True).frame
        table.rename(columns={"target": "label"}).to_csv(tmp_path / f"{name}.csv", index=False)
    return tmp_path


def test_accuracy_is_given_for_both_halves(tables):
    lines = output("accuracy.py", tables).splitlines()
    assert [line.split()[0] for line in lines[3:6]] == ["even", "odd", "mean"]


def test_real_tables_are_drawn_both_ways_and_timed(tables):
    printed = output("real_speed.py", "kmeans", tables / "wine.csv", "--rows", "3000")
    assert "wine with noise" in printed and "wine as bells" in printed and "median" in printed


def test_a_constant_is_moved_both_ways(tables):
    lines = output("sensitivity.py", tables, "--only", "APART, CROWDING 3.25").splitlines()
    assert [line.split()[-1] for line in lines[1:]] == ["2.6", "3.9"]
    assert float(lines[2].split()[0]) < 0  # two of the irises are no longer far enough apart
