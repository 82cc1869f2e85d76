"""Bounds on the result of an operation, from the bounds on its operands.

Every check and every clamp that these prove needless is dropped, so they must never be too narrow.
"""

from __future__ import annotations

import math
from collections.abc import Sequence

from autolist.backends.codegen.scalar.code import BITS, FLOATS, PARTS, Value

Interval = tuple[float, float]

#: All the values of each type.
WHOLE: dict[str, Interval] = {
    "i1": (0, 1),
    **{f"i{n}": (-(2 ** (n - 1)), 2 ** (n - 1) - 1) for n in (8, 16, 32, 64)},
    **dict.fromkeys([*FLOATS, *PARTS], (-math.inf, math.inf)),
}
#: Floats are only bounded well below the point where they overflow.
_LARGEST = 1e37
_ORDERS = {"lt": (False, False), "le": (False, True), "gt": (True, False), "ge": (True, True)}


def fits(interval: Interval, type: str) -> bool:
    return WHOLE[type][0] <= interval[0] and interval[1] <= WHOLE[type][1]


def wrapped(number: int, type: str) -> int:
    lo = int(WHOLE[type][0])
    return (number - lo) % 2 ** BITS[type] + lo


def unwrapped(op: str, x: Value, y: Value) -> Interval:
    """The bounds of a sum, a difference or a product, were it not to overflow or round."""
    if op == "add":
        return x.lo + y.lo, x.hi + y.hi
    if op == "sub":
        return x.lo - y.hi, x.hi - y.lo
    corners = x.lo * y.lo, x.lo * y.hi, x.hi * y.lo, x.hi * y.hi
    return min(corners), max(corners)


def of(op: str, type: str, args: Sequence[Value], detail: str) -> Interval:
    if op == "select":
        return min(args[1].lo, args[2].lo), max(args[1].hi, args[2].hi)
    if op in ("icmp", "fcmp"):
        return _compared(op, detail, *args)
    found = _of_float(op, args, detail) if type in FLOATS else _of_int(op, type, args, detail)
    return found if found is not None and fits(found, type) else WHOLE[type]


def _of_int(op: str, type: str, args: Sequence[Value], detail: str) -> Interval | None:
    x, y = args[0], args[-1]
    if op in ("add", "sub", "mul"):
        lo, hi = unwrapped(op, x, y)
        return (wrapped(int(lo), type),) * 2 if lo == hi else (lo, hi)
    if op in ("sext", "trunc"):
        return (wrapped(int(x.lo), type),) * 2 if x.lo == x.hi else (x.lo, x.hi)
    if op == "zext":
        span = 2 ** BITS[x.type]
        return (x.lo % span, x.hi % span) if x.lo >= 0 or x.hi < 0 else (0, span - 1)
    if op == "call" and detail in ("llvm.smin", "llvm.smax"):
        pick = min if detail == "llvm.smin" else max
        return pick(x.lo, y.lo), pick(x.hi, y.hi)
    if op == "call" and detail == "llvm.umin" or op == "and":
        if op == "and" and x.lo == x.hi and y.lo == y.hi:
            return (int(x.lo) & int(y.lo),) * 2
        highs = [part.hi for part in (x, y) if part.lo >= 0]
        return (0, min(highs)) if highs else None
    if op in ("or", "xor"):
        if x.lo == x.hi and y.lo == y.hi:
            return (int(x.lo) | int(y.lo) if op == "or" else int(x.lo) ^ int(y.lo),) * 2
        if x.lo >= 0 and y.lo >= 0:
            return max(x.lo, y.lo) * (op == "or"), 2 ** int(max(x.hi, y.hi)).bit_length() - 1
    if op in ("srem", "urem") and y.lo > 0:
        if x.lo >= 0:
            return 0, min(x.hi, y.hi - 1)
        return (1 - y.hi if op == "srem" else 0), y.hi - 1
    if op in ("sdiv", "udiv") and y.lo > 0 and x.lo >= 0:
        return x.lo // y.hi, x.hi // y.lo
    if op in ("ashr", "lshr") and y.lo == y.hi and 0 <= y.lo < BITS[type]:
        if op == "ashr" or x.lo >= 0:
            return int(x.lo) >> int(y.lo), int(x.hi) >> int(y.lo)
        return 0, (2 ** BITS[type] - 1) >> int(y.lo)
    return None


def _of_float(op: str, args: Sequence[Value], detail: str) -> Interval | None:
    """Only the few operations are followed that the checks for overflow compute with."""
    if not all(math.isfinite(arg.lo) and math.isfinite(arg.hi) for arg in args):
        return None
    x = args[0]
    if op in ("fadd", "fsub", "fmul") and not detail:
        lo, hi = unwrapped(op[1:], x, args[1])
    elif op == "sitofp":
        lo, hi = x.lo, x.hi
    elif op == "call" and detail == "llvm.fabs":
        lo, hi = 0, max(abs(x.lo), abs(x.hi))
    else:
        return None
    # Wider than any rounding could move them.
    lo, hi = lo - abs(lo) * 1e-6, hi + abs(hi) * 1e-6
    return (lo, hi) if -_LARGEST < lo and hi < _LARGEST else None


def _compared(op: str, predicate: str, x: Value, y: Value) -> Interval:
    if op == "fcmp":
        if not all(map(math.isfinite, (x.lo, x.hi, y.lo, y.hi))):
            return 0, 1
    elif predicate[0] == "u" and (x.lo < 0 or y.lo < 0):
        return 0, 1
    relation = predicate[-2:]
    if x is y and relation in ("eq", "ne"):
        always, never = relation == "eq", relation == "ne"
    elif relation in _ORDERS:
        is_swapped, or_equal = _ORDERS[relation]
        x, y = (y, x) if is_swapped else (x, y)
        always = x.hi <= y.lo if or_equal else x.hi < y.lo
        never = x.lo > y.hi if or_equal else x.lo >= y.hi
    elif relation in ("eq", "ne"):
        always, never = x.lo == x.hi == y.lo == y.hi, x.hi < y.lo or y.hi < x.lo
        always, never = (always, never) if relation == "eq" else (never, always)
    else:
        return 0, 1
    return int(always), int(not never)
