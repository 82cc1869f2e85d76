"""The same operation sequences on autolist and on TensorFlow: values, gradients and failures.

docs/from-tensorflow.md lists the deliberate differences, and the tests at the end pin them.
"""

import types

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import tensorflow as tf
from tensorflow.python.ops import list_ops as tf_list_ops

from autolist import TensorArray, as_tensor, convert, list_ops
from tests.runtime.lists import sequences
from tests.runtime.lists.sequences import MAXIMUM, NeverWritten, generate, play, valid

tf_ops = types.SimpleNamespace(
    **vars(tf_list_ops),
    add_n=tf.add_n,
    zeros_like=lambda handle: tf.raw_ops.ZerosLike(x=handle),
)
TF_ERRORS = (tf.errors.OpError, ValueError, TypeError, IndexError)
OUR_ERRORS = (ValueError, TypeError, IndexError)


def list_machines(maximum):
    return (
        sequences.ListModel(maximum),
        sequences.ListCalls(maximum, list_ops, jnp.float32),
        sequences.ListCalls(maximum, tf_ops, tf.float32),
    )


def array_machines(dynamic):
    return (
        sequences.ArrayModel(dynamic),
        sequences.ArrayCalls(dynamic, TensorArray, jnp.float32),
        sequences.ArrayCalls(dynamic, tf.TensorArray, tf.float32),
    )


MACHINES = {
    "list": list_machines(None),
    "list with a maximum": list_machines(MAXIMUM),
    "fixed TensorArray": array_machines(False),
    "dynamic TensorArray": array_machines(True),
}


def last_outcome(machine, steps, convert, errors):
    """The last step's result, or "fails". It starts afresh: TensorFlow's eager arrays mutate."""
    state = machine.start()
    for step in steps:
        value = None if step.value is None else convert(step.value)
        try:
            state, result = machine.apply(state, step.name, step.index, value)
        except errors:
            assert step is steps[-1]
            return "fails"
    return None if result is None else np.asarray(result, np.float32)


def is_listed_difference(step, history):
    if step.error is NeverWritten:
        return True
    if step.error and step.name == "push":
        return any(earlier.name in ("double", "zeros") for earlier in history)
    if step.name == "unstack" and step.value.dtype != np.float32:
        return True
    return step.name in ("scatter", "unstack") and step.value.shape[1:] != sequences.SHAPE


def with_explicit_resizes(model, steps):
    """TensorFlow cannot differentiate a scatter or set that makes a list grow."""
    rows = model.start()
    for step in steps:
        after, _ = model.apply(rows, step.name, step.index, step.value)
        if isinstance(model, sequences.ListModel) and step.name in ("scatter", "set_resizing"):
            yield sequences.Step("resize", len(after))
        rows = after
        yield step


@pytest.mark.parametrize("seed", range(10))
@pytest.mark.parametrize("kind", MACHINES)
def test_values_and_failures_agree(kind, seed):
    model, ours, theirs = MACHINES[kind]
    steps = generate(model, seed, 40)
    for position, step in enumerate(steps):
        history = [*valid(steps[:position]), step]
        if is_listed_difference(step, history):
            continue
        got = last_outcome(ours, history, jnp.asarray, OUR_ERRORS)
        want = last_outcome(theirs, history, tf.constant, TF_ERRORS)
        np.testing.assert_array_equal(got, want, err_msg=str(step), strict=True)


@pytest.mark.parametrize("seed", range(10))
@pytest.mark.parametrize("kind", MACHINES)
def test_gradients_agree(kind, seed):
    model, ours, theirs = MACHINES[kind]
    steps = list(with_explicit_resizes(model, valid(generate(model, seed, 40))))
    values = [step.value for step in steps]
    got = jax.grad(lambda values: sequences.loss(play(ours, steps, values), jnp))(values)

    tensors = jax.tree.map(tf.constant, values)
    sources = [tensor for tensor in tensors if tensor is not None]
    with tf.GradientTape() as tape:
        tape.watch(sources)
        xp = types.SimpleNamespace(sum=tf.reduce_sum, sin=tf.sin)
        loss = sequences.loss(play(theirs, steps, tensors), xp)
    want = tape.gradient(loss, sources, unconnected_gradients="zero")
    for a, b in zip(jax.tree.leaves(got), want, strict=True):
        np.testing.assert_allclose(a, tf.convert_to_tensor(b), rtol=1e-4, atol=1e-5)


OURS = types.SimpleNamespace(ops=list_ops, Array=TensorArray, tensor=as_tensor, f32=jnp.float32)
THEIRS = types.SimpleNamespace(ops=tf_ops, Array=tf.TensorArray, tensor=tf.constant, f32=tf.float32)
ONE = np.ones(1, np.float32)


def push(lib, handle, *values):
    for value in values:
        handle = lib.ops.tensor_list_push_back(handle, value)
    return handle


def full(lib):
    return push(lib, lib.ops.empty_tensor_list((), lib.f32, 1), 1.0)


