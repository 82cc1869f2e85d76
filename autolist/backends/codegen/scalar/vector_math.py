"""`exp` and its like as plain arithmetic, which LLVM can vectorise as it cannot a call.

Each reduces its argument to a small range, where a Taylor series is good to the last place or two.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

from autolist.backends.codegen.scalar.builder import Builder
from autolist.backends.codegen.scalar.code import Value


class _Format(NamedTuple):
    #: The int type of the same width.
    word: str
    mantissa: int
    bias: int
    #: ln 2 in two parts, the first so short that its product with an exponent is exact.
    ln2: tuple[float, float]
    #: Beyond this, `exp` is 0 or infinite.
    reach: float
    exp_terms: int
    log_terms: int


_FORMATS = {
    "float": _Format("i32", 23, 127, (355 / 512, math.log(2) - 355 / 512), 105, 7, 4),
    "double": _Format("i64", 52, 1023, (0.6931471803691238, 1.9082149292705877e-10), 750, 13, 10),
}
#: The first 196 bits of 1/pi, in groups of 28. Each has an exact product with any float32.
_OVER_PI = 0x517CC1B, 0x727220A, 0x94FE13A, 0xBE8FA9A, 0x6EE06DB, 0x14ACC9E, 0x21C820F


def polynomial(b: Builder, x: Value, coefficients: Sequence[float]) -> Value:
    """The highest power comes first."""
    total = b.const(x.type, coefficients[0])
    for coefficient in coefficients[1:]:
        total = b.call("llvm.fmuladd", total, x, coefficient)
    return total


def _reduced(b: Builder, x: Value) -> tuple[Value, Value]:
    """An int `n` and a float `p`, such that `exp(x) = 2**n * (1 + p)`."""
    form = _FORMATS[x.type]
    x = b.select(b.compare("ogt", x, form.reach), form.reach, x)
    x = b.select(b.compare("olt", x, -form.reach), -form.reach, x)
    # Adding this rounds to a whole number, and leaves that in the lowest bits.
    shifter = b.const(x.type, 1.5 * 2**form.mantissa)
    shifted = b.call("llvm.fmuladd", x, 1 / math.log(2), shifter)
    whole = b.op("fsub", shifted, shifter)
    for part in form.ln2:
        x = b.call("llvm.fmuladd", whole, -part, x)
    series = polynomial(b, x, [1 / math.factorial(k) for k in range(form.exp_terms, 1, -1)])
    n = b.op("sub", b.cast("bitcast", shifted, form.word), b.cast("bitcast", shifter, form.word))
    return n, b.call("llvm.fmuladd", b.op("fmul", x, x), series, x)


def _power_of_two(b: Builder, n: Value, type: str) -> Value:
    form = _FORMATS[type]
    return b.cast("bitcast", b.op("shl", b.op("add", n, form.bias), form.mantissa), type)


def _exp(b: Builder, x: Value) -> Value:
    n, p = _reduced(b, x)
    # In two halves, as 2**n alone may be out of range where the result is not.
    half = b.op("ashr", n, 1)
    scaled = b.op("fmul", b.op("fadd", p, 1), _power_of_two(b, half, x.type))
    return b.op("fmul", scaled, _power_of_two(b, b.op("sub", n, half), x.type))


def _tanh(b: Builder, x: Value) -> Value:
    size = b.call("llvm.fabs", x)
    n, p = _reduced(b, b.op("fmul", b.select(b.compare("ogt", size, 20), 20, size), 2))
    scale = _power_of_two(b, n, x.type)
    expm1 = b.call("llvm.fmuladd", scale, p, b.op("fsub", scale, 1))
    return b.call("llvm.copysign", b.op("fdiv", expm1, b.op("fadd", expm1, 2)), x)


def _log(b: Builder, x: Value) -> Value:
    form = _FORMATS[x.type]
    is_subnormal = b.compare("olt", x, 2.0 ** (1 - form.bias))
    x = b.select(is_subnormal, b.op("fmul", x, 2.0**form.mantissa), x)
    # x = 2**n * m, with m between the square roots of 1/2 and 2.
    root = b.cast("bitcast", b.const(x.type, math.sqrt(0.5)), form.word)
    bits = b.cast("bitcast", x, form.word)
    n = b.op("ashr", b.op("sub", bits, root), form.mantissa)
    m = b.cast("bitcast", b.op("sub", bits, b.op("shl", n, form.mantissa)), x.type)
    f = b.op("fsub", m, 1)
    s = b.op("fdiv", f, b.op("fadd", f, 2))
    z = b.op("fmul", s, s)
    # log(m) = 2 atanh(s) = f - s (f - tail), where the exact `f` is most of it.
    tail = b.op(
        "fmul", z, polynomial(b, z, [2 / (2 * k + 1) for k in range(form.log_terms, 0, -1)])
    )
    total = b.op("fsub", f, b.op("fmul", s, b.op("fsub", f, tail)))
    whole = b.cast("sitofp", b.cast("trunc", n, "i32"), x.type)
    whole = b.select(is_subnormal, b.op("fsub", whole, form.mantissa), whole)
    for part in reversed(form.ln2):
        total = b.call("llvm.fmuladd", whole, part, total)
    total = b.select(b.compare("olt", x, math.inf), total, x)
    total = b.select(b.compare("oeq", x, 0), -math.inf, total)
    return b.select(b.compare("olt", x, 0), math.nan, total)


def _log1p(b: Builder, x: Value) -> Value:
    total = b.op("fadd", x, 1)
    lost = b.op("fdiv", b.op("fsub", x, b.op("fsub", total, 1)), total)
    is_regular = b.op("and", b.compare("ogt", total, 0), b.compare("olt", total, math.inf))
    result = b.op("fadd", _log(b, total), b.select(is_regular, lost, 0))
    return b.select(b.compare("oeq", total, 1), x, result)


def _sine(b: Builder, x: Value, turned: float) -> Value:
    """`sin(x + pi * turned)` for a float32 of any size, worked out in doubles."""

    def less_nearest(y: Value, unit: float) -> Value:
        nearest = b.call("llvm.rint", b.op("fmul", y, 1 / unit))
        return b.call("llvm.fmuladd", nearest, -unit, y)

    wide, total = b.cast("fpext", x, "double"), b.const("double", turned)
    for k, group in enumerate(_OVER_PI, 1):
        part = b.op("fmul", wide, group / 2 ** (28 * k))
        # The last two are too small to hold a whole turn.
        total = b.op("fadd", total, less_nearest(part, 2) if k <= 5 else part)
    total = less_nearest(total, 2)
    mirrored = b.op("fsub", b.call("llvm.copysign", b.const("double", 1), total), total)
    total = b.select(b.compare("ogt", b.call("llvm.fabs", total), 0.5), mirrored, total)
    terms = [(-1) ** (k // 2) * math.pi**k / math.factorial(k) for k in range(13, 0, -2)]
    result = b.op("fmul", total, polynomial(b, b.op("fmul", total, total), terms))
    narrow = b.cast("fptrunc", result, "float")
    return narrow if turned else b.select(b.compare("oeq", x, 0), x, narrow)


_Function = Callable[[Builder, Value], Value]
_ANY_WIDTH: dict[str, _Function] = {"exp": _exp, "log": _log, "log1p": _log1p, "tanh": _tanh}
_FUNCTIONS: dict[str, dict[str, _Function]] = {
    "double": _ANY_WIDTH,
    "float": _ANY_WIDTH
    | {"sin": lambda b, x: _sine(b, x, 0), "cos": lambda b, x: _sine(b, x, 0.5)},
}


def covers(value: Value) -> bool:
    return value.op == "call" and value.detail in _FUNCTIONS.get(value.type, ())


def inlined(b: Builder, name: str, x: Value) -> Value:
    return _FUNCTIONS[x.type][name](b, x)
