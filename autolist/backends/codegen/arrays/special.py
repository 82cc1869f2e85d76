"""The two functions behind `jax.random`, on single numbers."""

from __future__ import annotations

import math
from typing import NamedTuple

from autolist.backends.codegen.scalar.builder import Builder
from autolist.backends.codegen.scalar.code import Value
from autolist.backends.codegen.scalar.vector_math import polynomial

_ROTATIONS = (13, 15, 26, 6), (17, 29, 16, 24)


def threefry(b: Builder, key0: Value, key1: Value, x: Value, y: Value) -> Value:
    """Threefry-2x32 with 20 rounds (Salmon et al., 2011). The first word is the low half."""
    keys = key0, key1, b.op("xor", b.op("xor", key0, key1), 0x1BD11BDA)
    x, y = b.op("add", x, key0), b.op("add", y, key1)
    for group in range(1, 6):
        for rotation in _ROTATIONS[(group - 1) % 2]:
            x = b.op("add", x, y)
            y = b.op("xor", x, b.call("llvm.fshl", y, y, rotation))
        x = b.op("add", x, keys[group % 3])
        y = b.op("add", y, b.op("add", keys[(group + 1) % 3], group))
    return packed(b, x, y)


def packed(b: Builder, low: Value, high: Value) -> Value:
    return b.op("or", b.cast("zext", low, "i64"), b.op("shl", b.cast("zext", high, "i64"), 32))


def word(b: Builder, pair: Value, k: Value) -> Value:
    """Word 0 or 1 of what `packed` gave."""
    return b.cast("trunc", b.op("lshr", pair, b.op("mul", k, 32)), "i32")


class _Piece(NamedTuple):
    """A polynomial around `centre`, for `w` from `start` on."""

    start: float
    centre: float
    coefficients: str


#: From Giles, "Approximating the erfinv function". XLA uses these, so a draw is the same here.
_PIECES = {
    "float": (
        _Piece(
            0,
            2.5,
            """2.81022636e-08 3.43273939e-07 -3.5233877e-06 -4.39150654e-06 0.00021858087
            -0.00125372503 -0.00417768164 0.246640727 1.50140941""",
        ),
        _Piece(
            5,
            3,
            """-0.000200214257 0.000100950558 0.00134934322 -0.00367342844 0.00573950773
            -0.0076224613 0.00943887047 1.00167406 2.83297682""",
        ),
    ),
    "double": (
        _Piece(
            0,
            3.125,
            """-3.64441206401782e-21 -1.6850591381820166e-19 1.28584807152564e-18
            1.1157877678025181e-17 -1.333171662854621e-16 2.0972767875968562e-17
            6.637638134358324e-15 -4.054566272975207e-14 -8.151934197605472e-14
            2.6335093153082323e-12 -1.2975133253453532e-11 -5.415412054294628e-11
            1.0512122733215323e-09 -4.112633980346984e-09 -2.9070369957882005e-08
            4.2347877827932404e-07 -1.3654692000834679e-06 -1.3882523362786469e-05
            0.00018673420803405714 -0.000740702534166267 -0.006033670871430149
            0.24015818242558962 1.6536545626831027""",
        ),
        _Piece(
            6.25,
            3.25,
            """2.2137376921775787e-09 9.075656193888539e-08 -2.7517406297064545e-07
            1.8239629214389228e-08 1.5027403968909828e-06 -4.013867526981546e-06
            2.9234449089955446e-06 1.2475304481671779e-05 -4.7318229009055734e-05
            6.828485145957318e-05 2.4031110387097894e-05 -0.0003550375203628475
            0.0009532893797373805 -0.0016882755560235047 0.002491442096107851
            -0.003751208507569241 0.005370914553590064 1.0052589676941592 3.0838856104922208""",
        ),
        _Piece(
            16,
            5,
            """-2.7109920616438573e-11 -2.555641816996525e-10 1.5076572693500548e-09
            -3.789465440126737e-09 7.61570120807834e-09 -1.496002662714924e-08
            2.914795345090108e-08 -6.771199775845234e-08 2.2900482228026655e-07
            -9.9298272942317e-07 4.526062597223154e-06 -1.968177810553167e-05
            7.599527703001776e-05 -0.00021503011930044477 -0.00013871931833623122
            1.0103004648645344 4.849906401408584""",
        ),
    ),
}


def erf_inv(b: Builder, x: Value) -> Value:
    w = b.op("fmul", b.call("log1p", b.op("fmul", x, b.op("fmul", x, -1))), -1)

    def of(piece: _Piece, argument: Value) -> Value:
        coefficients = list(map(float, piece.coefficients.split()))
        return polynomial(b, b.op("fsub", argument, piece.centre), coefficients)

    central, *tails = _PIECES[x.type]
    factor = of(central, w)
    for piece in tails:
        factor = b.select(
            b.compare("oge", w, piece.start), of(piece, b.call("llvm.sqrt", w)), factor
        )
    return b.op("fmul", b.select(b.compare("oeq", b.call("llvm.fabs", x), 1), math.inf, factor), x)
