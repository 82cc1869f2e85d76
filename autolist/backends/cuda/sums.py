"""Taking sums out of a loop, so that its iterations no longer wait for each other.

    for key in keys:                  terms = [0 + simulate(key) for key in keys]
        total += simulate(key)   ->   total += jnp.sum(terms)

The gradient of a value that all the examples of a batch share is such a sum too.
"""

from __future__ import annotations

import dataclasses
from collections.abc import Sequence

import numpy as np
from jax.core import ShapedArray
from jax.extend.core import Literal, Var

from autolist.backends.codegen.arrays.values import kind_of
from autolist.backends.codegen.instructions import ADD_BLOCK, Instruction, Routine
from autolist.ir.program import Operand, renamed
from autolist.runtime.core import avals

#: A shorter sum keeps Python's order, as it does on a CPU.
_LONG_SUM = 32
#: The most elements of one sum, of which each iteration gets a copy.
_LARGEST = 2**10
#: The most bytes of terms.
_MOST_TERMS = 2**28


def as_terms(routine: Routine) -> tuple[Routine, dict[int, Operand]]:
    """For a routine that is one loop: the same, but with a stack of terms for some of its outputs.

    Also gives, by the position of each such output, what the terms are to be added to.
    """
    loop, *others = routine.instructions
    if others or loop.name != "scan" or loop.params["length"] < _LONG_SUM:
        return routine, {}
    (body,), first, count = loop.bodies, loop.params["consts"], loop.params["carried"]
    summed = [
        k
        for k in range(count)
        if avals.size(start := body.inputs[first + k]) <= _LARGEST
        and kind_of(avals.of(start)) in "ifc"
        and loop.outputs[k] in routine.outputs
        and _only_adds(body, {start}) == [k]
    ]
    each = sum(avals.bytes_of(loop.outputs[k]) for k in summed)
    if not summed or each * loop.params["length"] > _MOST_TERMS:
        return routine, {}
    zeros: dict[Var, Operand] = {
        var: Literal(np.zeros(avals.of(var).shape, avals.of(var).dtype), var.aval)
        for var in (body.inputs[first + k] for k in summed)
    }
    kept = [k for k in range(len(body.outputs)) if k not in summed]
    stacks = {loop.outputs[k]: _stack_of(loop.outputs[k], loop.params["length"]) for k in summed}
    restarted = Routine(
        [var for var in body.inputs if var not in zeros],
        [dataclasses.replace(x, inputs=renamed(x.inputs, zeros)) for x in body.instructions],
        renamed([body.outputs[k] for k in (*kept, *summed)], zeros),
    )
    apart = Instruction(
        "scan",
        {**loop.params, "carried": count - len(summed)},
        [atom for k, atom in enumerate(loop.inputs) if k - first not in summed],
        [*(loop.outputs[k] for k in kept), *stacks.values()],
        [restarted],
    )
    starts = {loop.outputs[k]: loop.inputs[first + k] for k in summed}
    places = {
        k: starts[x] for k, x in enumerate(routine.outputs) if isinstance(x, Var) and x in starts
    }
    return Routine(routine.inputs, [apart], renamed(routine.outputs, stacks)), places


def _stack_of(var: Var, length: int) -> Var:
    return Var(ShapedArray((length, *avals.of(var).shape), avals.of(var).dtype))


def _only_adds(body: Routine, sums: set[Var]) -> list[int] | None:
    """The outputs that are the total so far plus something else, if it has no other use.

    `sums` are the inputs that are such totals. A compensated sum has another use, and a sum of
    Python's floats has a barrier, so neither is ever reordered.
    """
    sums = set(sums)
    for step in body.instructions:
        if places := [k for k, x in enumerate(step.inputs) if isinstance(x, Var) and x in sums]:
            if (results := _passed_on(step, places)) is None:
                return None
            sums.update(step.outputs[k] for k in results)
    return [k for k, x in enumerate(body.outputs) if isinstance(x, Var) and x in sums]


def _passed_on(step: Instruction, places: Sequence[int]) -> list[int] | None:
    """The results that are totals, if the operands at these places are."""
    if step.name == "add_any" or step.name == "add" and not step.result.shape:
        is_same = all(avals.of(x).dtype == step.result.dtype for x in step.inputs)
        return [0] if len(places) == 1 and is_same else None
    if step.name in (ADD_BLOCK, "scatter-add", "scatter_add"):
        return [0] if places == [0] else None
    if step.name == "select_n":
        return [0] if places == list(range(1, len(step.inputs))) else None
    if step.name == "cond" and 0 not in places:
        first, *others = (_only_adds(x, {x.inputs[k - 1] for k in places}) for x in step.bodies)
        return first if all(other == first for other in others) else None
    if step.name in ("scan", "while"):
        return _carried_through(step, places)
    return None


def _carried_through(loop: Instruction, places: Sequence[int]) -> list[int] | None:
    """An inner loop may go on adding to a total, if its test does not look at it."""
    *tests, body = loop.bodies
    count = len(loop.outputs) if tests else loop.params["carried"]
    first = len(loop.inputs) - count if tests else loop.params["consts"]
    carried = [k - first for k in places]
    if not all(0 <= k < count for k in carried):
        return None
    if any(_only_adds(x, {x.inputs[k - count] for k in carried}) != [] for x in tests):
        return None
    totals = {body.inputs[k - count if tests else first + k] for k in carried}
    return carried if _only_adds(body, totals) == carried else None
