"""Finding the parts of a program that are to be kernels: all of it, or else some of its loops."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence

from jax import Array
from jax.extend import core
from jax.extend.core import JaxprEqn

from autolist.backends.codegen import costs, flatten
from autolist.backends.codegen.instructions import Routine, TooLarge, Unsuitable
from autolist.ir.program import Program, spliced, variables
from autolist.ir.traversal import every_equation

#: Runs a part as a kernel. Takes its two forms, whether it is in a loop of XLA's, and arguments.
Launcher = Callable[[Program, Routine, bool, Sequence[Array]], Sequence[Array]]

_LOOPS = frozenset(["scan", "while"])
_OPEN = _LOOPS | {"cond", "jit", "closed_call", "eval_jaxpr", "remat2", "custom_jvp_call"}


def has_loop(eqns: Sequence[JaxprEqn]) -> bool:
    return any(eqn.primitive.name in _LOOPS for eqn in every_equation(eqns))


def suitable(program: Program) -> Routine:
    """Raises `Unsuitable` unless the whole program is best run as one kernel."""
    if not has_loop(program.eqns) or not program.outputs:
        raise Unsuitable("no loop is left of it")
    routine = flatten.routine_of(program)
    costs.require_gain(routine)
    return routine


def in_parts(program: Program, launch: Launcher, in_loop: bool = False) -> Program:
    """The program with each suitable loop as a kernel. It is the very same one if none is."""
    eqns = [new for eqn in program.eqns for new in _outlined(eqn, launch, in_loop)]
    is_same = list(map(id, eqns)) == list(map(id, program.eqns))
    return program if is_same else Program(program.inputs, eqns, program.outputs)


def _outlined(eqn: JaxprEqn, launch: Launcher, in_loop: bool) -> list[JaxprEqn]:
    name = eqn.primitive.name
    if name not in _OPEN or not has_loop([eqn]):
        return [eqn]
    inputs, outputs = (
        list(dict.fromkeys(variables(eqn.invars))),
        [core.Var(x.aval) for x in eqn.outvars],
    )
    part = Program(inputs, [eqn.replace(outvars=outputs)], outputs)
    try:
        routine = suitable(part)
    except Unsuitable as reason:
        # XLA may compile a small loop as a whole, but not once there is a call in it.
        if name in _LOOPS and not (isinstance(reason, TooLarge) or eqn.effects):
            return [eqn]
        within = functools.partial(_within, launch, in_loop or name in _LOOPS)
        params = {key: within(value) for key, value in eqn.params.items()}
        is_same = all(params[key] is value for key, value in eqn.params.items())
        return [eqn if is_same else eqn.replace(params=params)]
    return spliced(lambda *args: launch(part, routine, in_loop, args), inputs, eqn.outvars)


def _within(launch: Launcher, in_loop: bool, param: object) -> object:
    """A parameter of an equation, with kernels in any jaxpr that it holds."""
    if type(param) is tuple:
        parts = tuple(_within(launch, in_loop, part) for part in param)
        return param if all(new is old for new, old in zip(parts, param)) else parts
    if not isinstance(param, core.Jaxpr | core.ClosedJaxpr):
        return param
    inner = param.jaxpr if isinstance(param, core.ClosedJaxpr) else param
    if (new := in_parts(old := Program.of(inner), launch, in_loop)) is old:
        return param
    inner = inner.replace(eqns=list(new.eqns))
    return inner if isinstance(param, core.Jaxpr) else param.replace(jaxpr=inner)
