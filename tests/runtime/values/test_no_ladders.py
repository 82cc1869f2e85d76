"""Only a kind's own files ask whether a value is of that kind. The others use the protocol."""

import ast
from pathlib import Path

import pytest

import autolist

RUNTIME = Path(autolist.__file__).parent / "runtime"
_LISTS = ("values/segment", "values/containers", "values/composites", "lists/")
#: For each kind, the files that implement it.
HOMES = {
    "Number": ("numeric/",),
    "Choice": ("values/choice", "values/forms", "branching/distribute", "lists/stacking"),
    "Text": ("values/text", "dispatch/text"),
    "PaddedArray": ("values/padded",),
    "Range": ("looping/sources",),
    "TensorList": ("lists/tensor_list",),
    "Growable": ("core/growable", "explicit/"),
    "Segment": _LISTS,
    "Hidden": _LISTS,
    "RUNS": _LISTS,
}
OPERATORS = """branching/conditions dispatch/access dispatch/arrays dispatch/assignment
dispatch/comparisons dispatch/comprehensions dispatch/escape dispatch/places dispatch/special
dispatch/augmented dispatch/text lists/tensor_list looping/carry looping/limits
looping/sources""".split()
#: Those that are left in other files. Lower it as they go, and never raise it.
MOST = 95


def kinds_in(node):
    """The kinds in `Number`, `sources.Range`, `Stack | Text` or `(Choice, int)`."""
    if isinstance(node, ast.Tuple | ast.List | ast.Set):
        return [kind for part in node.elts for kind in kinds_in(part)]
    if isinstance(node, ast.BinOp):
        return kinds_in(node.left) + kinds_in(node.right)
    name = getattr(node, "id", None) or getattr(node, "attr", None)
    return [name] if name in HOMES else []


def kinds_tested(source):
    for node in ast.walk(ast.parse(source)):
        asked = []
        if isinstance(node, ast.Compare):
            asked = [node.left, *node.comparators]
        elif isinstance(node, ast.MatchClass):
            asked = [node.cls]
        elif isinstance(node, ast.Call) and isinstance(node.func, ast.Attribute):
            asked = [node.func.value] if node.func.attr == "isdisjoint" else []
        elif isinstance(node, ast.Call) and ast.unparse(node.func) in ("isinstance", "issubclass"):
            asked = node.args[1:]
        yield from ((kind, node.lineno) for part in asked for kind in kinds_in(part))


def strays(path):
    name = path.relative_to(RUNTIME).as_posix()
    found = kinds_tested(path.read_text())
    return [f"{name}:{line}: {kind}" for kind, line in found if not name.startswith(HOMES[kind])]


@pytest.mark.parametrize(
    "source",
    ["type(x) is Text", "isinstance(x, int | a.Text)", "Text in types", "kind in (int, Text)"],
)
def test_each_way_of_asking_is_found(source):
    assert list(kinds_tested(source)) == [("Text", 1)]


def test_the_operators_ask_for_no_kind():
    assert [found for name in OPERATORS for found in strays(RUNTIME / f"{name}.py")] == []


def test_no_other_file_starts_to():
    found = [found for path in sorted(RUNTIME.rglob("*.py")) for found in strays(path)]
    assert len(found) <= MOST, "\n".join(found)
