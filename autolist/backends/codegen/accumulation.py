"""Adding a gradient's contributions straight onto the array that collects them.

JAX transposes a read of a few elements into a whole array, which is zero elsewhere, and adds that:

    part = scatter_add(zeros, indices, values)
    total = add_any(total, part)               ->    total = scatter_add(total, indices, values)

In a loop, the first form costs the whole array in each iteration. The second costs only the few.
"""

from __future__ import annotations

import collections
import dataclasses
from collections.abc import Iterator, Sequence

import numpy as np
from jax.core import ShapedArray
from jax.extend.core import Literal, Var

from autolist.backends.codegen.instructions import ADD_BLOCK, Instruction, Routine
from autolist.ir.program import Operand, renamed, variables
from autolist.runtime.core import avals

_SUM = "add_any"
#: These add their other operands to a part of their first.
_ADDING = frozenset(["scatter-add", "scatter_add", ADD_BLOCK])


def in_place(routine: Routine) -> Routine:
    if not any(map(_is_large_sum, routine.every_instruction())):
        return routine
    steps = [
        dataclasses.replace(step, bodies=list(map(in_place, step.bodies)))
        for step in routine.instructions
    ]
    return _merged(Routine(routine.inputs, steps, routine.outputs))


def _is_large_sum(step: Instruction) -> bool:
    return step.name == _SUM and avals.size(step.outputs[0]) >= avals.LARGE


def _merged(routine: Routine) -> Routine:
    """Only for its own sums, and not for those of its bodies."""
    while (better := next(_Body(routine).improvements(), None)) is not None:
        routine = better.pruned()
    return routine


class _Body:
    def __init__(self, routine: Routine) -> None:
        self.routine, steps = routine, routine.instructions
        self.makers = {var: step for step in steps for var in step.outputs}
        self.uses = collections.Counter(variables(routine.outputs))
        self.uses.update(var for step in steps for var in variables(step.inputs))

    def improvements(self) -> Iterator[Routine]:
        """The routine with one of its sums moved a step closer to the zeros, or gone."""
        for step in filter(_is_large_sum, self.routine.instructions):
            for total, part in step.inputs, step.inputs[::-1]:
                if avals.of(total).shape != avals.of(part).shape or not self.is_sparse(part):
                    continue
                changes: dict[Instruction, list[Instruction]] = {step: []}
                if isinstance(part, Var) and not self.is_zero(part):
                    changes[self.makers[part]], total = self._adding_to(total, part), part
                names = {step.outputs[0]: total}
                steps = [
                    dataclasses.replace(new, inputs=renamed(new.inputs, names))
                    for old in self.routine.instructions
                    for new in changes.get(old, [old])
                ]
                if (ordered := _in_order(steps)) is not None:
                    outputs = renamed(self.routine.outputs, names)
                    yield Routine(self.routine.inputs, ordered, outputs)

    def is_zero(self, atom: Operand) -> bool:
        if isinstance(atom, Literal):
            return not np.any(atom.val)
        step = self.makers.get(atom)
        return step is not None and step.name == "broadcast_in_dim" and self.is_zero(step.inputs[0])

    def is_sparse(self, atom: Operand) -> bool:
        """Whether it is zeros with a few numbers added, and nothing else needs it on the way."""
        atom = self._origin(atom)
        if isinstance(atom, Literal) or self.is_zero(atom):
            return self.is_zero(atom)
        if self.uses[atom] > 1 or (step := self.makers.get(atom)) is None:
            return False
        if step.name == "pad":
            margins = step.params["padding_config"]
            is_block = all(min(low, high) >= 0 == between for low, high, between in margins)
            return is_block and self.is_zero(step.inputs[1])
        if step.name == "cond":
            k = step.outputs.index(atom)
            return all(_Body(body).is_sparse(body.outputs[k]) for body in step.bodies)
        return step.name == "dynamic_update_slice" and self.is_zero(step.inputs[0])

    def _origin(self, atom: Operand) -> Operand:
        """The array before all the additions that give this one, if nothing else sees them."""
        while (
            isinstance(atom, Var) and self.uses[atom] == 1 and (k := self._base(atom)) is not None
        ):
            atom = self.makers[atom].inputs[k]
        return atom

    def only_adds(self, given: int, made: int) -> bool:
        """Whether an output is an input plus something, and nothing else depends on that input."""
        start = self.routine.inputs[given]
        return self.uses[start] == 1 and self._origin(self.routine.outputs[made]) is start

    def _base(self, var: Var) -> int | None:
        """Which of its maker's operands it is, with a few numbers added."""
        if (step := self.makers.get(var)) is None:
            return None
        k = step.outputs.index(var)
        if step.name == "scan" and k < step.params["carried"]:
            given = step.params["consts"] + k
            return given if _Body(step.bodies[0]).only_adds(given, k) else None
        if step.name == "cond":
            bodies = list(map(_Body, step.bodies))
            alike = (
                j for j, x in enumerate(step.inputs[1:]) if avals.of(x).shape == avals.of(var).shape
            )
            return next((j + 1 for j in alike if all(x.only_adds(j, k) for x in bodies)), None)
        return 0 if step.name in _ADDING else None

    def _adding_to(self, total: Operand, part: Var) -> list[Instruction]:
        """What takes the place of the maker of a sparse `part`, to give `total + part`."""
        step = self.makers[part]
        if (k := self._base(part)) is not None:
            before = _sum(total, step.inputs[k])
            inputs = [*step.inputs[:k], *before.outputs, *step.inputs[k + 1 :]]
            return [before, dataclasses.replace(step, inputs=inputs)]
        if step.name == "cond":
            bodies = [_with_total(body, step.outputs.index(part)) for body in step.bodies]
            return [dataclasses.replace(step, inputs=[*step.inputs, total], bodies=bodies)]
        block: Sequence[Operand] = step.inputs[1:]
        if step.name == "pad":
            lows = (np.int32(low) for low, *_ in step.params["padding_config"])
            block = [step.inputs[0], *(Literal(low, ShapedArray((), np.int32)) for low in lows)]
        return [Instruction(ADD_BLOCK, {}, [total, *block], step.outputs)]


def _sum(total: Operand, part: Operand) -> Instruction:
    return Instruction(_SUM, {}, [total, part], [Var(part.aval)])


def _with_total(body: Routine, k: int) -> Routine:
    """With one more input, which is added to output `k`."""
    last = _sum(total := Var(body.outputs[k].aval), body.outputs[k])
    outputs = [*body.outputs[:k], *last.outputs, *body.outputs[k + 1 :]]
    return _merged(Routine([*body.inputs, total], [*body.instructions, last], outputs))


def _in_order(steps: list[Instruction]) -> list[Instruction] | None:
    """With each operation put off until its operands are made. None if one needs its own result."""
    unmade = {var for step in steps for var in step.outputs}
    ordered: list[Instruction] = []
    while steps:
        waiting = []
        for step in steps:
            if unmade.isdisjoint(variables(step.inputs)):
                unmade.difference_update(step.outputs)
                ordered.append(step)
            else:
                waiting.append(step)
        if len(waiting) == len(steps):
            return None
        steps = waiting
    return ordered
