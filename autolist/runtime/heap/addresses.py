"""Where an array is in NumPy's memory, for programs in which only the data decides that.

    a = b if x > 0 else c
    a[0] = 1.0    # Changes `b` or `c`. The program finds out which by comparing addresses.

Each holder still has an array of its own. An address goes with it through branches, loops and
lists, and after a write every array that may overlap takes the new values where it does. That
costs time, so a session only starts on it once a write has been refused without it.
"""

from __future__ import annotations

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from autolist.runtime.core import buffer, context, provenance
from autolist.runtime.core.context import here
from autolist.runtime.heap import storage
from autolist.runtime.heap.storage import Address

#: An array that is made under more staged loops than this has no address.
DEEPEST = 3
#: Up to this many written elements are compared with each offset. More are searched.
_FEW_PLACES = 64


def are_followed() -> bool:
    return here.session is not None and here.session.follows_addresses


def is_known(array: jax.Array) -> bool:
    """False for a view that staging could not follow, and for what may be one."""
    if not are_followed() or not array.ndim or not all(type(size) is int for size in array.shape):
        return False
    own, _, _, steps = storage.link(array)
    if any(step.write is None and step.key is None for step in steps):
        return False  # A broadcast, in which one element has several places.
    return own.address is not None or own.token is not None and len(_counters(own.token)) <= DEEPEST


def of(array: jax.Array) -> Address:
    """The address of an array for which `is_known` holds."""
    own, _, _, steps = storage.link(array)
    if own.address is None:
        assert own.token is not None
        shape = storage.root_of(array).shape
        offsets = lax.iota(np.int32, int(np.prod(shape))).reshape(shape)
        block = _block(own.token)
    else:
        offsets, block = own.address
    for step in steps:
        offsets = step.read(offsets)
    return Address(buffer.cast(offsets, np.int32), block)


def attach(array: jax.Array, address: Address) -> None:
    """Give an address to an array that has just come out of a branch, a loop or a list."""
    if storage.known_link(array) is None:
        storage.link(array).storage.address = address


def _counters(token: int) -> list[jax.Array]:
    """Those of the loops in whose bodies this memory was made."""
    loops = (region.iteration for region in context.regions() if region.iteration is not None)
    return [counter for first_token, counter in loops if first_token <= token][::-1]


def _block(token: int) -> jax.Array:
    """Names an allocation by the place in the trace that makes it, and by the iteration."""
    numbers = context.session().blocks
    # From 1 in each call, so that a second call finds the compiled loop. 0 is for unused rows.
    start = np.array([numbers.setdefault(token, len(numbers) + 1), *[0] * DEEPEST], np.int32)
    block = lax.add(start, jnp.zeros(len(start), np.int32))
    for depth, counter in enumerate(_counters(token), start=1):
        block = block.at[depth].set(buffer.cast(counter, np.int32))
    return block


def is_newer(array: object, first_token: int) -> bool:
    """Whether `array` passes for one that was made since `first_token`."""
    link = storage.known_link(array)
    return link is not None and max(provenance.memory(array), default=0) >= first_token


@jax.jit
def overlaid(data: jax.Array, at: Address, values: jax.Array, written: Address) -> jax.Array:
    """`data`, with `values` wherever their addresses meet. It may be a stack of arrays."""
    places, values = written.offsets.ravel(), values.ravel().astype(data.dtype)
    order = jnp.argsort(places)
    method = "compare_all" if len(places) <= _FEW_PLACES else "scan"
    found = order.at[jnp.searchsorted(places[order], at.offsets, method=method)].get(mode="clip")
    is_in_block = (at.block == written.block).all(-1)
    is_in_block = lax.expand_dims(is_in_block, range(is_in_block.ndim, data.ndim))
    result = jnp.where(is_in_block & (places[found] == at.offsets), values[found], data)
    return buffer.cast(result, data.dtype, data.weak_type) if data.weak_type else result
