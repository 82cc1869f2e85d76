"""Handing a large NumPy array to XLA cheaply."""

from __future__ import annotations

import numpy as np

#: XLA copies an argument unless its address is a multiple of this. NumPy only aligns to 16 bytes.
_ALIGNMENT = 64
#: From this size on NumPy asks for huge pages, so its copy is several times faster than XLA's.
_LARGE = 4 * 2**20


def readable_in_place(value: object) -> object:
    """`value`, or for a large array that XLA would copy, a copy that it will not."""
    if not isinstance(value, np.ndarray) or value.nbytes < _LARGE:
        return value
    if value.flags.c_contiguous and value.ctypes.data % _ALIGNMENT == 0:
        return value
    memory = np.empty(value.nbytes + _ALIGNMENT, np.uint8)
    start = -memory.ctypes.data % _ALIGNMENT
    copy = np.ndarray(value.shape, value.dtype, memory, start)
    np.copyto(copy, value)
    return copy
