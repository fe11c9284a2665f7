"""What keeps each test independent of the others, and of how pytest was started."""

import os
import signal
import sys
from contextlib import suppress
from unittest import mock

import dask
import pytest

SCHEDULING = ("scheduler", "scheduler-address", "num_workers", "pool")


def pytest_configure():
    """A background job may start with Ctrl-C ignored or blocked, and its children inherit that."""
    signal.signal(signal.SIGINT, signal.default_int_handler)
    if hasattr(signal, "pthread_sigmask"):
        signal.pthread_sigmask(signal.SIG_UNBLOCK, {signal.SIGINT, signal.SIGTERM})


def default_client():
    if "distributed" in sys.modules:
        with suppress(ValueError):
            return sys.modules["distributed"].default_client()
    return None


def scheduling():
    return {key: dask.config.get(key, None) for key in SCHEDULING}


@pytest.fixture(scope="session")
def first_scheduling():
    return scheduling()


@pytest.fixture(autouse=True)
def nothing_is_left_behind(first_scheduling):
    """A module may share a cluster, but each test makes its own client."""
    with mock.patch.dict(os.environ):  # a nanny sets its workers' variables in this process
        yield
    client, left = default_client(), scheduling()
    if client is not None:
        client.close()
    dask.config.set({key: value for key, value in first_scheduling.items() if left[key] != value})
    assert client is None, "a default client was left open"
    assert left == first_scheduling, "Dask's settings were left changed"
