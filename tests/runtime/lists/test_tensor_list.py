"""`TensorList` as a mutable sequence, and `dynamic_list_append` on every kind of target."""

import collections
import pickle
import random
from collections.abc import MutableSequence

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax

from autolist import ConversionError, TensorArray, TensorList, dynamic_list_append
from tests.runtime.lists.support import (
    F32,
    I32,
    eager,
    every_way,
    fails,
    jit_arguments,
    jit_constants,
    list_of,
    same,
    stack,
    unrolled,
)


def tensor_list(*values, **options):
    items = TensorList((), F32, **options)
    items.extend(values)
    return items


@every_way
def test_append_to_a_tensor_array_writes_at_its_size(run):
    old = TensorArray(F32, dynamic_size=True).write(0, 1.0)
    same(run(dynamic_list_append, old, 2.0).stack(), [1, 2])
    assert old.size() == 1
    with fails(IndexError, "write index 1 of a list of size 1"):
        run(dynamic_list_append, TensorArray(F32, 1), 2.0)


@every_way
def test_append_to_a_list_ops_list_pushes(run):
    old = list_of(1)
    same(stack(run(dynamic_list_append, old, 2.0)), [1, 2])
    same(stack(old), [1])


@pytest.mark.parametrize("make", [TensorList, list, collections.deque, bytearray])
def test_append_to_anything_else_calls_its_own_append(make):
    target = make()
    assert dynamic_list_append(target, 7) is target
    assert list(target) == [7]


def test_append_needs_a_target_that_has_one():
    with pytest.raises(AttributeError, match="append"):
        dynamic_list_append((), 1)


def test_it_is_a_mutable_sequence():
    assert isinstance(TensorList(), MutableSequence)


def test_it_is_ordered_like_a_list():
    items = TensorList((), jnp.int32) + [1, 2]
    assert [1] < items < [1, 3] and items <= items and items >= [0, 9] and not items > [1, 2]
    with pytest.raises(TypeError):
        assert items < (1, 3)


def test_count_is_the_length_or_the_number_of_matches():
    items = tensor_list(1, 2, 1)
    assert (items.count(), items.count(1), items.index(2)) == (3, 2, 1)
    assert 2 in items
    assert 5 not in items


def test_elements_enter_as_arrays_of_the_declared_dtype():
    element = tensor_list(1)[0]
    assert isinstance(element, jax.Array)
    same(element, 1)


@pytest.mark.parametrize("run", [eager, jit_constants])
@pytest.mark.parametrize("declared", [(), ((2,), F32)])
def test_another_shape_or_dtype_is_an_error_that_changes_nothing(run, declared):
    def misuse():
        items = TensorList(*declared)
        items.append(jnp.ones(2))
        for change in (items.append, lambda x: items.__setitem__(0, x)):
            with pytest.raises(ValueError, match=r"\(2,\).*\(3,\)|\(3,\).*\(2,\)"):
                change(jnp.ones(3))
            with pytest.raises(TypeError, match="float32.*int32|int32.*float32"):
                change(jnp.ones(2, I32))
        return jnp.stack(list(items))

    same(run(misuse), [[1, 1]])


@pytest.mark.parametrize("shape", [(), (0,), (2, 0)])
def test_scalars_and_zero_size_arrays_are_elements(shape):
    items = TensorList()
    items.extend([np.ones(shape)] * 2)
    same(jnp.asarray(items), np.ones((2, *shape)))


def test_repr_shows_length_shape_dtype_and_concrete_values():
    items = TensorList((2,), F32)
    items.extend([[1.5, 2.5]] * 3)
    for part in ("3", "(2,)", "float32", "1.5"):
        assert part in repr(items)

    def traced(items):
        assert "(2,)" in repr(items)
        assert "1.5" not in repr(items)

    jax.make_jaxpr(traced)(items)


def test_it_can_be_pickled_and_moved():
    items = jax.device_put(pickle.loads(pickle.dumps(tensor_list(1, 2))), jax.devices()[0])
    items.append(3)
    assert isinstance(items, TensorList)
    same(items, [1, 2, 3])


