"""The `isc-dask` command: in this process where that shows enough, and else in its own."""

import json
import os
import signal
import subprocess
import sys
from contextlib import contextmanager, suppress
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from distributed import LocalCluster

from isc_dask import ISC, deploy
from isc_dask.cli import fit, main
from isc_dask.cli.arguments import parse
from isc_dask.cli.results import source_name
from isc_dask.datasets import make_subspace_clusters
from isc_dask.io.files import read
from isc_dask.kernels.cache import MESSAGE

COMMAND = [sys.executable, "-m", "isc_dask"]
X, _, PLANTED = make_subspace_clusters(2000, 6, n_clusters=2, n_dimensions=3, random_state=0)
FRAME = pd.DataFrame(X.round(5), columns=list("abcdef"))
IDS = 5_500_000_000_000_000_001 + np.arange(len(X))


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    FRAME.assign(source_id=IDS, town="Oslo").to_csv("table.csv", index=False)
    FRAME[:1000].to_csv("north.csv", index=False)
    FRAME[1000:].to_csv("south.csv", index=False)


@pytest.fixture
def run(capsys):
    def run(line, status=0):
        try:
            got = main(line.split() if isinstance(line, str) else line)
        except SystemExit as stop:
            got = stop.code
        out, err = capsys.readouterr()
        assert got == status, err
        if not status:
            return out
        (message,) = (line for line in err.splitlines() if line != MESSAGE)
        return message

    return run


def labels(path):
    return pd.read_csv(path).label.to_numpy()


def test_demo_finds_what_it_planted(run):
    out = run("demo --rows 6000 --clusters 3 --sites 3")
    assert "3 sites" in out and "Found 3 of 3" in out


def test_fit_show_and_predict(run):
    out = run("fit table.csv -o model.zarr --labels fit.csv")
    assert "Using 6 columns: a, b, c, d, e, f" in out
    assert "Skipped source_id: id" in out and "Skipped town: text" in out
    written = pd.read_csv("fit.csv")
    assert written.source_id.tolist() == IDS.tolist()
    assert written.label.tolist() == ISC().fit(FRAME).labels_.tolist()
    assert out.startswith(run("show model.zarr"))

    clusters = json.loads(run("show model.zarr --json"))["clusters"]
    planted = {tuple(FRAME.columns[list(one.dimensions)]) for one in PLANTED}
    assert {tuple(cluster["columns"]) for cluster in clusters} == planted

    FRAME.iloc[:, ::-1].assign(extra=1.5).to_parquet("new.parquet")
    run("predict model.zarr new.parquet -o new.csv")
    assert labels("new.csv").tolist() == written.label.tolist()
    counts = run("predict model.zarr new.parquet").split()
    assert counts[counts.index("noise") - 1] == str((written.label < 0).sum())
    run("predict model.zarr new.parquet --noise nearest --labels new.csv --overwrite")
    assert labels("new.csv").min() == 0
    FRAME.drop(columns="c").to_csv("short.csv", index=False)
    assert "Missing columns: 'c'" in run("predict model.zarr short.csv", 1)


def test_a_large_file_goes_the_same_way(run, monkeypatch):
    run("fit table.csv --labels small.csv")
    monkeypatch.setattr(read, "IN_MEMORY_BYTES", 1000)
    run("fit table.csv -o model.zarr --labels large.csv --spill-dir .")
    run("predict model.zarr table.csv --labels again.csv")
    for found in labels("large.csv"), labels("again.csv"), ISC.load("model.zarr").labels_.compute():
        assert found.tolist() == labels("small.csv").tolist()


def test_aligned_sites(run):
    (FRAME[1000:] + 10).to_csv("south.csv", index=False)
    assert "south" in run("fit *th.csv --align-sites -o model.zarr --labels fit.csv")
    assert pd.read_csv("fit.csv").site.tolist() == ["north"] * 1000 + ["south"] * 1000
    assert "--site, one of 'north', 'south'" in run("predict model.zarr south.csv", 1)
    run("predict model.zarr south.csv --site south --labels south-labels.csv")
    assert labels("south-labels.csv").tolist() == labels("fit.csv")[1000:].tolist()


