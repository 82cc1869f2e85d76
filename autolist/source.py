"""Finds the tree of a function's source, and proves that it is the code that Python is running."""

from __future__ import annotations
import __future__

import ast
import contextlib
import copy
import functools
import importlib.util
import inspect
import linecache
import os
import sys
import warnings
import zipimport
import zlib
from collections.abc import Iterator, Mapping
from types import CodeType, FunctionType
from typing import Any, NamedTuple

import gast

from autolist import causes
from autolist.errors import ConversionError, Location

Function = ast.FunctionDef | ast.AsyncFunctionDef | ast.Lambda

#: The only `__future__` import that changes what Python 3 compiles.
FUTURE_FLAGS = __future__.annotations.compiler_flag

# A lambda's code knows only its line, so one of several on a line is told apart by moving it.
_FAR = 10_000_000

#: A file or archive that Python once imported may have become anything since.
_UNREADABLE = (OSError, EOFError, ImportError, zlib.error, SyntaxError, LookupError, ValueError)

#: The files that came with pickled functions, each as its name and text.
received: set[tuple[str, str]] = set()


class Definition(NamedTuple):
    """A `def` or lambda as a gast tree, and the innermost class around it."""

    tree: gast.AST
    class_name: str | None


class _Candidate(NamedTuple):
    node: Function
    class_name: str | None
    top_level: ast.stmt


def definition_of(fn: FunctionType) -> Definition:
    """The source of `fn`, as a fresh tree.

    Not thread-safe: the caller holds a lock.
    """
    code, filename = fn.__code__, fn.__code__.co_filename
    for text in _versions(fn):
        with contextlib.suppress(SyntaxError, ValueError), quietly():
            if found := _parsed(text).find(code, fn.__globals__):
                return Definition(gast.ast_to_gast(found.node), found.class_name)
    has_file = text_of(fn) and not filename.startswith("<")
    cause = (causes.STALE_SOURCE if has_file else causes.NO_SOURCE).of(name=code.co_name)
    raise ConversionError(cause.message(Location(filename, code.co_firstlineno)))


def text_of(fn: FunctionType) -> str:
    """All the text of the file, cell or entry at the prompt that defined `fn`, or ""."""
    filename = fn.__code__.co_filename
    text = _read(filename, fn.__globals__)
    if not text and filename.startswith("<"):
        # Python 3.14 files what is typed at its prompt by code object, where only `inspect` looks.
        with contextlib.suppress(OSError):
            return "".join(inspect.findsource(fn)[0])
    return text


def _read(filename: str, namespace: Mapping[str, Any]) -> str:
    """The text of a file of the module with this namespace, or "" if it cannot be read."""
    spec = namespace.get("__spec__")
    loader, origin = getattr(spec, "loader", None), getattr(spec, "origin", "")
    try:
        if isinstance(loader, zipimport.zipimporter) and not filename.startswith("<"):
            # `linecache` would take it for UTF-8, and end a line at a form feed.
            path = f"{os.path.splitext(origin)[0]}.py"
            text = importlib.util.decode_source(loader.get_data(path))
            _keep_for_tracebacks(filename, text)
            return text
        return "".join(linecache.getlines(filename, dict(namespace)))
    except _UNREADABLE:
        return ""


def _versions(fn: FunctionType) -> Iterator[str]:
    yield text_of(fn)
    # After a reload, the cached lines are the stale ones.
    linecache.checkcache(fn.__code__.co_filename)
    yield text_of(fn)
    # Any of them may be the one, as cloudpickle can drop a function's file name.
    yield from [text for _, text in list(received)]


def receive(filename: str, text: str) -> None:
    """Keep the text of a file that came with a pickled function, from another process."""
    received.add((filename, text))
    if not _read(filename, {}):
        _keep_for_tracebacks(filename, text)


def _keep_for_tracebacks(filename: str, text: str) -> None:
    linecache.cache[filename] = len(text), None, [f"{x}\n" for x in text.split("\n")], filename


@contextlib.contextmanager
def quietly() -> Iterator[None]:
    """Silence the compiler's warnings, which the user saw when the file was imported."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", SyntaxWarning)
        warnings.simplefilter("ignore", DeprecationWarning)
        yield


def first_line(node: object) -> int:
    """The `co_firstlineno` of a function's code."""
    return int((getattr(node, "decorator_list", None) or [node])[0].lineno)


