"""Refusals about arrays, numbers, effects and control flow."""

import functools
import itertools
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


@refused("`before` holds this array.*`.copy\\(\\)`", jit=False)
def test_array_that_an_earlier_loop_aliased_for_some_data(xs, fixed):
    a = xs.copy()
    before = xs * 2
    for x in xs:
        if x > 0:
            before = a.copy() if fixed else a
    a[0] = 5.0
    return a + before[1]


@refused("copy of a part.*one index")
def test_write_through_a_copy(xs, fixed):
    a, rows = xs.reshape(3, 4).copy(), np.array([0, 1])
    if fixed:
        a[rows, 0] = 9.0
    else:
        a[rows][:, 0] = 9.0
    return a[2]


@refused("no variable holds.*Assign it")
def test_write_to_a_temporary(xs, fixed):
    if fixed:
        a = xs.copy()
        a[0] = 9.0
    else:
        xs.copy()[0] = 9.0
    return xs


@refused("is a different str or int.*for each of its values beforehand")
def test_string_by_data(xs, fixed):
    if fixed:
        first, second = json.dumps("a"), json.dumps(2)
        return len(first if xs[0] > 0 else second)
    return len(json.dumps("a" if xs[0] > 0 else 2))


@refused("type of a value is asked for.*Start it as an array")
def test_type_of_a_mixture(xs, fixed):
    total = jnp.zeros(()) if fixed else 0.0
    for x in xs:
        if x > 0:
            total += jnp.sin(x)
    return isinstance(total, jax.Array)


@refused("needs the value of a number \\(`count`\\).*arithmetic")
def test_number_that_repeats_a_string(xs, fixed):
    count = len(positives(xs))
    return count * 2 if fixed else len("ab" * count)


@refused("tracing raised.*Keep shapes")
def test_number_as_a_shape(xs, fixed):
    count = (xs > 0).sum()
    return (jnp.arange(12) < count).sum() if fixed else jnp.indices([count]).size


@refused("`gamma` cannot take.*`jax.numpy`")
def test_math_function(xs, fixed):
    return jax.scipy.special.gamma(xs[2]) if fixed else math.gamma(xs[2])


@refused("`clip` is applied to a number.*`jax.numpy`")
def test_numpy_function(xs, fixed):
    return (jnp if fixed else np).clip(len(positives(xs)), 0, 5)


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
            for shift in range(4):
                if i >> shift:
                    total += xs[i >> shift]
        else:
            j = i
            while j:
                total += xs[j]
                j >>= 1
    return total


@refused("`loads` may have effects.*Move it out")
def test_unknown_callee(xs, fixed):
    total, scale = 0.0, json.loads("2")
    for x in xs:
        total += x * (scale if fixed else json.loads("2"))
    return total


def counted(items):
    yield from items


@refused("list_iterator \\(`source`\\) is advanced.*generator function of yours")
def test_iterator_in_a_loop(xs, fixed):
    total, source = 0.0, counted(range(12)) if fixed else iter(list(range(12)))
    for x in xs:
        total += x * next(source)
    return total


@refused("iterator \\(`pairs`\\) is advanced under traced.*where it is used")
def test_iterator_in_a_branch(xs, fixed):
    pairs, total = enumerate(xs), 0.0
    if xs[0] > 0:
        for i, x in enumerate(xs) if fixed else pairs:
            total += i * x
    return total


@refused("loop over an iterator is left.*generator function of yours")
def test_break_from_an_endless_iterator(xs, fixed):
    def cycle():
        while True:
            yield 2.0
            yield 3.0

    x = xs[0]
    for factor in cycle() if fixed else itertools.cycle([2.0, 3.0]):
        x = x * factor
        if x > 100:
            break
    return x


@refused("string \\(`label`\\) that is formatted.*Only `print` it")
def test_formatted_string(xs, fixed):
    for x in xs:
        label = f"{x:.1f}"
        print(label if fixed else label.encode())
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


def test_reverse_mode_needs_a_capacity():
    def root(a):
        x = a
        while abs(x * x - a) > 1e-5:
            x = (x + a / x) / 2
        return x

    with pytest.raises(autolist.ConversionError, match="reverse-mode.*capacity=N"):
        jax.grad(autolist.convert(root))(4.0)
    assert jax.grad(autolist.convert(root, capacity=20))(4.0) == pytest.approx(0.25, rel=1e-4)


