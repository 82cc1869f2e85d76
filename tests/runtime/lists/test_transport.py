"""Lists leave the process or the device: by pickle, by `jax.device_put` and by `jax.export`."""

import functools
import io
import itertools
import os
import pickle
import subprocess
import sys
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import autolist
from autolist import TensorArray
from autolist import list_ops as ops
from autolist.runtime.explicit import serial
from tests.runtime.lists.support import (
    F32,
    I32,
    eager,
    fails,
    jit_arguments,
    list_of,
    same,
    set_row,
    stack,
)


def through_export(fn, *args):
    exported = jax.export.export(jax.jit(fn))(*args)
    return jax.export.deserialize(exported.serialize()).call(*args)


@pytest.mark.parametrize(
    ("dtype", "count", "shape", "index"),
    list(itertools.product(["float32", "int32"], [4, 5, 6], [(), (5,), (3, 3)], range(4))),
)
def test_the_reference_grid(dtype, count, shape, index):
    values = np.random.default_rng(count).uniform(-100, 100, (count + 1, *shape)).astype(dtype)
    rows, row = values[:-1], values[-1]
    want = [row if i == index else old for i, old in enumerate(rows)]
    for run in (eager, jit_arguments, through_export):
        same(run(functools.partial(set_row, index), rows, row), want, dtype)


def test_a_traced_index_is_exported_with_checks_off():
    rows = jnp.zeros(3)
    with pytest.raises(Exception, match="callback"):
        through_export(set_row, 1, rows, jnp.float32(7))
    unchecked = autolist.convert(set_row, checks=False)
    same(through_export(unchecked, 1, rows, jnp.float32(7)), [0, 7, 0])


def test_a_converted_loop_is_exported():
    @autolist.convert(checks=False)
    def running_sums(xs):
        sums, total = TensorArray(F32, len(xs)), 0.0
        for i in range(len(xs)):
            total += xs[i]
            sums = sums.write(i, total)
        return sums.stack()

    xs = jnp.arange(20.0)
    same(through_export(running_sums, xs), np.cumsum(xs))


def test_an_exported_function_takes_and_returns_lists():
    def push(handle, x):
        return ops.tensor_list_push_back(handle, x), TensorArray(F32, 1).write(0, x)

    handle, array = through_export(push, list_of(1, 2), jnp.float32(3))
    same(stack(handle), [1, 2, 3])
    same(array.stack(), [3])


def test_a_pickle_keeps_what_is_unset_and_what_was_declared():
    array = pickle.loads(pickle.dumps(TensorArray(I32, 2, dynamic_size=True).write(1, [1, 2])))
    with fails(ValueError, "index 0 .* never written"):
        array.read(0)
    same(array.write(0, [3, 4]).write(2, [5, 6]).stack(), [[3, 4], [1, 2], [5, 6]], I32)

    with fails(IndexError, "maximum is 1"):
        ops.tensor_list_push_back(pickle.loads(pickle.dumps(list_of(1, maximum=1))), 2.0)

    ragged = pickle.loads(pickle.dumps(ops.tensor_list_split([1.0, 2.0, 3.0], None, [1, 2])))
    same(ragged[1], [2, 3])


def test_a_pickle_of_another_format_is_refused(monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(serial, "FORMAT_VERSION", serial.FORMAT_VERSION + 1)
        data = pickle.dumps(list_of(1))
    with pytest.raises(pickle.UnpicklingError, match=f"format {serial.FORMAT_VERSION + 1}"):
        pickle.loads(data)


FILL_ON_ANOTHER_DEVICE = """
import pickle, sys
import jax
from autolist import as_tensor, list_ops

second = jax.devices("cpu")[1]
handle, array = jax.device_put(pickle.load(sys.stdin.buffer), second)
handle = list_ops.tensor_list_set_item(handle, 1, [1.0, 2.0])
array = array.write(0, as_tensor(3.0, device="cpu:1"))
assert list_ops.tensor_list_stack(handle, "float32").devices() == {second}
assert array.stack().devices() == {second}
pickle.dump(jax.device_put((handle, array), jax.devices("cpu")[0]), sys.stdout.buffer)
"""


def test_unset_elements_are_filled_in_another_process_on_another_device():
    unset = ops.tensor_list_reserve(None, 2, F32), TensorArray(F32, 2).write(1, 4.0)
    root = str(Path(autolist.__file__).parent.parent)
    child = subprocess.run(
        [sys.executable, "-c", FILL_ON_ANOTHER_DEVICE],
        input=pickle.dumps(unset),
        stdout=subprocess.PIPE,
        env=os.environ | {"JAX_NUM_CPU_DEVICES": "2", "PYTHONPATH": root},
        check=True,
    )
    handle, array = pickle.loads(child.stdout)
    same(stack(handle), [[0, 0], [1, 2]])
    same(array.stack(), [3, 4])


@pytest.mark.parametrize("is_filtered", [False, True])
def test_a_batch_of_lists_is_pickled_as_arrays_alone(is_filtered):
    @jax.vmap
    @autolist.convert
    def records(xs):
        return [{"x": x, "twice": (2 * x,)} for x in xs if not is_filtered or x > 10]

    batch = records(jnp.arange(24.0).reshape(2, 12))
    data = pickle.dumps(batch)
    assert names_in(data) == {"autolist.runtime.lists.tensor_list._unpickle_batch"}
    assert pickle.loads(data).examples() == batch.examples()


def names_in(data):
    """Those of our own that loading this pickle looks up."""
    names = set()

    class Recorder(pickle.Unpickler):
        def find_class(self, module, name):
            names.add(f"{module}.{name}")
            return super().find_class(module, name)

    Recorder(io.BytesIO(data)).load()
    return {name for name in names if name.startswith("autolist")}


def test_the_names_that_stored_pickles_need_stay_where_they_are():
    converted = autolist.convert(functools.partial(max, 0), capacity=3)
    items = autolist.TensorList()
    items.append(1.0)
    assert names_in(pickle.dumps([converted, items, TensorArray(I32, 1), list_of(1)])) == {
        "autolist.api._unpickled",
        "autolist.runtime.lists.tensor_list._unpickle",
        "autolist.runtime.explicit.serial.restore",
        "autolist.runtime.explicit.tensor_array.TensorArray",
        "autolist.runtime.explicit.list_ops.ListHandle",
    }
