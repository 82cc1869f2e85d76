"""Primitives that hold jaxprs of their own."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Callable, Sequence
from typing import cast

import jax
import numpy as np
from jax import lax
from jax.extend.core import ClosedJaxpr

from autolist import causes
from autolist.errors import ConversionError
from autolist.ir import program
from autolist.runtime.core import avals
from autolist.runtime.core.refusal import user_location
from autolist.runtime.shapes.dimensions import is_open
from autolist.runtime.shapes.interpreter import (
    Application,
    NoRule,
    SizeFrame,
    in_any_order,
    rule,
    run,
)

Arrays = Sequence[jax.Array]


@rule("jit closed_call core_call remat2 checkpoint", in_any_order)
def _call(op: Application) -> Arrays:
    (body,) = (op.params[key] for key in ("jaxpr", "call_jaxpr") if key in op.params)
    return run(op.frame, body, *op.args)


@rule("custom_jvp_call")
def _custom_jvp(op: Application) -> Arrays:
    if any(avals.is_inexact(atom.aval) for atom in op.eqn.invars[: op.params["num_consts"]]):
        raise NoRule("it has a `custom_jvp` that closes over an array")
    return _with_own_derivative(op, op.params["call_jaxpr"])


@rule("call_hi_primitive")
def _composite(op: Application) -> Arrays:
    """Newer versions of JAX keep `searchsorted` and others whole, until they are lowered."""
    if "Ldexp" in (type(value).__name__ for value in op.params.values()):
        # Its derivative uses it again, and what it expands to cannot be transposed.
        return [jax.numpy.ldexp(op.filled(0), op.filled(1))]
    expand = functools.partial(op.eqn.primitive.to_lojax, **op.params)
    body = _traced(expand, *(atom.aval for atom in op.eqn.invars))
    if not any(map(avals.is_inexact, body.out_avals)):
        return run(op.frame, body, *lax.stop_gradient(op.args))
    return _with_own_derivative(op, body)


def _traced(fn: Callable[..., object], *types: object) -> ClosedJaxpr:
    try:
        return jax.make_jaxpr(fn)(*types)
    except jax.errors.InconclusiveDimensionOperation:
        raise NoRule("it compares that length with another while it is traced") from None


def _with_own_derivative(op: Application, body: ClosedJaxpr) -> Arrays:
    """The derivative is traced with the same symbols, and then run on padded arrays too."""
    eqn, types = op.eqn, [atom.aval for atom in op.eqn.invars]
    moving = [i for i, aval in enumerate(types) if avals.is_inexact(aval)]

    def derivative(args: Arrays, tangents: Arrays) -> tuple[Arrays, Arrays]:
        def primal(*values: jax.Array) -> Arrays:
            given = dict(zip(moving, values, strict=True))
            return program.bind(eqn, [given.get(i, arg) for i, arg in enumerate(args)])

        results, changes = jax.jvp(primal, [args[i] for i in moving], tangents)
        return results, [x for x in changes if x.dtype != jax.dtypes.float0]

    # The frame is an argument, as JAX may ask for the derivative after this trace has ended.
    @jax.custom_jvp
    def call(frame: SizeFrame, args: Arrays) -> Arrays:
        return run(frame, body, *args)

    @call.defjvp
    def jvp(
        primals: tuple[SizeFrame, Arrays], tangents: tuple[SizeFrame, Arrays]
    ) -> tuple[Arrays, Arrays]:
        try:
            jaxpr = _traced(derivative, types, [types[i] for i in moving])
            found = run(primals[0], jaxpr, *primals[1], *(tangents[1][i] for i in moving))
        except NoRule as error:
            cause = causes.NEEDS_A_SHAPE.of(function="this derivative", why=error)
            raise ConversionError(cause.message(where)) from None
        results, changes = found[: len(eqn.outvars)], iter(found[len(eqn.outvars) :])
        return results, [
            next(changes)
            if avals.is_inexact(jax.typeof(x))
            else cast(jax.Array, np.zeros(x.shape, jax.dtypes.float0))
            for x in results
        ]

    where = user_location()
    return call(op.frame, op.args)


@rule("cond", in_any_order)
def _conditional(op: Application) -> Arrays:
    branches, platforms = op.params["branches"], op.params.get("branches_platforms")
    runs = [functools.partial(run, op.frame, branch) for branch in branches]
    if platforms is None:
        return lax.switch(op.args[0], runs, *op.args[1:])
    pairs = zip(platforms, runs, strict=True)
    each = {name: branch for names, branch in pairs for name in names or ["default"]}
    return lax.platform_dependent(*op.args[1:], **each)


@rule("while", in_any_order)
def _while(op: Application) -> Arrays:
    frame, test, body = op.frame, op.params["cond_jaxpr"], op.params["body_jaxpr"]
    counts = op.params["cond_nconsts"], op.params["body_nconsts"]
    for_test, for_body, start = _split(op.args, *counts)
    shape = test.out_avals[0].shape  # Under `vmap`, each example has a condition of its own.

    def goes_on(state: Arrays) -> jax.Array:
        return frame.filled(run(frame, test, *for_test, *state)[0], shape)

    def step(state: Arrays) -> Arrays:
        results = run(frame, body, *for_body, *state)
        if not shape:
            return results
        axes, is_on = range(len(shape)), goes_on(state)
        return [
            lax.select(lax.broadcast_in_dim(is_on, new.shape, axes), new, old)
            for new, old in zip(results, state, strict=True)
        ]

    return lax.while_loop(lambda state: goes_on(state).any(), step, start)


def _split(items: Arrays, *counts: int) -> list[Arrays]:
    ends = [0, *itertools.accumulate(counts), len(items)]
    return [list(items[start:stop]) for start, stop in itertools.pairwise(ends)]


@rule("scan")
def _scan(op: Application) -> Arrays:
    frame, body, length = op.frame, op.params["jaxpr"], op.params["length"]
    if "ft_in" in op.params:  # Newer versions of JAX give the groups as a tree.
        consts, start, rows = _split(op.args, *map(len, op.params["ft_in"].unpack()[:2]))
    else:
        consts, start, rows = _split(op.args, op.params["num_consts"], op.params["num_carry"])

    def step(state: Arrays, row: Arrays) -> tuple[Arrays, Arrays]:
        results = run(frame, body, *consts, *state, *row)
        return results[: len(start)], results[len(start) :]

    def step_if_real(state: Arrays, item: tuple[jax.Array, Arrays]) -> tuple[Arrays, Arrays]:
        if not is_open(length):
            return step(state, item[1])
        types = (x.update(shape=frame.bounds(x.shape)) for x in body.out_avals[len(start) :])
        blanks = list(map(avals.blank, types))
        return lax.cond(item[0], step, lambda state, _: (state, blanks), state, item[1])

    items = frame.flags([length]), rows
    state, stacked = lax.scan(step_if_real, start, items, reverse=op.params["reverse"])
    return [*state, *stacked]


@rule("custom_linear_solve")
def _solve(op: Application) -> Arrays:
    jaxprs = op.params["jaxprs"]
    *consts, target = _split(op.args, *op.params["const_lengths"])
    if len(op.eqn.outvars) != len(target):
        raise NoRule("its solver has further results")

    def applied(part: int, vector: Arrays) -> Arrays:
        return run(op.frame, jaxprs[part], *consts[part], *vector)

    # The gradient is another solve, which leaves anything in the padding.
    first = len(op.args) - len(target)
    return lax.custom_linear_solve(
        functools.partial(applied, 0),
        [op.filled(i) for i in range(first, len(op.args))],
        lambda _, vector: applied(2, vector),
        None if jaxprs[3] is None else lambda _, vector: applied(3, vector),
    )
