"""Python's operators, with the user's special methods converted like any other call.

Run unconverted, this method would count one use for a whole staged loop:

    def __add__(self, other):
        self.uses += 1
"""

from __future__ import annotations

import dataclasses
import functools
import operator
from collections import Counter, OrderedDict, deque
from collections.abc import Callable, Sequence
from types import FunctionType
from typing import NamedTuple, TypeVar, cast

import jax

from autolist.runtime.branching import conditions, distribute
from autolist.runtime.core import context, effects, nodes, rules, trust
from autolist.runtime.core.context import here
from autolist.runtime.core.symbolic import stands_for, type_of
from autolist.runtime.dispatch import calls, escape, views
from autolist.runtime.dispatch.callbacks import Converted
from autolist.runtime.heap import births, storage
from autolist.runtime.lists import rope
from autolist.runtime.numeric import numbers
from autolist.runtime.numeric.numbers import PYTHON_KINDS, Number
from autolist.runtime.shapes import formulas
from autolist.runtime.values import tables, vetting
from autolist.runtime.values.choice import options_of

T = TypeVar("T")
Unary = Callable[[object], object]
Binary = Callable[[object, object], object]


class Operator(NamedTuple):
    symbol: str
    native: Binary
    #: The methods of the left operand and of the right one.
    method: str
    reflected: str


def _arithmetic(symbol: str, stem: str) -> Operator:
    return Operator(symbol, getattr(operator, f"__{stem}__"), f"__{stem}__", f"__r{stem}__")


def _comparison(symbol: str, stem: str, mirrored: str) -> Operator:
    return Operator(symbol, getattr(operator, stem), f"__{stem}__", f"__{mirrored}__")


_STEMS = {
    "+": "add", "-": "sub", "*": "mul", "/": "truediv", "//": "floordiv", "%": "mod", "**": "pow",
    "@": "matmul", "<<": "lshift", ">>": "rshift", "&": "and", "|": "or", "^": "xor",
}  # fmt: skip
ARITHMETIC = {symbol: _arithmetic(symbol, stem) for symbol, stem in _STEMS.items()}
COMPARISONS = {
    symbol: _comparison(symbol, *stems)
    for symbol, stems in {
        "==": ("eq", "eq"), "!=": ("ne", "ne"), "<": ("lt", "gt"), "<=": ("le", "ge"),
        ">": ("gt", "lt"), ">=": ("ge", "le"),
    }.items()
}  # fmt: skip
COMPARING = tuple(op.method for op in COMPARISONS.values())
CALCULATING = (
    *(name for op in ARITHMETIC.values() for name in (op.method, op.reflected)),
    *(f"__{stem}__" for stem in "neg pos abs invert divmod rdivmod round floor ceil trunc".split()),
    *("__int__", "__float__", "__complex__", "__index__", *COMPARING),
)
SCALARS = frozenset([int, float, bool, complex, str, bytes, type(None)])
_CONTAINERS = (list, dict, set, deque)
#: Their `+` and `*` only get a turn after the other operand's.
_SEQUENCE_METHODS = frozenset(
    getattr(kind, name)
    for kind in (list, tuple, str, bytes, bytearray, deque)
    for name in ("__add__", "__mul__", "__rmul__")
)


def lookup(kind: type, name: str) -> object:
    """What a class or its bases hold under `name`, with no descriptor applied."""
    for base in kind.__mro__:
        if name in base.__dict__:
            return base.__dict__[name]
    return None


def is_users(method: object) -> bool:
    if type(method) is staticmethod or type(method) is classmethod:
        method = method.__func__
    if type(method) is FunctionType:
        return trust.is_user_code(method)
    return issubclass(type(method), Converted)


def defines(value: object, *names: str) -> bool:
    """Whether the user wrote one of these methods of `value`."""
    kind = type(value)
    for name in names if kind.__flags__ & nodes.HEAP_TYPE else ():
        method = lookup(kind, name)
        if method is not None and is_users(method) and not _is_generated(kind, method):
            return True
    return False


def _is_generated(kind: type, method: object) -> bool:
    inner = getattr(method, "__wrapped__", method)
    is_record = dataclasses.is_dataclass(kind) or hasattr(kind, "__attrs_attrs__")
    filename = inner.__code__.co_filename if type(inner) is FunctionType else ""
    return is_record and filename.startswith(("<string>", "<attrs"))


