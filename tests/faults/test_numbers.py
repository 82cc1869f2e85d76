"""Programs whose Python and NumPy numbers reach the limits of XLA's arithmetic."""

import math

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import autolist

pytestmark = pytest.mark.filterwarnings("error::UserWarning", "ignore::autolist.StagingWarning")

XS = jnp.linspace(2.0, 3.0, 20)
KS = jnp.arange(60, 80)
#: No 32-bit float holds the least of these, nor the greatest.
LARGE = 2**24 + 1 + 2 * jnp.arange(20)
#: Typed as JAX types what it makes from Python's ints.
WEAK = jnp.full(20, 2**24 + 1)


def directly(fn):
    return autolist.convert(fn, strict=True)


def jitted(fn):
    return jax.jit(directly(fn))


both_ways = pytest.mark.parametrize("way", [directly, jitted])


def cases(*functions):
    return pytest.mark.parametrize("fn", functions)


def plain(value):
    if isinstance(value, list | tuple | autolist.TensorList):
        return [plain(item) for item in value]
    return np.asarray(value).tolist()


def assert_fails(fn, argument, error, match=""):
    """Under `jit`, with a run-time error that names this file."""
    with pytest.raises(jax.errors.JaxRuntimeError, match=f"{error} at {__file__}:.*{match}"):
        jax.block_until_ready(jitted(fn)(argument))


# Exact points of functions


@pytest.mark.parametrize("log10", [math.log10, np.log10, lambda n: math.log(n, 10)])
def test_digits_are_counted_as_in_python(log10):
    def digits_up_to(n):
        digits = jnp.zeros((), int)
        for i in range(1, n + 1):
            digits += int(log10(i)) + 1
        return digits

    assert jitted(digits_up_to)(jnp.array(1000)) == digits_up_to(1000)


def test_a_corrected_function_keeps_its_derivative():
    def total(xs, xp):
        result = 0.0
        for x in xs:
            result += xp.log10(x) + xp.cbrt(x) + xp.hypot(x, 2 * x) + xp.remainder(x, 0.5)
        return result

    got = jax.jit(jax.grad(lambda xs: directly(total)(xs, np)))(XS)
    np.testing.assert_allclose(got, jax.grad(total)(XS, jnp), rtol=1e-5)


# Subnormal floats


def product_underflows(xs):
    probability = 1.0
    for x in xs:
        if x > 0:
            probability *= 1e-16
    return probability > 0


def exponential_underflows(xs):
    count = 0
    for x in xs:
        count += math.exp(-245 * float(x)) > 0
    return count


def difference_underflows(xs):
    count = 0
    for x in xs:
        count += float(x) * 2e-308 - 3.9e-308 > 0
    return count


def numpy_product_underflows(xs):
    probability = np.float32(1)
    for x in xs:
        if x > 0:
            probability *= 0.01
    return probability > 0


def table_of_subnormals_is_summed(xs):
    table, count = np.arange(40).reshape(20, 2) * 5e-324, 0
    for x in xs:
        count += bool(table[int(5 * x)].sum() > 0)
    return count


@cases(
    table_of_subnormals_is_summed,
    product_underflows,
    exponential_underflows,
    difference_underflows,
    numpy_product_underflows,
)
def test_a_subnormal_result_is_pythons_or_an_error(fn):
    assert autolist.convert(fn)(XS) == fn(XS)
    assert_fails(fn, XS, "ConversionError", "logarithms")


def underflows_all_the_way(xs):
    count = 0
    for x in xs:
        count += math.exp(-1000 * float(x)) + float(x) * 1e-200 * 1e-200 + 0.0 * float(x) == 0
    return count


def subnormals_that_the_data_has_no_say_in(xs):
    probability, total = 1e-290, xs[0]
    for _ in xs:
        probability *= 0.1
        total += (probability * 1e-10 * 1e300 * 1e20 > 0.5) + (probability > 0)
    return total, probability * 1e300 > 0


def subnormals_are_kept_and_compared(xs):
    least, count = 1.0, 0
    for i, x in enumerate(xs):
        if x > 2.5:
            least = min(least, (30 - i) * 5e-324)
        count += bool(least) + (least > 1e-322 / 1.5) + (-least < 0) + (least + float(x) * 0 > 1)
    return count


