"""The package's modules import one another in one direction, even inside functions."""

import ast
from graphlib import CycleError, TopologicalSorter
from importlib.util import resolve_name
from pathlib import Path

import pytest

import plait


def import_graph(root):
    """For each module of the package at `root`, those of its modules that it imports."""
    paths = {
        ".".join(path.relative_to(root.parent).with_suffix("").parts): path
        for path in [*root.rglob("*.py"), *root.rglob("*.pyi")]
    }
    graph = {name.removesuffix(".__init__"): set() for name in paths}
    for name, path in paths.items():
        imported = graph[name.removesuffix(".__init__")]
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.Import):
                imported |= {alias.name for alias in node.names}
            elif isinstance(node, ast.ImportFrom):
                base = resolve_name("." * node.level + (node.module or ""), name.rpartition(".")[0])
                members = (f"{base}.{alias.name}" for alias in node.names)
                imported |= {member if member in graph else base for member in members}
    return {name: imported & graph.keys() for name, imported in graph.items()}


def test_the_package_has_no_import_circle():
    order = list(TopologicalSorter(import_graph(Path(plait.__file__).parent)).static_order())
    assert order.index("plait.sparse._storage") < order.index("plait.sparse._tensor")


@pytest.mark.parametrize("line", ["import demo.a", "from demo import a", "from .a import thing"])
def test_a_circle_through_a_deferred_import_is_found(tmp_path, line):
    (root := tmp_path / "demo").mkdir()
    (root / "a.py").write_text("from demo.b import later\n")
    (root / "b.py").write_text(f"def later():\n    {line}\n")
    with pytest.raises(CycleError):
        TopologicalSorter(import_graph(root)).prepare()
