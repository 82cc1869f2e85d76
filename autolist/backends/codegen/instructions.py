"""A jaxpr with its calls inlined, and with only the operations that a kernel has code for."""

from __future__ import annotations

import dataclasses
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from jax.core import ShapedArray
from jax.extend.core import Var

from autolist.ir.program import Operand, variables
from autolist.runtime.core import avals

#: `data[starts] += block`, with the operands of `dynamic_update_slice`.
ADD_BLOCK = "autolist_add"


class Unsuitable(Exception):
    """Why a loop is left to XLA, in words for `explain`."""


class TooLarge(Unsuitable):
    """XLA's libraries and threads do this operation better."""


@dataclasses.dataclass(frozen=True, eq=False)
class Instruction:
    name: str
    #: The primitive's own, whose types differ from one to the next.
    params: Mapping[str, Any]
    inputs: Sequence[Operand]
    outputs: Sequence[Var]
    bodies: Sequence[Routine] = ()

    @property
    def result(self) -> ShapedArray:
        return avals.of(self.outputs[0])

    def operand(self, k: int) -> ShapedArray:
        return avals.of(self.inputs[k])


@dataclasses.dataclass(frozen=True, eq=False)
class Routine:
    inputs: Sequence[Var]
    instructions: Sequence[Instruction]
    outputs: Sequence[Operand]

    def pruned(self) -> Routine:
        live, kept = set(variables(self.outputs)), []
        for instruction in reversed(self.instructions):
            if not live.isdisjoint(instruction.outputs):
                kept.append(instruction)
                live.update(variables(instruction.inputs))
        return Routine(self.inputs, kept[::-1], self.outputs)

    def every_instruction(self) -> Iterator[Instruction]:
        for instruction in self.instructions:
            yield instruction
            for body in instruction.bodies:
                yield from body.every_instruction()
