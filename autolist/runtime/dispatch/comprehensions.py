"""Comprehensions, unpacking, and the other ways to iterate without a `for` statement."""

from __future__ import annotations

import dataclasses
import itertools
import operator
from collections import deque
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from types import GeneratorType
from typing import Any, TypeVar, cast

import jax

from autolist import causes
from autolist.runtime.branching import conditions, distribute
from autolist.runtime.core import context, faults
from autolist.runtime.core.context import here
from autolist.runtime.core.refusal import Refusal, reported
from autolist.runtime.core.symbolic import Symbolic
from autolist.runtime.dispatch import escape
from autolist.runtime.heap import births, journal, storage
from autolist.runtime.lists import rope
from autolist.runtime.looping import (
    handover,
    indexed,
    loops,
    nesting,
    producers,
    report,
    screening,
    sources,
)
from autolist.runtime.looping.producers import Body, Producer
from autolist.runtime.numeric.numbers import Number
from autolist.runtime.values import containers, padded, sharing, tables, unseen_views
from autolist.runtime.values.choice import options_of
from autolist.runtime.values.containers import contents
from autolist.runtime.values.jumps import Jump

T = TypeVar("T")
S = TypeVar("S", bound=Collection[object])


def iterate(value: Any) -> Any:
    """`value`, ready for Python's own iteration."""
    if here.session is None:
        return value
    if containers.has_runs(inner := contents(value)):
        return rope.iterate(inner)
    if tables.is_staged(value):
        value = tables.items_of(value)
    if type(value) is not Each and isinstance(value, Producer):
        return value if value.is_staged() else iterate(value.plain())
    if (
        isinstance(value, Symbolic)
        and not hasattr(type(value), "__iter__")
        and (source := sources.of(value))
    ):
        return sources.Cursor(source)
    if isinstance(value, jax.Array) and (value := storage.latest(value)).ndim > 1:
        return [sources.row_view(row, value, index) for index, row in enumerate(value)]
    screening.before_consuming(value)
    noted = unseen_views.yielded(value)
    return value if noted is value else screening.made_here(noted)


def _is_flat(pattern: tuple[Any, ...]) -> bool:
    return tuple not in map(type, pattern)


def _has_unknown_length(value: object) -> bool:
    return here.session is not None and (
        containers.has_runs(inner := contents(value)) and type(containers.length(inner)) is not int
    )


def _around_star(parts: list[object], pattern: tuple[Any, ...]) -> list[Any]:
    """Real elements for the plain targets, and between them the segments for the starred one."""
    before, plain = pattern.index(...), len(pattern) - 1
    message = f"not enough values to unpack (expected at least {plain})"
    faults.require(containers.length(parts) >= plain, ValueError, message)
    return [
        *(rope.get(parts, i) for i in range(before)),
        *rope.sliced(parts, slice(before, before - plain or None)),
        *(rope.get(parts, i) for i in range(before - plain, 0)),
    ]


def unpack(value: object, pattern: tuple[Any, ...]) -> Iterable[object]:
    """What to assign to a tuple of targets.

    The `pattern` of `a, (b, c), *rest` is `(None, (None, None), ...)`.
    """
    if type(value) is tuple and _is_flat(pattern):
        return value
    if options_of(value)[0] is not value:  # Each option gives a tuple, and those are merged.
        return distribute.apply(_checked, value, pattern)
    value = list_(value) if padded.is_padded(value) else value
    if containers.has_runs(inner := contents(value)) and ... not in pattern:
        faults.require(
            containers.length(inner) == len(pattern),
            ValueError,
            f"expected {len(pattern)} values to unpack",
        )
        value = [rope.get(inner, i) for i in range(len(pattern))]
    is_starred = ... in pattern and _has_unknown_length(value)
    value = _around_star(inner, pattern) if is_starred else iterate(value)
    if _is_flat(pattern) or here.session is None or not isinstance(value, tuple | list):
        return value
    star = pattern.index(...) if ... in pattern else len(pattern)
    items = list(value)
    for position, target in enumerate(pattern):
        at = position if position < star else position - len(pattern)
        if type(target) is tuple and -len(items) <= at < len(items):
            items[at] = unpack(items[at], target)
    return items


