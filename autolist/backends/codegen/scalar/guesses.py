"""What is almost always true in a stretch of code, and would make most of it vanish.

`a[i]` counts a negative `i` from the end, checks that sum for overflow, checks the range, records
the first fault, and clamps. If `0 <= i < len(a)` and there has been no fault, only the load is
left. A guess is tested when the kernel runs, so a wrong one costs time and nothing else.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from autolist.backends.codegen.scalar import intervals
from autolist.backends.codegen.scalar.code import (
    BITS,
    Statement,
    Store,
    Value,
    bare,
    is_const,
    operands,
)
from autolist.backends.codegen.scalar.intervals import Interval

#: A sum of a few ints below this is far from overflowing.
_MODEST = 2**56
#: The checks for overflow compare with a float of at least this size.
_OVERFLOW = 2.0**61


def within(stretch: Sequence[Statement], with_clamps: bool = True) -> dict[Value, Interval]:
    """The values that are worth a guess, each with its likely bounds."""
    values = [statement for statement in stretch if isinstance(statement, Value)]
    own, found = set(values), dict[Value, Interval]()
    # A pattern may reach back to a value of an earlier stretch, which this one cannot see.
    visible = own.union(*(value.args for value in values))
    accesses = [part for part in stretch if isinstance(part, Store) or _is_load(part)]
    hints = [
        *map(_suggested_by, values),
        *(_clamps_behind(operands(part)[0], depth=4) for part in accesses if with_clamps),
    ]
    for hint in hints:
        for subject, (lo, hi) in hint:
            # A guess about `j + 1` is one about `j`, which then serves `j + 2` as well.
            while subject in own and (source := _source_of(subject)) is not None:
                subject, lo, hi = source[0], lo - source[1], hi - source[1]
            if subject not in visible:
                continue
            known = found.get(subject, (subject.lo, subject.hi))
            lo, hi = max(lo, known[0]), min(hi, known[1])
            if lo <= hi and (lo, hi) != known and intervals.fits((lo, hi), subject.type):
                found[subject] = lo, hi
    return found


def _is_load(part: Statement) -> bool:
    return isinstance(part, Value) and part.source is not None


def _clamps_behind(index: Value, depth: int) -> Iterator[tuple[Value, Interval]]:
    """An index is seldom out of range."""
    x, lo, hi = index, index.lo, index.hi
    while x.detail in ("llvm.smin", "llvm.smax") and x.args[1].op == "const":
        x = x.args[0]
    if x is not index:
        yield x, (lo, hi)
    elif depth and index.op in ("add", "mul"):
        for part in index.args:
            yield from _clamps_behind(part, depth - 1)


def _source_of(value: Value) -> tuple[Value, float] | None:
    if value.op == "add" and value.args[1].op == "const":
        return value.args[0], value.args[1].number
    return (value.args[0], 0) if value.op == "sext" else None


def _tested(flag: Value, predicate: str) -> Value | None:
    """`x`, if the flag compares it with zero in this way."""
    matches = flag.op == "icmp" and flag.detail == predicate and is_const(flag.args[1], 0)
    return flag.args[0] if matches else None


def fault_code(value: Value) -> Value | None:
    """`code`, if this is `new if code == 0 else code`, which keeps the first fault."""
    if value.op == "select" and value.type == "i32":
        code = _tested(value.args[0], "eq")
        return code if code is not None and bare(code) is bare(value.args[2]) else None
    return None


def _suggested_by(value: Value) -> Iterator[tuple[Value, Interval]]:
    x, y = value.args[0], value.args[-1]
    if value.op == "mul" and x.op == "zext" and y.op == "const":  # (i < 0) * len(a)
        if (index := _tested(x.args[0], "slt")) is not None:
            yield index, (0, y.number - 1)
    elif value.op == "select":
        wrapped = value.args[1]
        if _tested(x, "slt") is y and wrapped.op == "add" and wrapped.args[0] is y:
            if wrapped.args[1].op == "const":  # i + len(a) if i < 0 else i
                yield y, (0, wrapped.args[1].number - 1)
        elif (code := fault_code(value)) is not None and _is_recorded(code):
            if _is_old(code):
                yield code, (0, 0)
            yield from ((check, (1, 1)) for check in _checks_behind(value.args[1]))
    elif value.detail == "llvm.fptosi.sat":  # Saturating takes three comparisons, and so do checks.
        most = 2.0 ** (BITS[value.type] - 2)
        yield x, (-most, most)
    elif value.op == "fcmp" and y.op == "const" and y.number >= _OVERFLOW:
        for source in _ints_behind(x, depth=6):
            yield source, (-_MODEST, _MODEST)


def _is_old(code: Value) -> bool:
    """Whether a fault's code comes from before the stretch, or from a loop or a branch."""
    return bare(code).op == "param"


def _is_recorded(code: Value) -> bool:
    """Whether the code is an old one, with later faults recorded after it."""
    while (earlier := fault_code(bare(code))) is not None:
        code = earlier
    return _is_old(code)


def _checks_behind(code: Value) -> Iterator[Value]:
    """Each `ok` in the `0 if ok else number` from which a fault's code is chosen."""
    pending, seen = [code], {code}
    while pending:
        if (value := pending.pop()).op != "select":
            continue
        flag, *sides = value.args
        if is_const(sides[0], 0) and sides[1].op == "const":
            yield flag
        pending += [side for side in sides if side not in seen]
        seen.update(sides)


def _ints_behind(value: Value, depth: int) -> Iterator[Value]:
    if value.op == "sitofp":
        yield value.args[0]
    elif depth and (value.op in ("fadd", "fsub") or value.detail == "llvm.fabs"):
        for arg in value.args:
            yield from _ints_behind(arg, depth - 1)
    elif depth and value.op == "fmul" and abs(value.args[1].number) == 1:
        yield from _ints_behind(value.args[0], depth - 1)