def compared_fields(kind: type, name: str) -> list[str] | None:
    """If `dataclass` wrote this comparison for the class: the fields whose tuples it compares."""
    if not dataclasses.is_dataclass(kind):
        return None
    name = "__eq__" if name == "__ne__" and lookup(kind, name) is object.__ne__ else name
    owner = next(base for base in kind.__mro__ if name in vars(base))
    if "__dataclass_fields__" not in vars(owner) or not _is_generated(owner, vars(owner)[name]):
        return None
    return [field.name for field in dataclasses.fields(owner) if field.compare]


def user_method(value: object, name: str) -> Callable[..., object] | None:
    """What to call in place of a special method of `value`, if the user wrote it."""
    return _bound(value, name) if defines(value, name) else None


def as_index(key: object) -> object:
    """An index or a slice, with the user's `__index__` applied."""
    if type(key) is slice and any(defines(x, "__index__") for x in (key.start, key.stop, key.step)):
        return slice(as_index(key.start), as_index(key.stop), as_index(key.step))
    method = None if isinstance(key, int) else user_method(key, "__index__")
    return key if method is None else method()


def _bound(value: object, name: str) -> Callable[..., object]:
    found = lookup(type(value), name)
    bind = getattr(type(found), "__get__", None)
    method = cast(Callable[..., object], found if bind is None else bind(found, value, type(value)))
    fn = getattr(method, "__func__", method)
    if is_users(fn) and calls.is_convertible(cast(FunctionType, fn)):
        return cast(Callable[..., object], calls.call(method))
    # It may call on, as the methods do that `functools.total_ordering` adds.
    names = name, "__index__", *COMPARING
    return lambda *args: natively(lambda: method(*args), (value, *args), names)


def natively(call: Callable[[], T], operands: Sequence[object], names: Sequence[str]) -> T:
    """`call()`, in which Python or a library may run these special methods unconverted."""
    if escape.is_calm():
        return call()
    owners = [x for x in escape.everything_in(operands) if defines(x, *names)]
    if not owners:
        return call()
    escape.expose(operands)
    survey = vetting.Survey(*owners, implicit=names)
    if context.is_staging():
        return survey.run(f"a special method of {type(owners[0]).__name__}", call)
    survey.require_uninspected()
    if effects.may_be_tried_again():
        survey.make_undoable()
    return call()


def has_methods_for(op: Operator, a: object, b: object) -> bool:
    names = COMPARING if op.symbol in COMPARISONS else (op.method, op.reflected)
    return defines(a, *names) or defines(b, *names)


def by_methods(op: Operator, a: object, b: object) -> object:
    """Ask each operand in turn, as the language reference says under "Emulating numeric types"."""
    left, right = type(a), type(b)
    is_comparison = op.symbol in COMPARISONS
    turns = [(a, op.method, b)]
    if is_comparison or left is not right:
        overrides = is_comparison or lookup(right, op.reflected) is not lookup(left, op.reflected)
        goes_first = left is not right and issubclass(right, left) and overrides
        turns.insert(0 if goes_first else 1, (b, op.reflected, a))
    turns.sort(key=lambda turn: lookup(type(turn[0]), turn[1]) in _SEQUENCE_METHODS)
    return _in_turn(op, a, b, turns)


def _in_turn(op: Operator, a: object, b: object, turns: list[tuple[object, str, object]]) -> object:
    def unless_declined(result: object) -> object:
        return _in_turn(op, a, b, turns[1:]) if result is NotImplemented else result

    if turns:
        return _by_option(_ask(*turns[0]), unless_declined)
    if op.symbol in ("==", "!="):
        return (a is b) == (op.symbol == "==")
    kinds = " and ".join(repr(type_of(value).__name__) for value in (a, b))
    if op.symbol in COMPARISONS:
        raise TypeError(f"{op.symbol!r} not supported between instances of {kinds}")
    symbol = "** or pow()" if op.symbol == "**" else op.symbol
    raise TypeError(f"unsupported operand type(s) for {symbol}: {kinds}")


def _by_option(result: object, then: Unary) -> object:
    """`then(result)`, also where the data decides whether a method declines."""
    may_decline = any(option is NotImplemented for option in options_of(result))
    return distribute.apply(then, result) if may_decline else then(result)


