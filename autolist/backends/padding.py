"""Noticing that a body works on arrays of traced size. Only choices about speed depend on it."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
from jax.extend.core import Var

from autolist.ir.program import Operand
from autolist.runtime.core import avals

#: So little padding costs nothing to speak of.
_SLIGHT = 16


def bound_tested(primitive: str, operands: Sequence[Operand]) -> int | None:
    """The `bound`, if this operation looks like `arange(bound) < size`."""
    if primitive != "lt" or not isinstance(operands[1], Var) or avals.of(operands[1]).shape:
        return None
    positions = avals.of(operands[0])
    is_range = positions.dtype == np.int32 and positions.ndim == 1
    return bound if is_range and (bound := avals.size(operands[0])) > _SLIGHT else None
