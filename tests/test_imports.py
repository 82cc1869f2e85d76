"""Imports point one way."""

import ast
from pathlib import Path

import pytest

import autolist

ROOT = Path(autolist.__file__).parent


LAYERS = "core lowering numeric values branching lists explicit looping dispatch".split()


def above(layer):
    return tuple(f"autolist.runtime.{name}" for name in LAYERS[LAYERS.index(layer) + 1 :])


def statements(node):
    """All that can run, which leaves out what only a type checker reads."""
    for child in ast.iter_child_nodes(node):
        if not (isinstance(child, ast.If) and "TYPE_CHECKING" in ast.unparse(child.test)):
            yield child
            yield from statements(child)


def imports_under(folder):
    names = set()
    for path in (ROOT / folder).rglob("*.py"):
        for node in statements(ast.parse(path.read_text())):
            if isinstance(node, ast.Import):
                names.update(alias.name for alias in node.names)
            elif isinstance(node, ast.ImportFrom):
                names.update(f"{node.module}.{alias.name}" for alias in node.names)
    assert names
    return names


@pytest.mark.parametrize(
    ("folder", "forbidden"),
    [
        (".", ("jax._src",)),
        ("converters", ("jax", "numpy", "autolist.runtime")),
        ("runtime", ("gast", "autolist.converters", "autolist.conversion", "autolist.api")),
        *[(f"runtime/{layer}", above(layer)) for layer in LAYERS[:-1]],
    ],
)
def test_layer_does_not_import(folder, forbidden):
    assert [name for name in imports_under(folder) if name.startswith(forbidden)] == []


def test_every_layer_has_its_place():
    assert {path.parent.name for path in ROOT.glob("runtime/*/__init__.py")} == set(LAYERS)
