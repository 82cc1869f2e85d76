"""Checking that a program is well formed, to catch a faulty pass where the fault is."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

import jax
import numpy as np
from jax.extend.core import JaxprEqn, Var

from autolist.ir import nodes, traversal
from autolist.ir.loop import Loop, Operands
from autolist.ir.program import Operand, Program, variables

#: A shape and a dtype. Weak types are left out, as a back end casts at the ends of each body.
Type = tuple[tuple[int, ...], object]
_FLAG: Type = (), np.dtype(bool)


class InvalidProgram(AssertionError):
    """A bug in autolist, not in the user's code."""


def verify(program: Program) -> None:
    _check_scope(program)
    for eqn in traversal.every_equation(program.eqns, only_nodes=True):
        if nodes.is_node(eqn):
            _check_node(eqn)
        elif traversal.bodies(eqn):
            inside = traversal.every_equation([eqn])
            _require(not any(map(nodes.is_node, inside)), f"a node is inside JAX's {eqn.primitive}")
        elif eqn.invars and not eqn.effects:
            _check_results(eqn)


def _require(holds: bool, problem: str) -> None:
    if not holds:
        raise InvalidProgram(problem)


def _type(aval: object) -> Type:
    return getattr(aval, "shape", ()), getattr(aval, "dtype", None)


def _types(atoms: Iterable[Operand]) -> list[Type]:
    return [_type(atom.aval) for atom in atoms]


def _rows(atoms: Iterable[Operand]) -> list[Type]:
    return [(shape[1:], dtype) for shape, dtype in _types(atoms)]


def _match(what: str, found: Sequence[Type], wanted: Sequence[Type]) -> None:
    _require(list(found) == list(wanted), f"{what}: found {found}, expected {wanted}")


def _check_scope(program: Program) -> None:
    """Each variable is defined once, before it is used. A body sees nothing from outside."""
    known: set[Var] = set(program.inputs)
    for eqn in program.eqns:
        _require(known.issuperset(variables(eqn.invars)), f"{eqn.primitive} reads an unset value")
        _require(known.isdisjoint(eqn.outvars), f"{eqn.primitive} sets a value a second time")
        known.update(eqn.outvars)
    _require(known.issuperset(variables(program.outputs)), "an output is never set")


def _check_results(eqn: JaxprEqn) -> None:
    with eqn.ctx.manager, jax.enable_x64(True):
        try:
            made, _ = eqn.primitive.abstract_eval(*(x.aval for x in eqn.invars), **eqn.params)
        except (TypeError, ValueError) as error:
            raise InvalidProgram(f"the operands of {eqn.primitive}: {error}") from error
    made = made if eqn.primitive.multiple_results else [made]
    _match(f"the results of {eqn.primitive}", _types(eqn.outvars), list(map(_type, made)))


def _check_node(eqn: JaxprEqn) -> None:
    body: Program = eqn.params["body"]
    _check_scope(body)
    has_effects = any(inner.effects for inner in body.eqns)
    _require(bool(eqn.effects) == has_effects, "a node and its body differ in their effects")
    if (loop := nodes.loop_of(eqn)) is not None:
        _check_loop(loop, nodes.operands_of(eqn, eqn.invars))
    else:
        _match("a branch's operands", _types(eqn.invars), [_FLAG, *_types(body.inputs)])
        for atom, place in zip(body.outputs, eqn.params["fallbacks"], strict=True):
            if place is not None:
                _match("a fallback", _types([body.inputs[place]]), _types([atom]))
    _check_results(eqn)


def _check_loop(loop: Loop, operands: Operands) -> None:
    inputs, outputs = loop.inputs, loop.outputs
    _match("a loop's constants", _types(operands.consts), _types(inputs.consts))
    _match("a loop's rows", _rows(operands.arrays), _types(inputs.rows))
    _match("a loop's first carry", _types(operands.carry), _types(inputs.carry))
    _match("a loop's next carry", _types(outputs.carry), _types(inputs.carry))
    _require(len(loop.strides) == len(inputs.rows), "each row needs a stride")
    _require(len(operands.heads) == len(outputs.emitted), "each emitted value needs a head or None")
    for head, atom in zip(operands.heads, outputs.emitted):
        if head is not None:
            _match("the rows before a loop's own", _rows([head]), _types([atom]))
    flags = [flag for flag in (operands.go, outputs.go) if flag is not None]
    _match("a loop's conditions", _types(flags), [_FLAG] * len(flags))
    is_counted = loop.length is not None and not flags and operands.trips is None
    _require(is_counted or not loop.is_fixed, "a loop of fixed length can stop early")