def subnormals_are_sorted(xs):
    kept = [(10 - i) * 5e-324 for i, x in enumerate(xs) if x > 2.2]
    return sorted(kept)[0] == min(kept), sorted(kept)[-1] == max(kept)


def narrow_subnormals_are_widened(xs):
    count = 0
    for x in jnp.asarray(np.arange(20, dtype=np.float32) * np.float32(1e-42)):
        count += float(x) > 5.5e-42
    return count


@both_ways
@cases(
    underflows_all_the_way,
    subnormals_that_the_data_has_no_say_in,
    subnormals_are_kept_and_compared,
    subnormals_are_sorted,
    narrow_subnormals_are_widened,
)
def test_small_floats_that_need_no_error_give_none(fn, way):
    assert plain(way(fn)(XS)) == plain(fn(XS))


def test_ordinary_floats_need_no_run_time_check():
    def total(xs):
        hits, result = 0, 0.0
        for i, x in enumerate(xs):
            if x > 2.5:
                hits += 1
            result += 0.5 * float(x) + hits / 3 + 0.1 * i
        return result > 0

    assert not jax.make_jaxpr(directly(total))(XS).effects


def test_a_handler_is_not_taken_to_catch_an_underflow():
    def product(xs):
        result = 1.0
        for x in xs:
            try:
                result *= float(x)
            except Exception:
                result = 0.0
        return result

    assert jitted(product)(XS) == np.float32(product(XS))


# The limits of ints


def checksum(ks):
    total = np.uint8(0)
    for k in ks:
        total = total ^ int(k) + 180
    return total


def checksum_of_a_counter(ks):
    total = np.uint8(0)
    for i, k in enumerate(ks):
        total = total ^ np.uint8(int(k)) ^ (20 * i)
    return total


def made_from_an_int(ks):
    return [np.int8(2 * int(k)) for k in ks]


@cases(checksum, checksum_of_a_counter, made_from_an_int)
def test_an_int_that_does_not_fit_a_numpy_scalar_raises_as_in_numpy(fn):
    for run in (fn, autolist.convert(fn)):
        with pytest.raises(OverflowError):
            run(KS)


def test_an_int_that_does_not_fit_a_numpy_scalar_is_an_error_under_jit():
    assert_fails(checksum, KS, "OverflowError", "uint8")


def large_exponents(ks):
    total = np.uint32(0)
    for k in ks:
        total = total ^ np.uint32(3) ** int(k)
    return total


def unsigned_comparisons(ks):
    count = 0
    for k in ks:
        word = np.uint64(1) << int(k)
        count += int(word > 5) + int(word >= 2**63) + int(word > -1) + int(word < 2**70)
    return count


def ints_beside_floats(ks):
    count = 0
    for k in ks:
        count += (2**53 + int(k) == 2.0**53 + 64) + (float(k) * 2.0**70 < 64 * 2**70 + 1)
    return count


def ints_just_within_64_bits(ks):
    return [(2**63 - 80 + int(k)) % 1000 + (-(2**63) - 60 + int(k)) % 1000 for k in ks]


@both_ways
@cases(large_exponents, unsigned_comparisons, ints_beside_floats, ints_just_within_64_bits)
def test_ints_near_their_limits_are_exact(fn, way):
    assert plain(way(fn)(KS)) == plain(fn(KS))


def test_an_int_just_past_64_bits_is_pythons_or_an_error():
    def is_positive(ks):
        count = 0
        for k in ks:
            count += ((2**62 + 400) ^ int(k)) + ((2**62 - 384) ^ int(k)) > 0
        return count

    assert autolist.convert(is_positive)(KS) == is_positive(KS)
    assert_fails(is_positive, KS, "OverflowError", "64 bits")


# Ints in a variable that starts as a float


def least(ks):
    best = float("inf")
    for k in ks:
        best = min(best, k)
    return best


def greatest_by_comparing(ks):
    best = -math.inf
    for k in ks:
        if k > best:
            best = k
    return best


def least_python_int(ks):
    best = math.inf
    for k in ks:
        best = min(int(k), best)
    return best


