"""Each method of `TensorArray`: eagerly, and under jit with its arguments known or traced."""

import jax.numpy as jnp
import numpy as np
import pytest

from autolist import TensorArray
from tests.runtime.lists.support import (
    F32,
    I32,
    every_way,
    fails,
    is_staged_check,
    jit_arguments,
    same,
)

ROWS = np.arange(6, dtype=np.float32).reshape(3, 2)


def partly_written():
    return TensorArray(F32, size=3).write(0, ROWS[0]).write(2, ROWS[2])


@every_way
def test_write_read_size_and_stack(run):
    array = run(TensorArray.write, partly_written(), 1, ROWS[1])
    same(run(TensorArray.read, array, 1), ROWS[1])
    assert run(TensorArray.size, array) == 3
    same(run(lambda a: a.stack() + 1, array), ROWS + 1)


def test_a_write_leaves_the_old_array_as_it_was():
    old = partly_written()
    same(old.write(0, [8, 9]).read(0), [8, 9])
    same(old.read(0), ROWS[0])


def test_tensorflows_other_arguments_are_accepted_and_elements_can_be_read_again():
    array = TensorArray(F32, 1, clear_after_read=True, tensor_array_name="a", name="b")
    array = array.write(0, 5.0, name="c")
    same([array.read(0), array.read(0, name="d")], [5, 5])


@every_way
@pytest.mark.parametrize("size", [0, 3, 5])
def test_unstack_replaces_the_elements(run, size):
    same(run(TensorArray.unstack, TensorArray(F32, size), ROWS).stack(), ROWS)


@every_way
def test_unstacking_too_many_rows_is_an_error_unless_dynamic(run):
    with fails(IndexError, "3 rows into a TensorArray of size 2"):
        run(TensorArray.unstack, TensorArray(F32, 2), ROWS)
    same(run(TensorArray.unstack, TensorArray(F32, 2, dynamic_size=True), ROWS).stack(), ROWS)


@every_way
def test_an_empty_array_unstacks_to_an_empty_list(run):
    array = run(TensorArray.unstack, TensorArray(F32), np.zeros((0, 3)))
    assert array.size() == 0
    same(array.stack(), np.zeros((0, 3)))


def test_an_array_of_size_0_stacks_to_an_empty_array():
    same(TensorArray(F32).stack(), [])
    same(TensorArray(F32).concat(), [])
    same(TensorArray(F32, element_shape=(3, 5)).concat(), np.zeros((0, 5)))


@every_way
def test_scatter_and_gather(run):
    array = run(TensorArray.scatter, TensorArray(F32, 4), np.array([3, 0, 1]), ROWS)
    same(run(TensorArray.gather, array, np.array([1, 3])), ROWS[[2, 0]])
    with fails(ValueError, "index 2 .* never written"):
        run(TensorArray.gather, array, np.array([1, 2]))
    with fails(IndexError, "index 4 of a list of size 4"):
        run(TensorArray.scatter, array, np.array([0, 4, 1]), ROWS)


@every_way
@pytest.mark.parametrize("lengths", [(2, 2, 2), (1, 0, 5)])
def test_split_and_concat(run, lengths):
    array = run(lambda x: TensorArray(F32, 3).split(x, lengths), ROWS.ravel())
    assert tuple(map(len, array)) == lengths
    same(run(TensorArray.concat, array), ROWS.ravel())


def test_split_must_match_the_size():
    with fails(ValueError, "2 pieces for a TensorArray of size 3"):
        TensorArray(F32, 3).split(ROWS, [1, 2])


@every_way
@pytest.mark.parametrize(("index", "cause"), [(-1, "negative"), (3, "past the end")])
def test_an_index_out_of_range(run, index, cause):
    with fails(IndexError, f"read index {index} of a list of size 3: .*{cause}"):
        run(TensorArray.read, partly_written(), index)
    with fails(IndexError, f"write index {index} of a list of size 3: .*{cause}"):
        run(TensorArray.write, partly_written(), index, ROWS[0])


@every_way
@pytest.mark.parametrize("read", [lambda a, i: a.read(i), lambda a, _: a.stack()])
def test_an_element_never_written(run, read):
    with fails(ValueError, "index 1 of a TensorArray of size 3: it was never written"):
        run(read, partly_written(), 1)


@every_way
def test_another_dtype(run):
    with fails(TypeError, "float32 elements, but got int32"):
        run(TensorArray.write, partly_written(), 1, jnp.ones(2, I32))
    with fails(TypeError, "float32 to int32"):
        run(TensorArray.write, TensorArray(I32, 1), 0, 1.5)


@every_way
@pytest.mark.parametrize("array", [partly_written(), TensorArray(F32, 3, element_shape=(2,))])
def test_another_shape(run, array):
    with fails(ValueError, r"shape \(2,\), but got shape \(3,\)"):
        run(TensorArray.write, array, 1, jnp.ones(3))


def test_without_infer_shape_the_elements_may_differ():
    array = TensorArray(F32, 2, infer_shape=False).write(0, ROWS[:1]).write(1, ROWS[1:])
    same(array.read(1), ROWS[1:])
    same(array.concat(), ROWS)


@every_way
def test_with_dynamic_size_a_write_past_the_end_grows_it(run):
    array = TensorArray(F32, dynamic_size=True, capacity=4).write(0, 1.0)
    array = run(TensorArray.write, array, 2, 3.0)
    assert array.size() == 3
    with fails(ValueError, "index 1 .* never written"):
        run(TensorArray.stack, array)
    same(run(TensorArray.stack, array.write(1, 2.0)), [1, 2, 3])


def test_only_a_traced_index_needs_a_capacity():
    array = TensorArray(F32, dynamic_size=True, capacity=2)
    assert array.write(99, 1.0).size() == 100
    with fails(Exception, "room for 2 elements, but needs 100"):
        jit_arguments(TensorArray.write, array, 99, 1.0)


def test_a_traced_size_needs_a_capacity():
    def pair(size, **options):
        return TensorArray(F32, size, **options).write(0, 1.0).write(1, 2.0).stack()

    same(jit_arguments(lambda size: pair(size, capacity=4), 2), [1, 2])
    with fails(TypeError, "size is traced"):
        jit_arguments(pair, 2)


def test_the_constructor_checks_its_arguments():
    with fails(ValueError, "cannot be negative, but is -1"):
        TensorArray(F32, -1)
    with fails(ValueError, "64-bit mode"):
        TensorArray(np.float64, 1)


def test_no_check_is_staged_where_indices_are_known():
    assert not is_staged_check(lambda x: partly_written().write(1, x).stack(), ROWS[1])
