"""The protocol that every kind of staged value answers, each in its own file.

The operators of generated code ask the value, and never which class it is:

    def truth(value):
        return value._truth_() if isinstance(value, Symbolic) else bool(value)

The names start and end with one underscore, because a stand-in may pass other attributes on to the
user's objects: `best.length` must not find a method of ours.
"""

from __future__ import annotations

import copy
import operator
import sys
from abc import ABCMeta
from collections.abc import Callable, Iterable, Sequence
from typing import TYPE_CHECKING, Any, NoReturn, Protocol, Self, TypeGuard

import jax

from autolist.runtime.core import trust

if TYPE_CHECKING:
    from autolist.runtime.numeric.numbers import Number
    from autolist.runtime.values.choice import Choice
    from autolist.runtime.values.forms import Form

TRACED = "<traced>"


class Describer(Protocol):
    """Makes the forms that a kind cannot, as they are built on it. See `unify.describe`."""

    def any_of(self, values: Iterable[object]) -> Form:
        """The narrowest form that holds each of these."""

    def rows(self, element: Form, rows: int, capped: bool, fixed: tuple[int, int] | None) -> Form:
        """The form of a buffer of elements."""


class Leaving(Protocol):
    """What a value may need of the call that it leaves. See `departure.Departure`."""

    def tensor_list(self, parts: Iterable[object]) -> object:
        """The `TensorList` with these contents."""

    def by_value(self, form: Form) -> Form:
        """`form`, with copies in place of the containers that it keeps by identity."""

    def decided(self, choice: Choice) -> object:
        """One result, with no stand-in left in it, for all the options."""


class StagedValue:
    """A value of ours that converted code can hold. What a kind does not answer is refused."""

    __slots__ = ()

    #: Whether a key and an element must be made plain before they are stored in it.
    _stores_plain_values_ = False

    def _refuse_(self, *args: object, **options: object) -> NoReturn:
        """Raise the `Refusal` that says what a value of this kind is good for."""
        raise NotImplementedError

    def _type_(self) -> type:
        """`type(value)`, had Python run the code."""
        return type(self)

    def _length_(self) -> int | Number | jax.Array:
        """`len(value)`. `indexing.length_of` asks, and makes a number of an array."""
        self._refuse_()

    def _most_(self) -> int | None:
        """A bound on a length that is given as an array."""
        return None

    def _item_(self, key: object) -> object:
        """`value[key]`."""
        self._refuse_()

    def _with_item_(self, key: object, item: object) -> object:
        """What its holder has after `value[key] = item`: a new value, or itself changed."""
        self._refuse_()

    def _without_item_(self, key: object) -> object:
        """The same for `del value[key]`."""
        self._refuse_()

    def _appended_(self, item: object) -> object:
        """For an immutable kind: what its holder has after `value.append(item)`."""
        self._refuse_()

    def _elements_(self) -> object:
        """What a staged `for` runs over, if anything.

        That is a list, which may hold segments, or itself for `_item_` up to `_length_`.
        """
        return None

    def _plain_(self) -> object:
        """What code that is not converted gets in its place."""
        return self


class Symbolic(StagedValue):
    """A stand-in for a value that is not known yet. It must not reach a library or leave a call.

    One that is a frozen dataclass can be the state of a loop or a branch with no more said: its
    fields are carried, merged and searched.
    """

    __slots__ = ()

    def _plain_(self) -> object:
        self._refuse_()

    def _truth_(self) -> bool | Number:
        """`bool(value)`."""
        self._refuse_()

    def _result_(self, call: Leaving) -> object:
        """What takes its place when the converted call ends."""
        return self._plain_()

    def _printable_(self) -> object:
        """What to keep of it for a text that is formatted once the values are known."""
        return self

    def _outline_(self) -> str:
        """What stands for it in the message of an exception."""
        return TRACED

    def _resolved_(self) -> object:
        """The ordinary value if all that it waited for is known by now, and otherwise itself."""
        return self

    def _form_(self, describer: Describer) -> Form | None:
        """Its type as staged state, unless that is the type of a record of its fields."""
        return None

    def _parts_(self) -> Sequence[object]:
        """The values directly inside it, among which are the arrays that it shares memory with."""
        return list(getattr(self, "__dict__", {}).values())

    def _with_parts_(self, parts: Sequence[object]) -> Self:
        """A copy with other `_parts_`."""
        twin = copy.copy(self)
        vars(twin).update(zip(vars(self), parts, strict=True))
        return twin

    #: Whether a copy with the latest versions of its arrays can take its place after a write.
    _follows_writes_ = False

    def _substituted_(self, visit: Callable[[Any], Any]) -> Self:
        """The value in another trace. `visit` gives the same for an array or any other part."""
        old = self._parts_()
        new = list(map(visit, old))
        return self if all(map(operator.is_, old, new)) else self._with_parts_(new)

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        """For `isinstance` in the user's unconverted code, such as an operator method."""
        frame = sys._getframe(1)
        if frame.f_code is ABCMeta.__instancecheck__.__code__ and frame.f_back is not None:
            frame = frame.f_back
        return self._type_() if trust.is_user_frame(frame) else type(self)