def _checked(value: object, pattern: tuple[Any, ...]) -> tuple[Any, ...]:
    # A tuple cannot hold segments.
    items = tuple(unpack(iterate(value) if ... in pattern else value, pattern))
    if ... not in pattern and len(items) != len(pattern):
        raise ValueError(f"expected {len(pattern)} values to unpack, got {len(items)}")
    return items


def _flattened(value: object, pattern: tuple[Any, ...]) -> list[Any]:
    """The values of the targets in `pattern`, from left to right."""
    items = _assigner(len(pattern), pattern.index(...) if ... in pattern else -1)(
        unpack(value, pattern)
    )
    if ... in pattern:
        births.new(items[pattern.index(...)])
    if _is_flat(pattern):
        return items
    return [
        leaf
        for item, target in zip(items, pattern, strict=True)
        for leaf in (_flattened(item, target) if type(target) is tuple else [item])
    ]


_ASSIGNERS: dict[tuple[int, int], Callable[[Any], list[Any]]] = {}


def _assigner(count: int, star: int) -> Callable[[Any], list[Any]]:
    """Python's own unpacking, for its exact errors."""
    if (count, star) not in _ASSIGNERS:
        targets = "".join(f"{'*' * (i == star)}v{i}, " for i in range(count))
        scope: dict[str, Any] = {}
        exec(
            f"def assign(value):\n [{targets}] = value\n return [{targets.replace('*', '')}]", scope
        )
        _ASSIGNERS[count, star] = scope["assign"]
    return _ASSIGNERS[count, star]


class Each(Producer):
    """A generator expression, which can also be run as a staged loop.

    `(f(x) for x in xs if ok(x))` is `Each(xs, f, when=ok)`. `unpack` is the pattern of a tuple of
    targets. With `nested`, `fn` gives the expression for the next `for` clause.
    """

    def __init__(
        self,
        iterable: Any,
        fn: Callable[..., Any],
        when: Callable[..., object] | None = None,
        unpack: tuple[object, ...] | None = None,
        nested: bool = False,
    ) -> None:
        super().__init__()
        iterable = iterable if here.session is None else loops.as_producer(iterable)
        is_staged = isinstance(iterable, Symbolic | Producer | jax.Array)
        if not is_staged and sources.of(iterable) is None:
            was_iterator = isinstance(iterable, Iterator)
            if not was_iterator:
                screening.before_consuming(iterable)
            iterable = iter(iterable)  # As Python does at once, with its error if that fails.
            if not was_iterator:
                screening.made_here(iterable)
        self.iterable, self.fn, self.when = iterable, fn, when
        self.pattern, self.nested = unpack, nested
        #: What gives its items, from when the first is asked for.
        self.generator: Iterator[object] | None = None
        births.new(screening.made_here(self))

    def loop(self, body: Body) -> Jump | None:
        is_fused = self.generator is None and could_stage(self, body)
        if is_fused and producers.has_one_reader(self, body):
            return _fused(self, producers.forgetful(body))
        pullable = self.pullable() if is_fused or self.generator is not None else self
        return loops.unrolled(self, body) if pullable is self else pullable.loop(body)

    def pullable(self) -> Producer:
        """It turns into a generator, which can pause in a trace."""
        may_change = not context.is_staging() or id(self) in context.region().iterators
        if self.generator is None and may_change and could_stage(self):
            if not context.session().is_cautious:
                parts = self.iterable, self.fn, self.when, self.pattern, self.nested
                self.generator = cast(Producer, context.gate().call(generate)(*parts))
                self.iterable = ()
        return self.generator if isinstance(self.generator, Producer) else self

    def pull(self) -> tuple[bool | Number, object]:
        if isinstance(self.generator, Producer):
            return self.generator.pull()
        screening.before_consuming(self)
        return indexed.pulled(screening.made_here(self.plain()))

    def __next__(self) -> object:
        return next(self.generator or self.plain())

    def plain(self) -> Iterator[object]:
        """The real generator."""
        if self.generator is None:
            self.generator = generate(self.iterable, self.fn, self.when, self.pattern, self.nested)
        return self.generator


