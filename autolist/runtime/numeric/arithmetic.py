"""Python's operators on numbers that may be symbolic."""

from __future__ import annotations

import contextlib
import functools
import math
import operator
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import jax
import numpy as np
from jax import lax
from jax.typing import DTypeLike

from autolist import causes
from autolist.runtime.core import buffer, faults
from autolist.runtime.core.context import here
from autolist.runtime.core.refusal import Refusal
from autolist.runtime.numeric import doubles, like_numpy, numbers, wide
from autolist.runtime.numeric.numbers import Number, NumpyKind, derived, kind_of, linear, span_of
from autolist.runtime.numeric.spans import ANY, INT32, INT64, Span

#: Quicker to trace than the operators of `jax.numpy`, which are jitted functions.
_PRIMITIVES: dict[Any, Callable[..., Any]] = {
    getattr(operator, name): getattr(lax, name)
    for name in ("add", "sub", "mul", "lt", "le", "gt", "ge", "eq", "ne")
}
_WHOLE = (bool, int)


def apply(op: Callable[..., Any], *args: object) -> Any:
    """`op(*args)` for a pure function of numbers."""
    if Number not in map(type, args):
        return op(*args)
    result = _applied(op, args)
    if given := numbers.given_in(*args):
        for atom in set(numbers.terms_of(result)).difference(*map(numbers.terms_of, args)):
            atom.given |= given
    return result


def _applied(op: Callable[..., object], args: Sequence[object]) -> object:
    kinds = [kind_of(arg) for arg in args]
    if op is operator.pos and kinds == [float]:
        return args[0]
    if all(kind in _WHOLE for kind in kinds):
        result = _on_ints(op, args, kinds)
        if result is not None:
            return result
    if not all(kind in numbers.PYTHON_KINDS for kind in kinds):
        if all(map(numbers.is_static, args)):
            return numbers.on_host(op, args)
        return _on_numpy_values(op, args)
    return _on_python_numbers(op, args, kinds)


def _on_numpy_values(op: Callable[..., object], args: Sequence[Any]) -> object:
    if op in like_numpy.UFUNCS:
        return like_numpy.call(op, args)
    # `int`, `bool` and `math` take a NumPy scalar as the Python number that it holds.
    plain = [like_numpy.as_python_number(arg) for arg in args]
    return (
        plain[0] != 0 if op is bool else plain[0] if op is kind_of(plain[0]) else apply(op, *plain)
    )


def _on_ints(op: Callable[..., object], args: Sequence[Any], kinds: Sequence[Any]) -> object:
    """The result where algebra or spans give it, and otherwise None."""
    a, b = args[0], args[-1]
    if len(args) == 1:
        if op in wide.ROUNDINGS or op is operator.pos or (op is abs and span_of(a).lo >= 0):
            return linear((1, a))
        if op is operator.neg or op is operator.invert:
            return linear((-1, a), (-1, op is operator.invert))
    elif op is operator.add or op is operator.sub:
        return linear((1, a), (1 if op is operator.add else -1, b))
    elif op is operator.mul and type(a) is not Number:
        return linear((int(a), b))
    elif op is operator.mul and type(b) is not Number:
        return linear((int(b), a))
    elif op is operator.pow and type(b) is int and 0 <= b <= 4:
        return functools.reduce(operator.mul, [a] * b, 1)
    elif op is operator.floordiv and type(b) is int and b in (1, -1):
        return linear((b, a))
    elif op in wide.COMPARISONS:
        return _compare(op, a, b)
    elif op in (operator.and_, operator.or_) and list(kinds) == [bool, bool]:
        return both(a, b) if op is operator.and_ else either(a, b)
    return None


