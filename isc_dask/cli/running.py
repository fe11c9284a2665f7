"""Where a command runs, and how far it has come."""

import sys
from argparse import Namespace
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager

from tqdm import tqdm

from isc_dask.cli.terminal import warn
from isc_dask.kernels.cache import announcing_compilation


@contextmanager
def scheduler(arguments: Namespace) -> Iterator[bool]:
    """Use the cluster that the options name, and yield whether this process is the one to go on.

    Enter it before touching any file: under MPI, only the client's rank need see them.
    """
    if arguments.cluster:
        from isc_dask.deploy import open_cluster

        with open_cluster(arguments.cluster) as client:
            yield client is not None
    elif arguments.scheduler:
        from isc_dask.deploy import join_scheduler

        with join_scheduler(arguments.scheduler) as client:
            if not client.nthreads():
                warn(f"Waiting for a worker to join {arguments.scheduler}.")
                client.wait_for_workers(1)
            yield True
    else:
        yield True


@contextmanager
def progress(stages: Sequence[str]) -> Iterator[Callable[[str], None]]:
    """Yield a function to call as each stage begins. Only a terminal gets the bar."""
    layout = "{desc:<17}|{bar:20}| {n}/{total} [{elapsed}]"
    with ExitStack() as stack:
        bar = stack.enter_context(
            tqdm(desc=stages[0], total=len(stages), bar_format=layout, leave=False, disable=None)
        )
        stack.enter_context(announcing_compilation(lambda text: bar.write(text, sys.stderr)))

        def begin(stage: str) -> None:
            bar.n = stages.index(stage)
            bar.set_description_str(stage)

        yield begin
