"""From a routine to loops over single numbers, which are not yet tuned for any device."""

from __future__ import annotations

from collections.abc import Mapping
from typing import NamedTuple

from autolist.backends.codegen.arrays import control
from autolist.backends.codegen.arrays.frame import Frame
from autolist.backends.codegen.arrays.values import Elementwise, InMemory, type_of, whole_of
from autolist.backends.codegen.instructions import Routine
from autolist.backends.codegen.scalar import optimiser
from autolist.backends.codegen.scalar.builder import Builder
from autolist.backends.codegen.scalar.code import Allocation, Code, stored_to
from autolist.runtime.core import avals


class ScalarForm(NamedTuple):
    code: Code
    #: The position of each operand.
    operands: dict[Allocation, int]
    outputs: list[Allocation]
    #: For each operand that is written in place, the result that it becomes.
    aliases: dict[int, int]


def translated(routine: Routine, replacing: Mapping[int, int] | None = None) -> ScalarForm:
    """`replacing` has, for some operands, the result that had best end up in their memory."""
    b = Builder()
    inputs = [
        InMemory(aval.shape, type_of(aval), Allocation(type_of(aval), aval.size))
        for aval in map(avals.of, routine.inputs)
    ]
    f = Frame(b, (array.memory for array in inputs))
    args: list[Elementwise] = [f.copied(x) if x.size == 1 else x for x in inputs]
    results = control.run(f, routine, args)
    operands = {array.memory: k for k, array in enumerate(inputs)}
    written, aliases = stored_to(b.code), dict[int, int]()
    kept = set(map(whole_of, results))
    moved = {k: inputs[j] for j, k in (replacing or {}).items() if inputs[j].memory not in kept}
    outputs: list[Allocation] = []
    for k, array in enumerate(results):
        memory = whole_of(array)
        if k in moved:
            aliases[operands[moved[k].memory]] = k
            outputs.append(moved[k].memory)
            continue
        if memory in operands and memory in written and memory not in outputs:
            # XLA only lets a result share the memory of an operand of the very same type.
            given, made = avals.of(routine.inputs[operands[memory]]), avals.of(routine.outputs[k])
            if (given.shape, given.dtype) == (made.shape, made.dtype):
                aliases[operands[memory]] = k
        is_own = memory in written and memory not in operands and memory not in outputs
        if memory is None or not (is_own or k in aliases.values()):
            memory = f.stored(array).memory
        outputs.append(memory)
    f.assign(list(moved.values()), [results[k] for k in moved])
    code = _with_copies(
        b, [x for x in inputs if x.memory in written and x.memory not in outputs], operands
    )
    return ScalarForm(optimiser.simplified(code, outputs), operands, outputs, aliases)


def _with_copies(b: Builder, inputs: list[InMemory], operands: dict[Allocation, int]) -> Code:
    """The code, after a copy of each of these operands. They are written, yet are no result."""
    with b.block() as copies:
        for array in inputs:
            original = Allocation(array.type, array.size)
            operands[original] = operands.pop(array.memory)
            Frame(b, ()).write(array, InMemory(array.shape, array.type, original))
    return copies + b.code