def read_twice(lib):
    array = lib.Array(lib.f32, 1).write(0, 1.0)
    return array.read(0), array.read(0)


ONLY_TENSORFLOW_ALLOWS = {
    "read never written": lambda lib: lib.Array(lib.f32, 2).write(0, 1.0).read(1),
    "stack never written": lambda lib: lib.Array(lib.f32, 2).write(0, 1.0).stack(),
    "gather a negative index": lambda lib: lib.Array(lib.f32, 1).unstack(ONE).gather([-1]),
    "scatter too many rows": lambda lib: lib.Array(lib.f32, 2).scatter([0], [1.0, 2.0]),
    "write another NumPy dtype": lambda lib: lib.Array(lib.f32, 1).write(0, np.ones(2, np.int32)),
    "unstack another dtype": lambda lib: lib.Array(lib.f32, 1).unstack(lib.tensor([1])),
    "unstack another shape": lambda lib: lib.Array(lib.f32, 1, element_shape=[3]).unstack(ONE),
    "scatter another shape": lambda lib: lib.ops.tensor_list_scatter([ONE], [0], None, full(lib)),
    "push two shapes": lambda lib: push(lib, lib.ops.empty_tensor_list(None, lib.f32), 1.0, ONE),
    "resize past the maximum": lambda lib: lib.ops.tensor_list_resize(full(lib), 2),
    "push after zeros_like": lambda lib: push(lib, lib.ops.zeros_like(full(lib)), 1.0),
    "push after add_n": lambda lib: push(lib, lib.ops.add_n([full(lib)] * 2), 1.0),
}
ONLY_AUTOLIST_ALLOWS = {
    "read twice": read_twice,
    "unstack with no size": lambda lib: lib.Array(lib.f32).unstack(ONE),
    "push an int to floats": lambda lib: push(lib, lib.ops.empty_tensor_list((), lib.f32), 1),
}


@pytest.mark.parametrize("name", ONLY_TENSORFLOW_ALLOWS)
def test_autolist_is_stricter(name):
    ONLY_TENSORFLOW_ALLOWS[name](THEIRS)
    with pytest.raises(OUR_ERRORS):
        ONLY_TENSORFLOW_ALLOWS[name](OURS)


@pytest.mark.parametrize("name", ONLY_AUTOLIST_ALLOWS)
def test_autolist_is_more_lenient(name):
    ONLY_AUTOLIST_ALLOWS[name](OURS)
    with pytest.raises(TF_ERRORS):
        ONLY_AUTOLIST_ALLOWS[name](THEIRS)


def test_an_overwritten_row_of_a_scatter_gets_no_gradient():
    def total(lib, rows):
        return lib.ops.tensor_list_stack(lib.ops.tensor_list_scatter(rows, [0, 0], ()), lib.f32)[0]

    rows = tf.Variable([1.0, 2.0])
    with tf.GradientTape() as tape:
        theirs = total(THEIRS, rows)
    ours, gradient = jax.value_and_grad(lambda rows: total(OURS, rows))(jnp.array([1.0, 2.0]))
    assert float(ours) == float(theirs) == 2
    assert gradient.tolist() == [0, 1]
    assert tape.gradient(theirs, rows).numpy().tolist() == [1, 1]


@pytest.mark.parametrize("lengths", [(2, 2, 2), (1, 0, 5)])
def test_split_and_concat_agree(lengths):
    def pieces(lib):
        rows = np.arange(12, dtype=np.float32).reshape(6, 2)
        handle = lib.ops.tensor_list_split(rows, None, lengths)
        array = lib.Array(lib.f32, 3, clear_after_read=False).split(rows, lengths)
        items = [lib.ops.tensor_list_get_item(handle, i, lib.f32) for i in range(3)]
        return [*items, array.read(2), array.concat(), lib.ops.tensor_list_concat(handle, lib.f32)]

    for ours, theirs in zip(pieces(OURS), pieces(THEIRS), strict=True):
        np.testing.assert_array_equal(ours, theirs, strict=True)


def test_a_tf_function_loop_needs_only_its_array_functions_changed():
    def recurrence(xp, Array):
        def run(xs, state):
            states = Array(xp.float32, size=0, dynamic_size=True)
            for i in xp.arange(len(xs)):
                state = xp.tanh(state + xs[i])
                states = states.write(i, state)
            return states.stack()

        return run

    xs, state = np.random.default_rng(0).random((30, 3), np.float32), np.zeros(3, np.float32)
    tf_names = types.SimpleNamespace(float32=tf.float32, arange=tf.range, tanh=tf.tanh)
    want = tf.function(recurrence(tf_names, tf.TensorArray))(xs, state)
    converted = convert(recurrence(jnp, TensorArray), strict=True)
    for run in (converted, jax.jit(converted)):
        np.testing.assert_allclose(run(jnp.asarray(xs), jnp.asarray(state)), want, rtol=1e-5)
