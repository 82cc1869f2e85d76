"""Operations whose transposes JAX cannot derive well enough by itself.

The transpose of reading one row adds a whole array of zeros, and XLA copies a buffer to order a
read before a write. Either makes the gradient of a loop quadratic. `peek` and `add`, and `put` and
`take`, pass the buffer along instead, and the two of each pair are each other's transposes.

`scale`, `enter`, `leave` and `batched_like` keep a cotangent of zero from turning into NaN; see
`passes/cotangents.py`.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any, NoReturn, cast

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.core import ShapedArray
from jax.custom_derivatives import SymbolicZero
from jax.extend.core import Primitive
from jax.interpreters import ad, batching, mlir

from autolist.errors import ConversionError
from autolist.runtime.core import buffer
from autolist.runtime.core.avals import blank

#: Results with their tangents, and with their batch axes.
Pair = tuple[Sequence[Array], Sequence[Array]]
Batched = tuple[Sequence[Array], Sequence[int | None]]


def _fenced_read(
    data: jax.Array, starts: Sequence[Any], shape: tuple[int, ...]
) -> tuple[Array, Array, Array]:
    # XLA neither fuses across a loop nor removes this one, so the read is done before any write.
    def step(state: tuple[Array, Array, Array]) -> tuple[Array, Array, Array]:
        at, data, _ = state
        return (
            at + 1,
            data,
            lax.dynamic_slice(data, (at, *starts[1:]), shape, allow_negative_indices=False),
        )

    with buffer.precision(data.dtype):
        start = starts[0], data, jnp.zeros_like(data, shape=shape)
        return lax.while_loop(lambda state: state[0] == starts[0], step, start)


def _peek(data: jax.Array, *starts: jax.Array, shape: tuple[int, ...]) -> list[Any]:
    return list(_fenced_read(data, starts, shape)[1:])


def _put(
    data: jax.Array, block: jax.Array, *starts: jax.Array, shape: tuple[int, ...]
) -> list[Any]:
    return [lax.dynamic_update_slice(data, block, starts, allow_negative_indices=False)]


def _add(
    data: jax.Array, block: jax.Array, *starts: jax.Array, shape: tuple[int, ...]
) -> list[Any]:
    before = lax.dynamic_slice(data, starts, shape, allow_negative_indices=False)
    return _put(data, lax.add(before, block), *starts, shape=shape)


def _take(data: jax.Array, *starts: jax.Array, shape: tuple[int, ...]) -> list[Any]:
    after, data, block = _fenced_read(data, starts, shape)
    # Taking the place from the fence is what orders the write after it.
    return [*_put(data, blank(jax.typeof(block)), after - 1, *starts[1:], shape=shape), block]


def _linear(
    name: str,
    run: Callable[..., Any],
    inputs: int,
    types: Callable[..., Any],
    transpose: Callable[..., Any],
) -> Primitive:
    """A primitive that is linear in its first `inputs` operands."""
    primitive = Primitive(name)
    primitive.multiple_results = True

    def mapped(*args: jax.Array, batches: tuple[Any, ...] = (), **params: object) -> list[Array]:
        """`batches` has the operands' axes for each `vmap` around the call, innermost first."""
        fn = functools.partial(run, **params)
        for axes in batches:
            fn = jax.vmap(fn, in_axes=(0,) * inputs + axes)
        return fn(*args)

    primitive.def_impl(mapped)
    primitive.def_abstract_eval(types)
    mlir.register_lowering(primitive, mlir.lower_fun(mapped, multiple_results=True))

    def jvp(primals: Sequence[Any], tangents: Sequence[Any], **params: object) -> Pair:
        moving = [*map(_solid, tangents[:inputs]), *primals[inputs:]]
        return primitive.bind(*primals, **params), primitive.bind(*moving, **params)

    def transposed(cotangents: Sequence[Any], *args: object, **params: object) -> list[Any]:
        results = transpose(*map(_solid, cotangents), *args[inputs:], **params)
        wanted = [
            result if ad.is_undefined_primal(arg) else None
            for result, arg in zip(results, args, strict=False)
        ]
        return [*wanted, *[None] * (len(args) - inputs)]

    def batched(args: Sequence[Any], axes: Sequence[Any], **params: Any) -> Batched:
        if inputs == len(args):
            return primitive.bind(*args, **params), axes
        # It must stay a primitive: the fence cannot be transposed.
        moved = _batch_first(args, axes)
        args = [x if i < inputs or axes[i] is not None else args[i] for i, x in enumerate(moved)]
        starts = tuple(None if axis is None else 0 for axis in axes[inputs:])
        results = primitive.bind(
            *args, **params | {"batches": (*params.get("batches", ()), starts)}
        )
        return results, [0] * len(results)

    ad.primitive_jvps[primitive] = jvp
    ad.primitive_transposes[primitive] = transposed
    batching.primitive_batchers[primitive] = batched
    return primitive


