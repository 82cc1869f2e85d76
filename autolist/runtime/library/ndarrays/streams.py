"""Random generators: NumPy's `Generator` and `RandomState`, and `random.Random`.

A generator's state becomes a few traced numbers, from which `polyfills/draws.py` draws.
"""

from __future__ import annotations

import functools
import math
import random
from collections.abc import Callable, Mapping, Sequence
from types import SimpleNamespace
from typing import NoReturn, Self, cast

import jax
import jax.numpy as jnp
import numpy as np

from autolist.runtime.core import context
from autolist.runtime.core.rules import Function
from autolist.runtime.core.symbolic import Symbolic
from autolist.runtime.dispatch import access, special
from autolist.runtime.heap import births, journal
from autolist.runtime.library import builtins
from autolist.runtime.library.ndarrays import making, operands, ufuncs
from autolist.runtime.library.ndarrays.operands import as_array, no_rule, on_jax
from autolist.runtime.library.polyfills import draws
from autolist.runtime.values.padded import AnyArray

Generator = np.random.Generator | np.random.RandomState | random.Random
Vector = np.ndarray[tuple[int, ...], np.dtype[np.generic]]
_WORD = 2**64
_DOUBLE, _INT = np.dtype(np.float64), np.dtype(np.int64)


def is_generator(value: object) -> bool:
    """Whether it is one whose draws can be compiled."""
    if type(value) is np.random.Generator:
        return type(value.bit_generator) is np.random.PCG64
    if type(value) is np.random.RandomState:
        return str(value).endswith("(MT19937)")
    return type(value) is random.Random


def share_state(a: Generator, b: Generator) -> bool:
    ours, theirs = (getattr(x, "_bit_generator", x) for x in (a, b))
    return ours is theirs


def saved(generator: Generator) -> tuple[Vector, Vector]:
    """Its state as words, and the normal that it may have to spare, with a flag for that."""
    if isinstance(generator, np.random.Generator):
        state = generator.bit_generator.state
        words = [*divmod(state["state"]["state"], _WORD), *divmod(state["state"]["inc"], _WORD)]
        return np.array([*words, state["has_uint32"], state["uinteger"]], np.uint64), np.zeros(2)
    if isinstance(generator, random.Random):
        _, key, spare = generator.getstate()
        return np.array(key, np.uint32), np.array([spare is not None, spare or 0.0], float)
    _, vector, position, *pair = cast(tuple[str, Vector, int, int, float], generator.get_state())
    return np.append(vector, np.uint32(position)), np.array(pair, float)


def restore(generator: Generator, words: Vector, spare: Vector) -> None:
    has_spare, value = bool(spare[0]), float(spare[1])
    if isinstance(generator, np.random.Generator):
        high, low, _, _, has_half, half = words.tolist()
        state = dict(generator.bit_generator.state, has_uint32=has_half, uinteger=half)
        state["state"]["state"] = high * _WORD + low
        generator.bit_generator.state = state
    elif isinstance(generator, random.Random):
        generator.setstate((generator.VERSION, tuple(words.tolist()), value if has_spare else None))
    else:
        key = words[:-1].astype(np.uint32)
        generator.set_state(("MT19937", key, int(words[-1]), int(has_spare), value))


class RandomStream(Symbolic):
    """Stands for a generator."""

    def __init__(self, kind: type, words: jax.Array, spare: jax.Array) -> None:
        self._kind, self._state = kind, SimpleNamespace(**_fields(kind, words, spare))

    @classmethod
    def of(cls, generator: Generator) -> Self:
        """For a generator that the compiled function makes itself."""
        stream = cls(type(generator), *map(operands.constant, saved(generator)))
        births.new(stream._state)
        return stream

    def saved(self) -> tuple[jax.Array, jax.Array]:
        state = self._state
        if state.is_twister:
            words = jnp.append(state.key, state.position.astype(np.uint32))
        else:
            words = jnp.stack([jnp.uint64(getattr(state, name)) for name in _PCG_FIELDS])
        return words, jnp.stack([state.has_spare.astype(float), state.spare])

    def _type_(self) -> type:
        return self._kind

    def _truth_(self) -> bool:
        return True

    def _refuse_(self, *args: object, **options: object) -> NoReturn:
        raise no_rule("this use of a random generator")

    __eq__ = __hash__ = __str__ = __format__ = __deepcopy__ = __copy__ = _refuse_

    def __getattr__(self, name: str) -> Function:
        if name.startswith("_") or not hasattr(self._kind, name):
            raise AttributeError(name)
        if (method := _METHODS[self._kind].get(name)) is None:
            raise no_rule(f"the random generator's `{name}`")
        return _Draw(operands.refusing(functools.partial(method, self)))


