import jax
import jax.numpy as jnp
import numpy as np
import pytest

from autolist import as_tensor
from tests.runtime.lists.support import F32, I32, same


@pytest.mark.parametrize(
    ("value", "dtype"),
    [(3.0, F32), (3, I32), (True, bool), (1j, np.complex64), ([1, 2.5], F32), ([[1], [2]], I32)],
)
def test_python_numbers_take_32_bits(value, dtype):
    tensor = as_tensor(value)
    assert isinstance(tensor, jax.Array)
    same(tensor, value, dtype)


def test_a_given_dtype_wins():
    same(as_tensor(3, F32), 3)
    same(as_tensor(np.arange(3), jnp.int8), range(3), np.int8)
    same(as_tensor(jnp.arange(3), "float16"), range(3), np.float16)
    same(as_tensor(2**70, F32), 2.0**70)


def test_64_bit_mode_gives_64_bits():
    with jax.enable_x64(True):
        same(as_tensor(0.1), 0.1, np.float64)
        same(as_tensor(2**33), 2**33, np.int64)
        same(as_tensor(np.float32(3), jnp.float64), 3, np.float64)


@pytest.mark.parametrize("order", "CF")
def test_numpy_arrays_keep_their_values(order):
    array = np.array([[1.0, 2.0, 3.0], [4.0, 5.0, 6.0]], order=order)
    same(as_tensor(array), array)


def test_a_later_change_to_the_numpy_array_is_not_seen():
    array = np.zeros(1024, np.float32)
    tensor = as_tensor(array)
    array[:] = 1
    same(tensor, np.zeros(1024))


def test_nested_tracers_are_stacked():
    same(jax.jit(lambda x: as_tensor([[x, 1], [2.5, x]]))(4.0), [[4, 1], [2.5, 4]])


@pytest.mark.parametrize("value", [[[1], [1, 2]], [1, [2]], [jnp.ones(2), jnp.ones(3)]])
def test_ragged_nesting_is_an_error(value):
    with pytest.raises(ValueError, match="Ragged nesting: item 0 has shape"):
        as_tensor(value)


@pytest.mark.parametrize("dtype", ["float64", "int64", "uint64", "complex128"])
def test_a_64_bit_dtype_is_an_error_while_that_mode_is_off(dtype):
    with pytest.raises(ValueError, match=f"{dtype} needs JAX's 64-bit mode"):
        as_tensor(1, dtype)


@pytest.mark.parametrize(
    ("value", "dtype"),
    [
        (2**31, None),
        (-(2**31) - 1, None),
        (2**70, None),
        ([1, 2**63], None),
        (np.array([2**40]), None),
        (-1, jnp.uint8),
        (jnp.array(300), jnp.int8),
    ],
)
def test_an_int_that_does_not_fit_is_an_error(value, dtype):
    with pytest.raises(OverflowError, match=r"integer -?\d+ does not fit in u?int"):
        as_tensor(value, dtype)


def test_a_float_is_not_truncated_to_an_int():
    with pytest.raises(TypeError, match="float32 to int32"):
        as_tensor(1.5, I32)


@pytest.mark.parametrize("value", ["text", None, [1, None], {"a": 1}])
def test_a_value_must_be_numeric(value):
    with pytest.raises(TypeError, match="must be numeric"):
        as_tensor(value)


@pytest.mark.parametrize("device", ["cpu:0", "CPU:0", "/device:CPU:0", jax.devices("cpu")[0]])
def test_devices_are_named(device):
    tensor = as_tensor(1.0, device=device)
    assert tensor.committed
    assert tensor.devices() == {jax.devices("cpu")[0]}


def test_gpu_0_is_the_first_gpu_or_an_error():
    if jax.default_backend() == "gpu":
        assert as_tensor(1.0, device="gpu:0").devices() == {jax.devices()[0]}
    else:
        with pytest.raises(ValueError, match="'gpu:0' is unknown or absent"):
            as_tensor(1.0, device="gpu:0")


@pytest.mark.parametrize("device", ["pu:0", "cpu:99", "cpu:x", ""])
def test_an_unknown_or_absent_device_is_an_error(device):
    with pytest.raises(ValueError, match=f"{device!r} is unknown or absent.*cpu:0"):
        as_tensor(1.0, device=device)


@pytest.mark.parametrize("value", [[], [[], []], np.zeros((0, 3))])
def test_zero_size_values(value):
    same(as_tensor(value), value)
