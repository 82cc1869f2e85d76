"""The two ways to run a traced function on NumPy's arrays: as native kernels alone, or by XLA."""

from __future__ import annotations

import contextlib
from collections.abc import Mapping, Sequence

import jax
import numpy as np

from autolist.backends import target
from autolist.backends.codegen.instructions import Unsuitable
from autolist.backends.cpu import machine
from autolist.backends.cpu.standalone import Standalone
from autolist.ir.program import Program
from autolist.jitting.outputs import Column

#: XLA copies an argument unless its address is a multiple of this. NumPy only aligns to 16 bytes.
_ALIGNMENT = 64
#: From this size on NumPy asks for huge pages, so its copy is several times faster than XLA's.
_LARGE = 4 * 2**20


class ByXla:
    #: It writes into no argument.
    overwritten = ()

    def __init__(self, traced: jax.stages.Traced) -> None:
        self._compiled = traced.lower().compile()
        sizes = self._compiled.memory_analysis()
        self.bytes = int(sizes.temp_size_in_bytes + sizes.output_size_in_bytes) if sizes else 0

    def __call__(self, args: Sequence[object]) -> list[Column]:
        with jax.enable_x64(True):
            return list(map(np.asarray, self._compiled(*map(_readable_in_place, args))))


def runner_for(
    traced: jax.stages.Traced, optimize: bool, replacing: Mapping[int, int]
) -> Standalone | ByXla:
    """`replacing` has the output that is to go into each argument that the function changes."""
    if optimize and target.current().native == "cpu" and machine.problem() is None:
        with contextlib.suppress(Unsuitable):
            return Standalone(Program.of(traced.jaxpr.jaxpr), traced.jaxpr.consts, replacing)
    return ByXla(traced)


def _readable_in_place(value: object) -> object:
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
