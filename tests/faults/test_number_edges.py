"""Every operation on numbers that depend on the data, at the edges of their types.

Each is compiled once, as a loop over many rows of operands, and compared with plain Python.
"""

import collections
import itertools
import logging
import math
import operator
import random
from fractions import Fraction

import jax
import numpy as np
import pytest

import autolist
from autolist.runtime.numeric import like_numpy, wide

pytestmark = pytest.mark.filterwarnings("error")

MOST_ULPS = 4
MOST_ROWS = 1024
#: An error ends the loop, so each row that may give one needs a call. This many of each sort run.
MOST_CALLS = 8
_random = random.Random(0)


def signed(values):
    return [sign * value for value in values for sign in (1, -1)]


def edges_of(kind):
    if kind in (bool, np.bool_):
        return [kind(False), kind(True)]
    if kind in (float, np.float64, np.float32):
        info = np.finfo(kind)
        values = [0, 0.1, 0.5, 1, 2, 2.5, 3, 4, 5, 10, 12, 27, 64, 1000, 1e15, 1e22, 1e-17, math.pi]
        values += [2.0**31, 2.0**53, 2.0**63, 1 - info.epsneg, 1 + info.eps, 0.41, 19, 100, 710]
        values += [info.max, info.tiny, 1.5 * info.tiny, info.smallest_subnormal, info.tiny / 3]
        values += [math.sqrt(info.tiny) / 8, 746, 1074, math.inf]
        values += [_random.lognormvariate(0, 3) for _ in range(4)]
        return list(map(kind, [*signed(map(float, values)), math.nan]))
    limits = np.iinfo(kind)
    values = [0, 1, 2, 3, 7, 8, 10, 32, 63, 64, 65, 128, 255, 256, 1000, 10**15, 3037000500]
    values += [2**power + step for power in (31, 53, 62) for step in (-1, 0, 1)]
    values = [*signed(values), 3 * (2**53 + 1), limits.min, limits.min + 1, limits.max]
    return [kind(value) for value in dict.fromkeys(values) if limits.min <= value <= limits.max]


EDGES = {
    kind: edges_of(kind)
    for kind in (bool, int, float, np.bool_, np.int8, np.uint8, np.int32, np.int64, np.uint64)
    + (np.float32, np.float64)
}

# What is tested: a function and the types of its operands.

OPERATORS = {*like_numpy.UFUNCS} - {operator.matmul}
UNARY = {operator.neg, operator.pos, operator.invert, abs, float, bool, *wide.ROUNDINGS}
BINARY = {math.atan2, math.copysign, math.fmod, math.pow, math.hypot, math.gcd, min, max}
BINARY |= OPERATORS - UNARY
FOR_INTS = {*wide.BITWISE, operator.invert, operator.lshift, operator.rshift, math.gcd, math.isqrt}


def python_cases():
    for fn in {*wide.TOTAL, *wide.PARTIAL, *UNARY, *BINARY}:
        count = 2 if fn in BINARY else 1
        is_math = fn.__module__ == "math" and fn not in wide.ROUNDINGS
        if fn not in FOR_INTS:
            yield fn, (float,) * count
        if fn in FOR_INTS or not is_math or fn in (math.log10, math.log2, math.sqrt):
            yield fn, (int,) * count
        if fn in (operator.lt, operator.eq, operator.mul, operator.pow, operator.mod):
            yield from [(fn, (int, float)), (fn, (float, int))]
        if fn in (*wide.BITWISE, operator.add, operator.neg, operator.floordiv, float):
            yield fn, (bool,) * count
    yield from [(math.log, (float, float)), (math.log, (int, int)), (math.hypot, (float,) * 3)]


def numpy_cases():
    for fn in {fn for fn in vars(np).values() if like_numpy.has_twin(fn) and not fn.signature}:
        loops = [loop.partition("-")[0] for loop in fn.types]
        if "d" * fn.nin in loops:
            yield fn, (np.float64,) * fn.nin
        # NumPy leaves the reciprocal of the int 0 to the processor.
        if "b" * fn.nin in loops and fn is not np.reciprocal:
            yield fn, (np.int8,) * fn.nin
    for fn in OPERATORS - UNARY - {operator.le, operator.gt, operator.ne}:
        yield fn, (np.uint8, int)
    for fn in (operator.floordiv, operator.pow, operator.lshift, operator.rshift, np.gcd):
        yield from [(fn, (np.int64, np.int64)), (fn, (int, np.uint64))]
    for fn in (operator.lt, operator.eq):
        yield from [(fn, (np.uint64, np.int64)), (fn, (int, np.uint64))]
    for fn in (operator.mul, operator.sub, operator.lt):
        yield fn, (np.float32, float)
    for fn in (np.log10, np.cbrt, np.exp2, float, bool):
        yield fn, (np.float32,)
    for fn in (np.uint8, np.int32, np.uint64, np.float32):
        yield from [(fn, (int,)), (fn, (float,))]
    yield from [(int, (np.uint64,)), (abs, (np.int64,)), (np.ldexp, (np.float64, np.int32))]
    yield from [(operator.add, (np.bool_, np.bool_)), (np.logical_and, (float, int))]


