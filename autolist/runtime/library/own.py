"""Our own functions, where converted code calls them."""

from __future__ import annotations

from autolist.runtime.core.rules import Effects, Library, Rule


def _judge(fn: object, module: str) -> Rule | None:
    if module == "autolist.api" or not callable(fn):
        return None
    if module.startswith(("autolist.runtime.lists", "autolist.runtime.explicit")):
        return Rule(Effects.TRACEABLE)
    return Rule(overload=fn)


LIBRARY = Library(("autolist",), judge=_judge)
