"""Whether a kernel would beat XLA.

XLA pays for each operation that it starts, and a kernel does not. But XLA has tuned libraries for
large products, and threads for large arrays.
"""

from __future__ import annotations

import collections
import math

from autolist.backends.cpu.instructions import Instruction, Routine, TooLarge
from autolist.runtime.core import avals

#: The multiplications from which a product of two matrices, and one with a vector, count as large.
_LARGE_PRODUCT, _LARGE_WITH_VECTOR = 2**14, 2**16 - 1
#: The elements from which XLA shares an operation among threads to good effect.
_LARGE_ARRAY = 2**17
#: A kernel loses on this much large work what it gains on one operation.
_BREAK_EVEN = {"products": 128, "arrays": 2048}
#: A guess at the iterations of a `while`.
_TRIPS = 64
#: These move no data, or only that of their last operands.
_FREE = frozenset(["broadcast_in_dim", "reshape", "squeeze", "transpose", "iota"])


def require_gain(routine: Routine) -> None:
    if any(_large_product(step) for step in routine.instructions):
        raise TooLarge("XLA's libraries are quicker at its large products")
    work = collections.Counter[str]()
    _count(routine, 1, work)
    if work["products"] > _BREAK_EVEN["products"] * work["operations"]:
        raise TooLarge("XLA's libraries are quicker at its large products")
    if work["arrays"] > _BREAK_EVEN["arrays"] * work["operations"]:
        raise TooLarge("XLA's threads are quicker at its large arrays")


def _count(routine: Routine, times: int, work: collections.Counter[str]) -> None:
    for step in routine.instructions:
        trips = _TRIPS if step.name == "while" else step.params.get("length", 1)
        for body in step.bodies:
            _count(body, times * trips, work)
        work["operations"] += times
        work["products"] += times * _large_product(step)
        if (size := _touched(step)) >= _LARGE_ARRAY:
            work["arrays"] += times * size


def _large_product(step: Instruction) -> int:
    """Its multiplications, if it is a large product, and otherwise 0."""
    if step.name != "dot_general":
        return 0
    (contracted, _), (batched, _) = step.params["dimension_numbers"]
    depth, batch = (math.prod(step.operand(0).shape[k] for k in ks) for ks in (contracted, batched))
    each = step.result.size * depth // batch
    has_vector = each * batch == max(map(avals.size, step.inputs))
    return each * batch * (each > (_LARGE_WITH_VECTOR if has_vector else _LARGE_PRODUCT))


def _touched(step: Instruction) -> int:
    if step.bodies or step.name in _FREE or (step.name == "select_n" and not step.operand(0).shape):
        return 0
    if step.name == "dynamic_update_slice" or step.name.startswith("scatter"):
        return max(map(avals.size, step.inputs[1:]))
    picks = step.name in ("dynamic_slice", "slice", "gather")
    return max(map(avals.size, step.outputs if picks else [*step.inputs, *step.outputs]))
