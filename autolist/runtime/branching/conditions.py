"""Truth, and the operators that evaluate an operand only sometimes."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp

from autolist.facts import Exit
from autolist.runtime.branching import distribute
from autolist.runtime.branching.branches import Block, Just, branch
from autolist.runtime.core import context, faults, nodes
from autolist.runtime.core.symbolic import StagedValue, Symbolic
from autolist.runtime.heap import journal
from autolist.runtime.numeric import arithmetic, indexing, numbers
from autolist.runtime.numeric.numbers import Number
from autolist.runtime.values import containers, jumps, tables
from autolist.runtime.values.jumps import Jump

_NOTHING = Just(None)
_PLAIN = frozenset([int, float, str, tuple, type(None)])


def truth(value: object) -> bool | Number:
    """`bool(value)`, which may be symbolic."""
    if value is True or value is False:
        return value
    kind = type(value)
    if kind in _PLAIN or kind is list and not containers.has_runs(value):
        return bool(value)
    return _truth(value)


@distribute.on(0)
def _truth(value: object) -> bool | Number:
    if isinstance(value, Symbolic):
        return value._truth_()
    if isinstance(value, jax.core.Tracer):
        return _truth_of_array(value)
    if tables.is_staged(value):
        return tables.length(value) > 0
    kind = type(value)
    if kind.__flags__ & nodes.HEAP_TYPE and context.here.session is not None:
        name = "__bool__" if hasattr(kind, "__bool__") else "__len__"
        if (context.session().segments or not context.is_direct()) and (
            method := context.gate().user_method(value, name)
        ):
            return truth(method())
    if isinstance(value, StagedValue):
        return indexing.length_of(value) > 0
    return containers.length(value) > 0 if containers.has_runs(value) else bool(value)


def _truth_of_array(array: jax.core.Tracer) -> bool | Number:
    # Outside `jit`, `grad` knows the values.
    if not context.is_staging() and (known := array.to_concrete_value()) is not None:
        return bool(known)
    if array.size != 1:
        raise ValueError(
            "The truth value of an array with more or less than one element is ambiguous. "
            "Use a.any() or a.all()"
        )
    flag = array.reshape(()) if array.ndim else array
    return numbers.from_array(flag if flag.dtype == jnp.bool_ else flag != 0, bool)


def if_(test: object, then: Block, orelse: Block | None = None) -> Jump | None:
    if test is not True and test is not False:
        test = truth(test)
        if isinstance(test, Symbolic):
            return branch(test, then, orelse or _NOTHING)
    return then() if test else orelse() if orelse else None


def jump_if(test: object, jump: Jump) -> Jump | None:
    test = truth(test)
    if not isinstance(test, Symbolic):
        return jump if test else None
    return jumps.make(
        arithmetic.where(test, jump.kind, int(Exit.NEXT)), jump.exits | {Exit.NEXT}, jump.value
    )


def unless(jump: Jump | None, rest: Block, like: Callable[..., object] | None = None) -> Any:
    """Run `rest` on the paths that have not jumped."""
    if jump is None:
        return rest()
    if Exit.NEXT not in jump.exits:
        return jump
    return branch(jump.kind == int(Exit.NEXT), rest, Just(jumps.taken(jump)), like=like)


def not_(value: object) -> bool | Number:
    return arithmetic.negate(truth(value))


def if_exp(test: object, then: Block, orelse: Block) -> object:
    return branch(truth(test), then, orelse)


def _short_circuit(
    value: object, rest: tuple[Block, ...], stop_on: bool, look: Callable[[Any], Any]
) -> Any:
    """Go through the operands until one's truth is `stop_on`. `look` is applied to each."""
    value = look(value)
    pending = list(rest)
    while pending:
        operand = pending.pop(0)
        test = truth(value)
        if isinstance(test, Symbolic):
            break
        if test is stop_on:
            return value
        value = look(_watched(operand))
    else:
        return value

    def remaining() -> object:
        return _short_circuit(_watched(operand), tuple(pending), stop_on, look)

    go_on = arithmetic.negate(test) if stop_on else test
    return branch(go_on, remaining, Just(stop_on if look is truth else value))


def _watched(operand: Block) -> object:
    journal.watch(operand)
    return operand()


def _itself(value: object) -> object:
    return value


def and_(first: object, *rest: Block) -> object:
    return _short_circuit(first, rest, False, _itself)


def or_(first: object, *rest: Block) -> object:
    return _short_circuit(first, rest, True, _itself)


def both(first: object, *rest: Block) -> bool | Number:
    """`and` where only the truth matters."""
    return _short_circuit(first, rest, False, truth)


def either(first: object, *rest: Block) -> bool | Number:
    """`or` where only the truth matters."""
    return _short_circuit(first, rest, True, truth)


def decide(test: object) -> bool:
    """The truth of a test that only Python can act on."""
    return bool(truth(test))


def assert_(test: object, message: Block | None = None) -> None:
    test = truth(test)
    if test is True or (isinstance(test, Symbolic) and not faults.checks_enabled()):
        return

    def fail() -> None:
        raise AssertionError(*([] if message is None else [_watched(message)]))

    branch(arithmetic.negate(test), fail, _NOTHING)
