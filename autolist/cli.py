"""The `autolist` command. `show` only reads a file, and `explain` runs it."""

from __future__ import annotations

import argparse
import ast
import contextlib
import difflib
import functools
import importlib.machinery
import importlib.util
import operator
import os
import re
import signal
import sys
import types
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import gast
import jax
import jax.numpy as jnp

from autolist import conversion, source
from autolist.converters import pipeline, scopes
from autolist.converters.context import Surroundings
from autolist.errors import ConversionError, Location


class _CommandError(Exception):
    """Something wrong with what the command was given."""


class _Found(NamedTuple):
    """A `def`, its dotted name, the class around it, and the functions around it."""

    name: str
    node: ast.FunctionDef | ast.AsyncFunctionDef
    class_name: str | None
    enclosing: tuple[ast.AST, ...]


def main(argv: Sequence[str] | None = None) -> int:
    """Run the command, and return its exit status."""
    parser = argparse.ArgumentParser(prog="autolist", description="Look inside the transpiler.")
    commands = parser.add_subparsers(dest="command", required=True)
    show = commands.add_parser(
        "show",
        help="print the generated code",
        description="Print the code that autolist generates, without running the file.",
    )
    show.add_argument(
        "target",
        metavar="FILE[:FUNCTION]",
        help="a Python file, and a name such as `simulate` or `Model.step` (default: all)",
    )
    view = show.add_mutually_exclusive_group()
    view.add_argument("--diff", action="store_true", help="show what conversion changes")
    view.add_argument("--tree", action="store_true", help="show the generated syntax tree")
    explain = commands.add_parser(
        "explain",
        help="print what becomes of each loop",
        description="Import the file, and trace one of its functions as `jax.jit` would.",
    )
    explain.add_argument("target", metavar="FILE:FUNCTION")
    explain.add_argument(
        "values", metavar="ARG", nargs="*", help="an array type like `float32[8,3]`, or a literal"
    )
    explain.add_argument(
        "--ir",
        metavar="STAGE",
        nargs="?",
        const="",
        help="print the IR: after the last pass, after a named pass, or after `trace`",
    )
    arguments = parser.parse_args(argv)
    try:
        if arguments.command == "show":
            _write(_show(arguments.target, arguments.diff, arguments.tree))
        else:
            _write(_explain(arguments.target, arguments.values, arguments.ir))
    except (_CommandError, ConversionError) as error:
        _complain(str(error))
        return 1
    except KeyboardInterrupt:
        _complain("interrupted")
        return 128 + signal.SIGINT
    except Exception as error:
        # Python compiles some files that it cannot print again, such as one with a huge integer.
        _complain(f"cannot {arguments.command} {arguments.target}: {type(error).__name__}: {error}")
        return 1
    return 0


def _write(text: str) -> None:
    if sys.stdout is None:
        raise _CommandError("cannot write the output: it is closed")
    try:
        print(text, flush=True)
    except UnicodeEncodeError as error:
        # Escapes are no way out: in a name, they are not valid Python.
        raise _CommandError(
            f"the output's encoding, {sys.stdout.encoding}, has no {error.object[error.start]!a}. "
            "Set PYTHONIOENCODING=utf-8"
        ) from None
    except OSError as error:
        with contextlib.suppress(OSError):
            sys.stdout.close()  # Or Python would try the rest again as it exits, and say so.
        raise _CommandError(f"cannot write the output: {error.strerror}") from None


def _complain(message: str) -> None:
    """Print one line, even if a file's name holds a line break or a terminal's escape code."""
    line = "".join(c if c.isprintable() else ascii(c)[1:-1] for c in message)
    print(f"autolist: {line}", file=sys.stderr)


def _explain(target: str, values: Sequence[str], stage: str | None) -> str:
    from autolist import inspection  # `show` starts faster without the runtime.

    path, _, name = target.rpartition(":")
    if not (path and name):
        raise _CommandError("name a file and a function, as in model.py:simulate")
    (*_, found) = _select(list(_definitions(_parse(path))), name, path)
    args = [_argument(text) for text in values]
    sys.path.insert(0, os.path.dirname(os.path.abspath(path)))  # As `python FILE` would.
    loader = importlib.machinery.SourceFileLoader(Path(path).stem, path)
    module = types.ModuleType(loader.name)
    module.__file__ = path
    sys.modules.setdefault(loader.name, module)
    loader.exec_module(module)
    fn = operator.attrgetter(found.name)(module)
    explanation = inspection.explain(fn if hasattr(type(fn), "lower") else jax.jit(fn), *args)
    if stage is None:
        return str(explanation)
    if problem := explanation.runs[0].problem:
        raise _CommandError(problem)
    try:
        return explanation.ir(stage or None)
    except ValueError as error:
        raise _CommandError(str(error)) from None


def _argument(text: str) -> object:
    """An array of zeros for `float32[8,3]`, and otherwise the value of a Python literal."""
    try:
        if array := re.fullmatch(r"(\w+)\[([\d, ]*)\]", text):
            return jnp.zeros(tuple(map(int, re.findall(r"\d+", array[2]))), array[1])
        return ast.literal_eval(text)
    except (TypeError, ValueError, SyntaxError):
        raise _CommandError(
            f"`{text}` is neither an array type, such as `float32[8,3]`, nor a Python literal"
        ) from None