def _compare(op: Callable[..., Any], a: int | Number, b: int | Number) -> bool | Number:
    gap = numbers.difference(a, b)
    span = span_of(gap)
    outcomes = {op(end, 0) for end in (span.lo, span.hi, *([0] if 0 in span else []))}
    if len(outcomes) == 1:
        return outcomes.pop()
    if len(gap.terms) == 1 and gap.atom.kind is bool:
        # As for the kind of a jump: the comparison only asks about one flag.
        when_set, when_clear = op(gap.const + gap.terms[gap.atom], 0), op(gap.const, 0)
        return where(Number.of(gap.atom), when_set, when_clear)
    result = _on_python_numbers(op, (a, b), (int, int))
    opposite = numbers.difference(b, a)

    def implied(outcome: bool) -> list[Any]:
        signs = [sign for sign in (-1, 0, 1) if op(sign, 0) == outcome]
        signs = [
            sign for sign in signs if (sign >= 0 or span.lo < 0) and (sign <= 0 or span.hi > 0)
        ]
        above = [numbers.difference(gap, min(signs))] if min(signs) >= 0 else []
        return above + ([numbers.difference(opposite, -max(signs))] if max(signs) <= 0 else [])

    result.atom.implies = (implied(False), implied(True))
    return result


def _result_span(op: Callable[..., Any], spans: Sequence[Span]) -> Span:
    a, b = spans[0], spans[-1]
    if op is operator.mul:
        return a * b
    if op is operator.floordiv:
        return a.floordiv(b)
    if op is operator.mod:
        return a.mod(b)
    if op is abs:
        return Span(0, a.magnitude)
    if op is operator.and_ and max(a.lo, b.lo) >= 0:
        return Span(0, min(span.hi for span in spans if span.lo >= 0))
    if op in wide.BITWISE and (a | b).magnitude < math.inf:
        top = 1 << (a | b).magnitude.bit_length()
        return Span(0 if min(a.lo, b.lo) >= 0 else -top, top - 1)
    if op in (operator.pow, operator.lshift) and a <= Span(0, INT64.hi) and b <= Span(0, 64):
        return Span.of(0, 1, op(a.hi, b.hi))
    return a | Span(0, 0) if op is operator.rshift else ANY


def _on_python_numbers(op: Callable[..., Any], args: Sequence[Any], kinds: Sequence[Any]) -> Any:
    static = all(map(numbers.is_static, args))
    spans = [span_of(arg) for arg in args]
    if static and op not in wide.TOTAL:
        result = numbers.on_host(op, args)
        return numbers.limited(result, _result_span(op, spans)) if result.kind is int else result
    fn = wide.TOTAL.get(op) or wide.PARTIAL.get(op)
    if fn is None or (len(args) > 1 and op in (round, int)):
        raise Refusal(causes.NO_DEVICE_FUNCTION.of(name=getattr(op, "__name__", op)))
    kind = float if op is math.log else type(op(*(k(1) for k in kinds)))
    if op is operator.pow and span_of(args[1]).hi < 0:
        kind = float
    whole = float not in kinds and kind is not float
    divisor = args[-1]
    can_raise = op in wide.DIVISIONS and (
        0 in span_of(divisor) if type(divisor) is Number else divisor == 0
    )
    if can_raise and not static:
        faults.require(divisor != 0, ZeroDivisionError, "division by zero")
    if not whole:
        return doubles.apply(op, args, kind, can_raise)
    span = _result_span(op, spans) if kind is int else ANY
    reach = functools.reduce(operator.or_, spans if kind is bool else [*spans, span])
    dtype: DTypeLike = np.int32 if op in wide.TOTAL and reach <= INT32 else np.int64
    if op in wide.BITWISE and kind is bool:
        dtype = bool

    def on_device(*values: int | Number) -> jax.Array:
        arrays = [numbers.array_of(value, dtype) for value in values]
        with buffer.precision(np.dtype(dtype)):
            if op in wide.DIVISIONS and type(values[1]) is Number:
                # In code that never runs the divisor may be 0, and XLA dies if it folds that.
                arrays[1] = lax.select(arrays[1] == 0, lax.full_like(arrays[1], 1), arrays[1])
            if op in _PRIMITIVES and (span <= INT64 or kind is bool):
                return _PRIMITIVES[op](*arrays)
            if op in (operator.mul, operator.floordiv, abs) and not span <= INT64:
                return wide.unwrapped(fn(*arrays), fn(*(array.astype(float) for array in arrays)))
            if op in (operator.floordiv, operator.mod) and spans[0].lo >= 0 < spans[1].lo:
                return (lax.rem if op is operator.mod else lax.div)(*arrays)
            return fn(*arrays)

    exact = reach <= INT64
    lowering = on_device if exact or not static else None
    compute = functools.partial(derived, kind, span, op, args, lowering, can_raise)
    if kind is not int or can_raise:
        return compute()
    # One number for one expression, so that `a[i % 4 : i % 4 + 2]` has a known width.
    operands = [(*x.terms.items(), x.const) if type(x) is Number else x for x in args]
    return numbers.remembered((op, span, *operands), compute)


