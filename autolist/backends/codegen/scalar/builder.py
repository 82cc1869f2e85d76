"""Writing scalar code. What is constant, repeated or settled by intervals is left out at once."""

from __future__ import annotations

import contextlib
import itertools
import math
from collections.abc import Callable, Hashable, Iterator, Sequence

import numpy as np

from autolist.backends.codegen.scalar import intervals
from autolist.backends.codegen.scalar.code import (
    BITS,
    FLOATS,
    PAIRS,
    PARTS,
    Allocation,
    Code,
    Fork,
    Sharing,
    Store,
    Value,
    While,
    bare,
    is_const,
)

#: A number stands for the constant of the other operand's type.
Term = Value | float
_COMMUTATIVE = frozenset(["add", "mul", "and", "or", "xor"])


def param(type: str, bounds: intervals.Interval | None = None) -> Value:
    return Value("param", type, (), *(bounds or intervals.WHOLE[type]))


def _untruncated(x: Value) -> Value | None:
    """`y`, if this is `ceil(y) if y < 0 else floor(y)`. A cast to an int truncates anyway."""
    if x.op != "select" or [part.detail for part in x.args] != ["olt", "llvm.ceil", "llvm.floor"]:
        return None
    y = x.args[0].args[0]
    return y if is_const(x.args[0].args[1], 0) and all(p.args[0] is y for p in x.args) else None


