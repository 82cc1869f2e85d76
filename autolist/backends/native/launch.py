"""Compiling a routine, and calling it from the program that is being lowered."""

from __future__ import annotations

from collections.abc import Sequence

import jax
import numpy as np
from jax import Array
from jax.core import ShapedArray
from jax.extend.core import Primitive
from jax.extend.random import threefry_prng_impl
from jax.interpreters import mlir

from autolist.backends.codegen.arrays.values import is_key
from autolist.backends.codegen.instructions import Routine
from autolist.backends.cpu import compiler, machine
from autolist.runtime.core import avals

# Not `jax.ffi.ffi_call`, which would narrow 64-bit results unless JAX is set to keep them.
_CALL = Primitive("autolist_native_call")
_CALL.multiple_results = True
_CALL.def_abstract_eval(lambda *operands, types, **_: types)


def _lower(
    ctx: mlir.LoweringRuleContext,
    *operands: mlir.Value,
    name: str,
    aliases: tuple[tuple[int, int], ...],
    types: object,
) -> Sequence[mlir.Value | Sequence[mlir.Value]]:
    return jax.ffi.ffi_lowering(name, operand_output_aliases=dict(aliases))(ctx, *operands)


mlir.register_lowering(_CALL, _lower)


def call(routine: Routine, args: Sequence[Array]) -> list[Array]:
    module, types = compiler.compiled(routine), list(map(avals.of, routine.outputs))
    words = [ShapedArray((*x.shape, 2), np.uint32) if is_key(x) else x for x in types]
    scratch = [ShapedArray((module.scratch,), np.uint8)] if module.scratch else []
    results = _CALL.bind(
        *(
            jax.random.key_data(x) if is_key(avals.of(var)) else x
            for x, var in zip(args, routine.inputs, strict=True)
        ),
        name=machine.registered(module.text),
        aliases=tuple(module.aliases.items()),
        types=(*words, *scratch),
    )
    return [
        jax.random.wrap_key_data(x, impl=threefry_prng_impl.name) if is_key(aval) else x
        for x, aval in zip(results, types, strict=False)
    ]