@refused("`is` is applied to arrays.*their indices")
def test_array_identity(xs, fixed):
    points, total = [x * 2 for x in xs], 0.0
    for i, a in enumerate(points):
        for j, b in enumerate(points):
            if i != j if fixed else a is not b:
                total += a * b
    return total


@refused("cannot change a NumPy array.*`jnp.zeros`")
def test_numpy_buffer(xs, fixed):
    out = (jnp if fixed else np).zeros(12)
    for i, x in enumerate(xs):
        out[i] = 2 * x
    return out


@refused("NumPy array of <U1 is indexed.*array of numbers")
def test_numpy_array_of_strings(xs, fixed):
    digits = np.arange(12) % 10
    return digits[jnp.argmax(xs)] if fixed else int(digits.astype("U1")[jnp.argmax(xs)])


@refused("cannot take a Python or NumPy number.*`jax.numpy`")
def test_method_of_a_number(xs, fixed):
    count = len(positives(xs))
    return jnp.bitwise_count(count) if fixed else count.bit_count()


@refused("TracerArrayConversionError.*`jax.numpy`")
def test_numpy_on_a_traced_array(xs, fixed):
    return (jnp if fixed else np).sort(xs)


def test_wide_numpy_ints_need_64_bit_mode():
    table = np.arange(12) * 2**33

    def lookup():
        result = jax.jit(autolist.convert(lambda xs: table[jnp.argmax(xs)]))(XS)
        jax.effects_barrier()
        return result.item()

    with pytest.raises(Exception, match="OverflowError at .*test_values.py.*64-bit mode"):
        lookup()
    with jax.enable_x64(True):
        assert lookup() == 4 * 2**33


@refused("this value is float32.2. or float32.3.*same type and shape on every path")
def test_row_of_two_shapes(xs, fixed):
    table = xs[:2].reshape(1, 2).copy()
    table[:] = [xs[2:4] if xs[0] > 0 else xs[2 : 4 if fixed else 5]]
    return table


@refused("an integer does not fit int32.*Use a Python int")
def test_wide_numpy_int_beside_an_array(xs, fixed):
    if fixed:
        return (int(xs[0]) if xs[0] > 0 else 2**40) % 7
    return (xs[0].astype(int) if xs[0] > 0 else np.int64(2**40)) % 7


@refused("from inside a staged loop is used after.*through a variable")
def test_number_smuggled_out_of_a_loop(xs, fixed):
    hidden, total = [], 0.0
    hide = autolist.pure(hidden.append)
    for i, x in enumerate(xs):
        total += x
        last = i if fixed else hide(i)
    return total * xs[last if fixed else hidden[-1]]


def run_under_jit(fn, *args):
    result = jax.jit(autolist.convert(fn), static_argnums=1)(jnp.array(XS), *args)
    jax.effects_barrier()
    return result


def test_slice_that_the_data_moves_past_the_end():
    def tail(xs, padded):
        start = jnp.argmax(xs) + 6
        return (jnp.pad(xs, (0, 4)) if padded else xs)[start : start + 4].sum()

    with pytest.raises(Exception, match=r"test_values.py:\d+: this slice reaches past.*Pad"):
        run_under_jit(tail, False)
    assert run_under_jit(tail, True) == tail(XS, False)


def test_result_whose_structure_the_data_decides():
    def found(xs, fixed):
        return xs[:2] if xs[0] > 5 else jnp.zeros(2) if fixed else None

    with pytest.raises(Exception, match="a result is None.*same type and shape on every path"):
        run_under_jit(found, False)
    assert run_under_jit(found, True).tolist() == [0, 0]


class Ceiling:
    def __init__(self):
        self.top = None

    def is_set(self):
        return self.top is not None


@functools.total_ordering
class ComparedCeiling(Ceiling):
    def __le__(self, other):
        return not self.is_set()


@refused("runs unconverted, and may apply `is`.*ordinary function or method")
def test_operator_that_asks_what_a_value_is(xs, fixed):
    ceiling, count = Ceiling() if fixed else ComparedCeiling(), 0
    for x in xs:
        if x > 3:
            ceiling.top = x
        count += ceiling.is_set() if fixed else ceiling > 0
    return count


def guarded_depth(n):
    try:
        return 0 if n <= 0 else 1 + guarded_depth(n - 1)
    finally:
        n = 0


def depth(n):
    return 0 if n <= 0 else 1 + depth(n - 1)


@refused("recursion of `guarded_depth` cannot become a loop.*plain statement")
def test_recursive_call_inside_try(xs, fixed):
    return (depth if fixed else guarded_depth)(int(xs[4]))
