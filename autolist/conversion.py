"""Function -> converted function: finds the source, converts it, compiles it and caches it."""

from __future__ import annotations

import ast
import builtins
import contextlib
import dataclasses
import functools
import inspect
import itertools
import sys
import threading
import weakref
from collections.abc import Iterable, Iterator
from types import CellType, CodeType, FunctionType, ModuleType
from typing import NamedTuple, TypeVar, cast

import gast

from autolist import facts, line_wrap, source
from autolist.converters import as_written, continuations, pipeline, scopes, templates, tree
from autolist.converters.context import Surroundings
from autolist.converters.pauses import CannotPause
from autolist.converters.pipeline import ConvertedTree, Unchanged
from autolist.errors import ConversionError, Location

T = TypeVar("T")

_RESUMABLE = inspect.CO_GENERATOR | inspect.CO_COROUTINE | inspect.CO_ASYNC_GENERATOR
_EXTRA_FRAMES = 10_000
#: First bytes of an entry in `co_linetable`: one with a line but no columns, and one with neither.
_LINE_ONLY, _NO_LINE = 0x80 | 13 << 3, 0x80 | 15 << 3
_COMPREHENSIONS = ("<listcomp>", "<setcomp>", "<dictcomp>", "<genexpr>")


class _Twin(NamedTuple):
    """What it takes to build the converted function from any function with the same code."""

    #: None if the function runs as written.
    code: CodeType | None
    #: Where each of its cells is in the original's closure; the operators come after those.
    cells: tuple[int, ...] = ()
    #: The original's cells that were taken to hold modules.
    module_cells: tuple[int, ...] = ()


_Parts = list[tuple[_Twin, continuations.Resumption]] | facts.Obstacle

# These are keyed by the identity of a code object, and an entry goes when its code does.
_TWINS: dict[int, _Twin] = {}
_PARTS: dict[int, dict[object, _Parts]] = {}
_NESTED: dict[int, source.Definition] = {}
_IN_PROGRESS: set[int] = set()
_LOCK = threading.RLock()


def convert_function(fn: FunctionType, operators: object) -> FunctionType:
    """The converted twin of `fn`, with its globals, closure cells and current defaults.

    Generators, async functions, generated code and functions that look at their own frame come
    back unchanged. Raises ConversionError if the source is missing, stale or nested too deeply.
    """
    code, positions, module_cells = _TWINS.get(id(fn.__code__)) or _build(fn, None)
    closure = fn.__closure__ or ()
    for position in module_cells:
        if not _holds_module(closure[position]):
            code, positions, _ = _build(fn, frozenset())
            break
    if code is None:
        return fn
    twin = _function(fn, code, positions, operators)
    twin.__defaults__, twin.__kwdefaults__ = fn.__defaults__, fn.__kwdefaults__
    return twin


def _function(
    fn: FunctionType, code: CodeType, positions: tuple[int, ...], operators: object
) -> FunctionType:
    closure = (*(fn.__closure__ or ()), CellType(operators))
    if len(positions) != 1 or len(closure) != 1:  # Most functions have only the operators' cell.
        closure = tuple([closure[position] for position in positions])
    return FunctionType(code, fn.__globals__, fn.__name__, None, closure)


def continuations_of(
    fn: FunctionType, callees: frozenset[str] | None, operators: object
) -> list[facts.Continuation] | facts.Obstacle:
    """`fn` split at each `yield`, and at each call of a function with one of these names.

    With None it is not split: a generator then hands its items to its reader.
    """
    code, modules = fn.__code__, _closure_modules(fn)
    with _LOCK, depth_checked(_start(code)):
        if id(code) not in _PARTS:
            _remember(_PARTS, code, {})
        if (key := (callees, modules)) not in (known := _PARTS[id(code)]):
            try:
                known[key] = _new_parts(fn, callees, modules)
            except CannotPause as error:
                known[key] = facts.Obstacle(error.line, error.reason)
            except ConversionError:
                known[key] = facts.Obstacle(code.co_firstlineno, "its source is not available")
    if isinstance(parts := known[key], facts.Obstacle):
        return parts
    return [
        facts.Continuation(
            _function(fn, cast(CodeType, twin.code), twin.cells, operators),
            part.names,
            part.target,
            part.is_tail,
        )
        for twin, part in parts
    ]


def _new_parts(fn: FunctionType, callees: frozenset[str] | None, modules: frozenset[str]) -> _Parts:
    function, surroundings = _with_surroundings(fn, modules, is_watched())
    function = pipeline.as_def(function)
    if callees is None:
        parts = continuations.fused(function, surroundings)
    else:
        parts = continuations.split(function, surroundings, callees)
    twins = []
    for part in parts:
        filename = fn.__code__.co_filename
        result = pipeline.convert_tree(part.function, surroundings, filename, part.operators)
        assert isinstance(result, ConvertedTree)
        twins.append((_linked(fn, result, surroundings.class_name, frozenset()), part))
    return twins


