"""Each function of `list_ops`: eagerly, and under jit with its arguments known or traced."""

import importlib

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from autolist import list_ops as ops
from tests.runtime.lists.support import (
    F32,
    I32,
    every_way,
    fails,
    is_staged_check,
    jit_arguments,
    list_of,
    same,
    stack,
)

ROWS = np.arange(6, dtype=np.float32).reshape(3, 2)


def rows():
    return ops.tensor_list_from_tensor(ROWS, (2,))


def test_both_imports_give_one_module():
    assert importlib.import_module("autolist.list_ops") is ops


@every_way
def test_an_empty_list_has_length_0(run):
    handle = ops.empty_tensor_list((2,), F32)
    assert run(ops.tensor_list_length, handle) == 0
    same(stack(handle), np.zeros((0, 2)))


@every_way
@pytest.mark.parametrize("maximum", [None, 2])
def test_push_gives_a_longer_list_and_keeps_the_old(run, maximum):
    old = list_of(1, maximum=maximum)
    same(stack(run(ops.tensor_list_push_back, old, 2.0)), [1, 2])
    same(stack(old), [1])


@every_way
def test_pushing_past_the_maximum_is_an_error(run):
    full = list_of(1, 2, maximum=2)
    with fails(IndexError, "length 2: its maximum is 2"):
        run(ops.tensor_list_push_back, full, 3.0)
    same(stack(full), [1, 2])


@every_way
def test_reserved_elements_read_and_stack_as_zeros(run):
    handle = ops.tensor_list_reserve((2,), 3, F32)
    same(run(lambda xs, i: ops.tensor_list_get_item(xs, i, F32), handle, 1), [0, 0])
    same(run(stack, handle), np.zeros((3, 2)))


@every_way
def test_the_first_write_decides_an_unknown_shape(run):
    handle = run(ops.tensor_list_set_item, ops.tensor_list_reserve(None, 2, F32), 1, ROWS[2])
    same(stack(handle), [[0, 0], [4, 5]])
    with fails(ValueError, r"shape \(2,\), but got shape \(3,\)"):
        run(ops.tensor_list_set_item, handle, 0, jnp.ones(3))


@every_way
def test_a_scalar_decides_an_unknown_shape_too(run):
    handle = ops.tensor_list_set_item(ops.tensor_list_reserve(None, 2, F32), 0, 1.0)
    with fails(ValueError, r"shape \(\), but got shape \(2,\)"):
        run(ops.tensor_list_set_item, handle, 1, ROWS[0])


def test_reading_an_unset_element_needs_a_shape():
    handle = ops.tensor_list_reserve((None, 2), 2, F32)
    with fails(ValueError, "complete element_shape"):
        ops.tensor_list_get_item(handle, 0, F32)
    same(ops.tensor_list_get_item(handle, 0, F32, element_shape=(1, -1)), [[0, 0]])


@every_way
def test_from_tensor_makes_one_element_a_row(run):
    handle = run(lambda x: ops.tensor_list_from_tensor(x, (2,)), ROWS)
    same(list(handle), ROWS)


def test_from_tensor_checks_its_arguments():
    with fails(ValueError, r"shape \(3,\), but got shape \(2,\)"):
        ops.tensor_list_from_tensor(ROWS, (3,))
    with fails(ValueError, "scalar has no rows"):
        ops.tensor_list_from_tensor(1.0, None)
    with fails(ValueError, r"a sequence, such as \(2,\)"):
        ops.tensor_list_from_tensor(ROWS, 2)


@every_way
def test_pop_gives_the_shorter_list_and_the_element(run):
    shorter, element = run(lambda xs: ops.tensor_list_pop_back(xs, F32), rows())
    same(stack(shorter), ROWS[:2])
    same(element, ROWS[2])


@every_way
@pytest.mark.parametrize("maximum", [None, 2])
def test_popping_an_empty_list_is_an_error(run, maximum):
    with fails(IndexError, "pop from an empty list"):
        run(lambda xs: ops.tensor_list_pop_back(xs, F32), list_of(maximum=maximum))


@every_way
def test_get_and_set(run):
    old = rows()
    new = run(ops.tensor_list_set_item, old, 1, [8, 9])
    same(run(lambda xs, i: ops.tensor_list_get_item(xs, i, F32), new, 1), [8, 9])
    assert ops.tensor_list_length(new) == 3
    same(stack(old), ROWS)


@every_way
@pytest.mark.parametrize("index", [-1, 2, 7])
def test_an_index_out_of_range_is_an_error_with_the_index_and_length(run, index):
    handle = list_of(1, 2, maximum=4)
    with fails(IndexError, f"read index {index} of a list of size 2"):
        run(lambda xs, i: ops.tensor_list_get_item(xs, i, F32), handle, index)
    with fails(IndexError, f"write index {index} of a list of size 2"):
        run(ops.tensor_list_set_item, handle, index, 0.0)
    same(stack(handle), [1, 2])


