"""Python's and NumPy's numbers keep their own arithmetic, also where they depend on the data."""

import math

import jax
import jax.numpy as jnp
import numpy as np

import autolist
from tests.regressions.like_python import assert_like_python, cases, collector

STAGED, staged = collector()
TIMES = 1.7e9 + np.arange(12) / 2
STAMPS = 1_700_000_000_000 + 1000 * np.arange(12)
TABLE = np.arange(18.0).reshape(6, 3)
ORDER = np.array([3, 1, 2, 0, 5, 4])


@staged
def numpy_clock_in_a_loop_that_the_data_can_end(xs):
    t, steps = np.float64(0), 0
    while t < 1 and xs[steps % 12] < 100:
        t += np.linspace(0, 1, 11)[1]
        steps += 1
    return steps


@staged
def numpy_int_past_32_bits(xs):
    product = np.int64(1)
    for x in xs:
        if x > 0:
            product = product * 100
    return product // 10**12, product % 7


@staged
def timestamps_kept_on_a_condition(xs):
    kept = []
    for t, x in zip(TIMES, xs):
        if x > 3.5:
            break
        if x > 0:
            kept.append(t)
    return kept[-1] - kept[0]


@staged
def numpy_tables_at_traced_places(ks):
    total = 0.0
    for i, k in enumerate(ks[:11]):
        window = TIMES[i : i + 2]
        total += (STAMPS[k] - STAMPS[0]) + (window[1] - window[0])
        total += TABLE[k].sum() + TABLE[ORDER[k], 1] + TABLE[k, 1:].max()
    return total


@staged
def numpy_functions_of_traced_values(xs):
    total, tiny = 0.0, 1.0
    for x in xs:
        if np.isfinite(x):
            total += np.sqrt(np.abs(x))
            tiny *= np.exp(-10.0)
    return total, math.log(tiny)


@staged
def numpy_values_are_printed_in_full(ks):
    for k in ks:
        print(TIMES[k], STAMPS[k])


@staged
def doubles_are_rounded_as_python_rounds_them(xs):
    n, found = 0, []
    for x in jnp.tile(xs, 7):
        if x > 0:
            n += 1
        t = n * 0.1
        found.append((n / 49 == 1, n / 10 > 0.3, t - 0.30000000000000004 == 0, t + 0.1 + 0.2 > 0.6))
    return found


@staged
def sum_of_floats_is_that_of_this_python(xs):
    weights, total = [], 0.0
    for x in xs[:10]:
        weights.append(0.1)
        total += x
    return int(sum(weights)), int(sum(0.1 for _ in range(10)))


def cubed(w, step):
    return w * (step**3 / 1e9)


@autolist.pure
def schedule(step):
    return 1e9 / (1 + step * step) + math.log(step)


@staged
def counter_passed_through_a_library(xs):
    total = xs[0]
    for step in range(65530, 65542):
        total += jax.grad(cubed)(total, step) / 1e5 + schedule(step)
    return total


@staged
def first_iteration_divides_by_pythons_zero(xs):
    seen = total = 0.0
    for x in xs:
        try:
            total += 1 / seen
        except ZeroDivisionError:
            total += 100
        seen += abs(x)
    return total


@staged
def sentinel_that_the_dtype_cannot_hold(ks):
    found = -1
    for k in ks.astype(jnp.uint8):
        if k > 100:
            found = k
    return found


@staged
def float_in_a_range(xs):
    return [x in range(3) for x in xs]


@cases(STAGED)
def test_is_staged_and_gives_pythons_answer(fn, jit):
    assert_like_python(fn, jit, strict=True)