class Builder:
    def __init__(self) -> None:
        self.code: Code = []
        #: The values that the current place can see, by how they are computed.
        self._known: dict[Hashable, Value] = {}
        self._constants: dict[Hashable, Value] = {}

    @contextlib.contextmanager
    def block(self, code: Code | None = None) -> Iterator[Code]:
        """Write into a nested block, whose values are not seen after it."""
        outer, count = self.code, len(self._known)
        self.code = [] if code is None else code
        try:
            yield self.code
        finally:
            self.code = outer
            while len(self._known) > count:
                self._known.popitem()

    def const(self, type: str, number: float) -> Value:
        if type in PARTS:
            return self.pair(*(self.const(PARTS[type], x) for x in (number.real, number.imag)))
        if type in FLOATS:
            number = float(np.float32(number) if type == "float" else number)
            key: Hashable = type, np.float64(number).tobytes()
            is_whole = math.isfinite(number) and number == int(number)
            bounds = (number, number) if is_whole else intervals.WHOLE[type]
        else:
            number = intervals.wrapped(int(number), type)
            key, bounds = (type, number), (number, number)
        if key not in self._constants:
            self._constants[key] = Value("const", type, (), *bounds, number=number)
        return self._constants[key]

    def index(self, number: int) -> Value:
        return self.const("i64", number)

    def emit(self, op: str, type: str, args: tuple[Value, ...], detail: str = "") -> Value:
        if op in _COMMUTATIVE and args[0].op == "const":
            args = args[::-1]
        key = op, type, args, detail
        if (value := self._known.get(key)) is not None:
            return value
        lo, hi = intervals.of(op, type, args, detail)
        if lo == hi and type not in FLOATS:
            return self.const(type, lo)
        if (value := self._simplified(op, type, args, detail)) is None:
            self.code.append(value := Value(op, type, args, lo, hi, detail))
        self._known[key] = value
        return value

    def _simplified(self, op: str, type: str, args: tuple[Value, ...], detail: str) -> Value | None:
        x, y = args[0], args[-1]
        if op == "select":
            return self._chosen(*args)
        if op == "extractvalue" and x.op == "pair":
            return x.args[int(detail)]
        if op == "pair" and [(p.op, p.detail, p.args) for p in args] == [
            ("extractvalue", k, x.args) for k in "01"
        ]:
            return x.args[0]
        if op in ("add", "sub", "or", "xor", "shl", "lshr", "ashr") and is_const(y, 0):
            return x
        if op in ("mul", "sdiv", "udiv") and is_const(y, 1):
            return x
        if op == "and" and is_const(y, 1 if type == "i1" else -1):
            return x
        if op in ("and", "or") and x is y:
            return x
        if op == "add" and y.op == "const" and x.op == "add" and x.args[1].op == "const":
            return self.op("add", x.args[0], x.args[1].number + y.number)
        if op == "and" and x.detail == y.detail == "slt" and x.args[0] is y.args[0]:
            if y.args[1].op == "const":  # `range(n)` and its bound, as the test of a counted loop.
                return self.compare("slt", x.args[0], self.call("llvm.smin", x.args[1], y.args[1]))
        if op == "add" and x.op == "sub" and x.args[1] is y:
            return x.args[0]
        if op == "call" and detail in ("llvm.smin", "llvm.smax"):
            if x.hi <= y.lo or y.hi <= x.lo:
                return x if (x.hi <= y.lo) == (detail == "llvm.smin") else y
        if op == "icmp" and detail == "ne" and is_const(y, 0):
            return self._nonzero(x)
        if op == "icmp" and detail == "sgt" and is_const(y, 0) and x.lo >= 0:
            return self._nonzero(x)
        if op == "call" and detail.startswith("llvm.fpto") and (exact := _untruncated(x)):
            return self.emit(op, type, (exact,), detail)
        if detail == "llvm.fptosi.sat" and intervals.fits((x.lo, x.hi), type):
            return self.cast("fptosi", x, type)
        if op == "xor" and y.op == "const" and x.op == "xor" and x.args[1] is y:
            return x.args[0]
        if op == "trunc" and x.op in ("sext", "zext") and x.args[0].type == type:
            return x.args[0]
        if op == "sext" and x.op == "trunc" and (wide := x.args[0]).type == type:
            return wide if intervals.fits((wide.lo, wide.hi), x.type) else None
        return None

    def _nonzero(self, x: Value) -> Value | None:
        """`x != 0`, where the `lax` form has hidden a flag from XLA in arithmetic."""
        flags = [part.args[0] for part in x.args if part.op == "zext" and part.args[0].type == "i1"]
        if x.type == "i1":
            return x
        if x.op == "add" and len(flags) == 2:
            return self.op("or", flags[0], flags[1])
        if x.op == "or" and x.args[1].op == "const" and x.args[1].number:
            return self.const("i1", 1)
        return x.args[0] if x.op == "zext" and x.args[0].type == "i1" else None

    def _chosen(self, flag: Value, yes: Value, no: Value) -> Value | None:
        if flag.op == "const":
            return yes if flag.number else no
        if yes is no or is_const(yes, 1) and is_const(no, 0) and yes.type == "i1":
            return yes if yes is no else flag
        if yes.type in PARTS:  # LLVM has no vectors of pairs.
            return self.pair(*(self.select(flag, *xs) for xs in zip(*map(self.parts, (yes, no)))))
        if yes.type == "i1" and (no is flag or is_const(no, 0)):
            return self.op("and", flag, yes)
        if flag.op == "icmp" and flag.detail == "eq" and flag.args == (no, yes):
            return no
        return self._floored(flag, yes, no) if no.op in ("sdiv", "srem") else None

    def _floored(self, flag: Value, lowered: Value, truncated: Value) -> Value | None:
        """A shift or a mask, if this is how JAX computes `x // 2**k` or `x % 2**k`."""
        x, divisor = truncated.args
        if divisor.op != "const" or (n := int(divisor.number)) < 2 or n & (n - 1):
            return None
        rest = self.op("srem", x, divisor)
        if truncated.op == "srem":
            is_negative, amended = self.compare("slt", rest, 0), self.op("add", rest, n)
            result = self.op("and", x, n - 1)
        else:
            is_negative, amended = (
                self.compare("ne", self.clamp(x, -1, 1), 1),
                self.op("sub", truncated, 1),
            )
            result = self.op("ashr", x, n.bit_length() - 1)
        is_inexact = self.op("and", is_negative, self.compare("ne", rest, 0))
        return result if flag is is_inexact and lowered is amended else None

    def _term(self, term: Term, type: str) -> Value:
        return term if isinstance(term, Value) else self.const(type, term)

    def op(self, op: str, x: Value, y: Term, flags: str = "") -> Value:
        return self.emit(op, x.type, (x, self._term(y, x.type)), flags)

    def compare(self, predicate: str, x: Value, y: Term) -> Value:
        op = "fcmp" if x.type in FLOATS else "icmp"
        return self.emit(op, "i1", (x, self._term(y, x.type)), predicate)

    def select(self, flag: Value, yes: Term, no: Term) -> Value:
        type = next(term.type for term in (yes, no) if isinstance(term, Value))
        return self.emit("select", type, (flag, self._term(yes, type), self._term(no, type)))

    def call(self, name: str, x: Value, *rest: Term) -> Value:
        """A function without effects, of LLVM or of the C library, whose result is like `x`."""
        return self.emit("call", x.type, (x, *(self._term(term, x.type) for term in rest)), name)

    def pair(self, real: Value, imaginary: Value) -> Value:
        return self.emit("pair", PAIRS[real.type], (real, imaginary))

    def parts(self, z: Value) -> list[Value]:
        return [self.emit("extractvalue", PARTS[z.type], (z,), k) for k in "01"]

    def cast(self, op: str, x: Value, type: str) -> Value:
        return x if x.type == type else self.emit(op, type, (x,))

    def resized(self, x: Value, type: str, is_signed: bool) -> Value:
        grow = "sext" if is_signed else "zext"
        return self.cast("trunc" if BITS[type] < BITS[x.type] else grow, x, type)

    def clamp(self, x: Value, lo: int, hi: int) -> Value:
        if lo <= x.lo and x.hi <= hi:
            return x
        return self.call("llvm.smin", self.call("llvm.smax", x, lo), hi)

    def narrow(self, x: Value, lo: float, hi: float) -> Value:
        """`x`, which the caller knows to be within these bounds at this place."""
        lo, hi = max(lo, x.lo), min(hi, x.hi)
        if lo > hi or (lo, hi) == (x.lo, x.hi):  # The first is a place that is never reached.
            return x
        if lo == hi:
            return self.const(x.type, lo)
        self.code.append(value := Value("narrow", x.type, (bare(x),), lo, hi))
        return value

    # No access can leave its allocation: an index is clamped unless intervals prove it in range.
    def load(self, source: Allocation, index: Value) -> Value:
        index, bounds = self.clamp(index, 0, source.size - 1), intervals.WHOLE[source.type]
        self.code.append(value := Value("load", source.type, (index,), *bounds, source=source))
        return value

    def store(
        self, target: Allocation, index: Value, value: Value, when: Value | None = None
    ) -> None:
        assert value.type == target.type and target.content is None
        if when is None or not is_const(when, 0):
            when = None if when is None or when.op == "const" else when
            self.code.append(Store(target, self.clamp(index, 0, target.size - 1), value, when))

    def loop(
        self,
        inits: Sequence[Value],
        test: Callable[[list[Value]], Value],
        step: Callable[[list[Value]], Sequence[Value]],
        params: list[Value] | None = None,
        sharing: Sharing | None = None,
        has_lanes: bool = False,
    ) -> list[Value]:
        """The state once `test` fails."""
        params = [param(init.type) for init in inits] if params is None else params
        with self.block() as head:
            count, condition = len(self._known), test(params)
            # A body that repeats the test finds it true, and so needs nothing of the head.
            for key in list(itertools.islice(reversed(self._known), len(self._known) - count)):
                if self._known[key] is condition:
                    self._known[key] = self.const("i1", 1)
            with self.block() as body:
                nexts = list(step(params))
        assert [value.type for value in nexts] == [init.type for init in inits]
        self.code.append(
            While(params, list(inits), head, condition, body, nexts, sharing, has_lanes)
        )
        return params

    def repeat(
        self,
        count: int,
        inits: Sequence[Value],
        step: Callable[[Value, list[Value]], Sequence[Value]],
    ) -> list[Value]:
        """The state after `step` has had each index below `count`."""
        if count == 1:
            return list(step(self.index(0), list(inits)))

        def counted(state: list[Value]) -> list[Value]:
            index = self.narrow(state[0], 0, count - 1)
            return [self.op("add", index, 1), *step(index, state[1:])]

        params = [param("i64", (0, count)), *(param(init.type) for init in inits)]
        start = [self.index(0), *inits]
        return self.loop(start, lambda s: self.compare("slt", s[0], count), counted, params)[1:]

    def join(
        self,
        condition: Value | None,
        sides: tuple[Code, Code],
        yields: tuple[list[Value], list[Value]],
    ) -> list[Value]:
        """The results of a `Fork` between blocks that are written already."""
        results = [param(a.type, (min(a.lo, b.lo), max(a.hi, b.hi))) for a, b in zip(*yields)]
        self.code.append(Fork(condition, sides, yields, results))
        # A value that both sides give was made before either.
        return [a if a is b else result for a, b, result in zip(*yields, results, strict=True)]

    def when(self, condition: Value, action: Callable[[], object]) -> None:
        with self.block() as side:
            action()
        self.join(condition, (side, []), ([], []))