def test_a_64_bit_index_does_not_wrap_into_range():
    with jax.enable_x64(True), fails(IndexError, "past the end"):
        jit_arguments(lambda i: ops.tensor_list_get_item(rows(), i, F32), 2**32)


@every_way
def test_an_index_must_be_an_integer(run):
    with fails(TypeError, "integer"):
        run(lambda i: ops.tensor_list_get_item(rows(), i, F32), 1.0)


@every_way
def test_set_can_resize(run):
    popped, _ = ops.tensor_list_pop_back(list_of(1, 2, maximum=4), F32)

    def set_far(handle, index):
        return ops.tensor_list_set_item(handle, index, 9.0, resize_if_index_out_of_bounds=True)

    same(stack(run(set_far, popped, 3)), [1, 0, 0, 9])
    with fails(IndexError, "index 4 of a list whose maximum is 4"):
        run(set_far, popped, 4)


@every_way
def test_another_shape_or_dtype_is_an_error(run):
    for change in (ops.tensor_list_push_back, lambda xs, x: ops.tensor_list_set_item(xs, 0, x)):
        with fails(ValueError, r"shape \(2,\), but got shape \(3,\)"):
            run(change, rows(), jnp.ones(3))
        with fails(TypeError, "float32 elements, but got int32"):
            run(change, rows(), jnp.ones(2, I32))


@pytest.mark.parametrize(
    "read",
    [
        ops.tensor_list_pop_back,
        ops.tensor_list_stack,
        ops.tensor_list_concat,
        lambda xs, dtype: ops.tensor_list_get_item(xs, 0, dtype),
        lambda xs, dtype: ops.tensor_list_gather(xs, [0], dtype),
    ],
)
def test_reading_as_another_dtype_is_an_error(read):
    with fails(TypeError, "float32 elements, but got int32"):
        read(rows(), I32)


def test_only_a_list_is_a_list():
    with fails(TypeError, "made by list_ops, but got list"):
        ops.tensor_list_push_back([], 1.0)


@every_way
def test_stack_checks_num_elements(run):
    handle = list_of(1, 2, maximum=4)
    same(run(lambda xs: ops.tensor_list_stack(xs, F32, 2) + 1, handle), [2, 3])
    with fails(ValueError, "stack 3 elements, but the list has 2"):
        run(lambda xs: ops.tensor_list_stack(xs, F32, num_elements=3), handle)


@every_way
def test_the_stack_holds_exactly_the_elements(run):
    same(run(stack, list_of(1, 2, maximum=4)), [1, 2])


def test_the_stack_of_a_list_made_full_is_an_array_although_its_length_is_traced():
    same(jit_arguments(lambda xs: stack(xs) @ jnp.ones(2), rows()), ROWS.sum(1))
    shorter, _ = ops.tensor_list_pop_back(rows(), F32)
    with fails(ValueError, "length has changed to 2. Pass num_elements"):
        jit_arguments(stack, shorter)


@every_way
def test_gather(run):
    def gather(handle, indices):
        return ops.tensor_list_gather(handle, indices, F32)

    same(run(gather, rows(), np.array([2, 0, 2])), ROWS[[2, 0, 2]])
    same(run(gather, rows(), []), np.zeros((0, 2)))
    with fails(IndexError, "index 3 of a list of size 3"):
        run(gather, rows(), np.array([0, 3]))


@every_way
def test_scatter_into_a_new_list(run):
    same(stack(run(ops.tensor_list_scatter, ROWS, np.array([2, 0, 1]))), ROWS[[1, 2, 0]])
    with fails(IndexError, "index -1"):
        run(ops.tensor_list_scatter, ROWS, np.array([0, -1, 1]))
    with fails(ValueError, "3 rows to 2 indices"):
        run(ops.tensor_list_scatter, ROWS, np.array([0, 1]))


@every_way
def test_scatter_grows_a_list_and_the_last_write_wins(run):
    def scatter(handle, indices):
        return ops.tensor_list_scatter([7.0, 8.0, 9.0], indices, input_handle=handle)

    same(stack(run(scatter, list_of(1, maximum=5), np.array([3, 2, 3]))), [1, 0, 8, 9])


@every_way
def test_split_and_concat(run):
    handle = run(lambda x: ops.tensor_list_split(x, None, [2, 2, 2]), ROWS.ravel())
    same(stack(handle), ROWS)
    same(run(lambda xs: ops.tensor_list_concat(xs, F32), handle), ROWS.ravel())


@every_way
def test_pieces_may_differ_in_length(run):
    handle = run(lambda x: ops.tensor_list_split(x, None, [2, 0, 1]), ROWS)
    assert [piece.shape for piece in handle] == [(2, 2), (0, 2), (1, 2)]
    same(run(lambda xs: ops.tensor_list_concat(xs, F32), handle), ROWS)
    with fails(ValueError, r"shape \(2, 2\), but got shape \(0, 2\)"):
        run(stack, handle)


