"""Imports point one way."""

import ast
from pathlib import Path

import pytest

import autolist

ROOT = Path(autolist.__file__).parent


def imports_under(folder):
    names = set()
    for path in (ROOT / folder).rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_text())):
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
        ("runtime/staging", ("autolist.runtime.dispatch",)),
        ("runtime/lists", ("autolist.runtime.dispatch",)),
        ("runtime/lowering", ("autolist.runtime.dispatch", "autolist.runtime.staging")),
    ],
)
def test_layer_does_not_import(folder, forbidden):
    assert [name for name in imports_under(folder) if name.startswith(forbidden)] == []