def _ask(owner: object, name: str, other: object) -> object:
    method = lookup(type(owner), name)
    if not any(name in vars(base) for base in type(owner).__mro__):
        return NotImplemented
    if stands_for(owner, *numbers.TYPES) and not isinstance(other, int | float | complex):
        # NumPy would make an array of the other operand.
        if owner._type_() not in PYTHON_KINDS and hasattr(type(other), "__array__"):
            owner._refuse_()
        return NotImplemented
    if method is object.__ne__:
        equal = _ask(owner, "__eq__", other)
        return _by_option(equal, lambda x: x if x is NotImplemented else conditions.not_(x))
    if type(owner) in SCALARS or isinstance(owner, jax.Array) or method is lookup(object, name):
        return getattr(type(owner), name)(owner, other)
    return _bound(owner, name)(other)


def _made(result: object, *operands: object) -> object:
    """Record the container that an operator of Python's own has made, as in `xs + ys`."""
    is_new = isinstance(result, _CONTAINERS) and not any(result is x for x in operands)
    return births.new(result) if is_new else result


def by_array_rules(op: Callable[..., object], *operands: object) -> object:
    """`op(*operands)` if one is an array with rules of its own, and else `NotImplemented`."""
    arrays = rules.for_array(operands[0]) or rules.for_array(operands[-1])
    return NotImplemented if arrays is None else arrays.operate(op, *operands)


def on_tables(op: Operator, a: object, b: object) -> object:
    """An operator of which one operand, at least, is a dict or a set that has a table."""
    kinds = {type(a), type(b)}
    if op.symbol == "==" and not kinds & {Counter, OrderedDict} and kinds <= {*tables.KINDS}:
        return tables.call(a, op.method, b)
    if not kinds <= {set, frozenset} or type(a) is not set:
        raise tables.looked_into(a if tables.is_staged(a) else b)
    return tables.call(a, op.method, b)


def _binary(op: Operator) -> Binary:
    native = op.native

    def apply(a: object, b: object) -> object:
        left, right = type(a), type(b)
        if left in SCALARS and right in SCALARS or here.session is None:
            return native(a, b)
        if here.session.tables and (tables.is_staged(a) or tables.is_staged(b)):
            return on_tables(op, a, b)
        if left is deque or right is deque:
            rope.realize_if_bounded(a, b)
        if not (left.__flags__ | right.__flags__) & nodes.HEAP_TYPE:  # Built in, or NumPy's.
            return births.new(result) if isinstance(result := native(a, b), _CONTAINERS) else result
        return on_objects(a, b)

    @distribute.on(0, 1)
    def on_objects(a: object, b: object) -> object:
        if (result := by_array_rules(native, a, b)) is not NotImplemented:
            return result
        if has_methods_for(op, a, b):
            return by_methods(op, a, b)
        if op.symbol == "*" and isinstance(a, list | tuple | str):
            b = as_index(b)
        for items, times in ((a, b), (b, a)) if op.symbol == "*" else ():
            if type(items) is list and stands_for(times, *numbers.TYPES):
                return births.new(rope.repeated(items, cast(Number, times)))
        a, b = storage.latest(a), storage.latest(b)
        if issubclass(type(a), _CONTAINERS) or issubclass(type(b), _CONTAINERS):
            return _made(native(a, b), a, b)
        return formulas.noted(views.distinct(native(a, b), a, b), op.symbol, a, b)

    return apply


def _unary(native: Unary, name: str) -> Unary:
    def apply(value: object) -> object:
        return native(value) if type(value) in SCALARS or here.session is None else on_object(value)

    @distribute.on(0)
    def on_object(value: object) -> object:
        if (result := by_array_rules(native, value)) is not NotImplemented:
            return result
        if (method := user_method(value, name)) is not None:
            return method()
        if tables.is_staged(value):
            raise tables.looked_into(value)
        if issubclass(type(value), _CONTAINERS):  # A `Counter`.
            return _made(native(value), value)
        value = storage.latest(value)
        return formulas.noted(views.distinct(native(value), value), name, value)

    return apply


BINARY = {symbol: _binary(op) for symbol, op in ARITHMETIC.items()}
UNARY = {
    stem: _unary(getattr(operator, stem), f"__{stem}__") for stem in ("neg", "pos", "invert", "abs")
}


class Chain:
    """The first operand of a long sum: `(Chain(a) + b + c).value` is `add(add(a, b), c)`."""

    def __init__(self, value: object) -> None:
        self.value = value

    def _then(self, apply: Binary, operand: object) -> Chain:
        return Chain(apply(self.value, operand))


for _op in ARITHMETIC.values():
    setattr(Chain, _op.method, functools.partialmethod(Chain._then, BINARY[_op.symbol]))