def negate(test: object) -> Any:
    if type(test) is not Number:
        return not test
    if test.atom.opposite is not None:
        return test.atom.opposite
    result = derived(bool, ANY, operator.not_, [test], lambda x: lax.bitwise_not(x.array()))
    result.atom.implies, result.atom.opposite = test.atom.implies[::-1], test
    return result


def both(a: object, b: object) -> Any:
    """`a & b` for truth values."""
    if type(a) is not Number or type(b) is not Number:
        known, other = (b, a) if type(a) is Number else (a, b)
        return other if known else False
    result = derived(
        bool, ANY, operator.and_, [a, b], lambda x, y: lax.bitwise_and(x.array(), y.array())
    )
    result.atom.conjuncts = (*numbers.conjuncts(a), *numbers.conjuncts(b))
    result.atom.implies = ((), [*a.atom.implies[True], *b.atom.implies[True]])
    return result


def either(a: bool | Number, b: bool | Number) -> bool | Number:
    return negate(both(negate(a), negate(b)))


def where(test: object, a: Any, b: Any) -> Any:
    """`a if test else b` for two numbers of one kind."""
    if type(test) is not Number:
        return a if test else b
    kind = kind_of(a)
    span = span_of(a) | span_of(b)
    if numbers.same(a, b):
        return Number(int, a.terms, a.const, span) if type(a) is Number and kind is int else a
    if kind is bool and (type(a) is bool or type(b) is bool):
        known, other, taken = (a, b, test) if type(a) is bool else (b, a, negate(test))
        return either(taken, other) if known else both(negate(taken), other)
    if kind is not int:
        return _select(kind, ANY, test, a, b)
    gap = numbers.difference(a, b)
    if type(gap) is int and span <= INT64:
        return Number(int, *_plus(b, Number(int, {test.atom: gap})), span)
    # Keep what both sides share outside the choice, so that a counter stays recognisable.
    terms = a.terms if type(a) is type(b) is Number else {}
    shared = Number(int, {atom: n for atom, n in terms.items() if b.terms.get(atom) == n})
    a, b = numbers.difference(a, shared), numbers.difference(b, shared)
    return Number(int, *_plus(shared, _select(int, span_of(a) | span_of(b), test, a, b)), span)


def _plus(a: int | Number, b: Number) -> tuple[dict[Any, int], int]:
    total = numbers.difference(a, numbers.difference(0, b))
    return (
        (total.terms, total.const) if type(total) is Number else (dict.fromkeys(b.terms, 0), total)
    )


def _select(kind: type | NumpyKind, span: Span, test: Number, a: object, b: object) -> Number:
    dtype = numbers.storage_dtype(kind, span)

    def on_device(flag: Number, x: object, y: object) -> jax.Array:
        operands = flag.array(), numbers.array_of(x, dtype), numbers.array_of(y, dtype)
        with buffer.precision(dtype):
            return lax.select(*operands)

    static = all(map(numbers.is_static, (test, a, b)))
    exact = not static or kind is not int or span <= INT64
    result = derived(
        kind, span, lambda flag, x, y: x if flag else y, [test, a, b], on_device if exact else None
    )
    if kind is float:
        result.atom.least = min(numbers.size_of(a).least, numbers.size_of(b).least)
    return result


