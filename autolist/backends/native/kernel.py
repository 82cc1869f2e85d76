"""The primitive that stands for a kernel in the user's jaxpr.

It holds the `lax` form, which is what it means. Each transformation is done to that form, and
gives another kernel. Only lowering makes machine code, for a device that is about to run it.
"""

from __future__ import annotations

import dataclasses
import functools
import itertools
import weakref
from collections.abc import Callable, Sequence
from typing import NamedTuple

import jax
import numpy as np
from jax import Array, lax
from jax.core import ShapedArray
from jax.extend import core
from jax.extend.core import Jaxpr, JaxprEqn, Primitive
from jax.interpreters import mlir
from jax.interpreters import partial_eval as pe

from autolist.backends.codegen import flatten
from autolist.backends.codegen.instructions import Routine, Unsuitable
from autolist.backends.native import launch, outlining
from autolist.backends.target import Platform
from autolist.ir.program import Program, traced_on
from autolist.runtime.core import avals

#: Parameters: the `jaxpr`; `by_example`, the same function in a form that only suits a kernel, such
#: as a loop over a batch, or None; the `platform` that it was traced for; and whether it is
#: `in_loop`, one of XLA's.
KERNEL = Primitive(flatten.KERNEL)
KERNEL.multiple_results = True
KERNEL.def_abstract_eval(lambda *operands, jaxpr, **_: [atom.aval for atom in jaxpr.outvars])

_FORMS = "jaxpr", "by_example"
_routines = weakref.WeakKeyDictionary[Jaxpr, Routine]()


def jaxpr_of(program: Program) -> Jaxpr:
    effects = frozenset[core.Effect]().union(*(eqn.effects for eqn in program.eqns))
    names = core.DebugInfo("autolist", "kernel", None, None)
    return Jaxpr(
        [], list(program.inputs), list(program.outputs), list(program.eqns), effects, names
    )


def traced(
    fn: Callable[..., Sequence[Array]], types: Sequence[ShapedArray]
) -> tuple[Program, list[Array]]:
    """The trace of `fn`, which takes the values returned beside it and then its own arguments."""
    closed = traced_on(fn, types)
    return Program.of(closed.jaxpr).pruned(), list(closed.consts)


class KernelCall(NamedTuple):
    """A kernel that is about to be bound."""

    program: Program
    args: Sequence[Array]
    by_example: Program | None = None

    @staticmethod
    def of(fn: Callable[..., Sequence[Array]], args: Sequence[Array]) -> KernelCall:
        program, consts = traced(fn, list(map(jax.typeof, args)))
        return KernelCall(program, [*consts, *args])

    def with_form(self, fn: Callable[..., Sequence[Array]], count: int) -> KernelCall:
        """With `fn` as `by_example`. It takes the last `count` arguments."""
        types = list(map(avals.of, self.program.inputs))
        form, consts = traced(lambda *args: fn(*args[len(args) - count :]), types)
        unused = [core.Var(var.aval) for var in form.inputs[: len(consts)]]
        program = dataclasses.replace(self.program, inputs=[*unused, *self.program.inputs])
        return KernelCall(program, [*consts, *self.args], form)

    def from_output(self, first: int) -> KernelCall:
        """With only its outputs from `first` on, and the arguments that those need."""
        wanted = [k >= first for k in range(len(self.program.outputs))]
        needed, forms = _trimmed(self._forms(), wanted)
        main, *other = map(Program.of, forms.values())
        return KernelCall(main, list(itertools.compress(self.args, needed)), *other)

    def _forms(self) -> dict[str, Jaxpr]:
        forms = zip(_FORMS, (self.program, self.by_example), strict=True)
        return {key: jaxpr_of(form) for key, form in forms if form is not None}

    def bind(
        self, platform: Platform, routine: Routine | None = None, in_loop: bool = False
    ) -> list[Array]:
        forms = self._forms()
        if routine is not None:
            _routines[forms["jaxpr"]] = routine
        params = dict.fromkeys(_FORMS) | forms
        return list(KERNEL.bind(*self.args, **params, platform=platform, in_loop=in_loop))