class _Draw:
    """A bound method. Converted code calls what is ours as it is."""

    def __init__(self, fn: Function) -> None:
        self.fn = fn

    def __call__(self, /, *args: object, **options: object) -> object:
        return self.fn(*args, **options)


_PCG_FIELDS = "high", "low", "step_high", "step_low", "has_half", "half"


def _fields(kind: type, words: jax.Array, spare: jax.Array) -> dict[str, object]:
    fields = {"is_twister": kind is not np.random.Generator, "has_spare": spare[0] != 0}
    if fields["is_twister"]:
        return {**fields, "spare": spare[1], "key": words[:-1], "position": jnp.int64(words[-1])}
    return {**fields, "spare": spare[1], **dict(zip(_PCG_FIELDS, words)), "has_half": words[4] != 0}


def _seed(stream: RandomStream, seed: object) -> None:
    fresh = _fields(stream._kind, *map(operands.constant, saved(_seeded(stream._kind, seed))))
    for name, value in fresh.items():
        journal.assign(journal.Entry(stream._state, name), value)


def _seeded(make: Callable[..., object], seed: object) -> Generator:
    operands.require_constant(seed)
    if type(seed) is not int:
        raise no_rule("a random generator whose seed is not a known int")
    return cast(Generator, make(seed))


def _made(make: Callable[..., object], seed: object = None) -> object:
    is_same = isinstance(seed, RandomStream) and seed._kind is np.random.Generator
    return (
        seed if is_same and make is np.random.default_rng else RandomStream.of(_seeded(make, seed))
    )


def _drawn(
    stream: RandomStream, draw: Function, size: object, like: Sequence[object] = (), *args: object
) -> AnyArray:
    """As many as `size` says, or else as the parameters in `like` have together."""
    shapes = [as_array(parameter).shape for parameter in like]
    asked = np.broadcast_shapes(*shapes) if size is None else making.as_shape(size)
    shape = cast(tuple[int, ...], asked)
    if not all(type(n) is int for n in shape) or np.broadcast_shapes(shape, *shapes) != shape:
        raise no_rule("a number of draws that depends on the data")
    call = context.gate().call
    if size is None and not shape:
        return cast(AnyArray, call(draw)(stream._state, *args))
    count, dtype = math.prod(shape), np.int64 if args else np.float64
    values = call(draws.many)(count, dtype, draw, stream._state, *args)
    return operands.boxed(on_jax(jnp.copy, on_jax(jnp.reshape, values, shape)))


def _as_drawn(values: AnyArray, size: object) -> object:
    """One draw is a Python number."""
    if values.ndim or size is not None:
        return values if values.ndim else operands.boxed(values)
    return builtins.python_number(cast(jax.Array, values))


def _scaled(
    stream: RandomStream, draw: Function, start: object, scale: object, size: object
) -> object:
    start, scale = as_array(start, _DOUBLE), as_array(scale, _DOUBLE)
    is_valid = ufuncs.apply(np.isfinite, scale), ufuncs.apply(np.signbit, scale)
    is_usual = ufuncs.apply(np.greater, *is_valid)
    operands.leave_to_numpy_unless(is_usual, "a scale that is negative or infinite", "Check it")
    values = ufuncs.apply(np.multiply, scale, _drawn(stream, draw, size, (start, scale)))
    return _as_drawn(ufuncs.apply(np.add, start, values), size)


def _unit(stream: RandomStream, size: object = None) -> object:
    return _as_drawn(_drawn(stream, draws.unit, size), size)


def _uniform(
    stream: RandomStream, low: object = 0.0, high: object = 1.0, size: object = None
) -> object:
    width = ufuncs.apply(np.subtract, as_array(high, _DOUBLE), as_array(low, _DOUBLE))
    return _scaled(stream, draws.unit, low, width, size)