def functions_in(
    root: gast.AST, class_name: str | None = None
) -> Iterator[tuple[gast.AST, str | None]]:
    """Each `def` and lambda in an ast or gast tree, with the innermost class around it."""
    stack = [(root, class_name)]
    while stack:
        node, owner = stack.pop()
        kind = type(node).__name__
        if kind in ("FunctionDef", "AsyncFunctionDef", "Lambda"):
            yield node, owner
        for child in ast.iter_child_nodes(node):
            inside = kind == "ClassDef" and isinstance(child, ast.stmt)
            stack.append((child, node.name if inside else owner))


def statements_in(scope: ast.AST) -> Iterator[ast.AST]:
    """The statements in a module's, class's or function's own scope, however deeply indented."""
    for node in ast.iter_child_nodes(scope):
        if isinstance(node, (ast.stmt, ast.ExceptHandler, ast.match_case)):
            yield node
            if not isinstance(node, (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef)):
                yield from statements_in(node)


def nested_code(code: CodeType) -> Iterator[CodeType]:
    """`code` and all the code inside it, outer first."""
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from nested_code(constant)


class _File:
    """A parsed file. Its top-level statements are indexed and compiled when first needed."""

    def __init__(self, text: str) -> None:
        self._text = text
        module = ast.parse(text)
        self._imports: list[ast.stmt] = [
            node
            for node in statements_in(module)
            if isinstance(node, (ast.Import, ast.ImportFrom))
            and getattr(node, "module", None) != "__future__"
        ]
        self._unindexed = module.body
        self._candidates: dict[tuple[str, int], list[_Candidate]] = {}
        self._compiled: dict[object, list[CodeType]] = {}

    def find(self, code: CodeType, namespace: Mapping[str, Any]) -> _Candidate | None:
        """The function in this file that compiles to `code`."""
        self._index(code.co_firstlineno)
        candidates = self._candidates.get((code.co_name, code.co_firstlineno), [])
        wanted = _essence(code)
        # Imports change how calls compile, and notebooks compile each statement alone.
        for with_imports in (True, False):
            for candidate in candidates:
                shift = _FAR if len(candidates) > 1 else 0
                for fresh in self._compile(candidate, shift, with_imports, code, namespace):
                    same_line = fresh.co_firstlineno == code.co_firstlineno + shift
                    if same_line and fresh.co_name == code.co_name:
                        if _essence(fresh) == wanted:
                            return candidate
                        break
        return None

    def _index(self, line: int) -> None:
        for top in [s for s in self._unindexed if first_line(s) <= line <= (s.end_lineno or 0)]:
            for node, owner in functions_in(top):
                key = getattr(node, "name", "<lambda>"), first_line(node)
                self._candidates.setdefault(key, []).append(_Candidate(node, owner, top))
            self._unindexed.remove(top)

    def _compile(
        self,
        candidate: _Candidate,
        shift: int,
        with_imports: bool,
        like: CodeType,
        namespace: Mapping[str, Any],
    ) -> list[CodeType]:
        """All the code in the candidate's top-level statement, compiled the way `like` was."""
        flags = like.co_flags & FUTURE_FLAGS | ast.PyCF_ALLOW_TOP_LEVEL_AWAIT
        by_pytest = any("@pytest_ar" in code.co_names for code in nested_code(like))
        key = candidate.node if shift else candidate.top_level, with_imports, flags, by_pytest
        if key not in self._compiled:
            top = candidate.top_level
            if shift or by_pytest:
                copies: dict[int, Any] = {}
                top = copy.deepcopy(top, copies)
                moved = ast.increment_lineno(copies[id(candidate.node)], shift)
                ast.increment_lineno(moved.args, -shift)  # A default may be a lambda too.
            module = ast.Module([*(self._imports if with_imports else []), top], [])
            if by_pytest and (pytest := sys.modules.get("_pytest.assertion.rewrite")):
                config = getattr(namespace.get("__loader__"), "config", None)
                pytest.rewrite_asserts(module, self._text.encode(), like.co_filename, config)
            compiled = compile(module, like.co_filename, "exec", flags, dont_inherit=True)
            self._compiled[key] = list(nested_code(compiled))
        return self._compiled[key]


_parsed = functools.lru_cache(maxsize=16)(_File)


def _essence(constant: object) -> object:
    """A code object without its positions, so that equal means that it does the same."""
    if isinstance(constant, CodeType):
        constants = tuple(map(_essence, constant.co_consts))
        return constant.replace(co_consts=constants, co_firstlineno=1, co_linetable=b"")
    if isinstance(constant, tuple):
        return tuple(map(_essence, constant))
    return ("nan", repr(constant)) if constant != constant else constant
