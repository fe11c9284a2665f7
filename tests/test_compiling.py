"""One first run compiles all that ordinary tables need, wherever it happens."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import ordinary_inputs
import pytest
from numba import njit

from isc_dask.kernels import ahead
from isc_dask.kernels.cache import MESSAGE, announcing_compilation

CURE = "run: python tests/ordinary_inputs.py"
FIRST_FIT = """
from isc_dask import ISC
print("started")
ISC().fit([[0.0], [1.0], [2.0]])
"""
# The package's own list takes long, so these have a list of two small kernels.
TWO_KERNELS = """
import sys
import numpy as np
from isc_dask.kernels import ahead, bell, scan
from isc_dask.kernels.cache import announcing_compilation
{before}
with announcing_compilation(print):
    print(scan.excess_z(0.0, 1.0, 0.0, 1.0), bell.running_total(np.ones(2, "f4"))[-1])
kernels = scan.excess_z, bell.running_total
print("compiled here:", sum(len(kernel.stats.cache_misses) for kernel in kernels))
"""


def python(*arguments, **options):
    line = [sys.executable, *map(str, arguments)]
    done = subprocess.run(line, capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stderr
    return done


def test_after_one_fit_no_ordinary_table_compiles(tmp_path, monkeypatch):
    monkeypatch.setenv("NUMBA_CACHE_DIR", str(tmp_path / "cache"))
    (tmp_path / "unguarded.py").write_text(FIRST_FIT)
    first = python(tmp_path / "unguarded.py")
    assert first.stdout == "started\n" and first.stderr == f"{MESSAGE}\n"
    later = python(ordinary_inputs.__file__, "--print")
    assert set(later.stdout.splitlines()) - set(ahead.listed()) == set(), CURE
    assert MESSAGE not in later.stderr


def test_the_ordinary_tables_reach_every_kernel():
    functions = [kernel.py_func for kernel in ordinary_inputs.all_kernels()]
    names = {function.__name__ for function in functions}
    callees = {name for function in functions for name in function.__code__.co_names}
    listed = {line.split()[1] for line in ahead.listed()}
    assert listed - names == set(), CURE
    assert names - callees - listed == set(), f"add a table that reaches these, and {CURE}"


@pytest.fixture
def two_kernels(tmp_path, monkeypatch):
    """Make a copy of the kernels with a short list, and give the script that calls them."""
    copy = tmp_path / "isc_dask" / "kernels"
    shutil.copytree(ahead.SIGNATURES.parent, copy, ignore=shutil.ignore_patterns("__pycache__"))
    (copy.parent / "__init__.py").touch()
    (copy / "signatures.txt").write_text(
        "gone away (int64,)\n"
        "bell running_total (int64, int64)\n"
        "bell running_total (Array(float32, 1, 'C'),)\n"
        "scan excess_z (float64, float64, float64, float64)\n"
    )
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("NUMBA_CACHE_DIR", str(tmp_path / "cache"))
    return lambda before="": TWO_KERNELS.format(before=before)


def test_helpers_pass_over_stale_lines_and_a_later_run_loads_no_compiler(two_kernels):
    assert python("-c", two_kernels()).stdout == f"{MESSAGE}\n0.0 2.0\ncompiled here: 0\n"
    later = python("-c", two_kernels() + "assert 'numba.np.linalg' not in sys.modules")
    assert later.stdout == "0.0 2.0\ncompiled here: 0\n"


@pytest.mark.parametrize("program", ["absent/python", "frozen-app", None])
def test_without_helpers_kernels_compile_on_use(two_kernels, program):
    said = python("-c", two_kernels(f"sys.executable = {program!r}")).stdout
    assert said == f"{MESSAGE}\n0.0 2.0\ncompiled here: 2\n"


def test_without_a_cache_no_helper_starts(two_kernels, monkeypatch):
    for blocked in "file", "isc_dask/kernels/__pycache__":  # even root makes no folder in a file
        Path(blocked).touch()
    for name in "NUMBA_CACHE_DIR", "XDG_CACHE_HOME", "HOME":
        monkeypatch.setenv(name, str(Path("file", "folder").absolute()))
    said = python("-c", two_kernels("del ahead.compile_listed")).stdout
    assert said == f"{MESSAGE}\n0.0 2.0\ncompiled here: 2\n"


@pytest.mark.skipif(os.name != "posix", reason="needs file locks")
def test_of_workers_that_share_a_cache_one_starts_helpers(two_kernels):
    telling = (
        "real = ahead.compile_listed; ahead.compile_listed = lambda: (print('helped'), real())"
    )
    line = [sys.executable, "-c", two_kernels(telling)]
    workers = [subprocess.Popen(line, stdout=subprocess.PIPE, text=True) for _ in range(3)]
    said = "".join(worker.communicate()[0] for worker in workers)
    assert said.count("helped") == 1 and said.count("compiled here: 0") == 3


def test_an_interrupted_wait_ends_the_helpers(monkeypatch):
    helpers = []

    class Interrupted(subprocess.Popen):
        def wait(self, timeout=None):
            helpers.append(self)
            if len(helpers) == 1:
                raise KeyboardInterrupt
            return super().wait(timeout)

    monkeypatch.setattr(subprocess, "Popen", Interrupted)
    monkeypatch.setattr(ahead, "_HELPER", "import time; time.sleep(60)")
    with pytest.raises(KeyboardInterrupt):
        ahead.compile_listed()
    assert all(helper.wait() != 0 for helper in set(helpers))


def test_only_our_first_compilation_is_announced():
    def ours(value):
        return value

    ours.__module__, said = "isc_dask.kernels.scan", []
    kernel = njit(ours)
    with announcing_compilation(said.append):
        njit(lambda: 0)()
        assert not said
        kernel(1), kernel(1.0)
    with announcing_compilation(said.append):
        kernel(2)
    assert said == [MESSAGE]
