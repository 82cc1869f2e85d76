"""`==`, `<`, `in`, `is` and chains of comparisons."""

from __future__ import annotations

import functools
import operator
from collections import deque
from collections.abc import Callable, Sequence, Sized
from typing import Any

import jax

from autolist import causes
from autolist.runtime.branching import conditions, distribute
from autolist.runtime.branching.branches import Just, branch
from autolist.runtime.branching.conditions import truth
from autolist.runtime.core import context, faults, provenance
from autolist.runtime.core.context import here
from autolist.runtime.core.refusal import Refusal
from autolist.runtime.core.symbolic import Symbolic, stands_for, type_of
from autolist.runtime.dispatch import escape, reductions, special
from autolist.runtime.dispatch.comprehensions import Each
from autolist.runtime.heap import journal, storage
from autolist.runtime.lists import rows
from autolist.runtime.looping import screening, sources
from autolist.runtime.looping.producers import Producer
from autolist.runtime.numeric import arithmetic, doubles, indexing, numbers
from autolist.runtime.numeric.numbers import Number
from autolist.runtime.shapes import formulas
from autolist.runtime.values import containers, padded, tables
from autolist.runtime.values.containers import contents


@distribute.on(0, 1)
def _identical(a: object, b: object) -> bool | Number:
    if a is b or storage.is_same_view(a, b):
        return True
    for one, other in (a, b), (b, a):
        is_unknown = stands_for(one, *numbers.TYPES)
        if is_unknown and type(other) is bool:
            if type_of(one) is bool:
                return truth(one) if other else arithmetic.negate(one)
        elif (is_unknown or isinstance(one, jax.Array) and provenance.is_promoted(one)) and (
            type(other) in (bool, int) or stands_for(other, *numbers.TYPES)
        ):
            raise Refusal(causes.IDENTITY_OF_NUMBER)
    if isinstance(a, jax.Array) and isinstance(b, jax.Array) and _may_be_one_array(a, b):
        raise Refusal(causes.IDENTITY_OF_ARRAYS)
    if type(a) is type(b) and journal.is_entangled(a) and journal.is_entangled(b):
        if (is_one := rows.are_one(a, b)) is None:
            raise Refusal(causes.IDENTITY_OF_COPIES)
        return is_one
    return False


def _may_be_one_array(a: jax.Array, b: jax.Array) -> bool:
    if (a.shape, a.dtype) != (b.shape, b.dtype):
        return False
    if isinstance(a, jax.core.Tracer) or isinstance(b, jax.core.Tracer):
        return provenance.is_copy(a) or provenance.is_copy(b)
    with jax.core.eval_context():
        return context.session().loops_staged > 0 and not ((a != b) & (a == a)).any()


def _is_sequence(value: object) -> bool:
    """Whether it is compared item by item, as a list or a tuple is."""
    kind = type(contents(value))
    return (
        issubclass(kind, list | tuple)
        and kind.__eq__ in (list.__eq__, tuple.__eq__)
        and not special.defines(value, "__eq__")
    )


def _same_item(a: object, b: object) -> bool | Number:
    return a is b or truth(_equal(a, b))


def _by_python(symbol: str, a: object, b: object) -> object:
    """A comparison that staging has no rule of its own for."""
    op = special.COMPARISONS[symbol]
    if tables.is_staged(a) or tables.is_staged(b):
        return special.on_tables(op, a, b)
    if symbol in ("==", "!=") and type(a) is type(b) and not isinstance(a, tuple):
        if journal.is_false_identity(a) or journal.is_false_identity(b):
            return _STAGED["is" if symbol == "==" else "is not"](a, b)
    if type(a) is type(b) and (fields := special.compared_fields(type(a), op.method)) is not None:
        left, right = (tuple(getattr(x, name) for name in fields) for x in (a, b))
        return truth(_STAGED[symbol](left, right))
    if (result := special.by_array_rules(op.native, a, b)) is not NotImplemented:
        return result
    if special.has_methods_for(op, a, b):
        return special.by_methods(op, a, b)
    if any(
        type(x) in special.SCALARS or stands_for(x, *numbers.TYPES) or isinstance(x, jax.Array)
        for x in (a, b)
    ):
        return formulas.noted(op.native(a, b), symbol, a, b)
    escape.expose(a, b)
    return special.natively(lambda: op.native(a, b), (a, b), special.COMPARING)


@distribute.on(0, 1)
def _equal(a: object, b: object) -> object:
    if not (_is_sequence(a) and _is_sequence(b)) or not escape.compares_unknown((a, b)):
        return _by_python("==", a, b)
    a, b = contents(a), contents(b)
    if isinstance(a, tuple) != isinstance(b, tuple):
        return False

    def items_equal() -> bool | Number:
        pairs = sources.Zip(sources.Listed(a), sources.Listed(b))
        return arithmetic.negate(
            reductions.exists(pairs, lambda pair: arithmetic.negate(_same_item(*pair)))
        )

    return branch(containers.length(a) == containers.length(b), items_equal, Just(False))


@distribute.on(0, 1)
def _unequal(a: object, b: object) -> object:
    if _is_sequence(a) and _is_sequence(b) or tables.is_staged(a) or tables.is_staged(b):
        return conditions.not_(_equal(a, b))
    return _by_python("!=", a, b)


def _is_lexicographic(value: object) -> bool:
    kind = type(contents(value))
    base = tuple if isinstance(value, tuple) else list
    names = ("__lt__", "__le__", "__gt__", "__ge__")
    is_inherited = all(getattr(kind, name) is getattr(base, name) for name in names)
    return is_inherited and not special.defines(value, *names)


