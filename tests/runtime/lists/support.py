"""What the tests of the explicit lists share."""

import contextlib
import re

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from autolist import list_ops

F32, I32 = jnp.float32, jnp.int32


def eager(fn, *args):
    return fn(*args)


def jit_constants(fn, *args):
    """Under jit, with lengths and indices that are known while tracing."""
    return finished(jax.jit(lambda: fn(*args))())


def jit_arguments(fn, *args):
    """Under jit, with the lists' lengths and the indices traced."""
    return finished(jax.jit(lambda *args: fn(*args))(*args))


def finished(result):
    jax.block_until_ready(result)
    jax.effects_barrier()
    return result


every_way = pytest.mark.parametrize("run", [eager, jit_constants, jit_arguments])


@contextlib.contextmanager
def fails(kind, pattern):
    """Expects `kind`, or the run-time error that names it, with a message matching `pattern`."""
    with pytest.raises((kind, jax.errors.JaxRuntimeError, ValueError)) as caught:
        yield
    message = str(caught.value)
    assert isinstance(caught.value, kind) or kind.__name__ in message, message
    assert re.search(pattern, message), message


def same(got, want, dtype=F32):
    np.testing.assert_allclose(np.asarray(got), np.asarray(want, dtype), rtol=1e-5, strict=True)


def list_of(*values, maximum=None):
    """A `list_ops` list of float32 scalars."""
    handle = list_ops.empty_tensor_list((), F32, maximum)
    for value in values:
        handle = list_ops.tensor_list_push_back(handle, value)
    return handle


def stack(handle):
    return list_ops.tensor_list_stack(handle, handle.dtype)


def unrolled(lower, upper, body, carry):
    """`lax.fori_loop`, in Python."""
    for i in range(lower, upper):
        carry = body(i, carry)
    return carry


def set_row(index, rows, row):
    """The reference function for export."""
    handle = list_ops.tensor_list_from_tensor(rows, row.shape)
    return stack(list_ops.tensor_list_set_item(handle, index, row))


def is_staged_check(fn, *args):
    return "callback" in str(jax.make_jaxpr(fn)(*args))