def test_reader_options(run):
    text = (
        FRAME.assign(key=IDS).rename(columns={"a": "é,a"}).to_csv(sep="|", decimal=",", index=False)
    )
    Path("odd.txt").write_text(f"1|2\n{text}", encoding="cp1252")
    options = "--separator | --decimal , --skip-rows 1 --header 1 --encoding cp1252 --id key"
    out = run(f'fit odd.txt {options} --columns "é,a",b --columns d --exclude c --labels l.csv')
    assert "Using 3 columns: é,a, b, d" in out and "Skipped c: excluded" in out
    assert pd.read_csv("l.csv").key.tolist() == IDS.tolist()


def test_several_id_columns(run):
    run("fit table.csv --id town,source_id --labels labels.csv")
    assert list(pd.read_csv("labels.csv")) == ["town", "source_id", "label"]


def test_the_number_of_clusters_is_passed_only_when_given():
    table = read.read_table("north.csv")
    assert fit._parameters(parse(["fit", "north.csv", "--clusters", "3"]), table)["n_clusters"] == 3
    assert "n_clusters" not in fit._parameters(parse(["fit", "north.csv"]), table)


def test_predict_remembers_what_meant_missing(run):
    FRAME.mask(np.random.default_rng(0).random(X.shape) < 0.1, -200).to_csv("gaps.csv", index=False)
    assert "give --missing -200" in run("fit gaps.csv")
    run("fit gaps.csv --missing -200 -o model.zarr --labels fit.csv")
    run("predict model.zarr gaps.csv --labels predicted.csv")
    assert labels("predicted.csv").tolist() == labels("fit.csv").tolist()


def test_parameters_reach_the_estimator(run):
    run(
        "fit table.csv -o model.zarr --eps a=0.02,b=0.03 --eps auto --min-samples 40 "
        "--min-cluster-size 30 --max-dimensions 2 --target-quality 0.5 --strategy exact "
        "--include-at 1:a --exclude-from 2:e --exclude-from 2:f"
    )
    assert ISC.load("model.zarr").get_params() == ISC().get_params() | {
        "eps": [{"a": 0.02, "b": 0.03}, "auto"],
        "min_samples": 40,
        "min_cluster_size": 30,
        "max_dimensions": 2,
        "target_quality": 0.5,
        "strategy": "exact",
        "include": {1: ["a"]},
        "exclude": {2: ["e", "f"]},
        "align_sites": False,
    }


@pytest.mark.parametrize(
    ("line", "status", "cause"),
    [
        ("fit absent.csv", 1, "No such file"),
        ("fit table.csv --exclude z", 1, "Cannot exclude 'z'"),
        ("fit table.csv --eps -1", 1, "eps must be"),
        ("fit table.csv --align-sites", 1, "several files"),
        ("fit table.csv --eps wide", 2, "--eps"),
        ("fit table.csv --include-at a", 2, "LEVEL:COLUMN"),
        ("fit table.csv --cluster absent.toml", 1, "absent.toml"),
        ("fit table.csv --scores", 2, "needs --labels"),
        ("fit", 2, "INPUT"),
        ("show table.csv", 1, "not a model"),
        ("predict absent.zarr table.csv", 1, "No such model"),
    ],
)
def test_an_error_is_one_line(run, line, status, cause):
    assert cause in run(line, status)


