"""Running a program only if a traced flag is set."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import jax
from jax import lax

from autolist.runtime.core import avals, buffer
from autolist.runtime.lowering import batch_flags
from autolist.runtime.lowering.program import Program, bind, every_equation, read, variables

#: A branch that computes at most this many numbers is cheaper to run always than to jump over.
_CHEAP = 2048
_COSTLY = frozenset(
    ["while", "scan", "cond", "sort", "conv_general_dilated", "ffi_call", "pure_callback"]
)
#: Zero cotangents pass through these as zeros, whatever the values.
_HARMLESS = frozenset([
    "add", "sub", "neg", "abs", "select_n", "convert_element_type", "broadcast_in_dim", "reshape",
    "squeeze", "slice", "concatenate", "dynamic_slice", "dynamic_update_slice", "gather", "jit",
    "stop_gradient", "optimization_barrier", "pvary",
])  # fmt: skip
#: An array of this many numbers is worth keeping out of a `cond`, which may copy it.
LARGE = 256


def is_small_part(block: Any, data: Any) -> bool:
    return avals.size(data) >= max(LARGE, 16 * avals.size(block))


def is_cheap(program: Program) -> bool:
    work = 0
    for eqn in every_equation(program.eqns):
        name = eqn.primitive.name
        if eqn.effects or name in _COSTLY:
            return False
        reads_little = name in ("dynamic_slice", "slice", "gather", "jit")
        size = max(
            map(avals.size, eqn.outvars if reads_little else [*eqn.invars, *eqn.outvars]), default=0
        )
        work += size * (200 if name.startswith("random_") else 1)
    return work <= _CHEAP


def _is_risky(eqn: Any) -> bool:
    return any(
        inner.primitive.name not in _HARMLESS
        and any(avals.is_inexact(var.aval) for var in inner.outvars)
        for inner in every_equation([eqn])
    )


def gated(flag: Any, value: Any) -> Any:
    """`value`, through which no derivative passes unless `flag` is set, not even a NaN."""
    if not isinstance(value, jax.core.Tracer) or not avals.is_inexact(jax.typeof(value)):
        return value
    with buffer.precision(value.dtype):
        return lax.select(flag, value, lax.stop_gradient(value))


def always(flag: Any, program: Program, args: Sequence[Any]) -> list[Any]:
    """Run the program whatever the flag, with a gate before anything that could make a NaN."""
    values = dict(zip(program.inputs, args, strict=True))
    behind_gate: dict[Any, Any] = {}
    for eqn in program.eqns:
        inputs = variables(eqn.invars)
        if _is_risky(eqn):
            behind_gate |= {
                var: gated(flag, values[var]) for var in inputs if var not in behind_gate
            }
        is_safe = all(var in behind_gate for var in inputs)
        results = dict(
            zip(
                eqn.outvars,
                bind(eqn, read(behind_gate if is_safe else values, eqn.invars)),
                strict=True,
            )
        )
        values |= results
        if is_safe:
            behind_gate |= results
    return read(values, program.outputs)


def sometimes(
    flag: Any,
    program: Program,
    args: Sequence[Any],
    otherwise: Mapping[int, Any] = {},
    remat: bool = False,
) -> list[Any]:
    """Run the program under a `cond`. With `remat`, a gradient keeps only its inputs.

    If the flag is clear, a result means nothing, unless `otherwise` has an array for its position.
    """
    reads, program = _split_off_reads(program)
    args = always(flag, reads, args)
    # XLA works in place only if both sides take the array as the same operand.
    args += [array for array in otherwise.values() if not any(array is arg for arg in args)]
    places = {k: list(map(id, args)).index(id(array)) for k, array in otherwise.items()}

    def run(flag: Any, *args: Any) -> Any:
        types = [atom.aval for atom in program.outputs]
        asked, gate = decided_for_all(flag)
        given = args if gate is None else [gated(gate, value) for value in args]
        results = lax.cond(
            asked,
            lambda: list(map(avals.typed, program(*given[: len(program.inputs)]), types)),
            lambda: [
                given[places[k]] if k in places else avals.blank(aval)
                for k, aval in enumerate(types)
            ],
        )
        for k, place in places.items() if gate is not None else ():
            with buffer.precision(types[k].dtype):
                results[k] = lax.select(gate, results[k], args[place])
        return results

    return list((jax.checkpoint(run, prevent_cse=False) if remat else run)(flag, *args))


def decided_for_all(flag: Any) -> tuple[Any, Any]:
    """A flag for a `cond` that `vmap` leaves a jump, and one for its gates, if it needs any.

    JAX cannot transpose a `cond` that was batched after it was differentiated, which is the order
    in which a loop's derivative meets them.
    """
    if not (isinstance(flag, jax.core.Tracer) and avals.is_local(jax.typeof(flag))):
        return flag, None
    return batch_flags.in_any_example.bind(flag), batch_flags.only_if_batched.bind(flag)


def _split_off_reads(program: Program) -> tuple[Program, Program]:
    """The reads from large inputs, and the rest. Neither XLA nor a gradient then copies those."""
    given = set(program.inputs)
    early: list[Any] = []
    for eqn in program.eqns:
        if (
            eqn.primitive.name == "dynamic_slice"
            and eqn.invars[0] in given
            and avals.size(eqn.invars[0]) >= LARGE
        ):
            needed = program.feeding(eqn.invars[1:])
            if is_cheap(Program([], needed, [])):
                early += [*needed, eqn]
    return program.cut(early)
