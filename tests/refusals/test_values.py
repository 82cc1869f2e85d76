"""Refusals about arrays, numbers, effects and control flow."""

import json
import math

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import autolist
from tests.refusals.support import XS, positives, refused


@refused("`is` is applied to a Python number.*`==`")
def test_number_identity(xs, fixed):
    count, zero = 0, 0
    for x in xs:
        if x > 9:
            count += 1
    return count == zero if fixed else count is zero


@refused("`before` holds this array.*`.copy\\(\\)`")
def test_aliased_array(xs, fixed):
    a = xs.copy()
    before = a.copy() if fixed else a
    a[0] = 5.0
    return a + before[1]


@refused("stored or aliased by an earlier iteration.*`.copy\\(\\)`")
def test_stored_array(xs, fixed):
    a, states = xs.copy(), []
    for i in range(12):
        a[i] = 0.0
        states.append(a.copy() if fixed else a)
    return states[-1]


@refused("copy or a transformed view.*one index")
def test_write_through_a_copy(xs, fixed):
    a, rows = xs.reshape(3, 4).copy(), np.array([0, 1])
    if fixed:
        a[rows, 0] = 9.0
    else:
        a[rows][:, 0] = 9.0
    return a[2]


@refused("array inside a tuple.*a list")
def test_array_in_a_tuple(xs, fixed):
    pair = [xs.copy(), 1] if fixed else (xs.copy(), 1)
    pair[0][0] = 9.0
    return pair[0]


@refused("no variable holds.*Assign it")
def test_write_to_a_temporary(xs, fixed):
    if fixed:
        a = xs.copy()
        a[0] = 9.0
    else:
        xs.copy()[0] = 9.0
    return xs


@refused("length of this slice.*use a mask")
def test_growing_slice(xs, fixed):
    total = 0.0
    for i in range(12):
        total += jnp.where(jnp.arange(12) < i, xs, 0).sum() if fixed else xs[:i].sum()
    return total


@refused("one shape and dtype.*a list|same structure, shape and dtype")
def test_growing_array(xs, fixed):
    out = [] if fixed else jnp.zeros(0)
    for x in xs:
        if fixed:
            out.append(x)
        else:
            out = jnp.append(out, x)
    return jnp.array(out)


@refused("is a different.*same type and shape on every path")
def test_string_by_data(xs, fixed):
    return ("yes" if xs[0] > 0 else "no") == "yes" if fixed else 1 in {"a" if xs[0] > 0 else 2, 1}


@refused("type of a value is asked for.*Start it as an array")
def test_type_of_a_mixture(xs, fixed):
    total = jnp.zeros(()) if fixed else 0.0
    for x in xs:
        if x > 0:
            total += jnp.sin(x)
    return isinstance(total, jax.Array)


@refused("needs the value of a number.*arithmetic")
def test_number_as_a_key(xs, fixed):
    count = len(positives(xs))
    return count == 7 if fixed else {count: 1} == {7: 1}


@refused("tracing raised.*Keep shapes")
def test_number_as_a_shape(xs, fixed):
    count = (xs > 0).sum()
    return (jnp.arange(12) < count).sum() if fixed else jnp.ones(count).sum()


@refused("`gamma` cannot take.*`jax.numpy`")
def test_math_function(xs, fixed):
    return jax.scipy.special.gamma(xs[2]) if fixed else math.gamma(xs[2])


@refused("`sqrt` is applied to a number.*`jax.numpy`")
def test_numpy_function(xs, fixed):
    return (jnp if fixed else np).sqrt(len(positives(xs)))


@refused("is made from a number that changes.*before the loop")
def test_host_object_from_the_index(xs, fixed):
    total = 0.0
    sizes = np.array([len(np.binary_repr(i)) for i in range(12)])
    for i in range(12):
        total += xs[i] * (sizes[i] if fixed else len(np.binary_repr(i)))
    return total


@refused("raises ZeroDivisionError.*guard what can fail")
def test_failing_arithmetic(xs, fixed):
    total = 0.0
    for i in range(12):
        if fixed and i == 8:
            continue
        if xs[i] != 0:
            total += xs[i] * (1 / (i - 8))
    return total


@refused("follows from Python numbers of an enclosing loop.*`for`")
def test_while_on_an_outer_index(xs, fixed):
    total = 0.0
    for i in range(12):
        if fixed:
            for j in range(i):
                total += xs[j]
        else:
            j = 0
            while j < i:
                total += xs[j]
                j += 1
    return total


@refused("`loads` may have effects.*Move it out")
def test_unknown_callee(xs, fixed):
    total, scale = 0.0, json.loads("2")
    for x in xs:
        total += x * (scale if fixed else json.loads("2"))
    return total


@refused("generator is advanced.*in a list or an array")
def test_generator_in_a_loop(xs, fixed):
    def weights():
        yield from range(12)

    total, source = 0.0, jnp.array(list(weights())) if fixed else weights()
    for i, x in enumerate(xs):
        total += x * (source[i] if fixed else next(source))
    return total


@refused("iterator is advanced under traced.*Index")
def test_iterator_in_a_branch(xs, fixed):
    pairs, value = enumerate(xs), 0.0
    if xs[0] > 0:
        value = xs[0] if fixed else next(pairs)[1]
    return value


@refused("loop over an iterator is left.*`range`")
def test_break_from_a_generator(xs, fixed):
    def indices():
        yield from range(12)

    for i in range(12) if fixed else indices():
        if xs[i] > 3:
            break
    return i


@refused("string that is formatted.*Only `print` it")
def test_formatted_string(xs, fixed):
    for x in xs:
        label = f"{x:.1f}"
        print(label if fixed else label.center(9))
    return x


@refused("PRNG key is printed.*key_data")
def test_printed_key(xs, fixed):
    key = jax.random.fold_in(jax.random.key(0), (xs > 0).sum())
    print(jax.random.key_data(key) if fixed else key)
    return xs


@refused("patterns cannot be matched.*Use `if`")
def test_class_pattern(xs, fixed):
    count = len(positives(xs))
    if fixed:
        return 1 if count == 7 else 0
    match count:
        case int(7):
            return 1
    return 0


@refused("an `except` around it.*Test the condition")
def test_caught_index_error(xs, fixed):
    out = positives(xs)
    if fixed:
        return out[9] if len(out) > 9 else -1.0
    try:
        return out[9]
    except IndexError:
        return -1.0


@refused("callbacks of its own.*Use `print`", jit=False)
def test_own_callback(xs, fixed):
    out = [xs[4]]
    while out[-1] > 1e-6:
        out.append(out[-1] / 2)
        print(out[-1]) if fixed else jax.debug.print("{}", out[-1])
    return len(out)


def test_wide_numpy_ints_need_64_bit_mode():
    table = np.arange(12) * 2**33

    def lookup():
        return jax.jit(autolist.convert(lambda xs: table[jnp.argmax(xs)]))(XS)

    with pytest.raises(autolist.ConversionError, match="64-bit mode"):
        lookup()
    with jax.enable_x64(True):
        assert lookup() == 4 * 2**33


def test_reverse_mode_needs_a_capacity():
    def root(a):
        x = a
        while abs(x * x - a) > 1e-5:
            x = (x + a / x) / 2
        return x

    with pytest.raises(autolist.ConversionError, match="reverse-mode.*capacity=N"):
        jax.grad(autolist.convert(root))(4.0)
    assert jax.grad(autolist.convert(root, capacity=20))(4.0) == pytest.approx(0.25, rel=1e-4)
