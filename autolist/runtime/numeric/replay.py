"""Running a loop's data-independent arithmetic on the host, exactly as Python would."""

from __future__ import annotations

import functools
from collections import Counter
from collections.abc import Callable, Hashable, Sequence
from types import CodeType
from typing import Any, NamedTuple

import jax
import numpy as np
from jax.typing import DTypeLike

from autolist import causes
from autolist.ir.program import Tracing
from autolist.runtime.core import context, interrupts
from autolist.runtime.core.refusal import Refusal
from autolist.runtime.numeric import numbers
from autolist.runtime.numeric.numbers import Atom, Number, NumpyKind
from autolist.runtime.numeric.spans import ANY, Span

#: A `while` whose Python condition outlasts this many steps is left to the device.
MOST_STEPS = 20_000_000


class Tabulated(NamedTuple):
    """A static number that the body receives as one row of an array."""

    number: Number
    dtype: np.dtype[Any]
    placeholder: jax.Array


class Level:
    """The static numbers of one trace of one loop body."""

    def __init__(self, tracing: Tracing, most: int) -> None:
        self.tracing, self.most = tracing, most
        self.depth = sum(region.level is not None for region in context.regions())
        self.atoms: list[Atom] = []
        self.tables: list[Tabulated] = []
        self.closed = False
        #: Whether an exception was raised in the body, and caught or staged.
        self.saw_exception = False
        self.notes: set[str] = set()
        #: How far from its end each list has been read, by identity.
        self.lookback: dict[int, int] = {}
        #: What inner loops learnt in earlier traces of this body, in the order they were met.
        self.inner_plans: dict[Any, Any] = {}
        self._visits: Counter[Any] = Counter()

    def visit(self, *loop: Hashable) -> int:
        """How often this trace has met an inner loop, now included."""
        self._visits[loop] += 1
        return self._visits[loop]

    def add(self, atom: Atom) -> Atom:
        self.atoms.append(atom)
        return atom

    def table(self, number: Number, dtype: DTypeLike) -> jax.Array:
        for table in self.tables:
            if table.dtype == dtype and numbers.same(table.number, number):
                return table.placeholder
        shape = number.kind.shape if isinstance(number.kind, NumpyKind) else ()
        self.tables.append(Tabulated(number, np.dtype(dtype), self.tracing.blank(shape, dtype)))
        return self.tables[-1].placeholder


class Replayed(NamedTuple):
    """A static number that passes from one iteration to the next."""

    atom: Atom
    initial: object
    updated: object