def _is_traced_int(value: object) -> bool:
    return isinstance(value, jax.core.Tracer) and indexing.is_integer(value)


@distribute.on(1, 2)
def ordered(symbol: str, a: object, b: object) -> object:
    """One of `a < b`, `a <= b`, `a > b` and `a >= b`."""
    op = _PYTHON[symbol]
    if not all(issubclass(type(contents(value)), list | tuple | deque) for value in (a, b)):
        if any(map(doubles.is_infinity, (a, b))) and any(map(_is_traced_int, (a, b))):
            # The answer is known, so a search that starts at infinity holds only ints afterwards.
            with jax.core.eval_context():
                return jax.numpy.asarray(op(*(0 if _is_traced_int(x) else x for x in (a, b))))
        return _by_python(symbol, a, b)
    x, y = contents(a), contents(b)
    is_plain = _is_lexicographic(a) and _is_lexicographic(b)
    is_mixed = isinstance(a, tuple) != isinstance(b, tuple)
    if not is_plain or is_mixed or not escape.compares_unknown((x, y)):
        return _by_python(symbol, a, b)
    differences = Each(
        sources.Zip(sources.Listed(x), sources.Listed(y)),
        lambda pair: truth(ordered(symbol, *pair)),
        lambda pair: arithmetic.negate(_same_item(*pair)),
    )
    return reductions.first(differences, op(containers.length(x), containers.length(y)))


@distribute.on(0, 1)
def _within(item: object, container: Any) -> bool | Number:
    container = contents(container)
    if type(container) is range and indexing.is_symbolic(item):
        if not indexing.is_integer(item):
            return reductions.exists(container, lambda other: _same_item(other, item))
        offset = indexing.as_index(item) - container.start
        index = offset // container.step
        return (offset % container.step == 0) & (index >= 0) & (index < len(container))
    owner, view = tables.viewed(container)
    if isinstance(owner, dict | set | frozenset):
        journal.require_real(item)
    is_few = (
        stands_for(item, *numbers.TYPES)
        and isinstance(owner, Sized)
        and not tables.is_staged(owner)
        and len(owner) <= tables.FEW_KEYS
    )
    if view == "keys" and not is_few and tables.is_needed(owner, item):
        return truth(tables.call(owner, "__contains__", item))
    container = tables.items_of(container) if tables.is_staged(container) else container
    is_searched = isinstance(container, list | tuple | deque) and type(container).__contains__ in (
        list.__contains__,
        tuple.__contains__,
        deque.__contains__,
    )
    is_small_table = type(owner) in tables.KINDS and view == "keys" and is_few
    if (
        is_small_table
        or isinstance(container, Producer)
        or (is_searched and escape.compares_unknown((item, container)))
    ):
        return reductions.exists(
            tuple(container) if is_small_table else container, lambda other: _same_item(other, item)
        )
    if isinstance(container, jax.core.Tracer) or padded.is_padded(container):
        return truth(context.gate().call(jax.numpy.any)(_by_python("==", container, item)))
    if (contains := special.user_method(container, "__contains__")) is not None:
        return truth(contains(item))
    escape.expose(container)
    screening.before_consuming(container)
    # A set or a dict only compares the item, and may be large.
    compared = (item,) if isinstance(container, set | frozenset | dict) else (item, container)
    return special.natively(lambda: item in container, compared, ("__eq__", "__hash__"))


def occurrences(container: object, item: object) -> object:
    return reductions.sum_(Each(container, lambda other: _same_item(other, item)))


def position_of(container: Sequence[object], item: object) -> int | Number:
    pairs = sources.Zip(sources.Range(0, None, 1), sources.Listed(container))
    position = reductions.first(
        Each(pairs, lambda pair: pair[0], lambda pair: _same_item(pair[1], item)), -1
    )
    faults.require(position >= 0, ValueError, "the value is not in the list")
    return position


_PYTHON: dict[str, Callable[[Any, Any], Any]] = {
    **{symbol: op.native for symbol, op in special.COMPARISONS.items()},
    "is": operator.is_, "is not": operator.is_not,
    "in": lambda a, b: a in b, "not in": lambda a, b: a not in b,
}  # fmt: skip
_STAGED: dict[str, Callable[[Any, Any], Any]] = {
    **{symbol: functools.partial(ordered, symbol) for symbol in ("<", "<=", ">", ">=")},
    "==": _equal,
    "!=": _unequal,
    "is": _identical,
    "is not": lambda a, b: arithmetic.negate(_identical(a, b)),
    "in": _within,
    "not in": lambda a, b: arithmetic.negate(_within(a, b)),
}


def _has_stand_in(a: object, b: object) -> bool:
    """A closure may have kept one from an earlier call. Python would send it back here."""
    return here.session is not None and (isinstance(a, Symbolic) or isinstance(b, Symbolic))


def compare(left: object, symbol: str, right: object, *rest: Any) -> object:
    """`left <symbol> right`. The rest of a chain follows as symbols and lambdas in turn."""
    left, right = storage.latest(left), storage.latest(right)
    is_identity = symbol[:2] == "is" and isinstance(right, jax.Array) and here.session is not None
    are_scalars = type(left) in special.SCALARS and type(right) in special.SCALARS
    if are_scalars or escape.is_calm() and not is_identity and not _has_stand_in(left, right):
        result = _PYTHON[symbol](left, right)
    else:
        result = _STAGED[symbol](left, right)
    if not rest:
        return result

    def following() -> object:
        journal.watch(rest[1])
        return compare(right, rest[0], rest[1](), *rest[2:])

    return conditions.and_(result, following)