def generated_source(fn: FunctionType) -> str:
    """The code that `convert_function` runs, as valid Python."""
    with _LOCK, depth_checked(_start(fn.__code__)):
        return to_source(_convert(fn, _closure_modules(fn))[0])


def tree_of(fn: FunctionType) -> source.Function:
    """The function as written, as a tree of Python's own `ast`."""
    with _LOCK, depth_checked(_start(fn.__code__)):
        return gast.gast_to_ast(_definition_of(fn).tree)


def to_source(result: ConvertedTree | Unchanged) -> str:
    """The text of a converted tree; for any other, the reason and the function as written."""
    text = ast.unparse(gast.gast_to_ast(result.function))
    if isinstance(result, Unchanged):
        return f"# Runs as written: {result.reason}.\n{text}"
    return line_wrap.wrapped(text)


def _start(code: CodeType) -> Location:
    return Location(code.co_filename, code.co_firstlineno)


def _holds_module(cell: CellType) -> bool:
    try:
        return issubclass(type(cell.cell_contents), ModuleType)
    except ValueError:
        return False


def _closure_modules(fn: FunctionType) -> frozenset[str]:
    cells = zip(fn.__code__.co_freevars, fn.__closure__ or (), strict=True)
    return frozenset(name for name, cell in cells if _holds_module(cell))


@contextlib.contextmanager
def depth_checked(where: Location) -> Iterator[None]:
    """Make room to walk deep trees, and report Python's own limits as our limit on nesting."""
    # A sum of 500 terms is a tree 500 deep, and the caller may be near the limit already.
    limit = sys.getrecursionlimit()
    sys.setrecursionlimit(limit + _EXTRA_FRAMES)
    try:
        yield
    except (RecursionError, SyntaxError) as error:
        if isinstance(error, SyntaxError) and "nested" not in error.msg:
            raise
        raise pipeline.too_deep(where) from None
    finally:
        sys.setrecursionlimit(limit)


def _remember(table: dict[int, T], code: CodeType, value: T) -> None:
    if id(code) not in table:
        weakref.finalize(code, table.pop, id(code), None).atexit = False
    table[id(code)] = value


def _build(fn: FunctionType, closure_modules: frozenset[str] | None) -> _Twin:
    original = fn.__code__
    with _LOCK, depth_checked(_start(original)):
        if closure_modules is None:
            if id(original) in _TWINS:  # Another thread got here first.
                return _TWINS[id(original)]
            closure_modules = _closure_modules(fn)
        # The transpiler itself may call the function, if it is from a converted library.
        if id(original) in _IN_PROGRESS:
            return _Twin(None)
        _IN_PROGRESS.add(id(original))
        try:
            twin = _new_twin(fn, closure_modules)
        finally:
            _IN_PROGRESS.remove(id(original))
        _remember(_TWINS, original, twin)
        return twin


def _new_twin(fn: FunctionType, closure_modules: frozenset[str]) -> _Twin:
    original = fn.__code__
    if original.co_flags & _RESUMABLE or facts.lookup(original):
        return _Twin(None)
    result, class_name = _convert(fn, closure_modules, watched=is_watched())
    if isinstance(result, Unchanged):
        return _Twin(None)
    return _linked(fn, result, class_name, closure_modules)


def _linked(
    fn: FunctionType, result: ConvertedTree, class_name: str | None, closure_modules: frozenset[str]
) -> _Twin:
    original = fn.__code__
    code = _Linker(result, original, class_name).link()
    index = (*original.co_freevars, result.operators).index
    return _Twin(code, tuple(map(index, code.co_freevars)), tuple(map(index, closure_modules)))


def is_watched() -> bool:
    """Whether a debugger or coverage is following lines. From 3.14 on, both use monitoring."""
    if sys.version_info >= (3, 12):
        tools = sys.monitoring.DEBUGGER_ID, sys.monitoring.COVERAGE_ID
        if any(map(sys.monitoring.get_tool, tools)):
            return True
    return sys.gettrace() is not None


def _definition_of(fn: FunctionType) -> source.Definition:
    if nested := _NESTED.get(id(fn.__code__)):
        return nested._replace(tree=tree.clone(nested.tree))
    return source.definition_of(fn)


def _convert(
    fn: FunctionType, closure_modules: frozenset[str], watched: bool = False
) -> tuple[ConvertedTree | Unchanged, str | None]:
    function, surroundings = _with_surroundings(fn, closure_modules, watched)
    result = pipeline.convert_tree(function, surroundings, fn.__code__.co_filename)
    return result, surroundings.class_name


