"""From a routine to the text of an LLVM module, with a place for each of its arrays."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

from autolist.backends.codegen.instructions import Routine
from autolist.backends.codegen.scalar import independence, jamming, optimiser, recycling, text
from autolist.backends.codegen.scalar.code import While, used_by, walk
from autolist.backends.codegen.translation import ScalarForm, translated
from autolist.backends.cpu import handler, threads

#: The bytes of one array on the stack, and of all of them. A thread's stack may be small.
_LARGEST_ON_STACK, _STACK = 2**11, 2**16


class Module(NamedTuple):
    text: str
    #: For each operand that is written in place, the result that it becomes.
    aliases: dict[int, int]
    #: The bytes of the last result, which is room for temporaries.
    scratch: int


def scalar_form(routine: Routine, replacing: Mapping[int, int] | None = None) -> ScalarForm:
    """Its code, tuned for vectors and threads."""
    form = translated(routine, replacing)
    code = jamming.jammed(form.code, form.outputs)
    independence.mark(code, threads.available())
    return form._replace(code=optimiser.tuned(code, form.outputs))


def compiled(
    routine: Routine,
    entry: Callable[[Sequence[handler.Pointer]], str] = handler.text,
    replacing: Mapping[int, int] | None = None,
) -> Module:
    code, operands, outputs, aliases = scalar_form(routine, replacing)
    sharings = [loop.sharing for loop in walk(code) if isinstance(loop, While) and loop.sharing]
    copies = {memory: sharing.threads for sharing in sharings for memory in sharing.private}
    places = handler.places(operands, outputs)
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