def random_change(rng):
    """A function that does the same to any mutable sequence, given a value to put in."""
    i, j = rng.randint(-5, 5), rng.randint(-5, 5)
    return rng.choice(
        [
            lambda xs, x: xs.append(x),
            lambda xs, x: xs.extend([x, 2 * x]),
            lambda xs, x: xs.__iadd__([x]) and None,
            lambda xs, x: xs.insert(i, x),
            lambda xs, x: xs.pop(),
            lambda xs, x: xs.pop(i),
            lambda xs, x: xs[i],
            lambda xs, x: list(xs[i:j]),
            lambda xs, x: xs.__setitem__(i, x),
            lambda xs, x: xs.__setitem__(slice(i, j), [x]),
            lambda xs, x: xs.__delitem__(i),
            lambda xs, x: xs.reverse(),
            lambda xs, x: xs.clear() if i == 0 else list(reversed(xs)),
        ]
    )


@pytest.mark.parametrize("run", [eager, jit_arguments])
@pytest.mark.parametrize("seed", range(4))
def test_random_changes_match_a_python_list(run, seed):
    def history(items, values):
        rng, results = random.Random(seed), []
        for value in values:
            try:
                results.append(random_change(rng)(items, value))
            except IndexError:
                results.append(-1.0)
            results.append(1.0 * len(items))
        return jnp.array(jax.tree.leaves([results, list(items)]))

    values = jnp.arange(60.0)
    same(run(lambda values: history(TensorList(), values), values), history([], values))


def powers(x, loop):
    def body(_, items):
        items.append(items[-1] * x)
        return items

    items = TensorList((), F32, capacity=6)
    items.append(x)
    items = loop(0, 3, body, items)
    return items[1] + items.pop() * items.count()


@pytest.mark.parametrize("loop", [unrolled, lax.fori_loop])
@pytest.mark.parametrize(
    "transform",
    [
        jax.vmap,
        lambda fn: jax.jit(jax.vmap(jax.grad(fn))),
        lambda fn: jax.vmap(jax.grad(jax.grad(fn))),
    ],
)
def test_transformations_and_a_lax_loop(transform, loop):
    xs = jnp.array([0.5, 2.0])
    same(transform(lambda x: powers(x, loop))(xs), transform(lambda x: x**2 + 3 * x**4)(xs))


def test_a_while_loop_gives_a_traced_count():
    def halvings(x, capacity):
        def body(state):
            x, items = state
            items.append(x)
            return x / 2, items

        start = (x, TensorList((), F32, capacity=capacity))
        items = lax.while_loop(lambda state: state[0] >= 1, body, start)[1]
        return items, items.count()

    items, count = jit_arguments(lambda x: halvings(x, 3), 5.0)
    same(items, [5, 2.5, 1.25])
    assert count == len(items) == 3
    with fails(Exception, "capacity"):
        jit_arguments(lambda x: halvings(x, 2), 5.0)


@every_way
def test_an_index_out_of_range_is_an_error(run):
    same(run(lambda items, i: items[i], tensor_list(1, 2), -1), 2)
    with fails(IndexError, "out of range"):
        run(lambda items, i: items[i], tensor_list(1, 2), 2)
    with fails(IndexError, "empty"):
        run(lambda items: items.pop(), tensor_list())


def test_repeating_or_splicing_cannot_pass_the_capacity():
    items = TensorList(capacity=4)
    items.extend([1.0, 2.0])
    assert jax.jit(lambda same_list: same_list)(items * 2) == [1.0, 2.0, 1.0, 2.0]
    with pytest.raises(ConversionError, match="capacity=4"):
        items * 3
    with pytest.raises(ConversionError, match="capacity=4"):
        items[1:] = [3.0, 4.0, 5.0, 6.0]
    assert items == [1.0, 2.0]
    items[1:] = [3.0, 4.0, 5.0]
    assert items == [1.0, 3.0, 4.0, 5.0]
