"""Walking graphs of objects, which may have cycles and be nested deeper than Python's stack."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import NamedTuple


def reachable(
    roots: Iterable[object], neighbours: Callable[[object], Iterable[object]]
) -> Iterator[object]:
    """Each object that can be reached from `roots`, once, and the nearest first."""
    pending = deque(roots)
    # It holds the objects too, as a new object may get the `id` of one that is freed.
    seen: dict[int, object] = {}
    while pending:
        if id(value := pending.popleft()) not in seen:
            seen[id(value)] = value
            yield value
            pending += neighbours(value)


class Inside(NamedTuple):
    """What a visitor returns to have a value's parts rewritten before the value is."""

    parts: Sequence[object]
    #: Gives the result, from the results for the parts.
    finish: Callable[[list[object]], object]


class Rewrite:
    """Maps values by `visit`, which returns a value's replacement or an `Inside`.

    Each object is visited once, so two references to it become two references to its replacement.
    A reference back to an object that is still being rewritten stays as it is.
    """

    def __init__(self, visit: Callable[[object], object]) -> None:
        self._visit = visit
        self._done: dict[int, tuple[object, object]] = {}

    def __call__(self, root: object) -> object:
        done, results = self._done, list[object]()
        # For each value that is open: its parts yet to visit, and the results for the others.
        stack: list[tuple[object, Inside | None, Iterator[object], list[object]]]
        stack = [(None, None, iter([root]), results)]
        while stack:
            value, inside, parts, new = stack[-1]
            for part in parts:
                if id(part) not in done:
                    done[id(part)] = part, part
                    if type(result := self._visit(part)) is Inside:
                        stack.append((part, result, iter(result.parts), []))
                        break
                    done[id(part)] = part, result
                new.append(done[id(part)][1])
            else:
                stack.pop()
                if inside is not None:
                    done[id(value)] = value, (result := inside.finish(new))
                    stack[-1][3].append(result)
        return results[0]
