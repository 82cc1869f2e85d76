"""NumPy code under `jax.jit`, `grad` or `vmap`."""

from __future__ import annotations

import warnings
from typing import cast

import jax
import numpy as np

from autolist import causes
from autolist.errors import StagingWarning
from autolist.jitting import conflicts, precision, tracing
from autolist.jitting.inputs import CallInputs
from autolist.jitting.numpy_gate import NUMPY_GATE
from autolist.jitting.tracing import Copies, Invocation
from autolist.runtime.core import context
from autolist.runtime.core.context import Options, Session
from autolist.runtime.core.refusal import Refusal
from autolist.runtime.dispatch import boundary
from autolist.runtime.heap.journal import Journal


def run(call: Invocation, inputs: CallInputs, options: Options) -> object:
    if inputs.problem is not None:
        raise Refusal(inputs.problem, call.where).error()

    def traced(*arrays: jax.Array) -> object:
        def whole() -> object:
            copies = Copies(call, inputs, arrays, {})
            result = copies.run()
            _check_changes(call, inputs, copies, result)
            return result

        session = Session(NUMPY_GATE)
        session.where = call.where
        with tracing.apart(None, options):
            result = boundary.run(lambda: whole, options, (), {}, session)
            return result if is_wide else precision.narrowed(result)

    is_wide = jax.dtypes.canonicalize_dtype(float) == np.float64
    program = jax.jit(traced)
    with tracing.numpy_settings():
        return program(*inputs.arrays) if is_wide else precision.in_64_bits(program, inputs.arrays)


def _check_changes(call: Invocation, inputs: CallInputs, copies: Copies, result: object) -> None:
    """A tracer must not be left in the caller's objects, so they stay as they are."""
    record = cast(Journal, context.region().journal)
    if any(copies.has_drawn(record, stream) for stream in copies.streams):
        raise Refusal(causes.DRAWS_WHILE_TRACED, call.where)
    changes = copies.changes(record)
    written = copies.written()
    if cause := conflicts.find(call, inputs, written, [(i, slot.name) for i, slot in changes]):
        raise Refusal(cause, call.where)
    is_numpys = any(isinstance(inputs.arrays[position], np.ndarray) for position in written)
    is_lost = is_numpys or changes or written and result is None
    if is_lost and call.where is not None:
        message = (
            "under a JAX transformation, this function's changes to its arguments and globals do "
            "not reach its caller. Return what it changes"
        )
        warnings.warn_explicit(message, StagingWarning, *call.where)