def label(case):
    fn, kinds = case
    return "-".join(
        [getattr(fn, "__module__", "np").strip("_"), *(x.__name__ for x in (fn, *kinds))]
    )


CASES = sorted({*python_cases(), *numpy_cases()}, key=label)

# Running it.


@pytest.fixture(autouse=True)
def quiet():
    """JAX logs each run-time error at length."""
    logging.disable()
    yield
    logging.disable(logging.NOTSET)


def compiled(fn, kinds, rows):
    """A function from the positions of some rows to their results."""
    columns = [np.array(column, kind) for column, kind in zip(zip(*rows), kinds)]

    @autolist.convert
    def one_row(i):
        values = []
        for column, kind in zip(columns, kinds):
            values.append(column[i].item() if kind in (bool, int, float) else column[i])
        result = fn(*values)
        if type(result) is int:
            result = np.int64(result)
        elif type(result) is float:
            result = np.float64(result)
        elif type(result) is bool:
            result = np.logical_or(result, False)
        dtypes.append(result.dtype)
        # As bytes, since JAX would round a result to 32 bits.
        return result.reshape(1).view(np.uint8)

    def run(positions):
        results = np.asarray(program(np.resize(positions, len(rows)).astype(np.int32)))
        return results.view(dtypes[0])[:, 0]

    dtypes = []
    program = jax.jit(lambda positions: jax.lax.map(one_row, positions))
    return run


def in_python(fn, row):
    if fn in (operator.pow, operator.lshift) and type(row[0]) is type(row[1]) is int:
        if row[1] > 1000 and abs(row[0]) > (fn is operator.pow):
            return 2**64  # It would take all the memory there is.
    try:
        with np.errstate(all="ignore"):
            return fn(*row)
    except (ArithmeticError, ValueError) as error:
        return error


def is_subnormal(value, dtype=None):
    if not isinstance(value, float | np.floating):
        return False
    return 0 < abs(float(value)) < float(np.finfo(dtype or type(value)).tiny)


def excuse(fn, row, want):
    """Why an error may stand in for this outcome, if it may."""
    if type(want) is int and not -(2**63) <= want < 2**63:
        return OverflowError
    if fn is np.uint64 and 2**63 <= row[0] < 2**64:
        return OverflowError  # It is a Python int on the way.
    if fn is operator.pow and type(row[0]) in (int, float):
        # The type of the result depends on the data: it is a float from ints, or complex.
        is_complex = row[0] < 0 and row[1] % 1 > 0
        if is_complex or type(row[0]) is type(row[1]) is int and row[1] < 0:
            return autolist.ConversionError
    if fn in wide.COMPARISONS or fn in (bool, float, abs, min, max, operator.neg):
        return None
    dtype = np.float32 if np.float32 in map(type, row) else None
    if any(is_subnormal(value, dtype) for value in (*row, want)):
        return autolist.ConversionError
    if isinstance(want, float | np.floating) and abs(want) == np.finfo(type(want)).tiny:
        return autolist.ConversionError  # It may have been rounded up from a subnormal.
    if (
        fn in (operator.truediv, np.divide)
        and want == 0
        and is_subnormal(in_python(fn, (2.0 * float(row[0]), row[1])))
    ):
        return autolist.ConversionError  # Or it may lie just halfway to the least subnormal.
    if fn.__name__ in ("mod", "remainder", "floordiv", "floor_divide") and isinstance(want, float):
        on_the_way = [in_python(op, row) for op in (math.fmod, operator.mod)]
        return autolist.ConversionError if any(map(is_subnormal, on_the_way)) else None
    return None


#: IEEE 754 or the language defines these to the last bit.
EXACT = set(
    "add sub subtract mul multiply divide mod remainder fmod floordiv floor_divide sqrt square "
    "float float32 reciprocal ldexp nextafter spacing".split()
)


def agrees(fn, row, got, want):
    if fn is np.power and row[1] == 0.5 and row[0] in (0, -math.inf):
        want = row[0] ** row[1]  # NumPy's function may take a short cut that its operator does not.
    if got.dtype != np.asarray(want).dtype:
        return False
    if not isinstance(want, float | np.floating):
        return got.item() == want
    got, dtype, want = float(got), type(want), float(want)
    if math.isnan(want) or math.isnan(got):
        return math.isnan(want) and math.isnan(got)
    if got == want:
        # Which of two zeros NumPy takes for the greater depends on the processor.
        is_free = fn in (np.maximum, np.minimum, np.fmax, np.fmin)
        return is_free or math.copysign(1, got) == math.copysign(1, want)
    if fn.__name__ in EXACT or math.isinf(want) or math.isinf(got) or is_exact(fn, row, want):
        return False
    # These are sums, whose terms may cancel.
    scale = max(abs(want), 1.0) if fn in (np.logaddexp, np.logaddexp2) else abs(want)
    return abs(got - want) <= MOST_ULPS * float(np.finfo(dtype).eps) * scale