def least_of_some(ks):
    best = 1e9
    for i, k in enumerate(ks):
        if k % 3 != i % 2 and k < best:
            best = k
    return best


def used_before_it_leaves(ks):
    return least_of_some(ks) % 1000


def table_of_distances(ks):
    distances = [math.inf] * 21
    distances[0] = 0
    for i, k in enumerate(ks):
        distances[i + 1] = min(distances[i + 1], distances[i] % 2 + k)
    return distances


def last_distance(ks):
    return table_of_distances(ks)[-1] % 1000


@both_ways
@pytest.mark.parametrize("ks", [LARGE, WEAK], ids=["strong", "weak"])
@cases(least, greatest_by_comparing, least_python_int, used_before_it_leaves, last_distance)
def test_ints_are_exact_in_a_variable_that_starts_as_a_float(fn, ks, way):
    assert WEAK.weak_type
    assert plain(way(fn)(ks)) == plain(fn(ks))


def some_kept(ks):
    bests = [math.inf]
    for k in ks:
        bests.append(k if k % 3 else math.inf)
    return bests


@both_ways
@cases(table_of_distances, some_kept)
def test_a_list_of_ints_and_floats_is_returned_exactly(fn, way):
    assert plain(way(fn)(LARGE)) == plain(fn(LARGE))


def stack_of_distances(ks):
    distances = [math.inf] * 20
    for k in ks:
        distances[k // 2 % 20] = k
    return jnp.array(distances)


@cases(least_of_some, stack_of_distances)
def test_an_int_that_must_join_floats_in_one_array_is_never_rounded(fn):
    assert plain(jitted(fn)(KS)) == plain(fn(KS))
    assert plain(directly(fn)(LARGE)) == plain(fn(LARGE))
    assert_fails(fn, LARGE, "ConversionError", "would round this int")


# JAX's warnings, which are errors in this file


USES = {
    "asarray": lambda n: jnp.asarray([n / 2, n * 1.0]).sum(),
    "array": lambda n: jnp.array([[n / 2], [n * 2**20 * 2**20 % 7]]).sum(),
    "stack": lambda n: jnp.stack([n / 2, math.sqrt(n)]).sum(),
    "scalar": lambda n: jnp.asarray(n / 2) + jnp.float32(n / 3) + jnp.full(2, n / 2).sum(),
    "numpy": lambda n: jnp.asarray([np.sqrt(n), np.float64(2) * n, np.int64(3) * n]).sum(),
    "where": lambda n: jnp.where(n > 2, n / 2, 0.0) + jnp.maximum(n / 2, 1),
    "grad": lambda n: jax.grad(jnp.sin)(n / 2),
    "vmap": lambda n: jax.vmap(lambda x: x * (n / 2))(XS).sum(),
    "rounding": lambda n: round(n / 2) + math.floor(n * 0.3) + n**0.5 + n / 2 % 2,
}
TRANSFORMS = {
    "direct": lambda fn: fn,
    "jit": jax.jit,
    "grad": lambda fn: jax.jit(jax.grad(fn)),
    "vmap": lambda fn: lambda xs: jax.vmap(fn)(xs[None])[0],
}


@pytest.mark.parametrize("transform", TRANSFORMS)
def test_64_bit_numbers_reach_jax_without_a_warning(transform):
    def score(xs):
        hits, total, kept = 0, 0.0, []
        for x in xs:
            if x > 2.5:
                hits += 1
                kept.append(hits / 2)
            for use in USES.values():
                total += x * use(hits)
        return total + jnp.array(kept).sum()

    want = jax.grad(score)(XS) if transform == "grad" else score(XS)
    np.testing.assert_allclose(TRANSFORMS[transform](directly(score))(XS), want, rtol=1e-5)


def test_unconverted_code_gets_arrays_from_a_traced_list_of_ints_and_floats():
    def signs(xs):
        return [-3 if x < 0 else 0.5 for x in xs]

    def weighted(xs):
        items = autolist.convert(signs, strict=True)(xs)
        return sum(items) + items[0]

    assert jax.jit(weighted)(jnp.arange(-2.0, 10.0)) == -4