def type_of(value: object) -> type:
    """`type(value)`, had Python run the code."""
    return value._type_() if isinstance(value, StagedValue) else type(value)


def stands_for(value: object, *types: type) -> TypeGuard[Symbolic]:
    """Whether `value` is a stand-in for an instance of one of these."""
    return isinstance(value, Symbolic) and issubclass(value._type_(), types)


def _forward(op: Callable[..., object]) -> Callable[..., Any]:
    return lambda self, *others: self._operate_(op, self, *others)


def _both_ways(op: Callable[..., object]) -> tuple[Callable[..., Any], Callable[..., Any]]:
    return _forward(op), lambda self, other: self._operate_(op, other, self)


class Operand(Symbolic):
    """A stand-in that answers all of Python's arithmetic and comparisons with one method."""

    __slots__ = ()
    __array_ufunc__ = None  # Makes NumPy defer to the reflected operators.

    def _operate_(self, op: Callable[..., Any], *operands: object) -> object:
        """`op(*operands)`, one of which is this value; or `NotImplemented`."""
        self._refuse_()

    __add__, __radd__ = _both_ways(operator.add)
    __sub__, __rsub__ = _both_ways(operator.sub)
    __mul__, __rmul__ = _both_ways(operator.mul)
    __truediv__, __rtruediv__ = _both_ways(operator.truediv)
    __floordiv__, __rfloordiv__ = _both_ways(operator.floordiv)
    __mod__, __rmod__ = _both_ways(operator.mod)
    __pow__, __rpow__ = _both_ways(operator.pow)
    __matmul__, __rmatmul__ = _both_ways(operator.matmul)
    __lshift__, __rlshift__ = _both_ways(operator.lshift)
    __rshift__, __rrshift__ = _both_ways(operator.rshift)
    __and__, __rand__ = _both_ways(operator.and_)
    __or__, __ror__ = _both_ways(operator.or_)
    __xor__, __rxor__ = _both_ways(operator.xor)
    __eq__, __ne__ = _forward(operator.eq), _forward(operator.ne)
    __lt__, __le__ = _forward(operator.lt), _forward(operator.le)
    __gt__, __ge__ = _forward(operator.gt), _forward(operator.ge)
    __neg__, __pos__ = _forward(operator.neg), _forward(operator.pos)
    __invert__, __abs__, __round__ = _forward(operator.invert), _forward(abs), _forward(round)

    def __bool__(self) -> bool:
        self._refuse_()


class Numeric(Operand):
    """What the layers below `numeric` need of a stand-in for a number."""

    __slots__ = ()

    def array(self) -> jax.Array:
        raise NotImplementedError

    def is_checked_on_host(self) -> bool:
        """Have this condition verified before the program is compiled, if that can be done."""
        raise NotImplementedError


class Aware:
    """Something that runs converted code, and so may meet stand-ins."""


class Marker:
    """A unique value with a readable name."""

    __slots__ = ("name",)

    def __init__(self, name: str) -> None:
        self.name = name

    def __repr__(self) -> str:
        return self.name


#: The content of a variable, attribute or global that is not set.
UNDEFINED = Marker("undefined")
#: A value that nothing will read, so that any other may take its place.
ANYTHING = Marker("anything")
