"""Imports point one way, in the order that the manual gives."""

import ast
import re
from graphlib import TopologicalSorter
from pathlib import Path

ROOT = Path(__file__).parent.parent


def imports():
    """The modules of the package that each of its modules imports, on use too."""
    paths = {
        ".".join(path.relative_to(ROOT).with_suffix("").parts).removesuffix(".__init__"): path
        for path in (ROOT / "isc_dask").rglob("*.py")
    }
    graph = {}
    for module, path in paths.items():
        nodes = ast.walk(ast.parse(path.read_text(encoding="utf-8")))
        graph[module] = {
            f"{node.module}.{alias.name}" if f"{node.module}.{alias.name}" in paths else node.module
            for node in nodes
            if isinstance(node, ast.ImportFrom) and node.module in paths
            for alias in node.names
        }
    return graph


def test_no_module_imports_itself_through_others():
    graph = imports()
    assert len(list(TopologicalSorter(graph).static_order())) == len(graph) > 50


def test_folders_import_only_those_below_them_in_the_manual():
    table = (ROOT / "docs" / "method.md").read_text(encoding="utf-8").split("## The code")[1]
    order = re.findall(r"`(\w+)", " ".join(re.findall(r"^\|(.*?)\|", table, re.M)))
    upward = [
        (module, other)
        for module, others in imports().items()
        for other in others
        if module not in ("isc_dask", "isc_dask.__main__")
        and order.index(module.split(".")[1]) > order.index(other.split(".")[1])
    ]
    assert upward == []
