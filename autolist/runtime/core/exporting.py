"""A clear error from `jax.export` for what needs a host callback, which cannot be exported."""

from __future__ import annotations

import jax
from jax.extend.core import Primitive
from jax.interpreters import batching, mlir

from autolist import causes
from autolist.errors import ConversionError, Location

_on_the_way_to_host = Primitive("autolist_to_host")
_on_the_way_to_host.def_impl(lambda flag, message: flag)
_on_the_way_to_host.def_abstract_eval(lambda flag, message: flag)
batching.primitive_batchers[_on_the_way_to_host] = lambda flags, axes, message: (
    _on_the_way_to_host.bind(*flags, message=message),
    axes[0],
)


def _lower(ctx: mlir.LoweringRuleContext, flag: mlir.Value, message: str) -> list[mlir.Value]:
    # While a function is traced, nothing says whether that is for an export.
    if ctx.module_context.lowering_parameters.for_export:
        raise ConversionError(message)
    return [flag]


mlir.register_lowering(_on_the_way_to_host, _lower)


def for_host(flag: jax.typing.ArrayLike, cause: causes.Cause, where: Location | None) -> jax.Array:
    """`flag`, an int or a bool that a host callback is about to be given."""
    result: jax.Array = _on_the_way_to_host.bind(flag, message=cause.message(where))
    return result