class Replay:
    """A Python function, generated from the atoms of a level, that runs the loop's arithmetic."""

    def __init__(self, level: Level, index: Atom, carried: Sequence[Replayed]) -> None:
        self.level, self.index = level, index
        self.carried = {item.atom: item for item in carried}
        self.fallible = [
            Number.of(a) for a in level.atoms if a.recipe and a.recipe.guards is not None
        ]

    def is_nested(self, count: int | Number | None, go_on: bool | Number) -> bool:
        """Whether an enclosing loop has a say in how often the body runs."""
        return any(
            atom.level is not self.level for atom in self._needed([count, go_on, *self.fallible])
        )

    def trips(self, count: int | Number | None, go_on: bool | Number) -> int | None:
        """How often the body runs before `go_on` is false, or None if that is too often."""
        trips = _run(self._compile([], [], go_on, count)[0])[0]
        return None if count is None and trips == MOST_STEPS else int(trips)

    def nested_trips(self, first: bool | Number, go_on: bool | Number, most: int) -> Number:
        """The same for a nested `while`, which runs at all if `first` holds."""
        fn, outer = self._compile([], [], go_on, None)

        def counted(runs: bool, *values: object) -> int:
            if (trips := fn(*values)[0] if runs else 0) == MOST_STEPS:
                raise OverflowError(f"an inner loop takes {MOST_STEPS:,} steps or more")
            return int(trips)

        return numbers.derived(int, Span(0, most), counted, [first, *outer], can_raise=True)

    def results(
        self,
        count: int | Number | None,
        bound: int,
        tables: Sequence[Tabulated],
        finals: Sequence[Replayed],
    ) -> tuple[list[Any], list[Any]]:
        """An array of `bound` rows for each table, and the last value of each of `finals`."""
        if not (tables or finals or self.fallible):
            return [], []
        fn, outer = self._compile(tables, finals, True, count)
        shapes = [(bound, *table.placeholder.shape) for table in tables]

        def run(*values: object) -> list[Any]:
            _, columns, last = fn(*values)
            arrays = [
                np.zeros(shape, table.dtype) for shape, table in zip(shapes, tables, strict=True)
            ]
            for array, column in zip(arrays, columns, strict=True):
                array[: len(column)] = _exactly(column, array.dtype).reshape(-1, *array.shape[1:])
            return [*arrays, *last]

        if not outer:
            everything = _run(run)
            return everything[: len(tables)], everything[len(tables) :]
        # This whole replay is one step in the replay of an enclosing loop.
        packed = numbers.derived(list, ANY, run, outer, can_raise=True)
        kinds: list[type | NumpyKind]
        kinds = [NumpyKind(t.dtype, shape) for t, shape in zip(tables, shapes, strict=True)]
        kinds += [item.atom.kind for item in finals]
        parts = [
            numbers.derived(kind, ANY, _part, [packed, i, kind]) for i, kind in enumerate(kinds)
        ]
        columns = [part.array(t.dtype) for part, t in zip(parts, tables, strict=False)]
        return columns, parts[len(tables) :]

    def _needed(self, roots: list[Any]) -> dict[Atom, None]:
        needed: dict[Atom, None] = {}
        while roots:
            value = roots.pop()
            for atom in value.terms if type(value) is Number else ():
                if atom not in needed:
                    needed[atom] = None
                    if atom in self.carried:
                        roots += self.carried[atom][1:]
                    elif atom.level is self.level and atom.recipe:
                        roots += [*atom.recipe.args, *(atom.recipe.guards or ())]
        return needed

    def _compile(
        self,
        tables: Sequence[Tabulated],
        finals: Sequence[Replayed],
        go_on: bool | Number,
        count: int | Number | None,
    ) -> tuple[Callable[..., Any], list[Number]]:
        every_step = [*(table.number for table in tables), *self.fallible, go_on]
        at_end = [value for item in finals for value in item[1:]]
        needed = self._needed([*every_step, *at_end, count])
        state = [item for atom, item in self.carried.items() if atom in needed]
        only_last = not (tables or self.fallible or state) and go_on is True
        state += [item for item in finals if item.atom not in needed]
        names = {atom: f"v{i}" for i, atom in enumerate([*needed, *self.carried, self.index])}
        scope: dict[str, Any] = {}

        def text(value: object) -> str:
            if type(value) is not Number:
                scope[f"c{len(scope)}"] = value
                return f"c{len(scope) - 1}"
            if value.kind is not int:
                return names[value.atom]
            return "+".join(
                [text(value.const), *(f"{n}*{names[a]}" for a, n in value.terms.items())]
            )

        outer = [atom for atom in needed if atom.level is not self.level]
        variables = "".join(f"{names[item.atom]}, " for item in state)
        body = []
        for atom in self.level.atoms:
            if atom in needed and (recipe := atom.recipe):
                value = f"{text(recipe.fn)}({', '.join(map(text, recipe.args))})"
                if recipe.guards:
                    tests = " and ".join(map(text, recipe.guards))
                    value += f" if {tests} else {text(_stand_in(atom.kind))}"
                body.append(f"{names[atom]} = {value}")
        body += [f"t{i}.append({text(table.number)})" for i, table in enumerate(tables)]
        body.append(f"go_on = {text(go_on)}")
        body.append(f"[{variables}] = [{', '.join(text(item.updated) for item in state)}]")
        body.append("if not go_on: break")
        index, columns = names[self.index], "".join(f"t{i}, " for i in range(len(tables)))
        lines = [
            f"def replay({', '.join(names[atom] for atom in outer)}):",
            f" [{variables}] = [{', '.join(text(item.initial) for item in state)}]",
            f" [{columns}] = [{'[], ' * len(tables)}]",
            f" {index}, count = -1, {text(MOST_STEPS if count is None else count)}",
            f" for {index} in range({'max(count - 1, 0), ' if only_last else ''}count):",
            *(f"  {line}" for line in body),
            f" return {index} + 1, [{columns}], [{', '.join(names[item.atom] for item in finals)}]",
        ]
        exec(_code("\n".join(lines)), scope)
        return scope.pop("replay"), [Number.of(atom) for atom in outer]


@functools.lru_cache(maxsize=256)
def _code(source: str) -> CodeType:
    return compile(source, "<autolist replay>", "exec")


def _part(results: list[Any] | None, position: int, kind: type | NumpyKind) -> object:
    """One result of an inner loop, which a guard may have skipped."""
    return _stand_in(kind) if results is None else results[position]


def _stand_in(kind: type | NumpyKind) -> object:
    if isinstance(kind, NumpyKind):
        return np.ones(kind.shape, kind.dtype)[()]
    return None if kind is list else kind(1)


def _exactly(column: list[Any], dtype: np.dtype[Any]) -> np.ndarray[Any, Any]:
    """The column as an array, raising if an integer does not fit."""
    with np.errstate(over="ignore"):
        result = np.array(column, dtype)
    # NumPy only checks Python's own ints.
    if dtype.kind in "iu" and column and type(column[0]) not in (int, bool):
        if not np.array_equal(result, column):
            raise OverflowError(f"an integer does not fit {dtype}")
    return result


def _run(fn: Callable[[], Any]) -> Any:
    try:
        return fn()
    except Exception as error:
        interrupts.let_through(error)
        raise Refusal(causes.RAISES_ON_HOST.of(kind=type(error).__name__, error=error)) from error
