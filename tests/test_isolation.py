"""What conftest.py promises, tried in a pytest of its own."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

IN_THE_BACKGROUND = """
import signal, sys, pytest
signal.signal(signal.SIGINT, signal.SIG_IGN)
signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGINT})
sys.exit(pytest.main(["-q", "-rA"]))
"""
TESTS = """
import os, subprocess, sys
import dask, distributed, pytest

def test_ctrl_c():
    child = "import os, signal; os.kill(os.getpid(), signal.SIGINT)"
    assert b"KeyboardInterrupt" in subprocess.run(
        [sys.executable, "-c", child], capture_output=True
    ).stderr

def test_setting():
    dask.config.set(num_workers=7)
    os.environ["LEFT"] = "behind"

def test_client():
    global client
    client = distributed.Client(
        n_workers=0, host="127.0.0.1", protocol="tcp://", dashboard_address="127.0.0.1:0"
    )

def test_next():
    assert dask.config.get("num_workers", None) != 7 and "LEFT" not in os.environ
    with pytest.raises(ValueError, match="No clients"):
        distributed.default_client()
"""


@pytest.mark.skipif(os.name != "posix", reason="needs signals")
def test_ctrl_c_reaches_children_and_leaks_fail_only_their_own_test(tmp_path):
    shutil.copy(Path(__file__).with_name("conftest.py"), tmp_path)
    (tmp_path / "test_it.py").write_text(TESTS)
    line = [sys.executable, "-c", IN_THE_BACKGROUND]
    said = subprocess.run(line, cwd=tmp_path, capture_output=True, text=True).stdout
    assert "4 passed" in said and "2 errors" in said, said
    assert "ERROR test_it.py::test_setting" in said and "ERROR test_it.py::test_client" in said