def _with_surroundings(
    fn: FunctionType, closure_modules: frozenset[str], watched: bool
) -> tuple[tree.Node, Surroundings]:
    code, namespace = fn.__code__, fn.__globals__
    function, class_name = _definition_of(fn)
    names = {scopes.mangle(name, class_name) for name in scopes.identifiers(function)}
    names = (names | {"BaseException"}) - set(code.co_freevars)
    values = {name: namespace[name] for name in names if name in namespace}
    defined = {name for name, value in values.items() if value is not vars(builtins).get(name, ...)}
    modules = {name for name, value in values.items() if issubclass(type(value), ModuleType)}
    surroundings = Surroundings(
        class_name, frozenset(defined.union(code.co_freevars)), closure_modules | modules, watched
    )
    return function, surroundings


def _starting_at(code: CodeType, first: int) -> CodeType:
    """The same code on the same lines, with another `co_firstlineno`.

    IPython and pdb list a frame's source from the `def` above that line, and IPython numbers it
    from that line. For a block the two must agree, or its traceback points at the wrong statement.
    """
    if code.co_firstlineno == first:
        return code
    # Lines are stored as differences, so only the first entry that has one changes. An entry
    # starts with a byte that has its top bit set, four bits of kind and three of length.
    table = code.co_linetable
    starts = [at for at, byte in enumerate(table) if byte & 0x80] + [len(table)]
    start, stop = next(pair for pair in itertools.pairwise(starts) if table[pair[0]] < _NO_LINE)
    delta = next(line for *_, line in code.co_lines() if line is not None) - first
    entry, rest = [_LINE_ONLY | table[start] & 7], abs(delta) << 1 | (delta < 0)
    while rest >= 64:
        entry.append(64 | rest & 63)
        rest >>= 6
    table = table[:start] + bytes([*entry, rest]) + table[stop:]
    return code.replace(co_firstlineno=first, co_linetable=table)


class _Origin(NamedTuple):
    """What new code takes from the user's. Holding that itself would keep it alive for ever."""

    filename: str
    flags: int
    name: str
    qualname: str
    line: int

    @staticmethod
    def of(code: CodeType) -> _Origin:
        flags = code.co_flags & source.FUTURE_FLAGS
        return _Origin(code.co_filename, flags, code.co_name, code.co_qualname, code.co_firstlineno)


def _compiled(
    function: tree.Node, free: Iterable[str], origin: _Origin, class_name: str | None = None
) -> CodeType:
    """The code of a function for which the names in `free` are variables of an outer one."""
    at = templates.start_of(function)
    module = templates.fill("def wrapper(): BODY", at, {"BODY": [function]})
    module[0].args.args = [templates.variable(name, gast.Param, at) for name in free]
    if class_name:  # For the private names in nested functions.
        module = templates.fill("class Owner: BODY", at, {"BODY": module})
        module[0].name = class_name
    with source.quietly():
        whole = gast.gast_to_ast(gast.Module(module, []))
        compiled = compile(whole, origin.filename, "exec", origin.flags, dont_inherit=True)
    return next(code for code in source.nested_code(compiled) if code.co_name == function.name)


def _as_written(
    statements: list[tree.Node],
    start: tuple[int, int],
    outer: frozenset[str],
    origin: _Origin,
    cells: frozenset[str],
) -> CodeType | None:
    with _LOCK, depth_checked(Location(origin.filename, start[0])):
        if (loop := as_written.function_for(statements, start, cells, outer)) is None:
            return None
        loop.name = "<loop>"
        code = _compiled(loop, sorted(cells), origin)
    return _starting_at(code.replace(co_name=origin.name, co_qualname=origin.qualname), origin.line)