def test_a_bad_scheduler_address_is_one_line():
    # In its own process: a client that failed stays Dask's default until it is collected.
    line = [*COMMAND, "fit", "table.csv", "--scheduler", "nonsense://127.0.0.1:1"]
    done = subprocess.run(line, capture_output=True, text=True)
    (message,) = done.stderr.splitlines()
    assert done.returncode == 1 and "nonsense" in message


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ("--labels north.csv", "--overwrite"),
        ("--report north.csv", "--overwrite"),
        ("--labels labels.xls", "must end in"),
        ("--labels absent/labels.csv", "no folder"),
        ("-o north.csv --overwrite", "never replaced"),
        ("--labels ./table.csv --overwrite", "also uses"),
        ("-o . --overwrite", "also uses"),
        ("--labels same.csv --report same.csv", "also uses"),
        ("-o model.zarr --labels model.zarr/labels.csv", "also uses"),
        ("--profile p.txt", "profile file must end in"),
        ("--gates north.csv", "--overwrite"),
        ("--labels=", "empty"),
    ],
)
def test_results_are_checked_before_reading(run, monkeypatch, options, cause):
    monkeypatch.setattr(read, "read_file", lambda *arguments: pytest.fail("read too soon"))
    assert cause in run(f"fit tab*.csv {options}", 1)


def test_control_characters_do_not_reach_the_terminal(run):
    named = FRAME.rename(columns=lambda name: f"{name}\x1b[2J\n\x9b\u202e\x7f.")
    named.assign(**{"t\x07": "text"}).to_parquet("x\x1b.parquet")
    named.to_parquet("y.parquet")
    texts = [
        run(["fit", "x\x1b.parquet", "y.parquet", "-o", "m\x1b"]),
        run(["show", "m\x1b"]),
        run(["show", "m\x1b", "--json"]),
        run(["predict", "m\x1b", "y.parquet"]),
        run(["fit", "absent\x1b"], 1),
        run(["fit", "y.parquet", "--\x1b"], 2),
    ]
    assert all(text.replace("\n", "").isprintable() for text in texts)
    assert r"\x1b[2J\n\x9b\u202e\x7f. " in texts[0]
    assert json.loads(texts[2])["columns"] == list(named)


def test_report(run):
    run("fit table.csv -o model.zarr --report fit.html")
    assert json.loads(run("show model.zarr --json --report show.html"))["n_rows"] == 2000
    assert all("<html" in Path(name).read_text("utf-8") for name in ("fit.html", "show.html"))


def test_profile_gates_and_scores(run, monkeypatch):
    FRAME.rename(columns={"a": "=a"})[:1000].to_csv("north.csv", index=False)
    FRAME.rename(columns={"a": "=a"})[1000:].to_csv("south.csv", index=False)
    run("fit north.csv south.csv -o model --profile p.csv --gates g.xml --labels l.csv --scores")
    model, rows = ISC.load("model"), pd.read_csv("l.csv")
    own = model.transform(FRAME.to_numpy())[np.arange(2000), rows.label]
    np.testing.assert_allclose(rows.probability, own, atol=1e-4)
    np.testing.assert_allclose(rows.score, model.score_samples(FRAME.to_numpy()), atol=1e-4)
    blamed = model.surprise(FRAME.to_numpy()).argmax(axis=1)
    assert rows.most_unusual.tolist() == np.array(["'=a", *"bcdef"])[blamed].tolist()
    assert Path("g.xml").read_text("utf-8") == model.gating_ml()

    profile = pd.read_csv("p.csv").fillna({"site": ""}).set_index(["site", "label", "column"])
    assert profile.loc[("", 1, "'=a"), "median"] == model.profile()["median"].loc[1, "=a"]
    south = profile.loc[("south", 0, "b")]
    assert south.rows == (rows.label[1000:] == 0).sum()
    assert south.all_q3 == pytest.approx(FRAME.b[1000:].quantile(0.75), abs=0.01)
    run("show model --profile p.parquet --report r.html")
    assert len(pd.read_parquet("p.parquet")) == len(profile)
    assert "north.csv, south.csv" in Path("r.html").read_text("utf-8")

    monkeypatch.setattr(read, "IN_MEMORY_BYTES", 1000)
    run("predict model north.csv south.csv -o again.csv --scores")
    assert pd.read_csv("again.csv").equals(rows)


def test_a_source_is_named_without_its_secrets():
    assert source_name("https://me:word@host/data/t.csv?sig=a/b") == "t.csv"
    assert source_name("ftp://me:word@host") == "host"
    assert source_name("/home/me/table.zarr/") == "table.zarr"


