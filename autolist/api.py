"""The decorator, and the functions around it."""

from __future__ import annotations

import copy
import dataclasses
import functools
import operator
import sys
from collections.abc import Callable
from types import FrameType, FunctionType, MethodType
from typing import Any, SupportsIndex, TypeVar, overload

from autolist import causes, pickling, source
from autolist.conversion import continuations_of, convert_function, generated_source
from autolist.errors import ConversionError, Location
from autolist.jitting.direct_calls import DirectCalls
from autolist.jitting.tracing import Invocation
from autolist.runtime import operators
from autolist.runtime.core import context, trust
from autolist.runtime.core.context import Gate, Options
from autolist.runtime.core.rules import Effects, Function, Library, Registry, Trait
from autolist.runtime.dispatch import (
    boundary,
    callbacks,
    calls,
    escape,
    special,
    tracebacks,
)
from autolist.runtime.library.registry import LIBRARIES

F = TypeVar("F", bound=Callable[..., Any])

LARGEST_CAPACITY = 2**31 - 2


class ConvertedFunction(callbacks.Converted, context.Decorated):
    """What `convert` returns."""

    # In a slot, so that `functools.wraps` does not copy it to another wrapper.
    __slots__ = ("_direct_calls",)

    def __init__(self, fn: Callable[..., Any], options: Options) -> None:
        vars(self).update(getattr(fn, "__dict__", {}) if type(fn) is FunctionType else {})
        vars(self).pop(pickling.COPY, None)
        super().__init__(fn, options, GATE)
        self._direct_calls = DirectCalls(options, GATE)

    def __call__(self, /, *args: object, **kwargs: object) -> object:
        if context.here.is_handed_over:
            return self._fn(*args, **kwargs)
        try:
            if context.here.session is not None or not context.is_direct():
                return super().__call__(*args, **kwargs)
            converted = functools.partial(boundary.run, self._resolve, self._options, args, kwargs)
            return self._direct_calls(Invocation(self._fn, args, kwargs), converted)
        except Exception as error:
            # A bare `raise` does not add this frame again.
            error.__traceback__ = tracebacks.past_our_frames(error.__traceback__)
            raise

    def _resolve(self) -> Callable[..., Any]:
        fn = self._fn
        if type(fn) is FunctionType and _is_meant(fn):
            return calls.chosen(fn, GATE.twin(fn))
        return super()._resolve()

    def _as_written_(self) -> object | None:
        return self._fn

    def __get__(self, instance: object, owner: type | None = None) -> object:
        is_bound = instance is not None and type(self._fn) is FunctionType
        return MethodType(self, instance) if is_bound else self

    def __getattr__(self, name: str) -> object:
        if name == "__annotations__":  # From Python 3.14 on they are computed when first read.
            return self._fn.__annotations__
        raise AttributeError(f"{type(self).__name__!r} object has no attribute {name!r}")

    def __repr__(self) -> str:
        return f"<converted {self._fn!r}>"

    def __deepcopy__(self, memo: dict[int, Any]) -> ConvertedFunction:
        fn = copy.deepcopy(self._fn, memo)
        return self if fn is self._fn else type(self)(fn, self._options or Options())

    def __reduce__(self) -> str | tuple[object, ...]:
        path, fn = pickling.path_to(self), self._fn
        options = dataclasses.asdict(self._options or Options())
        if path is not None and self.__module__ != "__main__":
            return path
        if path is not None and type(fn) is FunctionType:
            fn = self._picklable
        elif type(inner := pickling.holder_of(self)) is type(self) and inner is not self:
            if inner._fn is fn:  # Converted a second time, for other options.
                return _reconverted, (inner, options)
        name = getattr(self, "__qualname__", None)
        return _unpickled, (fn, options, name, pickling.sources_for(self._fn))

    @functools.cached_property
    def _picklable(self) -> FunctionType:
        assert type(self._fn) is FunctionType
        return pickling.renamed(self._fn, f"{pickling.path_to(self)}.{pickling.COPY}")


# Pickles name these two functions, so they must stay where they are.
def _reconverted(fn: Function, options: dict[str, Any]) -> ConvertedFunction:
    return _converted(fn, Options(**options))


def _unpickled(
    fn: Function, options: dict[str, Any], name: str | None, texts: set[tuple[str, str]]
) -> object:
    for filename, text in texts:
        source.receive(filename, text)
    if (owner := pickling.owner_of(fn)) is not None:
        return owner
    converted = _reconverted(fn, options)
    if name is not None:
        vars(converted)["__qualname__"] = name
    return converted


def _is_meant(fn: FunctionType) -> bool:
    """Whether decorating `fn` asks for its own source to be converted.

    It does not for a library's wrapper, such as `jax.grad(f)`, or after `do_not_convert`.
    """
    is_librarys = (
        trust.package_of(fn) in RULES.having[Trait.TAKES_ARRAYS]
        or trust.rule_of(fn, RULES).effects is Effects.TRACEABLE
    )
    return not is_librarys and not trust.is_marked(fn, trust.UNCONVERTED)


