"""`math` and `cmath`."""

from __future__ import annotations

import jax
import numpy as np

from autolist.runtime.core import rules
from autolist.runtime.core.rules import Arguments, Effects, Function, Keywords, Library, Rule, Trait
from autolist.runtime.dispatch import foreign
from autolist.runtime.numeric import arithmetic, numbers
from autolist.runtime.numeric.numbers import Number

_IN_BOTH = """acos acosh asin asinh atan atanh cos cosh exp isclose isfinite isinf isnan
    log log10 sin sinh sqrt tan tanh"""
_REAL = """atan2 cbrt ceil comb copysign degrees dist erf erfc exp2 expm1 fabs factorial floor fma
    fmod frexp fsum gamma gcd hypot isqrt lcm ldexp lgamma log1p log2 modf nextafter perm pow prod
    radians remainder sumprod trunc ulp"""


def _on_numbers(fn: Function, args: Arguments, kwargs: Keywords) -> object:
    args = [
        numbers.from_array(arg.reshape(()), int if np.can_cast(arg.dtype, int) else float)
        if isinstance(arg, jax.core.Tracer)
        and (not arg.ndim if rules.for_array(arg) else arg.size == 1)
        else arg
        for arg in args
    ]
    if Number in map(type, args) and not kwargs:
        return arithmetic.apply(fn, *args)
    return foreign.on_numbers(fn, args, kwargs)


_RULE = Rule(Effects.PURE_ON_HOST, on_numbers=_on_numbers)

LIBRARY = Library(
    ("math", "cmath"),
    (Trait.HARMLESS, Trait.STATELESS),
    listed=(
        ("math", f"{_IN_BOTH} {_REAL}", _RULE),
        ("cmath", f"{_IN_BOTH} phase polar rect", _RULE),
    ),
)