def test_a_scheduler_or_a_cluster_file_does_the_work(run):
    options = {"host": "127.0.0.1", "protocol": "tcp://", "dashboard_address": "127.0.0.1:0"}
    run("fit north.csv south.csv --labels here.csv")
    with LocalCluster(processes=False, n_workers=1, **options) as cluster:
        Path("cluster.toml").write_text(f"kind='running'\naddress='{cluster.scheduler_address}'")
        for option in f"--scheduler {cluster.scheduler_address}", "--cluster cluster.toml":
            run(f"fit north.csv south.csv {option} -o model.zarr --labels there.csv --overwrite")
            assert ISC.load("model.zarr").traffic_["north"].bytes_sent > 0
            assert labels("there.csv").tolist() == labels("here.csv").tolist()


def test_a_rank_that_is_not_the_client_touches_no_file(run, monkeypatch):
    monkeypatch.setattr(deploy, "open_cluster", contextmanager(lambda path: (yield None)))
    for line in "demo", "fit absent.csv", "predict absent.zarr absent.csv":
        assert run(f"{line} --cluster mpi.toml") == ""


def imported_by(line):
    """What the command prints, and the modules that it imports."""
    line = [sys.executable, "-X", "importtime", *COMMAND[1:], *line.split()]
    done = subprocess.run(line, capture_output=True, text=True, check=True)
    return done.stdout, {row.rpartition("|")[2].strip() for row in done.stderr.splitlines()}


def test_help_imports_no_library():
    said, modules = imported_by("fit --help")
    assert "--skip-rows" in said and "argparse" in modules
    assert not modules & {"numpy", "tqdm", "fsspec"}


def test_a_small_fit_imports_no_library_that_it_does_not_use(run):
    run("fit table.csv")  # compiling imports more
    said, modules = imported_by("fit table.csv --labels labels.csv")
    assert "2 clusters" in said and "numba" in modules
    heavy = {"sklearn", "zarr", "dask.array", "dask.dataframe", "distributed", "matplotlib"}
    assert modules & {*heavy, "scipy.stats", "scipy.optimize", "scipy.spatial"} == set()


@pytest.mark.skipif(os.name != "posix", reason="needs a pseudo-terminal")
def test_a_terminal_gets_a_bar_and_a_closed_pipe_loses_nothing():
    import termios

    screen, terminal = os.openpty()
    termios.tcsetwinsize(terminal, (24, 80))
    line = [*COMMAND, "fit", "table.csv", "--labels", "labels.csv"]
    shown = b""
    with subprocess.Popen(line, stdout=subprocess.PIPE, stderr=terminal) as process:
        process.stdout.close()
        os.close(terminal)
        with open(screen, "rb", buffering=0) as stream, suppress(OSError):
            while more := stream.read(1000):
                shown += more
    assert process.returncode == 0 and len(labels("labels.csv")) == 2000
    assert b"labelling rows" in shown and b"pipe" not in shown.lower()


@pytest.mark.skipif(os.name != "posix", reason="needs signals")
@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM])
def test_a_stopped_fit_leaves_nothing_behind(stop):
    script = f"""
import os, signal, sys, time
from isc_dask.cli import main
from isc_dask.io import outputs
from isc_dask.io.files import read
def stop(*arguments):
    # As during a compilation, where an exception would be swallowed.
    hook = "try: os.kill(os.getpid(), {int(stop)})\\nexcept BaseException: pass"
    exec(hook, {{"__name__": "llvmlite.binding.ffi", "os": os}})
    time.sleep(30)
signal.signal(signal.SIGINT, signal.default_int_handler)
read.IN_MEMORY_BYTES, outputs.flush = 1000, stop
sys.exit(main())
"""
    before = sorted(os.listdir())
    line = [sys.executable, "-c", script, "fit", "table.csv", "--spill-dir=.", "--labels=l.csv"]
    done = subprocess.run(line, capture_output=True, text=True)
    assert done.returncode == 128 + stop and "Traceback" not in done.stderr
    assert sorted(os.listdir()) == before
