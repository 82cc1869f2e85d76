"""Preparing values for code that is not converted, which must never meet a stand-in."""

from __future__ import annotations

import gc
from collections import deque
from collections.abc import Callable, Sequence
from types import FunctionType
from typing import Any

import jax

from autolist import causes
from autolist.runtime.branching import distribute
from autolist.runtime.core import context, graph, nodes, reach
from autolist.runtime.core.context import here
from autolist.runtime.core.refusal import Refusal
from autolist.runtime.core.symbolic import Aware, StagedValue, Symbolic, stands_for
from autolist.runtime.heap import births, journal
from autolist.runtime.lists import rope
from autolist.runtime.numeric.numbers import TYPES as NUMBER_TYPES
from autolist.runtime.values import containers, tables
from autolist.runtime.values.search import everything_in


def is_calm() -> bool:
    """Whether no stand-in can exist, so that everything may be left to Python."""
    region = here.region
    return region is None or (
        region.journal is None and not context.session().segments and context.is_direct()
    )


def is_unknown(value: object) -> bool:
    """Whether any part of `value` is traced or symbolic."""
    return any(isinstance(part, jax.core.Tracer | Symbolic) for part in everything_in(value))


def compares_unknown(value: object) -> bool:
    """Whether comparing parts of `value` may be traced, as under a trace it is for any array."""
    arrays = jax.core.Tracer if context.is_direct() else jax.Array
    return any(
        isinstance(part, (arrays, Symbolic)) or journal.is_false_identity(part)
        for part in everything_in(value)
    )


def rewrite(value: object, convert: Callable[[Any], Any], in_place: bool = False) -> Any:
    """`value` with `convert` applied at every level. Containers that this changes are copied."""

    def visit(original: object) -> object:
        part = convert(original)

        def rebuild(layout: nodes.Layout, new: list[object]) -> object:
            result = nodes.refill(part, layout, new) if in_place else layout.build(new)
            journal.changed_unseen(result)
            if result is not original and not nodes.is_immutable(result):
                journal.entangle(births.new(result))
            return result

        is_leaf = isinstance(part, StagedValue | Aware)
        return part if is_leaf else nodes.inside(part, rebuild)

    return graph.Rewrite(visit)(value)


def _plain(part: object) -> object:
    if isinstance(part, StagedValue):
        return part._plain_()
    if tables.is_staged(part):
        raise tables.looked_into(part)
    if containers.has_runs(part):
        return births.new(rope.expanded(part) if type(part) is list else deque(rope.expanded(part)))
    return part


def made_plain(value: object) -> Any:
    """`value` with arrays for its numbers, put into the very containers that held them."""
    return rewrite(value, _plain, in_place=True)


def with_plain_values(
    value: object,
    then: Callable[[Any], Any],
    *,
    numbers: bool = True,
    arrays: bool = True,
) -> Any:
    """`then` of `value` with arrays for its numbers and real lists, once for each option of its
    choices. Without `numbers`, or `arrays`, stand-ins for those are left for `then` to handle."""

    def plain(part: object) -> object:
        if not arrays and stands_for(part, jax.Array):
            return part
        return part if not numbers and stands_for(part, *NUMBER_TYPES) else _plain(part)

    return distribute.inside(lambda pick: rewrite(value, lambda part: plain(pick(part))), then)


def expose(*roots: object) -> None:
    """Give real elements to every list that unconverted code could reach from `roots`."""
    session = here.session
    if session is None or not (session.segments or session.tables):
        return
    for value in graph.reachable(roots, _in_reach_of_unconverted_code):
        if tables.is_staged(value):
            raise tables.looked_into(value)
        if containers.has_runs(value):
            if context.is_staging():
                raise Refusal(causes.LIST_IN_REACH)
            rope.realize(value)


def _in_reach_of_unconverted_code(value: object) -> Sequence[object]:
    if isinstance(value, StagedValue | Aware | context.Region):
        return ()
    if isinstance(value, type):
        return [item for item in vars(value).values() if type(item) in (list, dict, deque)]
    if isinstance(value, FunctionType):
        return reach.from_function(value)
    return () if nodes.is_atomic(value) else gc.get_referents(value)
