"""Every example in the README and the docs runs, and every link between them holds."""

import re
import shlex
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest
from figures import planted

from isc_dask.cli import main

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def examples(page):
    return re.findall(r"^```python\n(.*?)^```", page.read_text(encoding="utf-8"), re.M | re.S)


@pytest.mark.parametrize("page", [*filter(examples, PAGES)], ids=lambda page: page.name)
def test_examples_run(page, tmp_path, monkeypatch):
    monkeypatch.setenv("MPLBACKEND", "agg")
    script = "\n".join(examples(page))
    run = subprocess.run(
        [sys.executable, "-c", script], cwd=tmp_path, capture_output=True, text=True
    )
    assert run.returncode == 0, run.stderr


def commands(page):
    """Those that need a cluster file are in test_deploy.py."""
    lines = re.findall(r"^isc-dask (.*)", page.read_text(encoding="utf-8"), re.M)
    return [shlex.split(line, comments=True) for line in lines if "--cluster" not in line]


@pytest.mark.parametrize("page", [*filter(commands, PAGES)], ids=lambda page: page.name)
def test_commands_run(page, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    frame = pd.DataFrame(planted(2000, 8, 2)[0]).add_prefix("x")
    Path("hospitals").mkdir()
    for name in ("table", "hospitals/north", "hospitals/south"):
        frame.to_csv(f"{name}.csv", index=False)
    frame.to_parquet("new.parquet")
    for arguments in commands(page):
        assert main(arguments) == 0, capsys.readouterr().err


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_to_files(page):
    targets = re.findall(r"\]\(([^)#:]+)(?:#[^)]*)?\)", page.read_text(encoding="utf-8"))
    assert [target for target in targets if not (page.parent / target).exists()] == []