def targets(item: object, pattern: tuple[object, ...] | None) -> Sequence[object]:
    return (item,) if pattern is None else _flattened(item, pattern)


def _watched(fn: Callable[..., Any], args: Sequence[object]) -> Any:
    journal.watch(fn)  # It may assign a variable, with `:=`.
    return fn(*args)


def generate(
    iterable: object,
    fn: Callable[..., object],
    when: Callable[..., object] | None,
    pattern: tuple[object, ...] | None,
    nested: bool,
) -> Iterator[Any]:
    """A generator expression, run by Python. `polyfills/iterators.py` has the staged one."""
    for item in iterate(iterable):
        args = targets(item, pattern)
        if when is None or conditions.decide(_watched(when, args)):
            if nested:
                yield from _watched(fn, args)
            else:
                yield _watched(fn, args)


class _Spent(Iterator[object]):
    """What is left of a fused generator expression, which keeps no place to go on from."""

    @reported
    def __next__(self) -> object:
        raise Refusal(causes.SPENT_GENERATOR)


def for_each(iterable: object, consume: Callable[[Any], Any]) -> Any:
    """A `for` loop with `consume` as its body. It passes a `break` on, as any other jump."""
    is_unstarted = type(iterable) is Each and iterable.generator is None
    if is_unstarted and not producers.is_held(each := cast(Each, iterable), consume):
        return _fused(each, consume)
    return loops.jump_from(iterable, consume)


def _fused(each: Each, consume: Callable[[Any], Any]) -> Any:
    if context.is_staging():
        screening.before_consuming(each)
    # So that a generator behind it has no other holder.
    iterable, each.iterable, each.generator = each.iterable, (), _Spent()

    def produce(args: Sequence[object]) -> Jump | None:
        value = _watched(each.fn, args)
        return for_each(value, consume) if each.nested else consume(value)

    def body(item: object) -> Jump | None:
        args = targets(item, each.pattern)
        return (
            produce(args)
            if each.when is None
            else conditions.if_(_watched(each.when, args), lambda: produce(args))
        )

    if (jump := for_each(iterable, body)) is None:
        each.generator = iter(())
    return jump


def consuming(
    builtin: Callable[..., object], converted: Callable[..., T], /, *args: object, **options: object
) -> T:
    """A call of a builtin that takes all it needs of an iterable before it returns.

    Nothing else runs in between, so a long comprehension with no use for JAX can run as written.
    """
    each = args[0] if args and here.session is not None else None
    if type(each) is not Each or each.generator is not None or not context.is_direct():
        return converted(*args, **options)
    if (source := sources.of(each.iterable)) is None:
        items, count = (
            each.iterable,
            operator.length_hint(each.iterable) if _is_builtin(each.iterable) else 0,
        )
    else:
        items, count = source.from_item(0), source.count
    if items is None or type(count) is not int:
        return converted(*args, **options)
    run = handover.comprehension(each.fn, each.when, items, count, (args[1:], options))
    if run is None:
        return converted(*args, **options)
    each.generator, taken = iter(()), itertools.count(1)
    try:
        result = run(
            lambda made: builtin(made, *args[1:], **options), itertools.compress(items, taken)
        )
    finally:
        if isinstance(source, sources.Lazy):  # The user may hold it.
            source.skip(next(taken) - 1)
    return cast(T, births.new(result) if builtin in (list, sorted, set, dict) else result)


def _is_builtin(value: object) -> bool:
    return type(value).__module__ == "builtins"


def could_stage(iterable: object, fn: Callable[..., object] | None = None) -> bool:
    """Whether a builtin such as `sum` should run as a loop of ours, and not be left to Python.

    Under a trace it always should. In a direct call the loop must be long, and its items or `fn`
    must have to do with JAX.
    """
    if here.session is None:
        return False
    if not context.is_direct():
        return True
    functions = [] if fn is None else [fn]
    while type(iterable) is Each and iterable.generator is None:
        functions.append(iterable.fn)
        iterable = iterable.iterable
    if isinstance(iterable, Producer):
        return iterable.is_staged(*functions)
    source = sources.of(iterable)
    if (
        source is None
        or not source.is_uniform
        or source.count is None
        or source.count <= nesting.SHORT
    ):
        return False
    return source.is_traced or screening.reaches_jax(*functions)


