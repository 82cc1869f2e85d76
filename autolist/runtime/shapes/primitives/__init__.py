"""The rules by which `interpreter` runs JAX's primitives on padded arrays."""

from autolist.runtime.shapes.primitives import control, elementwise, gathers, linalg, moves, sums

__all__ = ["control", "elementwise", "gathers", "linalg", "moves", "sums"]