class _Linker:
    """Compiles a converted tree, then names each code object and records what is known of it."""

    def __init__(
        self, converted: ConvertedTree, original: CodeType, class_name: str | None
    ) -> None:
        self.converted, self.original, self.class_name = converted, original, class_name
        #: The user's nested functions: a `def` by its name and line, a lambda by its tag.
        self.nested: dict[object, source.Definition] = {}
        #: By the tag of its element's lambda, where each comprehension starts.
        self.comprehensions: dict[object, tuple[int, int]] = {}
        self.generated_names = {"<lambda>", *_COMPREHENSIONS}
        everything = dict.fromkeys(facts.Exit, converted.facts.variables)
        self.expression_facts = dataclasses.replace(
            converted.facts, is_function=False, live_after=everything
        )

    def link(self) -> CodeType:
        function, original = self.converted.function, self.original
        # Under its own name, a recursive call would find the wrapper's variable, not the global.
        function.name = "<converted>"
        function.args.defaults = []
        function.args.kw_defaults = [None] * len(function.args.kwonlyargs)
        self._expose_cells(function)
        names = [*original.co_freevars, self.converted.operators]
        with self._tagged(function):
            code = _compiled(function, names, _Origin.of(original), self.class_name)
        return self._generated(code, original.co_qualname, self.converted.facts)

    def _expose_cells(self, function: tree.Node) -> None:
        """Let the runtime rebind any variable, as when a helper assigns into its caller's array."""
        silent = gast.Global | gast.Nonlocal | gast.AnnAssign
        start = next(
            (
                position
                for position, statement in enumerate(function.body)
                if not (isinstance(statement, silent) or tree.is_docstring(statement))
            ),
            None,
        )
        names = sorted({*self.converted.facts.variables, *self.original.co_freevars})
        if start is not None and names:
            at = templates.start_of(function.body[start])
            reads = [templates.variable(name, gast.Load, at) for name in names]
            parts = {"CELLS": facts.CELLS, "READS": reads, "al": self.converted.operators}
            snippet = "CELLS = al.variables(lambda: [READS])"
            function.body[start:start] = templates.fill(snippet, at, parts)

    @contextlib.contextmanager
    def _tagged(self, function: tree.Node) -> Iterator[None]:
        """Mention a unique name, in dead code, in each lambda that must be known by its code."""
        bodies: dict[tree.Node, tree.Node] = {}

        def tag(node: tree.Node) -> str:
            name, bodies[node] = f"<lambda {len(bodies)}>", node.body
            parts = {"BODY": node.body, "TAG": name}
            node.body = templates.fill("BODY if True else TAG", node.body, parts)[0].value
            return name

        for node, owner in list(source.functions_in(function, self.class_name)):
            if node is function or tree.is_generated(node):
                self.generated_names.add(getattr(node, "name", "<lambda>"))
                if isinstance(node, gast.Lambda) and hasattr(node, "comprehension"):
                    self.comprehensions[tag(node)] = node.comprehension
                continue
            key: object = (getattr(node, "name", None), source.first_line(node))
            if isinstance(node, gast.Lambda):
                key = tag(node)
            self.nested[key] = source.Definition(node, owner)
        yield
        for node, body in bodies.items():
            node.body = body

    def _definition(self, code: CodeType) -> source.Definition | None:
        if code.co_name == "<lambda>":
            return next((self.nested[name] for name in code.co_names if name in self.nested), None)
        return self.nested.get((code.co_name, code.co_firstlineno))

    def _generated(self, code: CodeType, scope: str, known: facts.Facts) -> CodeType:
        """Finish code that we wrote. `scope` is the qualified name of the user's own scope."""
        constants = []
        for inner in code.co_consts:
            if isinstance(inner, CodeType):
                inner = self._inner(inner, code, scope)
            constants.append(inner)
        # A traceback should name the user's function, not our block.
        name = code.co_name if code.co_name in _COMPREHENSIONS else self.original.co_name
        code = code.replace(co_consts=tuple(constants), co_name=name, co_qualname=scope)
        code = _starting_at(code, self.original.co_firstlineno)
        facts.record(code, known)
        return code

    def _inner(self, code: CodeType, parent: CodeType, scope: str) -> CodeType:
        separator = "." if scope.endswith(_COMPREHENSIONS) else ".<locals>."
        if self._definition(code) or code.co_name not in self.generated_names:
            old = parent.co_qualname + ("." if parent.co_name in _COMPREHENSIONS else ".<locals>.")
            return self._native(code, old, scope + separator)
        known = self.converted.block_facts.get(code.co_name)
        if known is None:
            reads = self.converted.facts.variables.intersection(code.co_freevars)
            known = dataclasses.replace(
                self.expression_facts, line=code.co_firstlineno, read_on_entry=reads
            )
        tagged = filter(None, map(self.comprehensions.get, code.co_names))
        if (start := self.converted.loops.get(code.co_name) or next(tagged, None)) is not None:
            origin = _Origin.of(self.original)
            compiled = functools.partial(
                _as_written, self.converted.normalized, start, known.outer, origin
            )
            known = dataclasses.replace(known, as_written=functools.cache(compiled))
        if code.co_name in _COMPREHENSIONS:
            scope += separator + code.co_name
        return self._generated(code, scope, known)

    def _native(self, code: CodeType, old: str, new: str) -> CodeType:
        """Give the user's nested code its qualified name back, and keep its source at hand."""

        def restored(value: object) -> object:
            if isinstance(value, CodeType):
                return self._native(value, old, new)
            # A class body has its `__qualname__` as a constant.
            if isinstance(value, str) and value.startswith(old):
                return new + value.removeprefix(old)
            return value

        definition = self._definition(code)
        constants = tuple(map(restored, code.co_consts))
        code = code.replace(co_consts=constants, co_qualname=str(restored(code.co_qualname)))
        if definition:
            _remember(_NESTED, code, definition)
        return code
