"""Seeded sequences of list operations, and plain Python lists that say what they should give.

The same sequence runs on the model here, on autolist and on TensorFlow. Some steps are misuses,
which must fail and leave the list as it was.
"""

import dataclasses
import random
from typing import Any

import jax.numpy as jnp
import numpy as np

SHAPE = (2,)
MAXIMUM = 6


class Misuse(Exception):
    """The model's verdict on a step that must fail."""


class NeverWritten(Misuse):
    """A misuse that TensorFlow lets pass."""


@dataclasses.dataclass(frozen=True)
class Step:
    name: str
    index: Any = None  # an int, or a vector of them
    value: Any = None
    error: type[Misuse] | None = None


def require(ok, error=Misuse):
    if not ok:
        raise error


def fitting(value, rank=0):
    require(value.dtype == np.float32 and value.shape[rank:] == SHAPE)
    return value


def stacked(rows):
    rows = [jnp.zeros(SHAPE) if row is None else row for row in rows]
    return jnp.stack(rows) if rows else jnp.zeros((0, *SHAPE))


def picked(rows, indices):
    require(all(0 <= i < len(rows) for i in indices))
    return [rows[i] for i in indices]


def placed(rows, indices, values, grow):
    require(all(0 <= i and (grow or i < len(rows)) for i in indices))
    rows = rows + [None] * (max(indices, default=-1) + 1 - len(rows))
    for i, value in zip(indices, values):
        rows[i] = value
    return rows


def all_written(rows):
    require(all(row is not None for row in rows), NeverWritten)
    return stacked(rows)


class ListModel:
    """`list_ops` on a Python list, with `None` for an unset element."""

    names = ["push"] * 4 + "pop pop get set set_resizing resize gather scatter".split()
    names += "length stack concat double zeros".split()

    def __init__(self, maximum):
        self.maximum = maximum

    def start(self):
        return []

    def apply(self, rows, name, index, value):
        """The list after the step, and the step's result or `None`."""
        match name:
            case "push":
                require(len(rows) != self.maximum)
                return [*rows, fitting(value)], None
            case "pop":
                require(rows)
                return rows[:-1], stacked(rows)[-1]
            case "get":
                return rows, stacked(picked(rows, [index]))[0]
            case "set" | "set_resizing":
                return placed(rows, [index], [fitting(value)], name != "set"), None
            case "resize":
                require(index >= 0)
                return rows[:index] + [None] * (index - len(rows)), None
            case "gather":
                return rows, stacked(picked(rows, index))
            case "scatter":
                return placed(rows, index, fitting(value, 1), True), None
            case "length":
                return rows, len(rows)
            case "stack":
                return rows, stacked(rows)
            case "concat":
                return rows, stacked(rows).reshape(-1)
            case "double":
                return [row if row is None else 2 * row for row in rows], None
            case "zeros":
                return [row if row is None else 0 * row for row in rows], None


class ListCalls:
    """The same steps, as calls to `ops`: autolist's `list_ops`, or TensorFlow's."""

    def __init__(self, maximum, ops, dtype):
        self.maximum, self.ops, self.dtype = maximum, ops, dtype

    def start(self):
        return self.ops.empty_tensor_list(SHAPE, self.dtype, self.maximum)

    def apply(self, handle, name, index, value):
        ops, dtype = self.ops, self.dtype
        match name:
            case "push":
                return ops.tensor_list_push_back(handle, value), None
            case "pop":
                return tuple(ops.tensor_list_pop_back(handle, dtype))
            case "get":
                return handle, ops.tensor_list_get_item(handle, index, dtype)
            case "set" | "set_resizing":
                return ops.tensor_list_set_item(handle, index, value, name != "set"), None
            case "resize":
                return ops.tensor_list_resize(handle, index), None
            case "gather":
                return handle, ops.tensor_list_gather(handle, index, dtype)
            case "scatter":
                return ops.tensor_list_scatter(value, index, input_handle=handle), None
            case "length":
                return handle, ops.tensor_list_length(handle)
            case "stack":
                return handle, ops.tensor_list_stack(handle, dtype)
            case "concat":
                return handle, ops.tensor_list_concat(handle, dtype, SHAPE)
            case "double":
                return ops.add_n([handle, handle]), None
            case "zeros":
                return ops.zeros_like(handle), None


