"""Calling a kernel from the program that is being lowered."""

from __future__ import annotations

import functools
from collections.abc import Callable, Mapping, Sequence

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.core import ShapedArray
from jax.extend.core import Primitive
from jax.extend.random import threefry_prng_impl
from jax.interpreters import mlir

from autolist.backends.codegen.arrays.values import is_key
from autolist.backends.codegen.instructions import Routine
from autolist.backends.cpu import compiler, machine
from autolist.backends.cuda import compiler as cuda_compiler
from autolist.backends.cuda import launcher, sums
from autolist.ir.program import read
from autolist.runtime.core import avals

#: Takes a routine's operands, and gives its results.
Caller = Callable[..., Sequence[Array]]

# Not `jax.ffi.ffi_call`, which would narrow 64-bit results unless JAX is set to keep them.
_CALL = Primitive("autolist_native_call")
_CALL.multiple_results = True
_CALL.def_abstract_eval(lambda *operands, types, **_: types)


def _lower(
    ctx: mlir.LoweringRuleContext,
    *operands: mlir.Value,
    load: Callable[[], str],
    aliases: tuple[tuple[int, int], ...],
    types: object,
) -> Sequence[mlir.Value | Sequence[mlir.Value]]:
    return jax.ffi.ffi_lowering(load(), operand_output_aliases=dict(aliases))(ctx, *operands)


mlir.register_lowering(_CALL, _lower)


def on_cpu(routine: Routine) -> Caller:
    text, aliases, scratch = compiler.compiled(routine)
    return functools.partial(_call, routine, lambda: machine.registered(text), aliases, scratch)


def on_gpu(routine: Routine) -> Caller:
    """Raises `Unsuitable` if XLA had better run it."""
    routine, starts = sums.as_terms(routine)
    schedule = cuda_compiler.scheduled(routine)

    def call(*args: Array) -> list[Array]:
        load = functools.partial(launcher.registered, schedule)
        results = _call(routine, load, schedule.aliases, schedule.scratch, *args)
        for k, start in zip(starts, read(dict(zip(routine.inputs, args)), starts.values())):
            total = lax.reduce_sum(results[k], (0,))
            results[k] = jnp.asarray(start, total.dtype) + total
        return results

    return call


def _call(
    routine: Routine,
    load: Callable[[], str],
    aliases: Mapping[int, int],
    scratch: int,
    *args: Array,
) -> list[Array]:
    """`load` makes the machine code, and gives its name. Only lowering runs it."""
    types = list(map(avals.of, routine.outputs))
    words = [ShapedArray((*x.shape, 2), np.uint32) if is_key(x) else x for x in types]
    results = _CALL.bind(
        *(
            jax.random.key_data(x) if is_key(avals.of(var)) else x
            for x, var in zip(args, routine.inputs, strict=True)
        ),
        load=load,
        aliases=tuple(aliases.items()),
        types=(*words, *[ShapedArray((scratch,), np.uint8)] * bool(scratch)),
    )
    return [
        jax.random.wrap_key_data(x, impl=threefry_prng_impl.name) if is_key(aval) else x
        for x, aval in zip(results, types, strict=False)
    ]
