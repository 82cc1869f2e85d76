"""Writes the pickles and exports that later versions of autolist must still open.

    python tests/stored/write.py FOLDER

It uses whichever autolist Python finds. `format_1` is from commit 69dd43c, with Python 3.11 and
JAX 0.10.2. Never write a folder again: a new format gets a new folder, and its own tests.
"""

import functools
import linecache
import pickle
import sys
from pathlib import Path

import cloudpickle
import jax
import jax.numpy as jnp

import autolist
from autolist import TensorArray, TensorList, list_ops

sys.path.append(str(Path(__file__).parents[2]))
from tests.stored import programs  # noqa: E402

SCRIPT = """\
import autolist

def clipped(x):
    return x if x < 5 else 5.0

@autolist.convert(capacity=12)
def climb(x, top):
    path = []
    while x < top:
        path.append(clipped(x))
        x += 1
    return path
"""


@autolist.convert
def squares_above(xs, floor):
    return [x * x for x in xs if x > floor]


@autolist.convert
def records(xs):
    return [{"at": programs.Point(x, -x), "pair": (jnp.stack([x, 2 * x]),)} for x in xs]


def tensor_lists():
    xs = jnp.arange(12.0)
    declared = TensorList((2,), jnp.int32, capacity=3)
    declared.extend([[1, 2], [3, 4]])
    return {
        "list_declared": declared,
        "list_declared_empty": TensorList((3,), jnp.float16),
        "list_empty": TensorList(),
        "list_from_loop": squares_above(xs, 1.0),
        "list_of_pytrees": records(xs),
        "list_of_traced_length": jax.jit(squares_above)(xs, 8.0),
        "list_batch": jax.vmap(squares_above, (None, 0))(xs, jnp.array([8.0, 11.0, 9.0])),
        "list_batch_of_pytrees": jax.vmap(records)(jnp.stack([xs, xs + 12])),
    }


def immutable_lists():
    bounded = list_ops.empty_tensor_list((), jnp.float32, max_num_elements=2)
    reserved = list_ops.tensor_list_reserve((2,), 3, jnp.int32)
    ragged = TensorArray(jnp.float32, 3, infer_shape=False)
    return {
        "array_unset": TensorArray(jnp.int32, 2, dynamic_size=True).write(1, [1, 2]),
        "array_ragged": ragged.write(0, [1.0]).write(2, [2.0, 3.0]),
        "handle_bounded": list_ops.tensor_list_push_back(bounded, 1.5),
        "handle_unset": list_ops.tensor_list_set_item(reserved, 1, [7, 8]),
        "handle_ragged": list_ops.tensor_list_split([1.0, 2.0, 3.0], None, [1, 2]),
    }


def functions():
    halvings = functools.partial(programs.halvings, floor=1.0)
    return {
        "function_by_name": programs.countdown,
        "function_reconverted": autolist.convert(programs.countdown, capacity=20, strict=True),
        "function_undecorated": autolist.convert(programs.halvings, capacity=4),
        "function_partial": autolist.convert(halvings, capacity=4),
    }


def script_function():
    """A function that travels by value, from a file with a name that says nothing of this disk."""
    name, namespace = "stored_script.py", {"__name__": "__main__"}
    linecache.cache[name] = len(SCRIPT), None, SCRIPT.splitlines(True), name
    exec(compile(SCRIPT, name, "exec"), namespace)
    return namespace["climb"]


def exports():
    def push(handle, x):
        return list_ops.tensor_list_push_back(handle, x), TensorArray(x.dtype, 2).write(1, x)

    def fill(array, x):
        return array.write(0, x)

    def swap(pieces):
        return list_ops.tensor_list_split(jnp.concatenate([pieces[1], pieces[0]]), None, [2, 1])

    def running_sums(xs, limit):
        sums, total = [], 0.0
        for x in xs:
            total += x
            if total > limit:
                break
            sums.append(total)
        return sum(sums), len(sums)

    lists = immutable_lists()
    calls = {
        "push": (push, lists["handle_bounded"], jnp.float32(0)),
        "fill": (fill, lists["array_unset"], jnp.zeros(2, jnp.int32)),
        "swap": (swap, lists["handle_ragged"]),
        "running_sums": (running_sums, jnp.zeros(12), jnp.float32(0)),
    }
    for name, (fn, *args) in calls.items():
        jitted = jax.jit(autolist.convert(fn, checks=False))
        yield name, jax.export.export(jitted, platforms=["cpu", "cuda"])(*args).serialize()


def main(folder):
    # An export would otherwise hold the path of every file on the stack.
    jax.config.update("jax_traceback_in_locations_limit", 0)
    folder.mkdir()
    for name, value in (tensor_lists() | immutable_lists() | functions()).items():
        (folder / f"{name}.pickle").write_bytes(pickle.dumps(value))
    (folder / "function_by_value.pickle").write_bytes(cloudpickle.dumps(script_function()))
    for name, data in exports():
        (folder / f"{name}.export").write_bytes(data)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
