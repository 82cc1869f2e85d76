"""Changes that Python would show in a second place, where a program has two separate inputs."""

from __future__ import annotations

from collections.abc import Iterable

import numpy as np

from autolist import causes
from autolist.jitting.inputs import CallInputs
from autolist.jitting.tracing import Invocation


def find(
    call: Invocation, inputs: CallInputs, written: Iterable[int], changed: Iterable[tuple[int, str]]
) -> causes.Cause | None:
    """`written` has the positions of arrays, and `changed` those of objects, each with a name."""
    for position in written:
        array = inputs.arrays[position]
        if isinstance(array, np.ndarray) and (problem := _problem(array, inputs)):
            name = call.name_of(inputs, position, "arrays")
            return causes.OVERLAPPING_ARRAYS.of(array=name, problem=problem)
    for position, name in changed:
        owner = id(inputs.objects[position])
        if owner in inputs.constants or (owner, name) in inputs.constants:
            return causes.CHANGES_A_CONSTANT.of(what=f"`{name}`" if name else "a container")
    return None


def _problem(
    array: np.ndarray[tuple[int, ...], np.dtype[np.generic]], inputs: CallInputs
) -> str | None:
    if not array.flags.writeable:
        return "is read-only"
    if not array.flags.c_contiguous and _overlaps_itself(array.shape, array.strides):
        return "may hold an element twice"
    others = [x for x in inputs.arrays if x is not array] + inputs.constant_arrays
    near = (x for x in others if isinstance(x, np.ndarray) and np.may_share_memory(array, x))
    return "overlaps another" if any(np.shares_memory(array, x) for x in near) else None


def _overlaps_itself(shape: tuple[int, ...], strides: tuple[int, ...]) -> bool:
    span = 0
    for stride, size in sorted((abs(stride), size) for stride, size in zip(strides, shape)):
        if size > 1 and stride <= span:
            return True
        span += stride * (size - 1)
    return False
