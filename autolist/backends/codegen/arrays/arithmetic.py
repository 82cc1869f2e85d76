"""Operations on single numbers, with XLA's results where LLVM's would be undefined."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable

from jax import lax

from autolist.backends.codegen.arrays import complex_numbers, special
from autolist.backends.codegen.arrays.values import kind_of, type_of
from autolist.backends.codegen.instructions import Instruction
from autolist.backends.codegen.scalar import intervals
from autolist.backends.codegen.scalar.builder import Builder
from autolist.backends.codegen.scalar.code import BITS, PARTS, Value
from autolist.runtime.core import avals

#: Takes the builder, the instruction, and one element of each operand.
Operation = Callable[..., Value]

#: LLVM's operation for bools, signed ints, unsigned ints and floats.
_BINARY = {
    "add": ("or", "add", "add", "fadd"),
    "sub": ("xor", "sub", "sub", "fsub"),
    "mul": ("and", "mul", "mul", "fmul"),
    "max": ("or", "llvm.smax", "llvm.umax", "llvm.maximum"),
    "min": ("and", "llvm.smin", "llvm.umin", "llvm.minimum"),
    **{name: (name,) * 4 for name in ("and", "or", "xor")},
}
#: The functions of the C library, under JAX's names for them.
LIBRARY = """exp exp2 expm1 log log2 log1p sin cos tan asin acos atan atan2 sinh cosh tanh asinh
    acosh atanh cbrt erf erfc lgamma""".split()
_INTRINSICS = "sqrt", "floor", "ceil"


def combined(b: Builder, name: str, kind: str, x: Value, y: Value) -> Value:
    if kind == "c":
        return complex_numbers.COMBINED[name](b, x, y)
    op = _BINARY[name]["biuf".index(kind)]
    return b.call(op, x, y) if op.startswith("llvm.") else b.op(op, x, y)


def compared(b: Builder, name: str, kind: str, x: Value, y: Value) -> Value:
    if kind == "f":
        return b.compare("une" if name == "ne" else f"o{name}", x, y)
    return b.compare(name if name in ("eq", "ne") else "su"[kind != "i"] + name, x, y)


def converted(b: Builder, x: Value, source: str, kind: str, type: str) -> Value:
    """`x`, which is of the kind `source`, as a number of another kind and type."""
    if kind == "c":
        parts = b.parts(x) if source == "c" else (x, b.const(x.type, 0))
        return b.pair(*(converted(b, p, source.replace("c", "f"), "f", PARTS[type]) for p in parts))
    if source == "c":  # XLA drops the imaginary part, even for a bool.
        return converted(b, b.parts(x)[0], "f", kind, type)
    if kind == "b":
        return x if source == "b" else compared(b, "ne", source, x, b.const(x.type, 0))
    if source == "f" and kind == "f":
        return b.cast("fpext" if type == "double" else "fptrunc", x, type)
    if source == "f":  # Out of range saturates, and NaN is 0.
        return b.emit("call", type, (x,), f"llvm.fpto{'s' if kind == 'i' else 'u'}i.sat")
    if kind == "f":
        if x.op == "const" and 0 <= x.number < 2**24:
            return b.const(type, x.number)
        return b.cast("sitofp" if source == "i" else "uitofp", x, type)
    return b.resized(x, type, source == "i")


def _as_result(b: Builder, step: Instruction, x: Value, k: int = 0) -> Value:
    return converted(b, x, kind_of(step.operand(k)), kind_of(step.result), type_of(step.result))


def _binary(name: str, b: Builder, step: Instruction, x: Value, y: Value) -> Value:
    x, y = _as_result(b, step, x), _as_result(b, step, y, 1)
    return combined(b, name, kind_of(step.result), x, y)


def _comparison(b: Builder, step: Instruction, x: Value, y: Value) -> Value:
    return compared(b, step.name, kind_of(step.operand(0)), x, y)


def _division(b: Builder, step: Instruction, x: Value, y: Value) -> Value:
    """`x / 0` has all bits set and `x % 0` is `x`. The lowest int over -1 is itself."""
    kind = kind_of(step.result)
    if kind == "f":
        return b.op("fdiv", x, y) if step.name == "div" else b.call("fmod", x, y)
    traps = by_zero = b.compare("eq", y, 0)
    if kind == "i":
        is_lowest = b.compare("eq", x, intervals.WHOLE[x.type][0])
        traps = b.op("or", by_zero, b.op("and", is_lowest, b.compare("eq", y, -1)))
    result = b.op("su"[kind != "i"] + step.name, x, b.select(traps, 1, y))
    return b.select(by_zero, -1 if step.name == "div" else x, result)


def _shift(op: str, b: Builder, step: Instruction, x: Value, y: Value) -> Value:
    """A shift by the width or more moves every bit out."""
    shifted = b.op(op, x, b.call("llvm.umin", y, BITS[x.type] - 1))
    return shifted if op == "ashr" else b.select(b.compare("ult", y, BITS[x.type]), shifted, 0)


def _negative(b: Builder, step: Instruction, x: Value) -> Value:
    if kind_of(step.result) == "f":
        return b.emit("fneg", x.type, (x,))
    return b.op("sub", b.const(x.type, 0), x)


def _absolute(b: Builder, step: Instruction, x: Value) -> Value:
    kind = kind_of(step.result)
    if kind == "f":
        return b.call("llvm.fabs", x)
    return b.call("llvm.smax", x, _negative(b, step, x)) if kind == "i" else x


def _sign(b: Builder, step: Instruction, x: Value) -> Value:
    kind = kind_of(step.result)
    if kind == "f":
        size = b.cast("uitofp", b.compare("one", x, 0), x.type)
        return b.select(b.compare("uno", x, x), x, b.call("llvm.copysign", size, x))
    return b.clamp(x, -1, 1) if kind == "i" else b.call("llvm.umin", x, 1)


def _select(b: Builder, step: Instruction, which: Value, *cases: Value) -> Value:
    if which.type == "i1":
        return b.select(which, cases[-1], cases[0])
    found = cases[0]
    for k, case in enumerate(cases[1:], 1):
        is_past = compared(b, "ge", kind_of(step.operand(0)), which, b.const(which.type, k))
        found = b.select(is_past, case, found)
    return found


def _clamp(b: Builder, step: Instruction, lo: Value, x: Value, hi: Value) -> Value:
    kind = kind_of(step.result)
    return combined(b, "min", kind, combined(b, "max", kind, x, lo), hi)


def _integer_power(b: Builder, step: Instruction, x: Value) -> Value:
    exponent, kind = step.params.get("y", 2), kind_of(step.result)
    result, left = None, abs(exponent)
    while left:
        if left & 1:
            result = x if result is None else combined(b, "mul", kind, result, x)
        if left := left >> 1:
            x = combined(b, "mul", kind, x, x)
    one = b.const(x.type, 1)
    if result is None or exponent > 0:
        return result or one
    return complex_numbers.quotient(b, one, result) if kind == "c" else b.op("fdiv", one, result)


def _round(b: Builder, step: Instruction, x: Value) -> Value:
    to_even = step.params["rounding_method"] == lax.RoundingMethod.TO_NEAREST_EVEN
    return b.call("llvm.rint" if to_even else "llvm.round", x)


def _library(b: Builder, step: Instruction, x: Value, *rest: Value) -> Value:
    if step.name in ("log", "log2"):
        # XLA has the processor take a subnormal number for zero, which the C library does not
        # expect. The sum makes it a true zero.
        x = b.op("fadd", x, 0)
    return b.call(step.name, x, *rest)


def _logistic(b: Builder, step: Instruction, x: Value) -> Value:
    return b.op("fdiv", b.const(x.type, 1), b.op("fadd", b.call("exp", _negative(b, step, x)), 1))


OPERATIONS: dict[str, Operation] = {
    **{name: functools.partial(_binary, name) for name in _BINARY},
    **dict.fromkeys(["eq", "ne", "lt", "le", "gt", "ge"], _comparison),
    **dict.fromkeys(["div", "rem"], _division),
    **dict.fromkeys(["integer_pow", "square"], _integer_power),
    **dict.fromkeys(LIBRARY, _library),
    **dict.fromkeys(_INTRINSICS, lambda b, step, x: b.call(f"llvm.{step.name}", x)),
    "add_any": functools.partial(_binary, "add"),
    "shift_left": functools.partial(_shift, "shl"),
    "shift_right_logical": functools.partial(_shift, "lshr"),
    "shift_right_arithmetic": functools.partial(_shift, "ashr"),
    "barrier": lambda b, step, x: x if x.type in PARTS else b.emit("freeze", x.type, (x,)),
    "neg": _negative,
    "abs": _absolute,
    "sign": _sign,
    "select_n": _select,
    "clamp": _clamp,
    "round": _round,
    "logistic": _logistic,
    "convert_element_type": _as_result,
    "bitcast_convert_type": lambda b, step, x: b.cast("bitcast", x, type_of(step.result)),
    "not": lambda b, step, x: b.op("xor", x, -1),
    "pow": lambda b, step, x, y: b.call("pow", x, _as_result(b, step, y, 1)),
    "rsqrt": lambda b, step, x: b.op("fdiv", b.const(x.type, 1), b.call("llvm.sqrt", x)),
    "is_finite": lambda b, step, x: b.compare("olt", b.call("llvm.fabs", x), math.inf),
    "population_count": lambda b, step, x: b.call("llvm.ctpop", x),
    "clz": lambda b, step, x: b.call("llvm.ctlz", x, b.const("i1", 0)),
    "erf_inv": lambda b, step, x: special.erf_inv(b, x),
    "threefry": lambda b, step, *words: special.threefry(b, *words),
}


def is_complex(step: Instruction) -> bool:
    return any(kind_of(avals.of(atom)) == "c" for atom in (*step.inputs, *step.outputs))


def operation_of(step: Instruction) -> Operation:
    if step.name in complex_numbers.OPERATIONS and is_complex(step):
        return lambda b, step, *values: complex_numbers.OPERATIONS[step.name](b, *values)
    return OPERATIONS[step.name]
