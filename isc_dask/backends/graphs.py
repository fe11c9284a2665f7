"""Task graphs in which every task has a place, and a block is loaded by the task that reads it."""

import uuid
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from functools import lru_cache
from typing import TYPE_CHECKING, Any

import dask
import numpy as np
from dask.highlevelgraph import HighLevelGraph, MaterializedLayer
from dask.task_spec import Task, TaskRef
from dask.typing import Key

from isc_dask.backends.backend import read_blocks, reader
from isc_dask.backends.wire import pack, unpack

if TYPE_CHECKING:
    import dask.array as da
    from distributed import Client, Future


class Blocks:
    """A Dask array as one task per block, with all the steps that only that block needs.

    Dask holds back no task that has a place, so loading in tasks of its own would outrun reading.
    """

    def __init__(self, array: "da.Array") -> None:
        self.array = array  # keeps persisted blocks alive
        keys: list[Key] = [(array.name, block, 0) for block in range(array.npartitions)]
        with dask.config.set({"optimization.fuse.active": True}):
            graph = array.__dask_optimize__(array.__dask_graph__(), keys)
        # A persisted block stands in the graph as a reference to itself.
        self.graph = {
            key: task
            for key, task in graph.items()
            if not isinstance(task, TaskRef) and key not in task.dependencies
        }
        self.uses = Counter(keys)
        self.uses.update(key for task in self.graph.values() for key in task.dependencies)
        self.loads = [self._load(key) for key in keys]

    def _load(self, block: Key) -> Any:
        steps = self.upstream([block], lambda key: self.uses[key] == 1)
        if not steps:
            return Task(block, np.asarray, TaskRef(block))
        return Task.fuse(*steps.values())

    def upstream(self, keys: Iterable[Key], wanted: Callable[[Key], bool]) -> dict[Key, Any]:
        """The tasks behind these keys, as far as they are wanted."""
        found, stack = {}, list(keys)
        while stack:
            key = stack.pop()
            if key not in found and key in self.graph and wanted(key):
                found[key] = self.graph[key]
                stack += self.graph[key].dependencies
        return found

    def inputs(self, block: int) -> list[Key]:
        """What a block is made from, apart from what all blocks share, such as a store's handle."""
        common = max(len(self.loads), 2)
        return [key for key in self.loads[block].dependencies if self.uses[key] < common]


@lru_cache(maxsize=2)
def _reader(packed: bytes) -> Callable[..., Any]:
    """A worker builds its look-up tables once per pass, not once per block."""
    return unpack(packed)()


def _read(packed: bytes, *blocks: Any) -> Any:
    return read_blocks(_reader(packed), *blocks)


class Plan:
    """Tasks that go to the scheduler together, under their phase's name.

    A task's place is a site's resource if the plan is `pinned`. Otherwise it is a worker's
    address, and only a preference, so that the task outlives the worker.
    """

    def __init__(self, client: "Client", phase: str, pinned: bool) -> None:
        self.client, self.pinned, self.name = client, pinned, f"{phase}-{uuid.uuid4().hex}"
        self.tasks: dict[Key, Any] = {}
        self.places: dict[Key, str | None] = {}
        self.readers: dict[str | None, TaskRef] = {}

    def add(self, place: str | None, function: Callable[..., Any], *arguments: Any) -> TaskRef:
        key = (self.name, len(self.tasks))
        self.tasks[key], self.places[key] = Task(key, function, *arguments), place
        return TaskRef(key)

    def read(self, place: str | None, reader: bytes, source: Blocks, blocks: list[int]) -> TaskRef:
        """Read these blocks as one. A plan has one `reader`, which travels once to each place."""
        if place not in self.readers:
            self.readers[place] = self.add(place, bytes, reader)
        loads = [source.loads[block] for block in blocks]
        needed = (key for load in loads for key in load.dependencies)
        shared = source.upstream(needed, lambda key: key not in self.tasks)
        self.tasks |= shared
        self.places |= dict.fromkeys(shared, place if self.pinned else None)
        return self.add(place, _read, self.readers[place], *loads)

    def submit(self, results: Sequence[TaskRef]) -> list["Future"]:
        places = {key: place for key, place in self.places.items() if place is not None}
        annotations: dict[str, Any]
        if self.pinned:
            annotations = {"resources": {key: {place: 1} for key, place in places.items()}.get}
        else:
            annotations = {"workers": places.get, "allow_other_workers": True}
        # `get` does not optimise the graph, which would drop the annotations.
        layer = MaterializedLayer(self.tasks, annotations=annotations)
        graph = HighLevelGraph({self.name: layer}, {self.name: set()})
        return self.client.get(graph, [result.key for result in results], sync=False)


def map_at_site(
    client: "Client", resource: str, phase: str, function: Callable[..., Any], array: "da.Array"
) -> list["Future"]:
    """Start `function` on every block, on the workers that have the site's resource."""
    plan, source = Plan(client, phase, True), Blocks(array)
    packed = pack(reader(function))
    return plan.submit([plan.read(resource, packed, source, [i]) for i in range(array.npartitions)])