def _normal(
    stream: RandomStream, loc: object = 0.0, scale: object = 1.0, size: object = None
) -> object:
    return _scaled(stream, _NORMALS[stream._kind], loc, scale, size)


def _standard_normal(stream: RandomStream, size: object = None) -> object:
    return _as_drawn(_drawn(stream, _NORMALS[stream._kind], size), size)


def _exponential(stream: RandomStream, scale: object = 1.0, size: object = None) -> object:
    return _scaled(stream, draws.by_inversion, 0.0, scale, size)


def _between(stream: RandomStream, low: object, high: object, size: object) -> AnyArray:
    ends = (0, low) if high is None else (low, high)
    if any(as_array(x).ndim or not np.can_cast(operands.dtype_of(x), _INT) for x in ends):
        raise no_rule("random ints between limits that are not ints")
    least, stop = (cast(jax.Array, as_array(end, _INT)) for end in ends)
    count = (stop - least).astype(np.uint64)
    is_usual = (least < stop) & (count < 2**32)
    operands.leave_to_numpy_unless(is_usual, "a range that is empty or past 2**32", "Check it")
    # After an error the program may go on, and must not then wait for an impossible draw.
    count = jnp.where(is_usual, count, 1)
    return ufuncs.apply(np.add, least, _drawn(stream, _INTS[stream._kind], size, (), count))


def _integers(
    stream: RandomStream, low: object, high: object = None, size: object = None
) -> object:
    values = _between(stream, low, high, size)
    is_numpys = stream._kind is np.random.Generator and size is None
    return values if is_numpys else _as_drawn(values, size)


def _choice(stream: RandomStream, seq: object) -> object:
    return access.item(seq, _integers(stream, context.gate().call(len)(seq)))


_NORMALS: dict[type, Function] = {
    np.random.Generator: draws.by_ziggurat,
    np.random.RandomState: draws.by_polar_method,
    random.Random: draws.by_box_muller,
}
_INTS: dict[type, Function] = {
    np.random.Generator: draws.by_multiplying,
    np.random.RandomState: draws.by_masking,
    random.Random: draws.by_top_bits,
}
_NUMPYS: dict[str, Function] = {
    "random": _unit,
    "uniform": _uniform,
    "normal": _normal,
    "standard_normal": _standard_normal,
}


def _of_floats(fn: Function, *names: str) -> Function:
    """`random` computes with whatever it is given, and only floats give what NumPy would."""

    def run(stream: RandomStream, *args: object, **options: object) -> object:
        given = {**dict(zip(names, args)), **options}
        if len(args) > len(names) or list(given) != list(names[: len(given)]):
            raise no_rule("this call of `random`")
        if any(operands.promotion_type(x) not in (int, float) for x in given.values()):
            raise no_rule("`random` with NumPy's numbers")
        return fn(stream, *given.values())

    return run


_METHODS: dict[type, Mapping[str, Function]] = {
    np.random.Generator: {**_NUMPYS, "integers": _integers},
    np.random.RandomState: {
        **_NUMPYS,
        "random_sample": _unit,
        "rand": lambda stream, *shape: _unit(stream, shape or None),
        "randn": lambda stream, *shape: _standard_normal(stream, shape or None),
        "randint": _integers,
        "exponential": _exponential,
        "seed": _seed,
    },
    random.Random: {
        "random": lambda stream: _unit(stream),
        "uniform": _of_floats(lambda stream, a, b: _uniform(stream, a, b), "a", "b"),
        "gauss": _of_floats(_normal, "mu", "sigma"),
        "expovariate": _of_floats(
            lambda stream, rate: special.BINARY["/"](_exponential(stream), rate), "lambd"
        ),
        "randrange": lambda stream, start, stop=None: _integers(stream, start, stop),
        "randint": lambda stream, a, b: _integers(stream, a, special.BINARY["+"](b, 1)),
        "choice": _choice,
        "seed": _seed,
    },
}

#: What runs in place of each way to make a generator.
OVERLOADS: dict[int, Function] = {
    id(make): operands.refusing(functools.partial(_made, make))
    for make in (np.random.default_rng, np.random.RandomState, random.Random)
}
