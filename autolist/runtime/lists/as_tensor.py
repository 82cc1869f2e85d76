"""The one rule by which values become the arrays that lists hold."""

from __future__ import annotations

import re
from typing import Any, TypeAlias, cast

import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import DTypeLike

from autolist.runtime.core import buffer

#: As in JAX, this also stands for the dtypes of PRNG keys.
DType: TypeAlias = "np.dtype[Any]"
Placement: TypeAlias = "jax.Device | jax.sharding.Sharding"

_KINDS = (jnp.bool_, jnp.integer, jnp.floating, jnp.complexfloating)
_DEVICE_NAME = re.compile(r"/?(?:device:)?([a-z]+)(?::(\d+))?")


def as_tensor(
    value: object, dtype: DTypeLike | None = None, device: str | Placement | None = None
) -> jax.Array:
    """`value` as a `jax.Array`.

    Args:
        value: A number, an array, or nested lists and tuples of those.
        dtype: The result's dtype. Without one, a JAX array keeps its own, and other values
            take 32 bits unless JAX's 64-bit mode is on.
        device: A name such as `"cpu:0"` or `"gpu:0"`, a `jax.Device` or a sharding.

    Raises:
        ValueError: For ragged nesting, a 64-bit dtype while 64-bit mode is off, or a device
            that is not there.
        OverflowError: For an integer that the dtype cannot hold.
        TypeError: For a value that is not numeric, or of a wider kind than `dtype`.
    """
    if not (isinstance(value, jax.Array) and (dtype is None or value.dtype == dtype)):
        value = _convert(value, None if dtype is None else as_dtype(dtype))
    return value if device is None else jax.device_put(value, _find_device(device))


def as_dtype(dtype: DTypeLike) -> DType:
    """`dtype` as a dtype object. JAX would narrow a 64-bit one silently; this refuses."""
    if any(dtype is kind for kind in (int, float, complex)):
        return jax.dtypes.canonicalize_dtype(dtype)
    if jnp.issubdtype(dtype, jax.dtypes.extended):
        return cast(DType, dtype)
    dtype = np.dtype(dtype)
    narrow = jax.dtypes.canonicalize_dtype(dtype)
    if narrow != dtype:
        raise ValueError(
            f"{dtype} needs JAX's 64-bit mode, which is off. Use {narrow}, or call "
            "jax.config.update('jax_enable_x64', True)."
        )
    return dtype


def dtype_named(name: str) -> DType:
    """The dtype whose `str` is `name`, as an export stores it."""
    key = jax.random.key_dtype()
    return cast(DType, key) if name == str(key) else np.dtype(name)


def _convert(value: object, dtype: DType | None) -> jax.Array:
    if (to_array := getattr(type(value), "__jax_array__", None)) and not isinstance(
        value, jax.Array
    ):
        value = to_array(value)
    if isinstance(value, list | tuple):
        leaves: list[Any] = []
        shape = _flatten(value, leaves)
        if any(isinstance(leaf, jax.Array) for leaf in leaves):
            dtype = jnp.result_type(*leaves) if dtype is None else dtype
            return buffer.stack([as_tensor(leaf, dtype) for leaf in leaves]).reshape(shape)
    if isinstance(value, jax.Array):
        return value if dtype is None else _cast(value, dtype)
    return _from_host(value, dtype)


def _flatten(value: object, leaves: list[object]) -> tuple[int, ...]:
    """The shape of nested sequences, whose leaves are added to `leaves`."""
    if not isinstance(value, list | tuple):
        leaves.append(value)
        return tuple(getattr(value, "shape", ()))
    shapes = [_flatten(item, leaves) for item in value]
    for position, shape in enumerate(shapes):
        if shape != shapes[0]:
            raise ValueError(
                f"Ragged nesting: item 0 has shape {shapes[0]} but item {position} has shape "
                f"{shape}. Pad the items to one shape."
            )
    return (len(shapes), *(shapes[0] if shapes else ()))


def _cast(array: jax.Array, dtype: DType) -> jax.Array:
    _check_kind(array.dtype, dtype)
    if jnp.issubdtype(dtype, jnp.integer) and not isinstance(array, jax.core.Tracer):
        _check_fits(np.asarray(array), dtype)
    return jax.lax.convert_element_type(array, dtype)


def _from_host(value: object, dtype: DType | None) -> jax.Array:
    host = np.asarray(value)
    source = host.dtype
    if not isinstance(value, np.ndarray | np.generic) and source.kind in "Ouf" and host.size:
        # NumPy stores Python ints beyond int64 as unsigned, floats or objects.
        exact = host if isinstance(value, float) else np.asarray(value, object)
        if all(type(item) is int for item in exact.flat):
            host, source = exact, np.dtype(np.int64)
    if _rank(source) is None:
        raise TypeError(f"A list element must be numeric, but got {value!r:.60}.")
    if dtype is None:
        dtype = jax.dtypes.canonicalize_dtype(source)
    elif host.size:
        _check_kind(source, dtype)
    if jnp.issubdtype(dtype, jnp.integer):
        _check_fits(host, dtype)
    # Always a copy: JAX may share a NumPy array's memory, and its owner may write to it.
    return jnp.asarray(host.astype(dtype, order="C"))


def _rank(dtype: DType) -> int | None:
    return next((i for i, kind in enumerate(_KINDS) if jnp.issubdtype(dtype, kind)), None)


def _check_kind(source: DType, target: DType) -> None:
    have, want = _rank(source), _rank(target)
    if have is None or want is None or have > want:
        if have is not None:
            source = jax.dtypes.canonicalize_dtype(source)
        raise TypeError(
            f"Cannot convert {source} to {target} without losing its value. "
            "Cast it with astype() if that is intended."
        )


def _check_fits(host: np.ndarray, dtype: DType) -> None:
    limits = jnp.iinfo(dtype)
    for extreme in (int(host.min()), int(host.max())) if host.size else ():
        if not limits.min <= extreme <= limits.max:
            raise OverflowError(f"The integer {extreme} does not fit in {dtype}.")


def _find_device(device: str | Placement) -> Placement:
    if not isinstance(device, str):
        return device
    if name := _DEVICE_NAME.fullmatch(device.lower()):
        try:
            return jax.local_devices(backend=name[1])[int(name[2] or 0)]
        except (RuntimeError, IndexError):
            pass
    devices = dict.fromkeys([*jax.local_devices(), *jax.local_devices(backend="cpu")])
    present = ", ".join(f"{found.platform}:{found.id}" for found in devices)
    raise ValueError(f"The device {device!r} is unknown or absent. This process has {present}.")
