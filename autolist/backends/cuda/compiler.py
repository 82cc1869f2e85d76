"""From a routine to its launches, each the text of an LLVM module, with a place for each array."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from autolist.backends.codegen.instructions import Routine, Unsuitable
from autolist.backends.codegen.scalar import independence, text
from autolist.backends.codegen.scalar.code import Allocation, Value, used_by, walk
from autolist.backends.codegen.translation import translated
from autolist.backends.cpu import handler
from autolist.backends.cuda import grids
from autolist.runtime.core import avals

ENTRY = "autolist_kernel"
#: The threads of a block. It holds its place until its slowest thread ends, so it should be small,
#: and with fewer than this the limit on blocks would leave a multiprocessor half empty.
BLOCK = 64
#: A launch passes at most 4 KiB.
_MOST_POINTERS = 512
#: The bytes of temporaries, for all threads together, that are never too many.
_AMPLE = 2**30


class Launch(NamedTuple):
    text: str
    threads: int
    pointers: Sequence[handler.Pointer]


class Schedule(NamedTuple):
    launches: Sequence[Launch]
    #: For each operand that is written in place, the result that it becomes.
    aliases: dict[int, int]
    #: The bytes of the last result, which is room for temporaries.
    scratch: int


def scheduled(routine: Routine) -> Schedule:
    """Raises `Unsuitable` if XLA had better run it."""
    code, operands, outputs, aliases = translated(routine)
    found = grids.grids_of(code)
    require_threads(found)
    places, scratch, launches = handler.places(operands, outputs), 0, []
    for grid in found:
        local = [x for x in used_by(grid.code) if x.content is not None or x in grid.on_stack]
        given = [x for x in used_by(grid.code) if x not in local]
        if len(given) > _MOST_POINTERS:
            raise Unsuitable(f"it uses over {_MOST_POINTERS} arrays")
        for memory in given:
            if memory not in places:
                places[memory] = handler.Pointer("result", len(outputs), scratch)
                scratch += memory.padded_bytes
        launches.append(Launch(_text(grid, given, local), grid.threads, [places[x] for x in given]))
    if scratch > max(_AMPLE, 2 * sum(map(avals.bytes_of, [*routine.inputs, *routine.outputs]))):
        raise Unsuitable("its threads would need too much memory")
    return Schedule(launches, aliases, scratch)


def require_threads(found: Sequence[grids.Grid]) -> None:
    work = [(grid.threads, sum(map(independence.work, grid.code))) for grid in found]
    alone = sum(each for threads, each in work if threads == 1)
    if alone >= sum(threads * each for threads, each in work if threads > 1):
        raise Unsuitable("it is one serial loop")


def _text(grid: grids.Grid, given: Sequence[Allocation], local: Sequence[Allocation]) -> str:
    for part in walk(grid.code):  # libdevice has the C library's functions, under other names.
        if isinstance(part, Value) and part.op == "call" and not part.detail.startswith("llvm."):
            part.detail = f"__nv_{part.detail}"
    pointers = [f"%p{k}" for k in range(len(given))]
    return f"""{text.function("body", grid.code, given, local, grid.thread)}
declare i32 @llvm.nvvm.read.ptx.sreg.ctaid.x()
declare i32 @llvm.nvvm.read.ptx.sreg.tid.x()
define ptx_kernel void @{ENTRY}({", ".join(f"ptr noalias {x}" for x in pointers)}) nounwind {{
  %block = call i32 @llvm.nvvm.read.ptx.sreg.ctaid.x()
  %lane = call i32 @llvm.nvvm.read.ptx.sreg.tid.x()
  %wide_block = zext i32 %block to i64
  %wide_lane = zext i32 %lane to i64
  %first = mul i64 %wide_block, {BLOCK}
  %thread = add i64 %first, %wide_lane
  %has_work = icmp ult i64 %thread, {grid.threads}
  br i1 %has_work, label %work, label %done
work:
  call void @body({"".join(f"ptr {x}, " for x in pointers)}i64 %thread)
  br label %done
done:
  ret void
}}"""
