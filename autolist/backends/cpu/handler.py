"""The function that XLA or Python calls, in LLVM's text. It finds the arrays and calls the kernel.

The offsets are those of `xla/ffi/api/c_api.h`, on a 64-bit machine.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Literal, NamedTuple

from autolist.backends.codegen.scalar.code import Allocation

#: What the handler's name stands for, until the module has one.
NAME = "@handler"
#: The version of XLA's interface that these offsets are from. Later ones only add to it.
VERSION = 0, 3
#: In a call frame, the lists of buffers.
_LISTS = {"operand": 72, "result": 112}


class Pointer(NamedTuple):
    kind: Literal["operand", "result"]
    position: int
    offset: int = 0


def places(
    operands: Mapping[Allocation, int], outputs: Sequence[Allocation]
) -> dict[Allocation, Pointer]:
    """An operand that is written in place is found as the result that it becomes."""
    found = {memory: Pointer("operand", k) for memory, k in operands.items()}
    return found | {memory: Pointer("result", k) for k, memory in enumerate(outputs)}


#: A handler up to its real work, which has the `%frame`.
PROLOGUE = f"""
define internal ptr @follow(ptr %base, i64 %offset) alwaysinline {{
  %field = getelementptr i8, ptr %base, i64 %offset
  %value = load ptr, ptr %field
  ret ptr %value
}}
define internal ptr @data(ptr %frame, i64 %list, i64 %entry, i64 %offset) alwaysinline {{
  %buffers = call ptr @follow(ptr %frame, i64 %list)
  %buffer = call ptr @follow(ptr %buffers, i64 %entry)
  %start = call ptr @follow(ptr %buffer, i64 24)
  %place = getelementptr i8, ptr %start, i64 %offset
  ret ptr %place
}}
define ptr {NAME}(ptr %frame) nounwind {{
  %extension = call ptr @follow(ptr %frame, i64 8)
  %is_extended = icmp ne ptr %extension, null
  br i1 %is_extended, label %extended, label %run
extended:
  %type_field = getelementptr i8, ptr %extension, i64 8
  %type = load i32, ptr %type_field
  %is_query = icmp eq i32 %type, 1
  br i1 %is_query, label %describe, label %run
describe:  ; XLA asks for the version when the handler is registered.
  %metadata = call ptr @follow(ptr %extension, i64 24)
  %major = getelementptr i8, ptr %metadata, i64 24
  %minor = getelementptr i8, ptr %metadata, i64 28
  %traits = getelementptr i8, ptr %metadata, i64 32
  %state = getelementptr i8, ptr %metadata, i64 40
  store i32 {VERSION[0]}, ptr %major
  store i32 {VERSION[1]}, ptr %minor
  store i32 0, ptr %traits
  store i64 0, ptr %state
  ret ptr null
run:"""


def address(pointer: Pointer) -> str:
    where = f"i64 {_LISTS[pointer.kind]}, i64 {8 * pointer.position}, i64 {pointer.offset}"
    return f"call ptr @data(ptr %frame, {where})"


def text(pointers: Sequence[Pointer]) -> str:
    lines = [PROLOGUE, *(f"%p{k} = {address(pointer)}" for k, pointer in enumerate(pointers))]
    arguments = ", ".join(f"ptr %p{k}" for k in range(len(pointers)))
    return "\n".join([*lines, f"call void @kernel({arguments})", "ret ptr null\n}"])


def for_numpy(operands: int, pointers: Sequence[Pointer]) -> str:
    """It takes the addresses of NumPy's array objects: so many operands, and then the results."""
    lines = [f"define void {NAME}(ptr %arrays) nounwind {{"]
    for k, (kind, position, offset) in enumerate(pointers):
        # In a `PyArrayObject`, the pointer to the data comes right after the header of any object.
        place = position + operands * (kind == "result")
        lines += [
            f"%e{k} = getelementptr ptr, ptr %arrays, i64 {place}",
            f"%a{k} = load ptr, ptr %e{k}, align 1",
            f"%f{k} = getelementptr i8, ptr %a{k}, i64 {object.__basicsize__}",
            f"%d{k} = load ptr, ptr %f{k}",
            f"%p{k} = getelementptr i8, ptr %d{k}, i64 {offset}",
        ]
    arguments = ", ".join(f"ptr %p{k}" for k in range(len(pointers)))
    return "\n".join([*lines, f"call void @kernel({arguments})", "ret void\n}"])
