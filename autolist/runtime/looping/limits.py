"""The bound that a loop's own condition puts on its iterations.

Going on means that some int is not negative. If every iteration lowers that int, it runs out.
"""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import Any, NamedTuple

from autolist.runtime.core.symbolic import ANYTHING
from autolist.runtime.looping.carry import Carried
from autolist.runtime.numeric import arithmetic, numbers
from autolist.runtime.numeric.numbers import Atom, Number, span_of
from autolist.runtime.numeric.spans import Span

UNBOUNDED = 2**62


class _Counter(NamedTuple):
    """An atom of the body: its value in the first iteration, and what one iteration adds."""

    start: int | Number
    step: int | Number


def most_iterations(go: Any, index: Atom, carried: Sequence[Carried]) -> int | None:
    """`go` says whether another iteration follows the one that was traced."""
    measures: list[Any] = arithmetic.implications(go)
    # As for `i < n and j < m`, where an iteration advances only one of the two.
    measures += [functools.reduce(_plus, measures)] if len(measures) > 1 else []
    counters = {index: _Counter(0, 1)} | {
        item.offset(item.before).atom: _Counter(
            item.offset(item.start), numbers.difference(item.after, item.before)
        )
        for item in carried
        if item.placeholder is not None
        and item.is_int
        and item.after is not None
        and item.after is not ANYTHING
    }
    limits = [_limit(measure, counters, go) for measure in measures if numbers.terms_of(measure)]
    return min((limit for limit in limits if limit is not None), default=None)


def _limit(measure: Number, counters: dict[Atom, _Counter], go: Number) -> int | None:
    others = {atom: factor for atom, factor in measure.terms.items() if atom not in counters}
    room = _given(go, Number(int, others, measure.const)).hi
    step: int | Number = 0
    for atom in measure.terms.keys() & counters.keys():
        room += span_of(counters[atom].start).scaled(measure.terms[atom]).hi
        step = _plus(step, counters[atom].step, measure.terms[atom])
    fall = -_given(go, step).hi
    return max(room // fall + 2, 2) if fall > 0 and room < UNBOUNDED else None


def _plus(total: int | Number, value: int | Number, factor: int = 1) -> int | Number:
    return numbers.difference(total, numbers.scaled(value, -factor))


def _given(go: Number, value: int | Number) -> Span:
    """The span of `value` where `go` holds, as a step that follows `if ...: break` then ran."""
    holding = dict(_flag(test.atom) for test in numbers.conjuncts(go))
    for atom, factor in numbers.terms_of(value).items():
        flag, sign = _flag(atom)
        if flag in holding:
            value = _plus(value, Number(int, {atom: -1}, int(holding[flag] == sign)), factor)
    return span_of(value)


def _flag(atom: Atom) -> tuple[Atom, bool]:
    return (atom, True) if atom.opposite is None else (atom.opposite.atom, False)
