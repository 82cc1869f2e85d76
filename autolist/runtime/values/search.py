"""Looking for what is not known yet inside Python's containers."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from autolist.runtime.core import graph, nodes
from autolist.runtime.core.symbolic import StagedValue


def everything_in(value: object) -> Iterator[object]:
    """`value` and everything in its containers, but not what a stand-in is made of."""
    return graph.reachable([value], _children)


def _children(value: object) -> Sequence[object]:
    is_closed = isinstance(value, StagedValue) and not isinstance(value, nodes.Transparent)
    return () if is_closed else nodes.children(value)
