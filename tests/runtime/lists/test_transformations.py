"""The explicit lists under grad and vmap, and as the carry of a user's own lax loop."""

import functools

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax

from autolist import TensorArray
from autolist import list_ops as ops
from tests.runtime.lists.support import (
    F32,
    fails,
    finished,
    jit_arguments,
    list_of,
    same,
    stack,
    unrolled,
)

X = jnp.array([0.5, -1.0, 2.0])
STEPS = 2


def powers_in_python(x):
    ys = [x]
    for _ in range(STEPS):
        ys.append(jnp.sin(ys[-1]) * x)
    return jnp.stack(ys)


def powers_by_push(x, loop):
    def body(i, ys):
        return ops.tensor_list_push_back(ys, jnp.sin(ops.tensor_list_get_item(ys, i, F32)) * x)

    ys = ops.tensor_list_push_back(ops.empty_tensor_list(x.shape, F32, STEPS + 3), x)
    return ops.tensor_list_stack(loop(0, STEPS, body, ys), F32, num_elements=STEPS + 1)


def powers_by_set(x, loop):
    def body(i, ys):
        y = jnp.sin(ops.tensor_list_get_item(ys, i, F32)) * x
        return ops.tensor_list_set_item(ys, i + 1, y)

    ys = ops.tensor_list_set_item(ops.tensor_list_reserve(None, STEPS + 1, F32), 0, x)
    return stack(loop(0, STEPS, body, ys))


def powers_by_write(x, loop):
    ys = TensorArray(F32, STEPS + 1).write(0, x)
    return loop(0, STEPS, lambda i, ys: ys.write(i + 1, jnp.sin(ys.read(i)) * x), ys).stack()


def squared(fn):
    return lambda x: jnp.sum(fn(x) ** 2)


TRANSFORMATIONS = {
    "jit": jax.jit,
    "grad": lambda fn: jax.grad(squared(fn)),
    "grad of grad": lambda fn: jax.jit(jax.grad(squared(jax.grad(squared(fn))))),
    "jacfwd": lambda fn: jax.jit(jax.jacfwd(fn)),
    "vmap": jax.vmap,
}


@functools.cache
def expected(name):
    return TRANSFORMATIONS[name](powers_in_python)(X)


@pytest.mark.parametrize("name", TRANSFORMATIONS)
@pytest.mark.parametrize("loop", [unrolled, lax.fori_loop])
@pytest.mark.parametrize("powers", [powers_by_push, powers_by_set, powers_by_write])
def test_a_loop_matches_python(powers, loop, name):
    got = TRANSFORMATIONS[name](lambda x: powers(x, loop))(X)
    np.testing.assert_allclose(got, expected(name), rtol=1e-4, atol=1e-6)


def test_a_gradient_flows_to_the_write_that_fed_the_read():
    def read_after_overwrite(a, b):
        first = ops.tensor_list_set_item(ops.tensor_list_reserve((), 2, F32), 0, a)
        second = ops.tensor_list_set_item(first, 0, b)
        return 2 * first[0] + 3 * second[0]

    same(jax.grad(read_after_overwrite, (0, 1))(1.0, 1.0), [2, 3])


def test_an_overwritten_element_gets_no_gradient_at_a_traced_index():
    def overwritten(x, index):
        return (TensorArray(F32, 3).unstack(x).write(index, 5 * x[0]).stack() * X).sum()

    same(
        jax.vmap(jax.grad(overwritten), (None, 0))(X, jnp.array([1, 2])),
        [[-4.5, 0, 2], [10.5, -1, 0]],
    )


def test_two_reads_of_one_element_add_their_gradients():
    def twice(x, index):
        array = TensorArray(F32, 3).unstack(x)
        return 2 * array.read(index) + 3 * array.read(index) + array.gather([index, 0]).sum()

    same(jax.jit(jax.grad(twice))(X, 2), [1, 0, 6])


def test_gradients_pass_through_pieces_of_unequal_length():
    def weighted(x):
        pieces = ops.tensor_list_split(x, None, [1, 2])
        return ops.tensor_list_concat(pieces, F32).sum() + 2 * pieces[1].sum()

    same(jax.grad(weighted)(X), [1, 3, 3])


def test_vmap_gives_each_example_its_own_index_and_length():
    def change(size, index):
        handle = ops.tensor_list_resize(list_of(1, 2, 3, maximum=4), size)
        return ops.tensor_list_set_item(handle, index, 9.0)

    batch = jax.vmap(change)(jnp.array([1, 3]), jnp.array([0, 1]))
    same(jax.vmap(ops.tensor_list_length)(batch), [1, 3], np.int32)
    same(stack(jax.tree.map(lambda leaf: leaf[1], batch)), [1, 9, 3])
    with fails(ValueError, "batch of lists"):
        stack(batch)
    with fails(IndexError, "index 2 of a list of size 1"):
        finished(jax.vmap(change)(jnp.array([3, 1]), jnp.array([2, 2])))


def halvings(x, maximum):
    def body(state):
        x, handle = state
        return x / 2, ops.tensor_list_push_back(handle, x)

    start = (x, ops.empty_tensor_list((), F32, maximum))
    return lax.while_loop(lambda state: state[0] >= 1, body, start)[1]


def test_a_while_loop_decides_the_length():
    same(stack(jit_arguments(lambda x: halvings(x, 8), 5.0)), [5, 2.5, 1.25])
    same(jit_arguments(lambda x: stack(halvings(x, 8)), 5.0), [5, 2.5, 1.25])
    with fails(IndexError, "its maximum is 2"):
        jit_arguments(lambda x: halvings(x, 2), 5.0)


def test_a_list_that_grows_in_a_lax_loop_needs_a_maximum():
    with fails(TypeError, "carry.*equal types"):
        halvings(5.0, None)


def test_a_list_with_no_maximum_can_shrink_and_regrow_in_a_lax_loop():
    def add_top_two(handle):
        handle, a = ops.tensor_list_pop_back(handle, F32)
        handle, b = ops.tensor_list_pop_back(handle, F32)
        return ops.tensor_list_push_back(handle, a + b)

    handle = ops.tensor_list_from_tensor(X, ())
    handle = lax.while_loop(lambda xs: ops.tensor_list_length(xs) > 1, add_top_two, handle)
    same(stack(handle), [X.sum()])


def test_a_dynamic_tensor_array_grows_in_a_scan():
    def body(array, x):
        return lax.cond(x > 0, lambda: array.write(array.size(), x), lambda: array), None

    array, _ = lax.scan(body, TensorArray(F32, dynamic_size=True, capacity=3), X)
    same(array.stack(), [0.5, 2])
    with fails(Exception, "room for 1 elements, but needs 2"):
        finished(lax.scan(body, TensorArray(F32, dynamic_size=True, capacity=1), X))