class ArrayModel:
    """`TensorArray` on a Python list, with `None` for an element never written."""

    names = ["write"] * 4 + "read read gather scatter unstack size stack concat".split()

    def __init__(self, dynamic):
        self.dynamic = dynamic

    def start(self):
        return [None] * 3

    def apply(self, rows, name, index, value):
        match name:
            case "write":
                return placed(rows, [index], [fitting(value)], self.dynamic), None
            case "read":
                return rows, all_written(picked(rows, [index]))[0]
            case "gather":
                return rows, all_written(picked(rows, index))
            case "scatter":
                return placed(rows, index, fitting(value, 1), self.dynamic), None
            case "unstack":
                require(self.dynamic or len(value) <= len(rows))
                return list(fitting(value, 1)), None
            case "size":
                return rows, len(rows)
            case "stack":
                return rows, all_written(rows)
            case "concat":
                return rows, all_written(rows).reshape(-1)


class ArrayCalls:
    """The same steps, as method calls on autolist's `TensorArray`, or TensorFlow's."""

    def __init__(self, dynamic, cls, dtype, **options):
        self.start = lambda: cls(
            dtype, 3, dynamic_size=dynamic, element_shape=SHAPE, clear_after_read=False, **options
        )

    def apply(self, array, name, index, value):
        result = getattr(array, name)(*(x for x in (index, value) if x is not None))
        return (result, None) if name in ("write", "scatter", "unstack") else (array, result)


def draw(rng, name, length):
    """Arguments for one step, now and then of the wrong shape or dtype."""
    index = value = None
    if name in ("get", "set", "set_resizing", "resize", "read", "write"):
        valid = length and rng.random() < 0.6
        index = rng.randrange(length) if valid else rng.randrange(-1, MAXIMUM)
    if name in ("gather", "scatter"):
        index = np.array(rng.sample(range(min(max(length + 1, 2), MAXIMUM)), 2), np.int32)
    if name in ("push", "set", "set_resizing", "write", "scatter", "unstack"):
        rows = {"scatter": (2,), "unstack": (rng.choice([3, 4]),)}.get(name, ())
        fault = rng.random()
        shape = rows + ((3,) if fault < 0.07 else SHAPE)
        value = np.random.default_rng(rng.getrandbits(32)).standard_normal(shape)
        value = value.astype(np.int32 if fault > 0.93 else np.float32)
    return index, value


def generate(model, seed, count):
    """`count` steps, each chosen for the state that the earlier ones left."""
    rng, rows, steps = random.Random(seed), model.start(), []
    for _ in range(count):
        name = rng.choice(model.names)
        step = Step(name, *draw(rng, name, len(rows)))
        try:
            rows, _ = model.apply(rows, name, step.index, step.value)
        except Misuse as error:
            step = dataclasses.replace(step, error=type(error))
        steps.append(step)
    return steps


def play(machine, steps, values=None, indices=None):
    """The results of valid `steps`, optionally with other objects as their arguments."""
    values = values or [step.value for step in steps]
    indices = indices or [step.index for step in steps]
    state, results = machine.start(), []
    for step, index, value in zip(steps, indices, values):
        state, result = machine.apply(state, step.name, index, value)
        if result is not None:
            results.append(result)
    return results


def valid(steps):
    return [step for step in steps if step.error is None]


def loss(results, xp):
    """A number that depends on every floating-point result, in its own way."""
    floats = [x for x in results if getattr(x, "dtype", None) == np.float32]
    return sum((xp.sum(xp.sin(x + k)) for k, x in enumerate(floats)), np.float32(0))