def _solid(tangent: Array | ad.Zero) -> Array:
    return blank(cast(ShapedArray, tangent.aval)) if isinstance(tangent, ad.Zero) else tangent


def _with_block(
    data: ShapedArray, *starts: ShapedArray, shape: tuple[int, ...], batches: Sequence[object] = ()
) -> list[Any]:
    return [data, data.update(shape=(*data.shape[: len(batches)], *shape))]


def _same(data: ShapedArray, *rest: ShapedArray, **params: object) -> list[Any]:
    return [data]


def _no_reverse(cotangent: object, message: str) -> NoReturn:
    raise ConversionError(message)


peek: Primitive = _linear("autolist_peek", _peek, 1, _with_block, lambda *a, **p: add.bind(*a, **p))
add: Primitive = _linear("autolist_add", _add, 2, _same, lambda *a, **p: peek.bind(*a, **p))
put: Primitive = _linear("autolist_put", _put, 2, _same, lambda *a, **p: take.bind(*a, **p))
take: Primitive = _linear("autolist_take", _take, 1, _with_block, lambda *a, **p: put.bind(*a, **p))
#: The identity, with an error that has our words when it is transposed.
forward_only = _linear("autolist_forward_only", lambda x, message: [x], 1, _same, _no_reverse)


def _scale(tangent: Array, slope: Array, either: bool = False) -> list[Array]:
    with buffer.precision(tangent.dtype):
        product = lax.select(tangent == 0, tangent, lax.mul(tangent, slope))
        return [lax.select(slope == 0, slope, product) if either else product]


def _scaled_jvp(primals: Sequence[Array], tangents: Sequence[Array], **params: bool) -> Pair:
    (tangent, slope), (of_tangent, of_slope) = primals, tangents
    parts = [] if type(of_tangent) is ad.Zero else scale.bind(of_tangent, slope, **params)
    parts += [] if type(of_slope) is ad.Zero else scale.bind(of_slope, tangent, either=True)
    return scale.bind(tangent, slope, **params), [functools.reduce(lax.add, parts)]


def _batch_first(args: Sequence[Array], axes: Sequence[int | None]) -> Sequence[Array]:
    """All of them with a batch axis in front. `vmap` knows how to shard a new one."""
    return jax.vmap(lambda *arrays: arrays, tuple(axes))(*args)


def _elementwise(primitive: Primitive) -> Primitive:
    def batched(args: Sequence[Array], axes: Sequence[int | None], **params: bool) -> Batched:
        results = primitive.bind(*_batch_first(args, axes), **params)
        return results, [0] * len(results)

    batching.primitive_batchers[primitive] = batched
    return primitive


#: A product of two arrays of one shape, in which zero times infinity is zero. The zero must be
#: the first operand, unless `either` is set.
scale: Primitive = _elementwise(
    _linear("autolist_scale", _scale, 1, _same, lambda *a, **p: scale.bind(*a, **p))
)
ad.primitive_jvps[scale] = _scaled_jvp


def _unless_unused(cotangent: Array, uses: Array) -> list[Array]:
    # Finite values pass, as a second derivative needs their tangents even where they are zero.
    with buffer.precision(cotangent.dtype):
        passes = (uses != 0) | jnp.isfinite(cotangent)
        return [lax.select(passes, cotangent, lax.full_like(cotangent, 0))]


def _with_uses(cotangent: Array) -> list[Array]:
    with buffer.precision(cotangent.dtype):
        return [cotangent, (cotangent != 0).astype(np.float32)]


#: The two ends of a gate, which pass a value on unchanged. `enter` also gives zeros that `leave`
#: ignores: the way back for a count of the cotangents that reach `leave` and are not zero.
enter = _elementwise(
    _linear(
        "autolist_enter",
        lambda value: [value, jnp.zeros_like(value, np.float32)],
        1,
        lambda value: [value, value.update(dtype=np.dtype(np.float32), weak_type=False)],
        _unless_unused,
    )
)
leave = _elementwise(_linear("autolist_leave", lambda value, _: [value], 2, _same, _with_uses))
#: The first operand, which `vmap` batches if it batches the second.
batched_like = _elementwise(
    _linear("autolist_batched_like", lambda value, _: [value], 1, _same, lambda value, _: [value])
)


def jvp_of_some(fn: Callable[..., Any], args: Sequence[Any], tangents: Sequence[Any]) -> Any:
    """`jax.jvp` for a rule of `custom_jvp`, some of whose tangents are symbolic zeros."""
    moving = [i for i, tangent in enumerate(tangents) if type(tangent) is not SymbolicZero]

    def of_moving(*changed: jax.Array) -> Any:
        return fn(*(dict(enumerate(args)) | dict(zip(moving, changed, strict=True))).values())

    return jax.jvp(of_moving, [args[i] for i in moving], [tangents[i] for i in moving])