def minimum(a: Any, b: Any) -> int | Number:
    if type(a) is type(b) is int:
        return min(a, b)
    limit = span_of(a).minimum(span_of(b))
    return numbers.limited(_chosen(b < a, a, b, is_larger=False), limit)


def maximum(a: Any, b: Any) -> int | Number:
    if type(a) is type(b) is int:
        return max(a, b)
    limit = span_of(a).maximum(span_of(b))
    return numbers.limited(_chosen(b > a, a, b, is_larger=True), limit)


def _chosen(takes_b: object, a: int | Number, b: int | Number, is_larger: bool) -> int | Number:
    """The larger or the smaller of two ints, with a note of that for `greatest`."""
    result = where(takes_b, b, a)
    known = numbers.terms_of(a) | numbers.terms_of(b)
    for atom, factor in numbers.terms_of(result).items():
        if atom not in known and atom.kind is int and factor == 1:
            rest = numbers.difference(result, Number.of(atom))
            ends = [numbers.difference(a, rest), numbers.difference(b, rest)]
            # Limits may hold only on this path, and the atom may be shared with another.
            ends = [Number(int, x.terms, x.const) if type(x) is Number else x for x in ends]
            atom.ends = ((), ends) if is_larger else (ends, ())
    return result


def greatest(value: int | Number, depth: int = 3) -> int:
    """An upper bound that sees through `min` and `max`: it is 4 for `i - max(0, i - 4)`."""
    most = span_of(value).hi
    for atom, factor in numbers.terms_of(value).items() if depth else ():
        for end in atom.ends[factor < 0]:
            excess = numbers.scaled(numbers.difference(Number.of(atom), end), factor)
            most = min(most, greatest(numbers.difference(value, excess), depth - 1))
    return most


def as_whole(value: Any, dtype: DTypeLike) -> jax.Array:
    """A scalar as an array of ints, with no rounding on the way and an error if it does not fit."""
    whole = value if value.kind is int else apply(int, value)
    if value.kind in numbers.PYTHON_KINDS:
        like_numpy.require_within(whole, dtype)
    return buffer.cast(whole.array(), dtype)


def implications(test: object) -> list[Number]:
    """Ints that are not negative where `test` holds."""
    naturals = test.atom.implies[True] if type(test) is Number else ()
    return [natural for natural in naturals if type(natural) is Number]


@contextlib.contextmanager
def assuming(test: bool | Number) -> Iterator[None]:
    """Narrow spans to what `test` implies."""
    saved, outer = [], here.naturals
    for natural in implications(test):
        if len(natural.terms) > 1:
            here.naturals += (natural,)
        elif factor := natural.terms[atom := natural.atom]:
            bound = natural.const // abs(factor)
            saved.append((atom, atom.span))
            atom.span &= Span(lo=-bound) if factor > 0 else Span(hi=bound)
    try:
        yield
    finally:
        here.naturals = outer
        for atom, span in reversed(saved):
            atom.span = span


def modular_power(base: Any, exponent: int | Number, modulus: Any) -> int | Number:
    """`pow` with three ints."""
    if all(map(numbers.is_static, (base, exponent, modulus))):
        return numbers.on_host(pow, (base, exponent, modulus))
    if type(exponent) is Number or exponent < 0:
        raise Refusal(causes.MODULAR_POWER)
    faults.require(modulus != 0, ValueError, "pow() 3rd argument cannot be 0")
    result, base = 1 % modulus, base % modulus
    for bit in f"{exponent:b}":
        result = result * result % modulus
        result = result * base % modulus if bit == "1" else result
    return result
