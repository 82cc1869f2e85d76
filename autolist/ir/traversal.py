"""Reading and rewriting a nest of programs."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence

from jax import Array
from jax.extend import core
from jax.extend.core import JaxprEqn, Var

from autolist.ir import nodes
from autolist.ir.loop import Loop
from autolist.ir.program import Operand, Program, as_traced, expanded, renamed, variables

#: Computes an equation's results from its operands, in ordinary JAX. It may bind nodes.
Expansion = Callable[[list[Array]], Sequence[Array]]
#: What takes a node's place: a node with the same operands and results, or the trace of a function.
Rewrite = Callable[[JaxprEqn], JaxprEqn | Expansion]


def bodies(eqn: JaxprEqn) -> list[Program]:
    """The programs in an equation: a node's body, or the jaxprs of one of JAX's own calls."""
    if nodes.is_node(eqn):
        return [eqn.params["body"]]
    return list(map(Program.of, core.jaxprs_in_params(eqn.params)))


def every_equation(eqns: Iterable[JaxprEqn], only_nodes: bool = False) -> Iterator[JaxprEqn]:
    """Each equation, followed by those in its bodies. With `only_nodes`, JAX's calls stay shut."""
    pending = list(eqns)[::-1]
    while pending:
        yield (eqn := pending.pop())
        if not only_nodes or nodes.is_node(eqn):
            pending += [inner for body in bodies(eqn) for inner in body.eqns][::-1]


def operations(eqns: Iterable[JaxprEqn]) -> list[JaxprEqn]:
    """JAX's own equations, from whatever depth of loops and branches."""
    return [eqn for eqn in every_equation(eqns, only_nodes=True) if not nodes.is_node(eqn)]


def loops(program: Program) -> list[Loop]:
    """The loops of the nest, outer before inner."""
    found = map(nodes.loop_of, every_equation(program.eqns, only_nodes=True))
    return [loop for loop in found if loop is not None]


def most_trips(eqns: Iterable[JaxprEqn]) -> int:
    """The `inner_trips` of a loop with this body."""
    found = map(nodes.loop_of, every_equation(eqns, only_nodes=True))
    return max(((loop.bound or 1) * loop.inner_trips for loop in found if loop), default=1)


def rewritten(program: Program, rewrite: Rewrite) -> Program:
    """The program with `rewrite` applied to each node, inner before outer.

    It is the very same program if nothing changed.
    """
    eqns: list[JaxprEqn] = []
    names: dict[Var, Operand] = {}

    for eqn in program.eqns:
        if names and any(var in names for var in variables(eqn.invars)):
            eqn = eqn.replace(invars=renamed(eqn.invars, names))
        new: JaxprEqn | Expansion = eqn
        if nodes.is_node(eqn):
            new = rewrite(nodes.with_body(eqn, rewritten(eqn.params["body"], rewrite)))
        if isinstance(new, JaxprEqn):
            eqns.append(new)
        else:
            part = _in_place_of(eqn, new)
            eqns += part.eqns
            names.update(zip(eqn.outvars, part.outputs, strict=True))
    if are_same(eqns, program.eqns):
        return program
    return Program(program.inputs, eqns, renamed(program.outputs, names)).pruned()


def within(eqn: JaxprEqn, rewrite: Callable[[core.Jaxpr], Sequence[JaxprEqn]]) -> JaxprEqn:
    """One of JAX's own calls, with new equations for each of its jaxprs.

    It is the very same equation if nothing changed.
    """

    def replaced(param: object) -> object:
        if type(param) is tuple:
            parts = tuple(map(replaced, param))
            return param if are_same(parts, param) else parts
        if not isinstance(param, core.Jaxpr | core.ClosedJaxpr):
            return param
        inner = param.jaxpr if isinstance(param, core.ClosedJaxpr) else param
        if are_same(eqns := rewrite(inner), inner.eqns):
            return param
        inner = inner.replace(eqns=list(eqns))
        return inner if isinstance(param, core.Jaxpr) else param.replace(jaxpr=inner)

    params = {key: replaced(value) for key, value in eqn.params.items()}
    return eqn if are_same(params.values(), eqn.params.values()) else eqn.replace(params=params)


def are_same(new: Iterable[object], old: Iterable[object]) -> bool:
    return list(map(id, new)) == list(map(id, old))


def _in_place_of(eqn: JaxprEqn, expansion: Expansion) -> Program:
    inputs = list(dict.fromkeys(variables(eqn.invars)))
    operands = Program(inputs, [], eqn.invars)
    with as_traced(eqn):
        return expanded(lambda *args: expansion(operands(*args)), inputs)
