"""Intervals of integers, which prove checks away and bound lists."""

from __future__ import annotations

import dataclasses
from math import inf
from typing import Any

_HUGE = 2**200  # Beyond this an end is as good as infinite, and repeated squaring must stay cheap.


def _times(a: float, b: float) -> float:
    return 0 if a == 0 or b == 0 else a * b


@dataclasses.dataclass(slots=True, unsafe_hash=True)
class Span:
    """The integers from `lo` to `hi` inclusive. An open end is an infinite float."""

    lo: Any = -inf
    hi: Any = inf

    @staticmethod
    def of(*values: float) -> Span:
        lo, hi = min(values), max(values)
        if lo >= -_HUGE and hi <= _HUGE:
            return Span(lo, hi)
        return Span(-inf if lo < -_HUGE else min(lo, _HUGE), inf if hi > _HUGE else max(hi, -_HUGE))

    def __add__(self, other: Span) -> Span:
        return Span(self.lo + other.lo, self.hi + other.hi)

    def __mul__(self, other: Span) -> Span:
        return Span.of(*(_times(a, b) for a in (self.lo, self.hi) for b in (other.lo, other.hi)))

    def scaled(self, factor: int) -> Span:
        if factor == 1 or factor == 0:
            return self if factor else ZERO
        return Span(-self.hi, -self.lo) if factor == -1 else self * Span.of(factor)

    def __or__(self, other: Span) -> Span:
        return Span(min(self.lo, other.lo), max(self.hi, other.hi))

    def __and__(self, other: Span) -> Span:
        """The intersection. It is empty only in code that cannot run, where any answer will do."""
        lo, hi = max(self.lo, other.lo), min(self.hi, other.hi)
        return Span(lo, hi) if lo <= hi else other

    def __le__(self, other: Span) -> bool:
        return bool(other.lo <= self.lo and self.hi <= other.hi)

    def __contains__(self, value: int) -> bool:
        return bool(self.lo <= value <= self.hi)

    def widened(self, other: Span) -> Span:
        """Open each end that `other` passes, so that a search for a fixed point ends."""
        return Span(
            self.lo if self.lo <= other.lo else -inf, self.hi if other.hi <= self.hi else inf
        )

    @property
    def magnitude(self) -> Any:
        return max(abs(self.lo), abs(self.hi))

    def minimum(self, other: Span) -> Span:
        return Span(min(self.lo, other.lo), min(self.hi, other.hi))

    def maximum(self, other: Span) -> Span:
        return Span(max(self.lo, other.lo), max(self.hi, other.hi))

    def floordiv(self, other: Span) -> Span:
        if other.lo > 0 and other.hi < inf:
            ends = [
                a if abs(a) == inf else a // b
                for a in (self.lo, self.hi)
                for b in (other.lo, other.hi)
            ]
            return Span.of(*ends)
        return Span(-self.magnitude, self.magnitude)

    def mod(self, other: Span) -> Span:
        return Span(min(other.lo + 1, 0), max(other.hi - 1, 0))


ANY = Span()
ZERO = Span(0, 0)
BIT = Span(0, 1)
INT32 = Span(-(2**31), 2**31 - 1)
INT64 = Span(-(2**63), 2**63 - 1)
