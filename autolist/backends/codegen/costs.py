"""Whether a kernel would beat XLA.

XLA pays for each operation that it starts, and a kernel does not. But XLA has tuned libraries for
large products, and threads for large arrays.
"""

from __future__ import annotations

import collections
import math
from collections.abc import Mapping
from typing import NamedTuple

from autolist.backends import padding
from autolist.backends.codegen.instructions import ADD_BLOCK, Instruction, Routine, TooLarge
from autolist.backends.target import Platform
from autolist.runtime.core import avals


class Thresholds(NamedTuple):
    #: The multiplications from which a product of two matrices, and one with a vector, is large.
    product: int
    with_vector: int
    #: The elements from which XLA shares an operation among threads to good effect.
    array: int
    #: A kernel loses on this much large work what it gains on one operation.
    products_to_break_even: int
    elements_to_break_even: int


#: The CPU's are measured. CUDA's are estimates: one thread does about 300 dependent operations in
#: the microsecond that XLA needs, at the least, to launch one for all the examples.
_THRESHOLDS = {
    "cpu": Thresholds(2**14, 2**16 - 1, 2**17, 128, 2048),
    "cuda": Thresholds(2**10, 2**10, 2**8, 32, 128),
}
#: A guess at the iterations of a `while`.
_TRIPS = 64
#: These move no data, or only that of their last operands.
_FREE = frozenset(["broadcast_in_dim", "reshape", "squeeze", "transpose", "iota"])


def require_gain(routine: Routine, platform: Platform, for_arrays: bool = True) -> None:
    """Without `for_arrays`, only products count against a kernel."""
    if any(large_product(step, platform) for step in routine.instructions):
        raise TooLarge("XLA's libraries are quicker at its large products")
    work, limits = collections.Counter[str](), _THRESHOLDS[platform]
    counted = {step.result.size for step in routine.every_instruction() if step.name == "iota"}
    _count(routine, platform, 1, work, counted)
    if work["products"] > limits.products_to_break_even * work["operations"]:
        raise TooLarge("XLA's libraries are quicker at its large products")
    if for_arrays and work["arrays"] > limits.elements_to_break_even * work["operations"]:
        raise TooLarge("XLA's threads are quicker at its large arrays")


def _count(
    routine: Routine,
    platform: Platform,
    times: int,
    work: collections.Counter[str],
    counted: set[int],
) -> None:
    # XLA would work on all the padding of `x[i:j]`, which a kernel skips.
    is_padded = any(padding.bound_tested(x.name, x.inputs) in counted for x in routine.instructions)
    for step in routine.instructions:
        for body in step.bodies:
            _count(body, platform, times * trips(step.name, step.params), work, counted)
        work["operations"] += times
        if not (is_padded and step.name == "dot_general" and has_vector(step)):
            work["products"] += times * large_product(step, platform)
        if (size := _touched(step)) >= _THRESHOLDS[platform].array and not is_padded:
            work["arrays"] += times * size


def trips(primitive: str, params: Mapping[str, object]) -> int:
    """About how often it runs its bodies."""
    length = _TRIPS if primitive == "while" else params.get("length")
    return length if isinstance(length, int) else 1


def _multiplications(step: Instruction) -> int:
    (contracted, _), _ = step.params["dimension_numbers"]
    return step.result.size * math.prod(step.operand(0).shape[k] for k in contracted)


def has_vector(step: Instruction) -> bool:
    return _multiplications(step) == max(map(avals.size, step.inputs))


def large_product(step: Instruction, platform: Platform = "cpu") -> int:
    """Its multiplications, if it is a large product, and otherwise 0."""
    if step.name != "dot_general":
        return 0
    _, (batched, _) = step.params["dimension_numbers"]
    each = _multiplications(step) // math.prod(step.operand(0).shape[k] for k in batched)
    limits = _THRESHOLDS[platform]
    is_large = each > (limits.with_vector if has_vector(step) else limits.product)
    return _multiplications(step) * is_large


def _touched(step: Instruction) -> int:
    if step.bodies or step.name in _FREE or (step.name == "select_n" and not step.operand(0).shape):
        return 0
    if step.name in ("dynamic_update_slice", ADD_BLOCK) or step.name.startswith("scatter"):
        return max(map(avals.size, step.inputs[1:]))
    picks = step.name in ("dynamic_slice", "slice", "gather")
    return max(map(avals.size, step.outputs if picks else [*step.inputs, *step.outputs]))