def test_a_size_left_open_may_differ_between_elements():
    handle = ops.empty_tensor_list((None, 2), F32)
    same(ops.tensor_list_concat(handle, F32), np.zeros((0, 2)))
    for piece in (ROWS[:1], ROWS[1:], ROWS):
        handle = ops.tensor_list_push_back(handle, piece)
    handle, last = ops.tensor_list_pop_back(handle, F32)
    same(last, ROWS)
    same(ops.tensor_list_concat(ops.add_n([handle, ops.zeros_like(handle), handle]), F32), 2 * ROWS)
    with fails(ValueError, r"shape \(None, 2\), but got shape \(1, 3\)"):
        ops.tensor_list_push_back(handle, jnp.ones((1, 3)))
    with fails(TypeError, "differ in shape, so its indices and length cannot be traced"):
        jit_arguments(lambda i: handle[i], 0)


def test_split_and_concat_check_their_arguments():
    with fails(ValueError, "add up to 2, but there are 3 rows"):
        ops.tensor_list_split(ROWS, None, [1, 1])
    with fails(ValueError, "cannot be negative"):
        ops.tensor_list_split(ROWS, None, [4, -1])
    with fails(ValueError, "scalar elements"):
        ops.tensor_list_concat(list_of(1, 2), F32)


@every_way
def test_resize_cuts_and_grows_with_unset_elements(run):
    cut = run(ops.tensor_list_resize, list_of(1, 2, 3, maximum=4), 1)
    same(stack(cut), [1])
    same(stack(run(ops.tensor_list_resize, cut, 3)), [1, 0, 0])
    with fails(ValueError, "cannot be negative, but is -1"):
        run(ops.tensor_list_resize, cut, -1)
    with fails(IndexError, "5 elements a list whose maximum is 4"):
        run(ops.tensor_list_resize, cut, 5)


@every_way
def test_add_n_takes_an_unset_element_as_zero(run):
    unset = ops.tensor_list_reserve(None, 3, F32)
    partly = ops.tensor_list_set_item(unset, 1, [10.0, 20.0])
    total = run(ops.add_n, [unset, rows(), partly, unset])
    same(stack(total), [[0, 1], [12, 23], [4, 5]])


@every_way
def test_add_n_needs_one_length_shape_and_dtype(run):
    same(stack(run(ops.add_n, [list_of(1, 2, maximum=5), list_of(3, 4)])), [4, 6])
    with fails(ValueError, "lengths 1 and 2"):
        run(ops.add_n, [list_of(1), list_of(1, 2)])
    with fails(ValueError, "shape"):
        run(ops.add_n, [list_of(1, 2, 3), rows()])
    with fails(TypeError, "float32 elements, but got int32"):
        run(ops.add_n, [list_of(1), ops.tensor_list_from_tensor([1], ())])


@every_way
def test_zeros_like_leaves_an_unset_element_unset(run):
    same(stack(run(ops.zeros_like, rows())), np.zeros((3, 2)))
    zeros = run(ops.zeros_like, ops.tensor_list_reserve(None, 2, F32))
    assert zeros.element_shape is None
    same(stack(ops.tensor_list_set_item(zeros, 0, [1.0, 2.0])), [[1, 2], [0, 0]])


@every_way
@pytest.mark.parametrize("shape", [(), (0,), (2, 0)])
def test_scalars_and_zero_size_arrays_are_elements(run, shape):
    handle = run(ops.tensor_list_push_back, ops.empty_tensor_list(None, F32), jnp.ones(shape))
    same(stack(ops.tensor_list_push_back(handle, jnp.ones(shape))), np.ones((2, *shape)))


def test_an_empty_array_gives_an_empty_list():
    handle = ops.tensor_list_from_tensor(np.zeros((0, 3)), None)
    assert ops.tensor_list_length(handle) == 0
    same(stack(handle), np.zeros((0, 3)))


def test_random_keys_are_elements():
    keys = jax.random.split(jax.random.key(0), 3)
    handle = ops.empty_tensor_list((), keys.dtype)
    for key in keys:
        handle = ops.tensor_list_push_back(handle, key)
    assert (stack(handle) == keys).all()


def test_no_check_is_staged_where_lengths_and_indices_are_known():
    def program(x):
        handle = ops.tensor_list_set_item(ops.tensor_list_reserve(None, 2, F32), 1, x)
        handle = ops.tensor_list_scatter(x[None], [3], input_handle=handle)
        handle, last = ops.tensor_list_pop_back(ops.tensor_list_push_back(handle, x), F32)
        return ops.tensor_list_stack(handle, F32, 4) + last

    assert not is_staged_check(program, ROWS[0])
    assert is_staged_check(lambda i: rows()[i], 0)


def test_repr():
    assert repr(rows()) == "ListHandle(length=3, element_shape=(2,), dtype=float32)"
