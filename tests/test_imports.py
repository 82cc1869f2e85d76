"""Imports point one way."""

import ast
import collections
import graphlib
from pathlib import Path

import pytest

import autolist

ROOT = Path(autolist.__file__).parent


LAYERS = "core heap numeric values branching shapes lists explicit looping dispatch library".split()
#: These stand on `runtime/core`, and each on those before it.
COMPILER = "autolist.ir", "autolist.passes", "autolist.backends"


def above(layer):
    return tuple(f"autolist.runtime.{name}" for name in LAYERS[LAYERS.index(layer) + 1 :])


def statements(node):
    """All that can run, which leaves out what only a type checker reads."""
    for child in ast.iter_child_nodes(node):
        if not (isinstance(child, ast.If) and "TYPE_CHECKING" in ast.unparse(child.test)):
            yield child
            yield from statements(child)


def imports_of(path):
    for node in statements(ast.parse(path.read_text())):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield from (f"{node.module}.{alias.name}" for alias in node.names)


def imports_under(folder):
    names = {name for path in (ROOT / folder).rglob("*.py") for name in imports_of(path)}
    assert names
    return names


def test_no_modules_import_each_other_in_a_circle():
    paths = {
        ".".join(path.relative_to(ROOT.parent).with_suffix("").parts): path
        for path in ROOT.rglob("*.py")
    }
    graph = {
        module: {name if name in paths else name.rpartition(".")[0] for name in imports_of(path)}
        for module, path in paths.items()
    }
    order = list(graphlib.TopologicalSorter(graph).static_order())
    assert order.index("autolist.runtime.heap.journal") < order.index("autolist.api")


def test_no_two_classes_have_one_name():
    nodes = (node for path in ROOT.rglob("*.py") for node in ast.parse(path.read_text()).body)
    names = collections.Counter(node.name for node in nodes if isinstance(node, ast.ClassDef))
    assert names and [name for name, count in names.items() if count > 1] == []


@pytest.mark.parametrize(
    ("folder", "forbidden"),
    [
        (".", ("jax._src",)),
        ("converters", ("jax", "numpy", "autolist.runtime")),
        ("runtime", ("gast", "autolist.converters", "autolist.conversion", "autolist.api")),
        ("runtime/core", COMPILER),
        ("ir", (*COMPILER[1:], *above("core"))),
        ("passes", (*COMPILER[2:], *above("core"))),
        ("backends", above("core")),
        ("backends/codegen", tuple(f"autolist.backends.{x}" for x in ("cpu", "cuda", "native"))),
        ("backends/cpu", ("autolist.backends.cuda", "autolist.backends.native")),
        *[(f"runtime/{layer}", above(layer)) for layer in LAYERS[:-1]],
    ],
)
def test_layer_does_not_import(folder, forbidden):
    assert [name for name in imports_under(folder) if name.startswith(forbidden)] == []


def test_every_layer_has_its_place():
    assert {path.parent.name for path in ROOT.glob("runtime/*/__init__.py")} == set(LAYERS)
