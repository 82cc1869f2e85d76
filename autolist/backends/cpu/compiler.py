"""From a routine to the text of an LLVM module, with a place for each of its arrays."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

from autolist.backends.codegen.arrays import control
from autolist.backends.codegen.arrays.frame import Frame
from autolist.backends.codegen.arrays.values import Elementwise, InMemory, type_of, whole_of
from autolist.backends.codegen.instructions import Routine
from autolist.backends.codegen.scalar import independence, optimiser, recycling, text
from autolist.backends.codegen.scalar.builder import Builder
from autolist.backends.codegen.scalar.code import Allocation, Code, While, stored_to, used_by, walk
from autolist.backends.cpu import handler, threads
from autolist.runtime.core import avals

#: The bytes of one array on the stack, and of all of them. A thread's stack may be small.
_LARGEST_ON_STACK, _STACK = 2**11, 2**16


class Module(NamedTuple):
    text: str
    #: For each operand that is written in place, the result that it becomes.
    aliases: dict[int, int]
    #: The bytes of the last result, which is room for temporaries.
    scratch: int


class ScalarForm(NamedTuple):
    code: Code
    #: The position of each operand.
    operands: dict[Allocation, int]
    outputs: list[Allocation]
    aliases: dict[int, int]


def scalar_form(routine: Routine, replacing: Mapping[int, int] | None = None) -> ScalarForm:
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
    code = optimiser.simplified(code, outputs)
    independence.mark(code, threads.available())
    return ScalarForm(optimiser.tuned(code, outputs), operands, outputs, aliases)


def compiled(
    routine: Routine,
    entry: Callable[[Sequence[handler.Pointer]], str] = handler.text,
    replacing: Mapping[int, int] | None = None,
) -> Module:
    code, operands, outputs, aliases = scalar_form(routine, replacing)
    sharings = [loop.sharing for loop in walk(code) if isinstance(loop, While) and loop.sharing]
    copies = {memory: sharing.threads for sharing in sharings for memory in sharing.private}
    places = {memory: handler.Pointer("operand", k) for memory, k in operands.items()}
    places |= {memory: handler.Pointer("result", k) for k, memory in enumerate(outputs)}
    large = {x for x in used_by(code) if x.bytes > _LARGEST_ON_STACK and x.content is None}
    recycling.recycle(code, large - places.keys() - copies.keys())
    given_memory, local, stack, scratch = {}, [], 0, 0
    for memory in used_by(code):
        if memory in places:
            given_memory[memory] = places[memory]
        elif memory.content is not None:
            local.append(memory)
        # LLVM may drop any path on which it sees stack memory read before it is written.
        elif memory.bytes <= min(_LARGEST_ON_STACK, _STACK - stack) and not memory.has_gaps:
            local.append(memory)
            stack += memory.bytes
        else:
            given_memory[memory] = handler.Pointer("result", len(outputs), scratch)
            scratch += memory.padded_bytes * copies.get(memory, 1)
    body = text.function("kernel", code, list(given_memory), local)
    return Module(f"{body}\n{entry(list(given_memory.values()))}", aliases, scratch)


def _with_copies(b: Builder, inputs: list[InMemory], operands: dict[Allocation, int]) -> Code:
    """The code, after a copy of each of these operands. They are written, yet are no result."""
    with b.block() as copies:
        for array in inputs:
            original = Allocation(array.type, array.size)
            operands[original] = operands.pop(array.memory)
            Frame(b, ()).write(array, InMemory(array.shape, array.type, original))
    return copies + b.code
