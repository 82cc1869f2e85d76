"""The functions that compute with arrays. `tests/jit/test_rules.py` compares each with NumPy."""

from autolist.runtime.library.ndarrays.functions import (
    algebra,
    asking,
    elementwise,
    moving,
    reductions,
    searching,
)

__all__ = ["algebra", "asking", "elementwise", "moving", "reductions", "searching"]
