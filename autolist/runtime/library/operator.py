"""`operator`, whose functions do what the converted operators do."""

from __future__ import annotations

import operator

from autolist.runtime.core.rules import Effects, Function, Library, Rule
from autolist.runtime.dispatch import access, comparisons, foreign, special
from autolist.runtime.library.overloading import Overloads

_FUNCTIONS = """abs add and_ contains countOf eq floordiv ge getitem gt index indexOf inv invert is_
    is_not le length_hint lshift lt matmul methodcaller mod mul ne neg not_ or_ pos pow rshift sub
    truediv truth xor"""
# Stand-ins have the operators.
_RULE = Rule(
    Effects.PURE_ON_HOST, on_numbers=lambda fn, args, kwargs: fn(*args, **kwargs), fetches=True
)


def _comparison(symbol: str) -> Function:
    return lambda a, b, /: comparisons.compare(a, symbol, b)


overloads = Overloads(
    {
        **{id(op.native): special.BINARY[symbol] for symbol, op in special.ARITHMETIC.items()},
        **{id(op.native): _comparison(symbol) for symbol, op in special.COMPARISONS.items()},
        **{id(getattr(operator, stem)): apply for stem, apply in special.UNARY.items()},
        id(operator.getitem): lambda value, key, /: access.item(value, key),
        id(operator.itemgetter): operator.itemgetter,
        id(operator.attrgetter): operator.attrgetter,
    }
)


@overloads(operator.index)
def _index(original: Function, value: object, /) -> object:
    return foreign.wrapped(original)(special.as_index(value))


LIBRARY = Library(
    ("operator", "_operator"),
    overloads=overloads,
    listed=(
        ("operator", _FUNCTIONS, _RULE),
        ("operator", "concat", _RULE._replace(fetches=False)),
        ("operator", "itemgetter attrgetter", _RULE._replace(methods=frozenset(["__call__"]))),
    ),
)