def show_to_checkify(program: Program, args: Sequence[Array]) -> None:
    """Put the `lax` form beside its kernel, with no result, so that it is dropped as dead code.

    `checkify` cannot look into a primitive of ours. It adds its checks to this copy instead.
    """
    if not isinstance(lax.iota(np.int32, 1), jax.core.Tracer):
        return  # Nothing is being traced, so the copy would run.

    @jax.custom_jvp
    def unused(*args: Array) -> tuple[()]:
        program(*args)
        return ()

    unused.defjvp(lambda *_: ((), ()), symbolic_zeros=True)
    unused(*args)


@KERNEL.def_impl
def _run(*args: Array, jaxpr: Jaxpr, **params: object) -> Sequence[Array]:
    if jax.config.jax_disable_jit or jax.config.jax_debug_nans or jax.config.jax_debug_infs:  # type: ignore[attr-defined]
        return Program.of(jaxpr)(*args)
    return _jitted(jaxpr, **params)(*args)


@functools.lru_cache(32)
def _jitted(jaxpr: Jaxpr, **params: object) -> Callable[..., Sequence[Array]]:
    def kernel(*args: Array) -> Sequence[Array]:
        return KERNEL.bind(*args, jaxpr=jaxpr, **params)

    return jax.jit(kernel)


def _portable(*args: Array, jaxpr: Jaxpr, **_: object) -> list[Array]:
    return Program.of(jaxpr)(*args)


def _for_cpu(*args: Array, jaxpr: Jaxpr, by_example: Jaxpr | None, **_: object) -> Sequence[Array]:
    try:
        chosen = by_example or jaxpr
        routine = _routines.get(chosen) or outlining.suitable(Program.of(chosen), "cpu")
    except Unsuitable:  # A derivative may have operations that the function has not.
        parts = outlining.in_parts(Program.of(jaxpr), "cpu", lambda _, x, __: launch.on_cpu(x))
        return parts(*args)
    return launch.on_cpu(routine)(*args)


def _for_cuda(*args: Array, jaxpr: Jaxpr, by_example: Jaxpr | None, **_: object) -> Sequence[Array]:
    program = Program.of(jaxpr)
    threaded = by_example and outlining.as_threads(Program.of(by_example), program)
    return (threaded or outlining.with_threads(program))(*args)


_NATIVE = {"cpu": _for_cpu, "cuda": _for_cuda}


def lower_for(
    platform: str, /, ctx: mlir.LoweringRuleContext, *operands: mlir.Value, **params: object
) -> Sequence[mlir.Value | Sequence[mlir.Value]]:
    module = ctx.module_context
    # An export outlives this process, and XLA cannot share a call of ours among devices.
    stays = not module.lowering_parameters.for_export
    is_alone = getattr(module.axis_context, "num_devices", None) == 1
    is_native = stays and is_alone and params["platform"] == platform
    return mlir.lower_fun(_NATIVE[platform] if is_native else _portable)(ctx, *operands, **params)


mlir.register_lowering(KERNEL, mlir.lower_fun(_portable))
for _platform in _NATIVE:
    mlir.register_lowering(KERNEL, functools.partial(lower_for, _platform), platform=_platform)


def _trimmed(forms: dict[str, Jaxpr], used: list[bool]) -> tuple[list[bool], dict[str, Jaxpr]]:
    """The inputs that any of the forms needs for these outputs, and the forms without the rest."""
    needed = list(map(any, zip(*(pe.dce_jaxpr(form, used)[1] for form in forms.values()))))
    return needed, {key: pe.dce_jaxpr(form, used, needed)[0] for key, form in forms.items()}


def _without_unused(used: list[bool], *rest: object) -> tuple[list[bool], JaxprEqn | None]:
    eqn = rest[-1]  # Newer versions of JAX pass something about `Ref`s before it.
    assert isinstance(eqn, JaxprEqn)
    if not any(used):
        return [False] * len(eqn.invars), None
    if all(used):
        return [True] * len(eqn.invars), eqn
    needed, forms = _trimmed({key: eqn.params[key] for key in _FORMS if eqn.params[key]}, used)
    return needed, eqn.replace(
        invars=[atom for atom, is_needed in zip(eqn.invars, needed) if is_needed],
        outvars=[var for var, is_used in zip(eqn.outvars, used) if is_used],
        params=eqn.params | forms,
    )


pe.dce_rules[KERNEL] = _without_unused
