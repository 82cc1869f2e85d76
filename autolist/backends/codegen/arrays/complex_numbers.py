"""Operations on single complex numbers, each of which is a pair of floats."""

from __future__ import annotations

import math
from collections.abc import Callable

from autolist.backends.codegen.scalar.builder import Builder
from autolist.backends.codegen.scalar.code import Value


def _sum(op: str) -> Callable[[Builder, Value, Value], Value]:
    return lambda b, x, y: b.pair(*(b.op(op, p, q) for p, q in zip(b.parts(x), b.parts(y))))


def _product(b: Builder, x: Value, y: Value) -> Value:
    (p, q), (r, s) = b.parts(x), b.parts(y)
    return b.pair(
        b.op("fsub", b.op("fmul", p, r), b.op("fmul", q, s)),
        b.op("fadd", b.op("fmul", p, s), b.op("fmul", q, r)),
    )


def _size(b: Builder, x: Value) -> Value:
    return b.call("llvm.fabs", x)


def _either(b: Builder, predicate: str, x: Value, number: float) -> Value:
    """Whether the size of either part compares so with a number."""
    first, second = (b.compare(predicate, _size(b, part), number) for part in b.parts(x))
    return b.op("or", first, second)


def _conjugate(b: Builder, x: Value) -> Value:
    real, imaginary = b.parts(x)
    return b.pair(real, b.emit("fneg", imaginary.type, (imaginary,)))


def _scaled(b: Builder, op: str, x: Value, factor: Value | float) -> Value:
    return b.pair(*(b.op(op, part, factor) for part in b.parts(x)))


def _smiths_quotient(b: Builder, x: Value, y: Value) -> Value:
    """Both are first divided by the larger part of `y`, so that no square overflows."""
    real, imaginary = b.parts(y)
    is_steep = b.compare("olt", _size(b, real), _size(b, imaginary))
    small, large = b.select(is_steep, real, imaginary), b.select(is_steep, imaginary, real)
    ratio = b.op("fdiv", small, large)
    turn = b.pair(b.select(is_steep, ratio, 1), b.select(is_steep, 1, ratio))
    divisor = b.op("fadd", large, b.op("fmul", small, ratio))
    return _scaled(b, "fdiv", _product(b, x, _conjugate(b, turn)), divisor)


def quotient(b: Builder, x: Value, y: Value) -> Value:
    """Where the formula gives NaN for both parts, a zero or an infinity decides, as in C."""

    def direction(z: Value) -> Value:
        ones = (b.compare("oeq", _size(b, part), math.inf) for part in b.parts(z))
        return b.pair(
            *(
                b.call("llvm.copysign", b.cast("uitofp", one, part.type), part)
                for one, part in zip(ones, b.parts(z))
            )
        )

    def limit() -> Value:
        real = b.parts(y)[0]
        over_zero = _scaled(
            b, "fmul", x, b.call("llvm.copysign", b.const(real.type, math.inf), real)
        )
        huge = _scaled(b, "fmul", _product(b, direction(x), _conjugate(b, y)), math.inf)
        tiny = _scaled(b, "fmul", _product(b, x, _conjugate(b, direction(y))), 0)
        found = b.select(_either(b, "oeq", y, math.inf), tiny, usual)
        is_huge = b.op("xor", _either(b, "ueq", y, math.inf), 1)
        found = b.select(b.op("and", is_huge, _either(b, "oeq", x, math.inf)), huge, found)
        return b.select(_either(b, "une", y, 0), found, over_zero)

    usual = _smiths_quotient(b, x, y)
    p, q = b.parts(usual)
    is_lost = b.op("and", b.compare("uno", p, p), b.compare("uno", q, q))
    with b.block() as rare:
        mended = limit()
    return b.join(is_lost, (rare, []), ([mended], [usual]))[0]


def _absolute(b: Builder, x: Value) -> Value:
    p, q = (_size(b, part) for part in b.parts(x))
    is_less = b.compare("olt", p, q)
    small, large = b.select(is_less, p, q), b.select(is_less, q, p)
    ratio = b.op("fdiv", small, large)
    root = b.call("llvm.sqrt", b.op("fadd", b.op("fmul", ratio, ratio), 1))
    length = b.select(b.compare("oeq", small, 0), large, b.op("fmul", large, root))
    return b.select(_either(b, "oeq", x, math.inf), math.inf, length)


def _exponential(b: Builder, x: Value) -> Value:
    real, angle = b.parts(x)
    # In two halves where it is large, as `exp(real)` may overflow and the result not.
    is_large = b.compare("ogt", real, 80)
    first = b.call("exp", b.select(is_large, b.op("fmul", real, 0.5), real))
    turn = b.pair(b.call("cos", angle), b.call("sin", angle))
    p, q = b.parts(
        _scaled(b, "fmul", _scaled(b, "fmul", turn, first), b.select(is_large, first, 1))
    )
    return b.pair(p, b.select(b.compare("oeq", angle, 0), angle, q))


def equal(b: Builder, x: Value, y: Value) -> Value:
    (p, q), (r, s) = b.parts(x), b.parts(y)
    return b.op("and", b.compare("oeq", p, r), b.compare("oeq", q, s))


COMBINED = {"add": _sum("fadd"), "sub": _sum("fsub"), "mul": _product}
#: By the name of the primitive. They take the builder and one element of each operand.
OPERATIONS: dict[str, Callable[..., Value]] = {
    "real": lambda b, x: b.parts(x)[0],
    "imag": lambda b, x: b.parts(x)[1],
    "complex": Builder.pair,
    "conj": _conjugate,
    "neg": lambda b, x: b.pair(*(b.emit("fneg", part.type, (part,)) for part in b.parts(x))),
    "div": quotient,
    "abs": _absolute,
    "exp": _exponential,
    "eq": equal,
    "ne": lambda b, x, y: b.op("xor", equal(b, x, y), 1),
}
#: The other primitives that a kernel can do on complex numbers. Most only move them.
GENERAL = frozenset(
    """add add_any sub mul integer_pow square convert_element_type select_n barrier
    reduce_sum reduce_prod cumsum cumprod dot_general scan while cond
    reshape squeeze broadcast_in_dim transpose rev slice concatenate pad dynamic_slice
    dynamic_update_slice autolist_add gather scatter scatter-add scatter_add scatter-sub
    scatter_sub""".split()
)
