"""Random numbers, drawn as NumPy and `random` draw them: the same values from the same state.

Each function takes the state of a generator, which `ndarrays/streams.py` makes. These only run
under `autolist.jit`, so their arrays and scalars follow NumPy, and unsigned ints wrap around.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from types import SimpleNamespace as State

import numpy as np

Word = np.uint64
_LOW = Word(0xFFFFFFFF)
_PCG_HIGH, _PCG_LOW = Word(0x2360ED051FC65DA4), Word(0x4385DF649FCCF645)
_TWISTER_SIZE, _TWISTER_REACH = 624, 397
_LAYERS, _TAIL = 256, 3.6541528853610088


def _ziggurat() -> list[np.ndarray[tuple[int], np.dtype[np.float64]]]:
    """For each layer: the fraction that surely lies under the curve, its width and its height."""
    area = _TAIL * math.exp(-(_TAIL**2) / 2) + math.sqrt(math.pi / 2) * math.erfc(_TAIL / 2**0.5)
    edges = [_TAIL]
    while len(edges) < _LAYERS - 1:
        edges.append(math.sqrt(-2 * math.log(area / edges[-1] + math.exp(-(edges[-1] ** 2) / 2))))
    widths = np.array([area / math.exp(-(_TAIL**2) / 2), *reversed(edges)])
    inner = np.array([_TAIL, 0, *widths[1:-1]])
    return [inner / widths, widths, np.array([1, *np.exp(-(widths[1:] ** 2) / 2)])]


_SURE, _WIDTHS, _HEIGHTS = _ziggurat()


def _high_product(a: Word, b: Word) -> Word:
    """The upper 64 bits of `a * b`."""
    middle = (a >> 32) * (b & _LOW) + ((a & _LOW) * (b & _LOW) >> 32)
    carried = (a & _LOW) * (b >> 32) + (middle & _LOW)
    return (a >> 32) * (b >> 32) + (middle >> 32) + (carried >> 32)


def _pcg(state: State) -> Word:
    low = state.low * _PCG_LOW + state.step_low
    high = state.high * _PCG_LOW + state.low * _PCG_HIGH + _high_product(state.low, _PCG_LOW)
    state.high, state.low = high + state.step_high + Word(low < state.step_low), low
    mixed, turn = state.high ^ low, state.high >> 58
    return Word(mixed >> turn | mixed << ((64 - turn) & 63))


def _twister(state: State) -> Word:
    if state.position >= _TWISTER_SIZE:
        key = state.key
        for i in range(_TWISTER_SIZE):
            joined = key[i] & 0x80000000 | key[(i + 1) % _TWISTER_SIZE] & 0x7FFFFFFF
            far = key[(i + _TWISTER_REACH) % _TWISTER_SIZE]
            key[i] = far ^ joined >> 1 ^ (joined & 1) * 0x9908B0DF
        state.position = np.int64(0)
    word = state.key[state.position]
    state.position += 1
    word ^= word >> 11
    word ^= word << 7 & 0x9D2C5680
    word ^= word << 15 & 0xEFC60000
    return Word(word ^ word >> 18)


def _bits32(state: State) -> Word:
    if state.is_twister:
        return _twister(state)
    state.has_half = ~state.has_half
    if not state.has_half:
        return Word(state.half)
    word = _pcg(state)
    state.half = word >> 32
    return word & _LOW


def unit(state: State) -> np.float64:
    """From 0 up to 1."""
    if state.is_twister:
        return np.float64((_twister(state) >> 5 << 26) + (_twister(state) >> 6)) / 2.0**53
    return np.float64(_pcg(state) >> 11) / 2.0**53


def by_ziggurat(state: State) -> np.float64:
    """A standard normal, as a `Generator` draws it."""
    sure, widths, heights = np.array(_SURE), np.array(_WIDTHS), np.array(_HEIGHTS)
    while True:
        word = _pcg(state)
        layer, digits = np.int64(word & 0xFF), word >> 9 & 0xFFFFFFFFFFFFF
        fraction = np.float64(digits) / 2.0**52
        x = fraction * widths[layer]
        if fraction < sure[layer]:
            return np.float64(-x if word >> 8 & 1 else x)
        if layer == 0:
            while True:
                x, y = -np.log1p(-unit(state)) / _TAIL, -np.log1p(-unit(state))
                if y + y > x * x:
                    return np.float64(-_TAIL - x if digits >> 8 & 1 else _TAIL + x)
        if (heights[layer - 1] - heights[layer]) * unit(state) + heights[layer] < np.exp(
            -x * x / 2
        ):
            return np.float64(-x if word >> 8 & 1 else x)


def by_polar_method(state: State) -> np.float64:
    """A standard normal, as `np.random.normal` draws it. They come in pairs."""
    spare, state.spare = state.spare, np.float64(0)
    state.has_spare = ~state.has_spare
    if not state.has_spare:
        return np.float64(spare)
    while True:
        x, y = 2 * unit(state) - 1, 2 * unit(state) - 1
        square = x * x + y * y
        if 0 < square < 1:
            factor = np.sqrt(-2 * np.log(square) / square)
            state.spare = factor * x
            return np.float64(factor * y)


def by_box_muller(state: State) -> np.float64:
    """A standard normal, as `random.gauss` draws it."""
    spare, state.spare = state.spare, np.float64(0)
    state.has_spare = ~state.has_spare
    if not state.has_spare:
        return np.float64(spare)
    angle, radius = unit(state) * math.tau, np.sqrt(-2 * np.log(1 - unit(state)))
    state.spare = np.sin(angle) * radius
    return np.float64(np.cos(angle) * radius)


def by_inversion(state: State) -> np.float64:
    """A standard exponential, as all but a `Generator` draw it."""
    return np.float64(-np.log(1 - unit(state)))


def _filled_below(most: Word) -> Word:
    """The least number that is all ones and at least `most`."""
    for shift in 1, 2, 4, 8, 16:
        most |= most >> shift
    return most


def by_multiplying(state: State, count: Word) -> np.int64:
    """An int below `count`, which is below 2**32, as a `Generator` draws it."""
    product = Word(0)
    if count > 1:
        product = _bits32(state) * count
        if product & _LOW < count:
            while product & _LOW < (_LOW - count + 1) % count:
                product = _bits32(state) * count
    return np.int64(product >> 32)


def by_masking(state: State, count: Word) -> np.int64:
    """The same, as `np.random.randint` draws it."""
    value = count if count > 1 else Word(0)
    while value >= count:
        value = _bits32(state) & _filled_below(count - 1)
    return np.int64(value)


def by_top_bits(state: State, count: Word) -> np.int64:
    """The same, as `random.randrange` draws it."""
    value = count
    while value >= count:
        value = _bits32(state) * (_filled_below(count) + 1) >> 32
    return np.int64(value)


def many(count: int, dtype: type, draw: Callable[..., object], *args: object) -> object:
    values: np.ndarray = np.zeros(count, dtype)
    for i in range(count):
        values[i] = draw(*args)
    return values
