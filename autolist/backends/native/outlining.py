"""Finding the parts of a program that are to be kernels: all of it, or else some of its loops."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence

from jax.extend import core
from jax.extend.core import JaxprEqn

from autolist.backends.codegen import costs, flatten
from autolist.backends.codegen.instructions import Routine, TooLarge, Unsuitable
from autolist.backends.native import launch
from autolist.backends.target import Platform
from autolist.ir import traversal
from autolist.ir.program import Program, spliced, variables

#: Gives what runs a part as a kernel, or raises `Unsuitable`. Takes the part's two forms, and
#: whether it is in a loop of XLA's.
Outliner = Callable[[Program, Routine, bool], launch.Caller]

_LOOPS = frozenset(["scan", "while"])
_OPEN = _LOOPS | {"cond", "jit", "closed_call", "eval_jaxpr", "remat2", "custom_jvp_call"}


def has_loop(eqns: Sequence[JaxprEqn]) -> bool:
    return any(eqn.primitive.name in _LOOPS for eqn in traversal.every_equation(eqns))


def suitable(program: Program, platform: Platform) -> Routine:
    """Raises `Unsuitable` unless the whole program is best run as one kernel."""
    if not has_loop(program.eqns) or not program.outputs:
        raise Unsuitable("no loop is left of it")
    routine = flatten.routine_of(program, platform)
    costs.require_gain(routine, platform)
    return routine


def with_threads(program: Program) -> Program:
    """The program with a CUDA kernel for each loop of independent iterations, as `in_parts`."""

    def outline(part: Program, routine: Routine, in_loop: bool) -> launch.Caller:
        if part.eqns[0].primitive.name not in _LOOPS:
            raise Unsuitable("XLA is quicker at what lies between its loops")
        return launch.on_gpu(routine)

    return in_parts(program, "cuda", outline)


def as_threads(by_example: Program, otherwise: Program) -> Program | None:
    """`with_threads(by_example)`, if that spares XLA most of the operations of the other form.

    It does not if a loop over the examples is left, which XLA would run one example at a time.
    """
    threaded = with_threads(by_example)
    pays = threaded is not by_example and 2 * _operations(threaded) <= _operations(otherwise)
    return threaded if pays else None


def _operations(program: Program) -> int:
    """About how many its loops make XLA launch."""
    total = 0
    for eqn in program.eqns:
        name = eqn.primitive.name
        for body in traversal.bodies(eqn):
            each = _operations(body) + len(body.eqns) * (name in _LOOPS)
            total += costs.trips(name, eqn.params) * each
    return total


def in_parts(
    program: Program, platform: Platform, outline: Outliner, in_loop: bool = False
) -> Program:
    """The program with each suitable loop as a kernel. It is the very same one if none is."""
    eqns = [new for eqn in program.eqns for new in _outlined(eqn, platform, outline, in_loop)]
    is_same = traversal.are_same(eqns, program.eqns)
    return program if is_same else Program(program.inputs, eqns, program.outputs)


def _outlined(
    eqn: JaxprEqn, platform: Platform, outline: Outliner, in_loop: bool
) -> list[JaxprEqn]:
    name = eqn.primitive.name
    if name not in _OPEN or not has_loop([eqn]):
        return [eqn]
    inputs, outputs = (
        list(dict.fromkeys(variables(eqn.invars))),
        [core.Var(x.aval) for x in eqn.outvars],
    )
    part = Program(inputs, [eqn.replace(outvars=outputs)], outputs)
    try:
        call = outline(part, suitable(part, platform), in_loop)
    except Unsuitable as reason:
        # For a CPU, XLA may compile a small loop as a whole, but not once there is a call in it.
        is_small = not (isinstance(reason, TooLarge) or eqn.effects)
        if platform == "cpu" and name in _LOOPS and is_small:
            return [eqn]
        in_loop = in_loop or name in _LOOPS
        parts = functools.partial(in_parts, platform=platform, outline=outline, in_loop=in_loop)
        return [traversal.within(eqn, lambda jaxpr: parts(Program.of(jaxpr)).eqns)]
    return spliced(call, inputs, eqn.outvars)
