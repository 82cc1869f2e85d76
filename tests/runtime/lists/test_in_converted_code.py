"""The explicit lists in converted functions, and in the loops that those stage."""

import collections

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import autolist
from autolist import TensorArray, TensorList
from autolist import list_ops as ops
from tests.runtime.lists.support import F32, eager, fails, jit_arguments, list_of, same, stack

XS = jnp.sin(jnp.arange(20.0))
direct_and_jit = pytest.mark.parametrize("run", [eager, jit_arguments])

KINDS = {
    "TensorArray": lambda: TensorArray(F32, dynamic_size=True),
    "list_ops": lambda: ops.empty_tensor_list(None, F32),
    "list_ops with a maximum": lambda: ops.empty_tensor_list((), F32, 32),
    "TensorList": TensorList,
    "deque": collections.deque,
}


def every_operator(make, xs):
    ys = make()
    ys.append(xs[0])
    for x in xs:
        if x > 0:
            ys.append(ys[-1] + x)
        ys[0] = ys[0] - x / len(ys)
    total = 0.0
    for y in ys:
        total = total / 2 + y
    return total + ys[1] * len(ys)


@pytest.mark.parametrize("transform", [lambda fn: fn, jax.jit, lambda fn: jax.jit(jax.grad(fn))])
@pytest.mark.parametrize("kind", KINDS)
def test_append_index_assign_len_and_for(kind, transform):
    converted = autolist.convert(every_operator, capacity=32, strict=True)
    got = transform(lambda xs: converted(KINDS[kind], xs))(XS)
    want = jax.value_and_grad(lambda xs: every_operator(list, xs))(XS)[np.ndim(got)]
    np.testing.assert_allclose(got, want, rtol=1e-4, atol=1e-5)


def recurrence(inputs, state, dynamic):
    """A loop as it is written for tf.function, with no element shape declared."""
    inputs = TensorArray(F32, size=len(inputs)).unstack(inputs)
    states = TensorArray(F32, size=0 if dynamic else inputs.size(), dynamic_size=dynamic)
    for i in jnp.arange(inputs.size()):
        state = jnp.tanh(state + inputs.read(i))
        states = states.write(i, state)
    return states.stack()


@direct_and_jit
@pytest.mark.parametrize("dynamic", [False, True])
def test_a_tensorflow_style_loop_is_staged(run, dynamic):
    converted = autolist.convert(recurrence, strict=True)
    state = jnp.arange(3.0)
    got = run(lambda xs: converted(xs, state, dynamic), XS)
    same(got, recurrence(XS, state, dynamic))


@pytest.mark.parametrize("dynamic", [False, True])
def test_a_tensorflow_style_loop_has_gradients_and_batches(dynamic):
    def loss(state):
        return jnp.sum(recurrence(XS, state, dynamic))

    states = jnp.arange(6.0).reshape(2, 3) / 6
    got = jax.jit(jax.vmap(jax.grad(autolist.convert(loss, strict=True))))(states)
    np.testing.assert_allclose(got, jax.vmap(jax.grad(loss))(states), rtol=1e-4)


def test_appends_in_a_counted_loop_leave_the_length_known_under_jit():
    @jax.jit
    @autolist.convert(strict=True)
    def outer_product(xs):
        rows = TensorArray(F32, dynamic_size=True)
        for x in xs:
            rows.append(x * xs)
        return rows.stack().T

    same(outer_product(XS), np.outer(XS, XS))


@direct_and_jit
def test_writes_at_a_range_index_need_no_check_and_leave_the_length_known(run):
    @autolist.convert(strict=True)
    def pairs(xs):
        rows, source = TensorArray(F32, dynamic_size=True), TensorArray(F32, 20).unstack(xs)
        for i in range(len(xs)):
            rows = rows.write(i, [source.read(i), i])
        return rows.stack().T

    same(run(pairs, XS), [XS, np.arange(20)])


def countdown(n):
    values = TensorArray(jnp.int32, dynamic_size=True)
    while n > 0:
        values = values.write(values.size(), n)
        n -= 1
    return values.stack()


def test_a_direct_call_makes_as_much_room_as_it_needs():
    same(autolist.convert(countdown, strict=True)(jnp.int32(3000)), range(3000, 0, -1), np.int32)


def test_under_jit_the_capacity_bounds_the_list():
    converted = autolist.convert(countdown, capacity=8)
    same(jit_arguments(converted, 5), range(5, 0, -1), np.int32)
    with fails(Exception, "capacity"):
        jit_arguments(converted, 50)


@direct_and_jit
def test_the_capacity_bounds_a_traced_size(run):
    @autolist.convert(capacity=16)
    def squares(n):
        values = TensorArray(jnp.int32, size=n)
        for i in range(n):
            values = values.write(i, i * i)
        return values.stack()

    same(run(squares, jnp.int32(12)), np.arange(12) ** 2, np.int32)


@direct_and_jit
def test_list_ops_calls_in_a_staged_loop(run):
    @autolist.convert(strict=True)
    def reverse(xs):
        source, target = ops.tensor_list_from_tensor(xs, ()), ops.tensor_list_reserve((), 20, F32)
        i = 0
        while ops.tensor_list_length(source) > 0:
            source, x = ops.tensor_list_pop_back(source, F32)
            target = ops.tensor_list_set_item(target, i, x + i)
            i += 1
        return ops.tensor_list_stack(target, F32)

    same(run(reverse, XS), XS[::-1] + np.arange(20))


@direct_and_jit
def test_a_misuse_in_a_staged_loop_is_reported(run):
    @autolist.convert
    def overfill(xs):
        values = TensorArray(F32, size=10)
        for i, x in enumerate(xs):
            values[i] = x
        return values.stack()

    with fails(IndexError, "write index 10 of a list of size 10"):
        run(overfill, XS)


@direct_and_jit
def test_without_checks_an_element_never_written_reads_as_zeros(run):
    @autolist.convert(checks=False)
    def sparse(x, i):
        array = TensorArray(F32, 3).write(0, x)
        return array.read(i), array.stack()

    element, stacked = run(sparse, jnp.ones(2), 1)
    same(element, [0, 0])
    same(stacked, [[1, 1], [0, 0], [0, 0]])


@direct_and_jit
def test_without_checks_a_set_past_the_length_does_not_move_the_next_push(run):
    @autolist.convert(checks=False)
    def set_ahead(handle, i):
        handle = ops.tensor_list_set_item(handle, i, 3.0)
        return ops.tensor_list_push_back(handle, 5.0), ops.tensor_list_get_item(handle, i, F32)

    handle, ahead = run(set_ahead, list_of(maximum=2), 1)
    same(ahead, 3)
    same(stack(handle), [5])
    same(stack(ops.tensor_list_push_back(handle, 7.0)), [5, 7])


def test_an_element_is_a_copy_so_assigning_into_one_is_staged():
    @jax.jit
    @autolist.convert(strict=True)
    def marked(xs):
        source, target = TensorArray(F32, len(xs)).unstack(xs), TensorArray(F32, len(xs))
        for i in range(len(xs)):
            row = source.read(i)
            row[0] = 7.0
            target = target.write(i, row)
            row[1] = 9.0
        return source.stack(), target.stack()

    xs = jnp.stack([XS, -XS], 1)
    source, target = marked(xs)
    same(source, xs)
    same(target, xs.at[:, 0].set(7))
