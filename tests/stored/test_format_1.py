"""What autolist 0.1.0 saved still opens, with everything that it held. See `write.py`."""

import pickle
import sys
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from autolist import TensorArray, TensorList, list_ops
from tests.stored import programs

FOLDER = Path(__file__).parent / "format_1"


def load(name):
    data = (FOLDER / name).read_bytes()
    if name.endswith(".export"):
        return jax.export.deserialize(bytearray(data)).call
    return pickle.loads(data)


def same(got, want, dtype="float32"):
    np.testing.assert_array_equal(np.asarray(got), np.array(want, dtype), strict=True)


def holds(items, want, dtype="float32"):
    assert type(items) is TensorList and len(items) == len(want)
    for item, wanted in zip(items, want, strict=True):
        same(item, wanted, dtype)


def holds_records(items, xs):
    assert len(items) == len(xs)
    for item, x in zip(items, xs, strict=True):
        assert jax.tree.structure(item) == jax.tree.structure(
            {"at": programs.Point(0, 0), "pair": (0,)}
        )
        for leaf, wanted in zip(jax.tree.leaves(item), [x, -x, [x, 2 * x]], strict=True):
            same(leaf, wanted)


def is_unset(array, index):
    with pytest.raises(ValueError, match=f"index {index} .* never written"):
        array.read(index)


def exceeds_capacity(fn, *args):
    with pytest.raises(Exception, match="capacity"):
        jax.block_until_ready(jax.jit(fn)(*args))


def list_declared(items):
    holds(items, [[1, 2], [3, 4]], "int32")
    items.append([5, 6])
    with pytest.raises(Exception, match="capacity"):
        items.append([7, 8])
    holds(items, [[1, 2], [3, 4], [5, 6]], "int32")


def list_declared_empty(items):
    holds(items, [])
    same(items.stack(), np.zeros((0, 3)), "float16")


def list_empty(items):
    holds(items, [])
    items.append([1, 2])
    holds(items, [[1, 2]], "int32")


def list_from_loop(items):
    holds(items, [x * x for x in range(2, 12)])


def list_of_pytrees(items):
    assert type(items) is TensorList
    holds_records(items, range(12))


def list_of_traced_length(items):
    holds(items, [81, 100, 121])


def list_batch(batch):
    for example, want in zip(batch.examples(), [[81, 100, 121], [], [100, 121]], strict=True):
        same(np.array(list(example), np.float32), want)
        assert all(item.dtype == np.float32 for item in example)


def list_batch_of_pytrees(batch):
    for example, xs in zip(batch.examples(), [range(12), range(12, 24)], strict=True):
        holds_records(example, xs)


def array_unset(array):
    assert type(array) is TensorArray and array.size() == 2
    is_unset(array, 0)
    same(array.write(0, [3, 4]).write(2, [5, 6]).stack(), [[3, 4], [1, 2], [5, 6]], "int32")


def array_ragged(array):
    assert type(array) is TensorArray and array.size() == 3
    is_unset(array, 1)
    same(array.read(0), [1])
    same(array.read(2), [2, 3])
    same(array.write(1, [7.0, 8.0, 9.0]).concat(), [1, 7, 8, 9, 2, 3])
    with pytest.raises(IndexError):
        array.write(3, [0.0])


def handle_bounded(handle):
    full = list_ops.tensor_list_push_back(handle, 2.5)
    same(list_ops.tensor_list_stack(full, "float32"), [1.5, 2.5])
    with pytest.raises(IndexError, match="maximum is 2"):
        list_ops.tensor_list_push_back(full, 3.5)


def handle_unset(handle):
    same(list_ops.tensor_list_stack(handle, "int32"), [[0, 0], [7, 8], [0, 0]], "int32")


def handle_ragged(handle):
    assert list_ops.tensor_list_length(handle) == 2
    same(handle[0], [1])
    same(handle[1], [2, 3])


def function_by_name(fn):
    assert fn is programs.countdown


def function_reconverted(fn):
    same(jax.jit(fn)(15), range(15, -1, -1), "int32")
    exceeds_capacity(fn, 25)


def function_undecorated(fn):
    assert fn.__qualname__ == "halvings"
    holds(jax.jit(fn)(8.0, 2.0), [8, 4, 2])
    exceeds_capacity(fn, 64.0, 1.0)


def function_partial(fn):
    holds(jax.jit(fn)(8.0), [8, 4, 2, 1])
    exceeds_capacity(fn, 64.0)


def function_by_value(fn):
    assert fn.__qualname__ == "climb"
    holds(jax.jit(fn)(3.0, 8.0), [3, 4, 5, 5, 5])
    exceeds_capacity(fn, 0.0, 20.0)


def push(call):
    fresh = list_ops.empty_tensor_list((), jnp.float32, max_num_elements=2)
    for given in list_ops.tensor_list_push_back(fresh, 1.5), load("handle_bounded.pickle"):
        handle, array = call(given, jnp.float32(4))
        same(list_ops.tensor_list_stack(handle, "float32"), [1.5, 4])
        is_unset(array, 0)
        same(array.write(0, 3.0).stack(), [3, 4])


def fill(call):
    fresh = TensorArray(jnp.int32, 2, dynamic_size=True).write(1, [1, 2])
    for given in fresh, load("array_unset.pickle"):
        same(call(given, jnp.array([8, 9])).stack(), [[8, 9], [1, 2]], "int32")


def swap(call):
    fresh = list_ops.tensor_list_split([1.0, 2.0, 3.0], None, [1, 2])
    for given in fresh, load("handle_ragged.pickle"):
        pieces = call(given)
        assert list_ops.tensor_list_length(pieces) == 2
        same(pieces[0], [2, 3])
        same(pieces[1], [1])


def running_sums(call):
    for limit, total, count in (12, 20, 5), (100, 286, 12):
        got = call(jnp.arange(12.0), jnp.float32(limit))
        same(got[0], total)
        same(got[1], count, "int32")


@pytest.mark.parametrize("name", sorted(path.name for path in FOLDER.iterdir()))
def test_a_stored_file_opens(name):
    """The function with the file's name checks it, so a file with no check fails."""
    if name == "function_by_value.pickle" and sys.version_info[:2] != (3, 11):
        pytest.skip("it holds the bytecode of Python 3.11")
    globals()[Path(name).stem](load(name))
