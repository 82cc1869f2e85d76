"""Each operation in a kernel gives what XLA gives, at the edges of its type too."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax

from tests.kernels.support import as_kernel, assert_like_xla

RANDOM = np.random.default_rng(0)
#: In registers, and in memory.
SIZES = pytest.mark.parametrize("n", [3, 21])


@pytest.fixture(autouse=True)
def wide():
    with jax.enable_x64(True):
        yield


def pairs(values, dtype):
    return [jnp.asarray(x.ravel()) for x in np.meshgrid(*[np.array(values, dtype)] * 2)]


def applied(names, *args):
    return {name: getattr(lax, name)(*args) for name in names.split()}


def casts(x):
    types = "bool int8 uint8 int32 uint32 int64 uint64 float32 float64".split()
    return {name: x.astype(name) for name in types}


@pytest.mark.parametrize("dtype", ["int8", "uint16", "int32", "uint32", "int64", "uint64"])
def test_ints(dtype):
    def operations(x, y):
        binary = """add sub mul div rem max min eq ne lt le gt ge bitwise_and bitwise_or bitwise_xor
            shift_left shift_right_logical shift_right_arithmetic"""
        unary = applied("neg sign bitwise_not population_count clz", x)
        more = {"abs": abs(x), "cube": x**3, "floor": x // y, "mod": x % y, "by_7": x % 7}
        more |= {"halved": x // 2, "by_8": x // 8, "low": x % 8, "odd": x % 2}
        return applied(binary, x, y) | unary | casts(x) | more

    info = np.iinfo(dtype)
    values = [0, 1, 2, 7, info.bits - 1, info.bits, 100, info.max - 1, info.max, info.min]
    assert_like_xla(operations, *pairs(values + [-1, -7] * (info.min < 0), dtype))


FLOATS = [
    0.0,
    -0.0,
    0.5,
    -0.5,
    1,
    -1,
    1.5,
    2.5,
    -3.7,
    1e-9,
    30,
    3e9,
    -1e30,
    np.inf,
    -np.inf,
    np.nan,
]


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_exact_floats(dtype):
    def operations(x, y):
        binary = applied("add sub mul div rem max min eq ne lt le gt ge", x, y)
        unary = applied("neg abs sign floor ceil round sqrt is_finite", x)
        more = {
            "even": jnp.round(x),
            "clamp": lax.clamp(-y, x, y),
            "whole": jnp.trunc(x).astype(int),
        }
        return binary | unary | casts(x) | more

    assert_like_xla(operations, *pairs(FLOATS, dtype))


@pytest.mark.parametrize(("dtype", "rtol"), [("complex64", 2e-6), ("complex128", 1e-14)])
def test_complex_numbers(dtype, rtol):
    def operations(x, y):
        binary = applied("add sub mul div eq ne", x, y)
        more = {"cube": x**3, "inverse": x**-2, "made": lax.complex(x.real, y.imag)}
        casts = {name: x.astype(name) for name in ("bool", "complex64", "complex128")}
        return binary | applied("neg abs conj real imag exp", x) | more | casts

    parts = [0.0, 1, -2.5, 1e-9, 88.9, np.inf, np.nan]
    x, y = pairs([complex(a, b) for a in parts for b in parts], dtype)
    want = jax.jit(operations)(x, y)
    is_usual = np.isfinite(x) & np.isfinite(y)
    for name, got in zip(sorted(want), as_kernel(operations, x, y), strict=True):
        # Which part of a result that is not finite is NaN, no standard says.
        compared = is_usual & np.isfinite(want[name])
        np.testing.assert_allclose(got[compared], want[name][compared], rtol, err_msg=name)
        np.testing.assert_array_equal(np.isfinite(got), np.isfinite(want[name]), name, strict=True)


@SIZES
def test_arrays_of_complex_numbers(n):
    def operations(a, v, at):
        spun = lax.scan(lambda z, x: (jnp.where(abs(z) < 2, z * z + x, x), z), v[0], v)
        return {
            "sums": a.sum(0) + a.sum(1) + jnp.cumsum(v) + v[:3].prod(),
            "products": a @ a + a @ v + v.real @ a,
            "moved": jnp.pad(v[at], 1, constant_values=1j) + jnp.concatenate([v[::-1], v[:2]]),
            "written": v.at[at].add(2j).at[at[0]].set(3),
            "filled": v.at[at + 2].get(mode="fill", fill_value=1 - 1j),
            "looped": spun[1],
        }

    a, v = (RANDOM.normal(size=(*shape, 2)) @ np.array([1, 1j]) for shape in ((n, n), (n,)))
    assert_like_xla(operations, a, v, RANDOM.integers(0, n, n), rtol=1e-12)


@pytest.mark.parametrize(("dtype", "rtol"), [("float32", 2e-6), ("float64", 1e-14)])
@pytest.mark.parametrize("in_turn", [False, True], ids=["vectorised", "in turn"])
def test_functions_of_floats(dtype, rtol, in_turn):
    names = "exp expm1 log log1p sin cos tan sinh cosh tanh arcsin arctan arcsinh cbrt".split()

    def functions(x):
        return [getattr(jnp, name)(x) for name in names]

    def one_by_one(xs):  # The running sum keeps the loop from being vectorised.
        return lax.scan(
            lambda total, x: (total * 0.5 + x, functions(x + 0 * (total > 0))), xs[0], xs
        )[1]

    xs = np.concatenate([FLOATS, RANDOM.normal(0, 1, 99), RANDOM.normal(0, 20, 99)]).astype(dtype)
    results = as_kernel(one_by_one if in_turn else functions, jnp.asarray(xs))
    for name, got in zip(names, results, strict=True):
        with np.errstate(all="ignore"):
            want = getattr(np, name)(xs.astype(float)).astype(dtype)
        np.testing.assert_allclose(got, want, rtol, 1e-37, err_msg=name)


def test_special_functions():
    def functions(x, y):
        unary = applied("logistic rsqrt erf erfc erf_inv lgamma exp2", x)
        return unary | applied("pow atan2", x, y) | {"inverse": x**-2}

    assert_like_xla(
        functions, *pairs([0.0, 0.3, -0.7, 0.999, 1, 2.5, np.nan], float), rtol=1e-11, atol=1e-14
    )


@SIZES
def test_moving_elements(n):
    def operations(x, y):
        return {
            "transposed": x.T.reshape(-1),
            "reversed": x[::-1, 1::2],
            "joined": jnp.concatenate([x, y, x[:1]]),
            "padded": lax.pad(x, x[0, 0], [(2, -1, 1), (-1, 3, 0)]),
            "stacked": jnp.stack([x, y], 1),
            "tiled": jnp.tile(x[0], 3),
            "rolled": jnp.roll(x, 1, 0),
            "split": jnp.split(x, [1])[1],
            "chosen": lax.select_n(abs(x) % 3, x, y, x + y),
            "triangle": jnp.tril(x),
        }

    assert_like_xla(operations, *(jnp.asarray(RANDOM.integers(-9, 9, (n, 4))) for _ in range(2)))


@SIZES
def test_indices_out_of_range(n):
    def operations(x, at, rows):
        found = {
            "window": lax.dynamic_slice(x, at[:2], (2, 3)),
            "written": lax.dynamic_update_slice(x, rows[:2, :3], at[2:4]),
            "unsigned": lax.dynamic_slice(x, at[2:4].astype(np.uint64), (2, 3)),
            "along": jnp.take_along_axis(x, jnp.resize(at, (n, 2)), 1),
        }
        for mode in "clip", "fill":
            places = x.at[at]
            found[f"get {mode}"] = places.get(mode=mode)
            found[f"cells {mode}"] = x.at[at, at[::-1]].get(mode=mode)
            for name in "add", "multiply", "min", "max":
                found[f"{name} {mode}"] = getattr(places, name)(rows, mode=mode)
        return found | {"set": x.at[at[:4]].set(rows[:4], mode="drop")}

    x, rows = (jnp.asarray(RANDOM.integers(-9, 9, (k, 4))) for k in (n, 7))
    assert_like_xla(operations, x, jnp.asarray([1, n, -n - 5, 2**30, -1, 0, 1]), rows)


@SIZES
@pytest.mark.parametrize("dtype", ["int32", "float64"])
def test_reductions_and_products(n, dtype):
    def operations(x, y):
        found = {"product": x @ y.T, "gram": x.T @ y, "vector": x @ y[0], "all": (x > -9).all()}
        found["batched"] = jnp.einsum("bi,bj->bji", x, y) + jnp.einsum("bi,bi->b", x, y)[0]
        for name in "sum prod max min argmax argmin cumsum cumprod".split():
            found |= {f"{name} {axis}": getattr(jnp, name)(x, axis) for axis in (0, 1)}
        return found | {"backwards": lax.cummax(x, 0, reverse=True)}

    x, y = (RANDOM.integers(-3, 4, (n, n + 1)).astype(dtype) for _ in range(2))
    if dtype == "float64":
        x[1, 2] = np.nan
    assert_like_xla(operations, jnp.asarray(x), jnp.asarray(y), rtol=1e-13)


@pytest.mark.parametrize("n", [5, 150])
def test_sorts(n):
    def operations(x, k):
        both = lax.sort((k, x), 1, num_keys=2)
        top = lax.top_k(k, 3)[1]
        return {
            "x": jnp.sort(x),
            "order": jnp.argsort(x),
            "down": jnp.sort(k, 0),
            "by k": both[1],
            "top": top,
        }

    x, k = RANDOM.choice(FLOATS, (2, n)), RANDOM.integers(-5, 5, (2, n))
    assert_like_xla(operations, jnp.asarray(x), jnp.asarray(k))


def test_small_solves():
    def operations(a, b):
        return {
            "solve": jnp.linalg.solve(a, b),
            "inverse": jnp.linalg.inv(a),
            "determinant": jnp.linalg.det(a),
            "cholesky": jnp.linalg.cholesky(a @ a.T + jnp.eye(5)),
            "indefinite": jnp.diag(jnp.linalg.cholesky(-a @ a.T)),
            "triangular": jax.scipy.linalg.solve_triangular(a, b, trans=1, lower=True),
        }

    a, b = (jnp.asarray(RANDOM.normal(size=(5, k))) for k in (5, 2))
    assert_like_xla(operations, a, b, rtol=1e-9, atol=1e-12)


@SIZES
def test_random_numbers_have_the_same_bits(n):
    def bits(seed):
        key, other = jax.random.split(jax.random.fold_in(jax.random.key(seed), 5))
        return {
            "keys": jax.random.key_data(jax.random.split(other, n)),
            "bits": jax.random.bits(key, (n, 2), np.uint32),
            "ints": jax.random.randint(key, (n,), 0, 10),
            "uniform": jax.random.uniform(key, (n,), np.float32),
            "wide": jax.random.uniform(key, (n,), np.float64),
        }

    def normal(seed):
        return {
            str(x): jax.random.normal(jax.random.key(seed), (n,), x) for x in ("float32", "float64")
        }

    assert_like_xla(bits, jnp.asarray(7))
    assert_like_xla(normal, jnp.asarray(7), rtol=2e-6)
