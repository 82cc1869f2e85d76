"""`min` and `max` as loops, so that ties and NaN are Python's."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from autolist.runtime.branching import distribute
from autolist.runtime.branching.branches import merge
from autolist.runtime.branching.conditions import truth
from autolist.runtime.core.symbolic import Marker
from autolist.runtime.dispatch import reductions, special
from autolist.runtime.dispatch.comparisons import ordered
from autolist.runtime.dispatch.comprehensions import could_stage, iterate
from autolist.runtime.numeric import arithmetic, numbers

#: The item, after its key if there is one.
Best = tuple[object, ...]
_NOTHING_YET = Marker("no value yet")


def extreme(builtin: Callable[..., Any], *args: object, **options: Any) -> object:
    """`min` or `max`, whose `key` is converted already."""
    key = options.get("key")
    iterable = args[0] if len(args) == 1 else args
    if (
        not could_stage(iterable, key)
        or not args
        or options.keys() - {"key", "default"}
        or (args[1:] and "default" in options)
    ):
        items = [iterate(iterable)] if len(args) == 1 else args
        return special.natively(lambda: builtin(*items, **options), items, special.COMPARING)
    op = "<" if builtin is min else ">"

    def step(best: object, item: object) -> object:
        candidate = (item,) if key is None else (key(item), item)
        return distribute.apply(_better, best, candidate, op)

    def result(best: Best | Marker) -> object:
        if not isinstance(best, Marker):
            return best[-1]
        return builtin((), **options)

    return distribute.apply(result, reductions.fold(iterable, _NOTHING_YET, step))


def _better(best: Best | Marker, candidate: Best, op: str) -> object:
    if isinstance(best, Marker):
        return candidate
    a, b = candidate[0], best[0]
    if len(best) == 1 and all(numbers.kind_of(value) is int for value in (a, b)):
        return ((arithmetic.minimum if op == "<" else arithmetic.maximum)(b, a),)
    return merge(distribute.apply(lambda a, b: truth(ordered(op, a, b)), a, b), candidate, best)
