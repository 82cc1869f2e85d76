"""Python's and NumPy's numbers keep their own arithmetic, also where they depend on the data."""

import math

import jax
import jax.numpy as jnp
import numpy as np
import pytest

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
def number_theory_on_the_data(ks):
    rows = []
    for i, k in enumerate(ks):
        n = int(k) - 2
        roots = math.isqrt(k), math.isqrt((3037000499 - int(k)) ** 2 - i % 2) % 1000
        powers = pow(n, 65537, 1009), pow(i, i, -7), pow(n, 0, 1)
        rows.append((math.gcd(k, 12), math.gcd(n, -i, 6), math.fmod(n, 1.5), *roots, *powers))
    return rows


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


@staged
def sum_takes_the_type_of_its_start(ks):
    return sum([(50 * k).astype(jnp.uint8) for k in ks], 0.0)


@staged
def int_beside_bytes_does_not_wrap(ks):
    total = 0
    for pixel in (50 * ks).astype(jnp.uint8):
        total += int((min(pixel, 200) + 100) // 2)
    return total


@staged
def large_powers_of_an_array_of_ints(ks):
    return [ks[2].astype(jnp.uint32) ** i for i in range(70)]


@staged
def floats_become_ints_without_rounding(xs):
    stamps = [jnp.asarray(1.7e9 + i, jnp.int32) + (x > 9) for i, x in enumerate(xs)]
    picks = [xs[jnp.int32((0.1 * i + 0.7) * 10) - 7] for i in range(12)]
    tenths = [(0.1 * i + 0.7) * 10 for i, x in enumerate(xs) if x > -9]
    return stamps, picks, jnp.array(tenths, dtype=jnp.int32).sum()


@cases(STAGED)
def test_is_staged_and_gives_pythons_answer(fn, jit):
    assert_like_python(fn, jit, strict=True)


def filled(array, first):
    for i in range(12):
        array[i] = first + i
    return array


@pytest.mark.parametrize("wrap", [lambda fn: fn, lambda fn: jax.jit(fn, static_argnums=1)])
def test_number_stored_in_an_array_of_ints_follows_numpy(wrap):
    converted = wrap(autolist.convert(filled))
    got = converted(jnp.zeros(12, jnp.int32), 1.7e9)
    np.testing.assert_array_equal(got, filled(np.zeros(12, np.int32), 1.7e9))
    with pytest.raises(OverflowError):
        converted(jnp.zeros(12, jnp.uint8), 250)


def test_negative_power_of_an_array_of_ints_raises():
    with pytest.raises(TypeError, match="negative powers"):
        autolist.convert(lambda k: [k ** (5 - i) for i in range(12)])(jnp.int32(3))


@pytest.mark.filterwarnings("ignore::autolist.StagingWarning")
def test_window_from_a_byte_wraps_around():
    def windows(ks):
        return sum(jnp.arange(300.0)[k : k + 10].sum() for k in (50 * ks).astype(jnp.uint8))

    assert_like_python(windows, jit=False)