def checked_capacity(capacity: SupportsIndex | None, caller: FrameType) -> int | None:
    """An error names the line that `caller` is at."""
    if capacity is None:
        return None
    try:
        value = operator.index(capacity)
    except TypeError:
        value = None
    if value is None or isinstance(capacity, bool):
        problem = "is not an integer"
    elif value < 0:
        problem = "is negative"
    elif value > LARGEST_CAPACITY:
        problem = "is too large to allocate"
    else:
        return value
    cause = causes.BAD_CAPACITY.of(capacity=capacity, problem=problem, largest=LARGEST_CAPACITY)
    raise ConversionError(cause.message(Location(caller.f_code.co_filename, caller.f_lineno)))


@overload
def convert(
    fn: F,
    *,
    capacity: int | None = None,
    strict: bool = False,
    checks: bool = True,
    checkpoint: bool = False,
    optimize: bool = True,
) -> F: ...
@overload
def convert(
    fn: None = None,
    *,
    capacity: int | None = None,
    strict: bool = False,
    checks: bool = True,
    checkpoint: bool = False,
    optimize: bool = True,
) -> Callable[[F], F]: ...
def convert(
    fn: object = None,
    *,
    capacity: int | None = None,
    strict: bool = False,
    checks: bool = True,
    checkpoint: bool = False,
    optimize: bool = True,
) -> object:
    """Make a function's loops, branches and lists run on JAX. Use it with or without arguments.

    Args:
        capacity: Under a JAX transformation, bounds each list, and each reverse-differentiated
            loop, that has no bound of its own. Exceeding it is an error.
        strict: Raise `ConversionError` for a long loop that cannot be staged, instead of warning.
        checks: With False, compiled code does not check indices, assertions or capacities, and
            so needs no host callback.
        checkpoint: Recompute instead of storing, so that a gradient's memory grows as the square
            root of the number of iterations.
        optimize: With False, each loop is compiled as written.
    """
    capacity = checked_capacity(capacity, sys._getframe(1))
    options = Options(capacity, strict, checks, checkpoint, optimize)
    return functools.partial(_converted, options=options) if fn is None else _converted(fn, options)


def _converted(fn: object, options: Options) -> Any:
    if isinstance(fn, classmethod | staticmethod):
        return type(fn)(_converted(fn.__func__, options))
    if not callable(fn):
        raise TypeError(f"convert takes a function, got {type(fn).__name__}")
    if type(fn) is ConvertedFunction and fn._options is not None:
        return ConvertedFunction(fn._fn, options.within(fn._options))
    claim_package(fn)
    return ConvertedFunction(fn, options)


def claim_package(fn: object) -> None:
    """The package of a function that the user decorates is theirs, wherever it is installed."""
    if (
        type(fn) is FunctionType
        and _is_meant(fn)
        and trust.package_of(fn) not in sys.stdlib_module_names
        and trust.package_of(fn) not in RULES.having[Trait.NEVER_CONVERTED]
    ):
        trust.user_packages.add(trust.package_of(fn))


def original(fn: object) -> FunctionType:
    """The Python function behind wrappers, methods and partials."""
    while type(fn) is not FunctionType or not _is_meant(fn) and hasattr(fn, "__wrapped__"):
        inner = (
            getattr(fn, "__func__", None)
            or getattr(fn, "func", None)
            or getattr(fn, "__wrapped__", None)
        )
        if inner is None and type(inner := type(fn).__call__) is not FunctionType:
            raise TypeError(f"{fn!r} is not a Python function")
        fn = inner
    return fn


def to_code(fn: Callable[..., Any]) -> str:
    """The source that `convert` generates for `fn`."""
    return generated_source(original(fn))


class _Mark:
    """Names the very function that was marked, as `functools.wraps` copies attributes to others."""

    def __init__(self, fn: object) -> None:
        self.fn = fn

    def __call__(self) -> object:
        return self.fn


def _marked(fn: Any, mark: str) -> Any:
    if isinstance(fn, classmethod | staticmethod):
        return type(fn)(_marked(fn.__func__, mark))
    if not callable(fn):
        raise TypeError(f"expected a function, got {type(fn).__name__}")
    if type(fn) is not FunctionType:
        inner = fn

        @functools.wraps(inner, updated=())
        def fn(*args: object, **kwargs: object) -> object:
            return inner(*args, **kwargs)

    setattr(fn, mark, _Mark(fn))
    return fn


def do_not_convert(fn: F) -> F:
    """Leave a function's source alone when converted code calls it."""
    return _marked(fn, trust.UNCONVERTED)


def pure(fn: F) -> F:
    """Vouch that a callable has no effects, so that loops can stage it. It runs unconverted."""
    return _marked(fn, trust.PURE)


# Decorating has no effects, so a staged block may define functions with these.
_DECORATORS: dict[int, Function] = {
    id(fn): fn for fn in (convert, _converted, do_not_convert, pure)
}
RULES = Registry(*LIBRARIES, Library(overloads=_DECORATORS))
GATE = Gate(
    functools.partial(convert_function, operators=operators),
    functools.partial(continuations_of, operators=operators),
    calls.call,
    special.user_method,
    escape.expose,
    RULES,
)
