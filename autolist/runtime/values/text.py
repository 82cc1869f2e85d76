"""A string that is formatted from values which are not known yet."""

from __future__ import annotations

import dataclasses
import functools
import operator
import re
from collections.abc import Callable
from typing import NoReturn, cast

from autolist import causes
from autolist.runtime.core import context
from autolist.runtime.core.refusal import TRACING_ERRORS, Refusal, named
from autolist.runtime.core.symbolic import TRACED, Symbolic
from autolist.runtime.values.search import everything_in

#: These make a string of a string, which can wait until it is printed.
_LATER = frozenset(
    """capitalize casefold center expandtabs ljust lower lstrip removeprefix removesuffix replace
    rjust rstrip strip swapcase title upper zfill""".split()
)
_QUESTIONS = re.compile("is.*|count|r?(find|index|split|partition)")
_CONVERSIONS: dict[str, Callable[[object], str]] = {"r": repr, "s": str, "a": ascii}


def formatted_field(value: object, conversion: str, spec: str) -> str:
    return format(_CONVERSIONS[conversion](value) if conversion else value, spec)


def formatted(template: str, args: tuple[object, ...], options: dict[str, object]) -> str:
    return template.format(*args, **options)


def _joined(*parts: str) -> str:
    return "".join(parts)


def _method(text: str, name: str, *args: object) -> str:
    return str(getattr(text, name)(*args))


def join(*parts: str | Text) -> str | Text:
    return Text(_joined, parts) if Text in map(type, parts) else "".join(map(str, parts))


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class Text(Symbolic):
    """The string `render(*args)`, some of whose arguments are traced.

    It answers what its known parts settle, as `f"loss {x}".startswith("loss")`, and refuses the
    rest. Under plain `jax.jit` those answers would be about a tracer's name.
    """

    render: Callable[..., str]
    args: tuple[object, ...]

    def _type_(self) -> type:
        return str

    def _truth_(self) -> bool:
        return any(self._known()) or self._refuse_()

    def _item_(self, key: object) -> str | Text:
        return self[cast(int | slice, key)]

    def _plain_(self) -> str:
        """What plain `jax.jit` makes of it. Staged code runs any number of times, so there that is
        refused."""
        parts = everything_in(self.args)
        if context.is_staging() or any(
            isinstance(part, Symbolic) and type(part) is not Text for part in parts
        ):
            self._refuse_()
        try:
            return self.render(*(arg._plain_() if type(arg) is Text else arg for arg in self.args))
        except TypeError as error:
            if "Tracer" not in str(error) and not isinstance(error, TRACING_ERRORS):
                raise
        self._refuse_()  # A tracer has a name to show, but no digits for a format such as `.1f`.

    def _outline_(self) -> str:
        """The text with a mark for each traced value, for the message of an exception."""
        if self.render is _joined:
            return "".join(arg._outline_() if type(arg) is Text else str(arg) for arg in self.args)
        return self._template or TRACED

    @property
    def _template(self) -> str:
        is_filled_in = self.render in (formatted, operator.mod) and type(self.args[0]) is str
        return str(self.args[0]) if is_filled_in else ""

    def _known(self) -> list[str]:
        """The known stretches, between any two of which is one that is not known."""
        if self.render is not _joined:
            return [re.split("[%{}]", self._template)[0], ""]
        pieces = [""]
        for arg in self.args:
            first, *others = arg._known() if type(arg) is Text else [str(arg)]
            pieces[-1:] = [pieces[-1] + first, *others]
        return pieces

    def _refuse_(self, *args: object, **options: object) -> NoReturn:
        raise Refusal(causes.NEEDS_A_STRING.of(string=named(self, "a string")))

    __str__ = __repr__ = __format__ = __len__ = __iter__ = _refuse_
    __lt__ = __le__ = __gt__ = __ge__ = _refuse_

    def __hash__(self) -> int:
        self._refuse_()

    def __eq__(self, other: object) -> bool:
        if other is self or not isinstance(other, str | Text):
            return other is self
        pattern = ".*".join(map(re.escape, self._known()))
        if type(other) is Text or re.fullmatch(pattern, str(other), re.DOTALL):
            self._refuse_()
        return False

    __bool__ = _truth_

    def __contains__(self, part: str) -> bool:
        return any(part in piece for piece in self._known()) or self._refuse_()

    def __getitem__(self, key: int | slice) -> str | Text:
        start, stop = (key.start, key.stop) if isinstance(key, slice) else (key, key + 1 or None)
        first, *_, last = self._known()
        if not isinstance(key, slice) or key.step is None:
            if type(stop) is int and 0 <= (start or 0) and 0 <= stop <= len(first):
                return first[key]
            if type(start) is int and -len(last) <= start < 0 and (stop is None or stop < 0):
                return last[key]
        return Text(operator.getitem, (self, key))

    def startswith(
        self, prefix: str | tuple[str, ...], start: int = 0, stop: int | None = None
    ) -> bool:
        if start < 0 or stop is not None or start > len(self._known()[0]):
            self._refuse_()
        return self._begins(self._known()[0][start:], prefix, str.startswith)

    def endswith(self, suffix: str | tuple[str, ...], *limits: int) -> bool:
        if limits:
            self._refuse_()
        return self._begins(self._known()[-1], suffix, str.endswith)

    def _begins(
        self, known: str, ends: str | tuple[str, ...], test: Callable[[str, str], bool]
    ) -> bool:
        options = ends if isinstance(ends, tuple) else (ends,)
        if any(test(known, option) for option in options):
            return True
        return any(test(option, known) for option in options) and self._refuse_()

    def __add__(self, other: object) -> str | Text:
        return join(self, other) if isinstance(other, str | Text) else NotImplemented

    def __radd__(self, other: object) -> str | Text:
        return join(other, self) if isinstance(other, str) else NotImplemented

    def __mul__(self, times: int) -> Text:
        return Text(operator.mul, (self, times))

    __rmul__ = __mul__

    def _later(self, name: str, *args: object) -> Text:
        return Text(_method, (self, name, *args))

    def __getattr__(self, name: str) -> object:
        if name.startswith("_") or not hasattr(str, name):
            raise AttributeError(name)
        if name in _LATER:
            return functools.partial(self._later, name)
        return self._refuse_ if _QUESTIONS.fullmatch(name) else getattr(self._plain_(), name)