def _show(target: str, diff: bool, tree: bool) -> str:
    path, colon, name = target.rpartition(":")
    if not colon or os.path.exists(target) or "/" in name or "\\" in name:
        path, name = target, ""
    module = _parse(path)
    views = []
    with conversion.depth_checked(Location(path, 1)):
        functions = list(_definitions(module))
    for found in _select(functions, name, path):
        with conversion.depth_checked(Location(path, found.node.lineno)):
            function = gast.ast_to_gast(found.node)
            result = pipeline.convert_tree(function, _surroundings(module, found), path)
            if tree:
                import astunparse  # Only this view needs it.

                text = astunparse.dump(gast.gast_to_ast(result.function))
            else:
                text = conversion.to_source(result)
            if diff:
                text = _diff(ast.unparse(found.node), text, f"{path}:{found.name}")
            elif not name:
                text = f"# {found.name}, line {found.node.lineno}\n{text}"
        views.append(text)
    return "\n\n\n".join(views)


def _parse(path: str) -> ast.Module:
    try:
        with source.quietly():
            text = importlib.util.decode_source(Path(path).read_bytes())
            compile(text, path, "exec", dont_inherit=True)  # Some errors get past the parser.
            return ast.parse(text, path)
    except OSError as error:
        raise _CommandError(f"cannot read {path}: {error.strerror}") from None
    except SyntaxError as error:
        place = Location(path, error.lineno) if error.lineno else path
        raise _CommandError(f"{place}: this is not valid Python: {error.msg}") from None
    except (ValueError, LookupError, RecursionError, MemoryError) as error:
        raise _CommandError(f"{path}: Python cannot read this file: {error}") from None


def _definitions(
    parent: ast.AST, prefix: str = "", owner: str | None = None, around: tuple[ast.AST, ...] = ()
) -> Iterator[_Found]:
    for node in source.statements_in(parent):
        if isinstance(node, ast.ClassDef):
            yield from _definitions(node, f"{prefix}{node.name}.", node.name, around)
        elif isinstance(node, (ast.FunctionDef, ast.AsyncFunctionDef)):
            yield _Found(prefix + node.name, node, owner, around)
            yield from _definitions(node, f"{prefix}{node.name}.", owner, (*around, node))


def _select(functions: list[_Found], name: str, path: str) -> list[_Found]:
    if not functions:
        raise _CommandError(f"{path} defines no functions")
    if not name:
        return functions
    name = name.replace(".<locals>", "")
    chosen = [found for found in functions if found.name == name]
    chosen = chosen or [found for found in functions if found.name.endswith(f".{name}")]
    names = list(dict.fromkeys(found.name for found in chosen or functions))
    if not chosen:
        listed = ", ".join(difflib.get_close_matches(name, names) or names)
        raise _CommandError(f"{path} has no function `{name}`. It has: {listed}")
    if len(names) > 1:
        raise _CommandError(f"`{name}` is ambiguous in {path}. Choose from: {', '.join(names)}")
    return chosen


def _surroundings(module: ast.Module, found: _Found) -> Surroundings:
    """What the file suggests of the function's globals and closure."""
    defined: set[str] = set()
    modules: set[str] = set()
    for scope in (module, *found.enclosing):
        names = _names_in(scope)
        defined |= names
        modules = (modules - names) | _modules_in(scope)
    return Surroundings(found.class_name, frozenset(defined), frozenset(modules))


@functools.lru_cache(maxsize=16)
def _names_in(scope: ast.AST) -> set[str]:
    node = gast.ast_to_gast(scope)
    if isinstance(scope, ast.Module):
        return scopes.bound_names(node.body)
    return scopes.local_names(node, None)


@functools.lru_cache(maxsize=16)
def _modules_in(scope: ast.AST) -> set[str]:
    names = set()
    for node in source.statements_in(scope):
        if isinstance(node, ast.Import):
            names |= {alias.asname or alias.name.partition(".")[0] for alias in node.names}
        elif isinstance(node, ast.ImportFrom) and node.module and not node.level:
            found = [alias for alias in node.names if _is_module(f"{node.module}.{alias.name}")]
            names |= {alias.asname or alias.name for alias in found}
    return names


def _is_module(dotted_name: str) -> bool:
    """Whether there is such a module, found without importing its packages."""
    if dotted_name in sys.modules:
        return True
    locations = None
    for part in dotted_name.split("."):
        spec = importlib.machinery.PathFinder.find_spec(part, locations)
        if spec is None:
            return False
        locations = list(spec.submodule_search_locations or ())
    return True


def _diff(before: str, after: str, label: str) -> str:
    old, new = before.splitlines(), after.splitlines()
    lines = difflib.unified_diff(old, new, label, f"{label} (converted)", lineterm="")
    return "\n".join(lines) or f"# {label}: conversion changes nothing"
