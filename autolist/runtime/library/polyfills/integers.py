"""Arithmetic on ints whose number of steps depends on an operand."""

from __future__ import annotations


def modular_power(base: int, exponent: int, modulus: int) -> int:
    """`pow`, for an exponent that is not negative."""
    if modulus == 0:
        raise ValueError("pow() 3rd argument cannot be 0")
    result, base = 1 % modulus, base % modulus
    while exponent > 0:
        if exponent & 1:
            result = result * base % modulus
        exponent >>= 1
        base = base * base % modulus
    return result
