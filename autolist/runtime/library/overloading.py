"""The decorators by which a library's file says what runs in place of a function.

overloads = Overloads()

@overloads(len)
def _len(original, value): ...

@overloads.polyfill(bisect.bisect_left)
def bisect_left(a, x): ...

LIBRARY = Library(overloads=overloads)
"""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import TypeVar

from autolist.runtime.branching import distribute
from autolist.runtime.core import context
from autolist.runtime.core.rules import Function
from autolist.runtime.dispatch import calls, escape, foreign
from autolist.runtime.values import containers
from autolist.runtime.values.choice import Choice

F = TypeVar("F", bound=Function)


def meets_stand_ins(*args: object, **kwargs: object) -> bool:
    """Whether a library's own code could not run a call, or could not have its effects staged."""
    if context.is_staging() or escape.compares_unknown((args, kwargs)):
        return True
    return any(containers.has_runs(containers.contents(arg)) for arg in args)


class Overloads(dict[int, Function]):
    """What runs in place of each function, by its identity."""

    def __call__(self, *originals: object, choices: bool = True) -> Callable[[F], F]:
        """For a function that takes the original and then its arguments.

        With `choices`, it runs once for each option of an argument that the data chooses.
        """

        def register(fn: F) -> F:
            def run(original: object, /, *args: object, **kwargs: object) -> object:
                if choices and Choice in map(type, args):
                    return distribute.apply(functools.partial(fn, original, **kwargs), *args)
                return fn(original, *args, **kwargs)

            self.update({id(original): functools.partial(run, original) for original in originals})
            return fn

        return register

    def polyfill(
        self,
        original: Function,
        when: Callable[..., bool] = meets_stand_ins,
        otherwise: Function | None = None,
    ) -> Callable[[F], F]:
        """For a function in `polyfills/` that does what `original` does.

        It runs under a trace, for the arguments that `when` accepts. Any other call goes to
        `otherwise`, or to the original by its rule.
        """

        def register(fn: F) -> F:
            def run(*args: object, **kwargs: object) -> object:
                if not context.is_direct() and when(*args, **kwargs):
                    return calls.call(fn)(*args, **kwargs)
                return (otherwise or foreign.wrapped(original))(*args, **kwargs)

            self[id(original)] = run
            return fn

        return register
