"""Loops and branches as equations, so that one program holds a whole nest of them.

Their primitives have types and nothing else: no derivative, no batching rule, no lowering. They are
only bound in traces of our own, and a back end replaces them before JAX sees the program.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import cast

import jax
import numpy as np
from jax import Array
from jax.core import ShapedArray
from jax.extend.core import Effect, JaxprEqn, Primitive, Var
from jax.tree_util import PyTreeDef
from jax.typing import ArrayLike

from autolist.ir.loop import Loop, Operands, Results
from autolist.ir.program import Program
from autolist.runtime.core import avals, buffer


class BodyEffect(Effect):
    """Something in a node's body has an effect, so the node must be neither dropped nor moved."""


_IN_BODY = frozenset([BodyEffect()])

#: Parameters: `body`, the `loop` that it is the body of, and the `tree` of its `Operands`.
LOOP = Primitive("autolist_loop")
#: Runs `body` on the other operands if the first is set. Otherwise result `k` is the operand that
#: `fallbacks[k]` numbers, or means nothing if that is None.
BRANCH = Primitive("autolist_branch")
LOOP.multiple_results = BRANCH.multiple_results = True


def is_node(eqn: JaxprEqn) -> bool:
    return eqn.primitive is LOOP or eqn.primitive is BRANCH


def loop_of(eqn: JaxprEqn) -> Loop | None:
    return cast(Loop, eqn.params["loop"]) if eqn.primitive is LOOP else None


def operands_of(eqn: JaxprEqn, values: Sequence[object]) -> Operands:
    """A loop's operands by role, given one value for each of `eqn.invars`."""
    return cast(Operands, eqn.params["tree"].unflatten(values))


def with_body(node: JaxprEqn, body: Program) -> JaxprEqn:
    """The same node around another body of the same type."""
    if body is node.params["body"]:
        return node
    loop = loop_of(node)
    changed = {"body": body} if loop is None else {"body": body, "loop": loop.with_body(body)}
    return node.replace(params=node.params | changed)


def bind_loop(loop: Loop, operands: Operands) -> Results:
    trips, counter = operands.trips, loop.inputs.counter.aval
    operands = operands._replace(
        carry=avals.retyped(operands.carry, loop.inputs.carry),
        trips=None if trips is None else buffer.cast(trips, counter.dtype),
    )
    leaves, tree = jax.tree.flatten(operands)
    flat = LOOP.bind(*leaves, body=loop.body, loop=loop, tree=tree)
    carried, emitted = len(loop.outputs.carry), len(loop.outputs.emitted)
    carry, stacked, rest = flat[:carried], flat[carried:][:emitted], flat[carried + emitted :]
    ending, last = ((None, None), rest) if loop.is_fixed else (rest[:2], rest[2:])
    return Results(carry, stacked, ending[0], ending[1], last)


def bind_branch(
    flag: ArrayLike, body: Program, args: Sequence[Array], otherwise: dict[int, Array]
) -> list[Array]:
    """`body(*args)` if `flag` is set. If not, `otherwise` has some of the results, by position."""
    given, inputs = list(args), list(body.inputs)
    for array in otherwise.values():
        if not any(array is arg for arg in given):
            given.append(array)
            inputs.append(Var(jax.typeof(array)))
    places = {k: list(map(id, given)).index(id(array)) for k, array in otherwise.items()}
    fallbacks = tuple(map(places.get, range(len(body.outputs))))
    body = Program(inputs, body.eqns, body.outputs)
    return list(BRANCH.bind(flag, *given, body=body, fallbacks=fallbacks))


Typing = tuple[list[ShapedArray], frozenset[Effect]]


def _effects(body: Program) -> frozenset[Effect]:
    return _IN_BODY if any(eqn.effects for eqn in body.eqns) else frozenset()


@LOOP.def_effectful_abstract_eval
def _loop_types(*types: ShapedArray, body: Program, loop: Loop, tree: PyTreeDef) -> Typing:
    """The leaves of its `Results`."""
    operands, counter = cast(Operands, tree.unflatten(types)), loop.inputs.counter.aval
    rows = [atom.aval for atom in loop.outputs.emitted]
    results = [var.aval for var in loop.inputs.carry]
    results += [_stack_type(*pair, loop.length or 0) for pair in zip(rows, operands.heads)]
    if not loop.is_fixed:
        results += [counter, counter.update(dtype=np.dtype(bool))]
    return results + rows * loop.keeps_last, _effects(body)


def _stack_type(row: ShapedArray, head: ShapedArray | None, length: int) -> ShapedArray:
    spec = jax.P(None, *row.sharding.spec)
    shape = length + (0 if head is None else head.shape[0]), *row.shape
    stack = row.update(shape=shape, sharding=row.sharding.update(spec=spec))
    if head is None or head.manual_axis_type.varying <= row.manual_axis_type.varying:
        return stack
    axes = head.manual_axis_type.varying | row.manual_axis_type.varying
    return stack.update(manual_axis_type=row.manual_axis_type.update(varying=axes))


@BRANCH.def_effectful_abstract_eval
def _branch_types(*types: ShapedArray, body: Program, fallbacks: object) -> Typing:
    return [atom.aval for atom in body.outputs], _effects(body)