def _is_worth_keeping_whole(array: object) -> bool:
    """Taking every row of a long array would make the traced program as long."""
    return (
        isinstance(array, jax.Array)
        and array.ndim > 0
        and len(array) > 2 * nesting.SHORT
        and not context.is_direct()
        and context.session().unroll_because is None
    )


def list_(iterable: object) -> list[Any]:
    return consuming(list, _list, iterable) if type(iterable) is Each else _list(iterable)


@distribute.on(0)
def _list(iterable: Any) -> list[Any]:
    if here.session is None:
        return list(iterable)
    inner = contents(iterable := loops.as_producer(iterable))
    if containers.has_runs(inner):
        sharing.note_rows(inner)
        return containers.new_list(containers.settled(inner))
    if _is_worth_keeping_whole(inner):
        run = dataclasses.replace(padded.rows_of(inner), is_listed=True)
        return containers.new_list([run])
    source = sources.of(inner) if isinstance(inner, Symbolic | sources.Source) else None
    is_staged = isinstance(inner, Producer) or (
        source is not None
        and (bool(source.lists()) and source.is_traced or isinstance(source.count, Symbolic))
    )
    if not is_staged:
        items = births.new(list(iterate(iterable)))
        return unrolled(items) if type(iterable) is GeneratorType else items
    result: list[Any] = births.new([])

    def append(value: object) -> None:
        journal.change(result, result.append, value)

    for_each(iterable, append)
    return result


def dict_(pairs: object) -> object:
    """A comprehension, or a display whose keys may be traced."""
    return context.gate().call(dict)(pairs) if here.session else dict(cast(Iterable[Any], pairs))


def set_(members: object) -> object:
    return context.gate().call(set)(members) if here.session else set(cast(Iterable[Any], members))


def unrolled(built: S) -> S:
    """Call with what a comprehension or a generator has built, in a loop of Python's own."""
    if here.session is not None and len(built) > nesting.SHORT:
        if any(isinstance(part, jax.Array) for part in escape.everything_in(_last_of(built))):
            report.one_by_one("is a generator, or a comprehension that builds no list")
    return births.new(built)


def _last_of(built: Collection[object]) -> object:
    if isinstance(built, dict):
        return next(reversed(built.values()))
    return built[-1] if isinstance(built, list) else None  # An array cannot be in a set.


def star(value: object) -> Iterable[object]:
    return iterate(list_(value) if isinstance(value, Producer) else value)


def splice(value: object) -> Iterable[object]:
    """`*value` in a list display, which can take segments as they are."""
    value = list_(value) if isinstance(value, Producer) else value
    return list_(value) if _has_unknown_length(value) else iterate(value)


@distribute.on(1)
def extend(container: list[object] | deque[object], iterable: object) -> None:
    is_bounded = getattr(container, "maxlen", None) is not None
    iterable = iterable if here.session is None else loops.as_producer(iterable)

    def append(value: object) -> None:
        if is_bounded and containers.has_runs(container):
            rope.push_out(cast(deque[object], container), value, at_left=False)
        else:
            base = deque if isinstance(container, deque) else list
            journal.change(container, base.append, container, value)  # type: ignore[arg-type]

    if is_bounded and (containers.has_runs(container) or containers.has_runs(contents(iterable))):
        for_each(list_(iterable), append)
    elif isinstance(iterable, Producer) and could_stage(iterable):
        # One at a time, as the generator may read the list.
        for_each(iterable, append)
    elif containers.has_runs(inner := contents(iterable)) and type(container) in (
        list,
        deque,
        containers.Parts,
    ):
        sharing.note_rows(inner)
        containers.install(container, [*container, *inner])
    else:
        method: Callable[..., None] = deque.extend if isinstance(container, deque) else list.extend
        journal.change(container, method, container, iterate(iterable))