def is_exact(fn, row, want):
    """Whether Python's result is the true one, which a program may well count on."""
    if not all(map(math.isfinite, row)):
        return True
    (x, *rest), y = (Fraction(getattr(v, "item", lambda v=v: v)()) for v in row), Fraction(want)
    name = fn.__name__
    if name == "truediv":
        return x == y * rest[0]
    if name == "cbrt":
        return y**3 == x
    if name == "hypot":
        return y**2 == sum(side**2 for side in (x, *rest))
    if name in ("log", "log2", "log10"):
        base = rest[0] if rest else {"log": 1, "log2": 2, "log10": 10}[name]
        return y.denominator == 1 and abs(y) < 1100 and Fraction(base) ** int(y) == x
    if name in ("pow", "power", "float_power", "exp2"):
        base, power = (x, rest[0]) if rest else (Fraction(2), x)
        if base == 10 and -16 < power < 0:
            return power.denominator == 1  # Not true, but the very float that `1e-5` is.
        is_small = power.denominator <= 2 and abs(power) < 1100
        return is_small and base**power.numerator == y**power.denominator
    return want in (0, 1, -1) and x == 0


def assert_like_python(fn, kinds, rows):
    """Returns how many rows must give a value, and how many do so in Python."""
    run, wanted = compiled(fn, kinds, rows), [in_python(fn, row) for row in rows]
    sorts = collections.defaultdict(list)
    for i, (row, want) in enumerate(zip(rows, wanted)):
        sorts[type(want) if isinstance(want, Exception) else None, excuse(fn, row, want)].append(i)
    plain = sorts.pop((None, None))
    results = list(zip(plain, run(plain)))
    for errors, positions in sorts.items():
        for i in random.Random(0).sample(positions, min(len(positions), MOST_CALLS)):
            try:
                results.append((i, run([i])[0]))
            except (jax.errors.JaxRuntimeError, ValueError) as error:
                expected = [f"{kind.__name__} at {__file__}:" for kind in errors if kind]
                assert any(text in str(error) for text in expected), (rows[i], wanted[i])
    wrong = [
        f"{rows[i]} gives {got!r}, not {wanted[i]!r}"
        for i, got in results
        if isinstance(wanted[i], Exception) or not agrees(fn, rows[i], got, wanted[i])
    ]
    assert not wrong
    return len(plain), sum(not isinstance(want, Exception) for want in wanted)


@pytest.mark.parametrize("case", CASES, ids=label)
def test_an_operation_gives_pythons_answer_at_the_edges(case):
    fn, kinds = case
    rows = list(itertools.product(*(EDGES[kind] for kind in kinds)))
    rows = random.Random(0).sample(rows, min(len(rows), MOST_ROWS))
    values, in_all = assert_like_python(fn, kinds, rows)
    # Most powers, shifts and products of the ints at the edges are too large.
    grows = fn in (operator.pow, operator.lshift, operator.mul) and kinds == (int, int)
    assert values >= (0.1 if grows else 0.65) * in_all


TENS = [(10.0**k,) for k in range(-22, 23)]
TWOS = [(2.0**k,) for k in range(-1022, 1024)]
TRIPLES = [
    (scale * (m * m - n * n), scale * 2 * m * n)
    for scale in (1.0, 12345677.0, 2.0**-600, 2.0**600)
    for n, m in itertools.combinations(range(1, 30), 2)
]
EXACT_POINTS = [
    *((fn, TENS) for fn in (math.log10, np.log10)),
    *((fn, TWOS) for fn in (math.log2, np.log2)),
    *((fn, [(float(k),) for k in range(-1021, 1024)]) for fn in (math.exp2, np.exp2)),
    *((fn, TRIPLES) for fn in (math.hypot, np.hypot)),
    (np.cbrt, [(float(k**3),) for k in (*range(-999, 999), 10**5, 10**7)]),
    (math.log, [(float(base**k), float(base)) for base in (2, 3, 10) for k in range(16)]),
    (operator.pow, [(base, float(k)) for base in (2.0, 3.0, 10.0) for k in range(-22, 23)]),
    (operator.pow, [(float(k * k), 0.5) for k in range(999)]),
]


@pytest.mark.parametrize(("fn", "rows"), EXACT_POINTS, ids=lambda x: getattr(x, "__name__", ""))
def test_an_exact_result_is_exact(fn, rows):
    assert assert_like_python(fn, (float,) * len(rows[0]), rows) == (len(rows), len(rows))
