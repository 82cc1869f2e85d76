"""NumPy programs that write in place: their gradients, and what those keep of each iteration."""

import jax
import numpy as np
import pytest

import autolist
from autolist.runtime.core import avals
from tests.kernels.support import routines

N = 48
RNG = np.random.default_rng(0)
MATRIX, DIRECTION = RNG.random((N, N)) + N * np.eye(N), RNG.normal(size=(N, N))
PLACES = np.array([1, 3, 5])


def cholesky(a):
    for i in range(len(a)):
        for j in range(i):
            for k in range(j):
                a[i, j] -= a[i, k] * a[j, k]
            a[i, j] /= a[j, j]
        a[i, i] = np.sqrt(a[i, i] - a[i, :i] @ a[i, :i])


def with_a_running_sum(a):
    for i in range(len(a)):
        for j in range(i):
            total = 0.0
            for k in range(j):
                total += a[i, k] * a[j, k]
            a[i, j] = (a[i, j] - total) / a[j, j]


def reads_what_it_wrote(a):
    for i in range(1, len(a)):
        for j in range(i):
            a[i, j] -= a[i, :j] @ a[:j, j]
            a[i, j] /= a[j, j] + 1e-3 * a[:, j].sum()


def elimination(a):
    for k in range(len(a)):
        for i in range(k + 1, len(a)):
            factor = a[i, k] / a[k, k]
            for j in range(k, len(a)):
                a[i, j] -= factor * a[k, j]


def elimination_by_rows(a):
    for k in range(len(a)):
        for i in range(k + 1, len(a)):
            a[i, k:] -= a[i, k] / a[k, k] * a[k, k:]


def reads_fixed_places(a):
    for i in range(1, len(a)):
        for j in range(i):
            a[i, j] = np.sin(a[i, j]) * a[0, 0] + 1e-3 * a[1, :].sum()


def gathers(a):
    for i in range(1, len(a)):
        for j in range(i):
            a[i, j] = np.tanh(a[j, PLACES].sum() * a[i, j])


def under_a_condition(a):
    for i in range(1, len(a)):
        for j in range(len(a)):
            if a[i, j] > 0.5:
                a[i, j] *= np.tanh(a[i - 1, j])
                a[i - 1, :] += 1e-3 * a[i, :]


def shortest_paths(a):
    for k in range(len(a)):
        for i in range(len(a)):
            for j in range(len(a)):
                if a[i, k] + a[k, j] < a[i, j]:
                    a[i, j] = a[i, k] + a[k, j]


def every_other_column(a):
    for i in range(1, len(a)):
        for j in range(i):
            a[i, ::2] = np.tanh(a[j, 1::2] * a[i, j])


def through_the_transpose(a):
    for i in range(1, len(a)):
        for j in range(i):
            a[i, j] = np.tanh(a.T[i, j] * a[i, j])


def scatters(a):
    for i in range(1, len(a)):
        for j in range(i):
            a[i, PLACES] = np.tanh(a[j, PLACES] * a[i, j])


IN_PLACE = [
    *(cholesky, with_a_running_sum, reads_what_it_wrote, elimination, elimination_by_rows),
    *(reads_fixed_places, gathers, under_a_condition, shortest_paths),
]


def loss_of(change):
    def loss(a):
        a = a.copy()
        change(a)
        return np.sum(a * np.sin(a))

    return loss


@pytest.fixture(autouse=True)
def in_64_bits():
    with jax.enable_x64(True):
        yield


def check_gradient(loss, at, direction):
    """Gives the bytes of temporary memory that the gradient takes."""
    gradient = jax.jit(jax.grad(autolist.jit(loss, strict=True))).lower(at).compile()
    slope = (loss(at + 1e-7 * direction) - loss(at - 1e-7 * direction)) / 2e-7
    assert np.sum(gradient(at) * direction) == pytest.approx(slope, 1e-4)
    return gradient.memory_analysis().temp_size_in_bytes


@pytest.mark.parametrize("change", [*IN_PLACE, every_other_column, through_the_transpose, scatters])
def test_a_gradient_keeps_no_copy_of_the_matrix_for_each_element(change):
    assert check_gradient(loss_of(change), MATRIX, DIRECTION) < N * N * MATRIX.nbytes / 6


def sums_in_inner_loops(routine, depth=0):
    """The sizes of the sums of gradients that are at least two loops deep."""
    for step in routine.instructions:
        if step.name in ("add_any", "autolist_add") and depth >= 2:
            yield avals.size(step.inputs[1])
        for body in step.bodies:
            yield from sums_in_inner_loops(body, depth + (step.name != "cond"))


@pytest.mark.skipif(jax.default_backend() != "cpu", reason="kernels are for CPUs")
@pytest.mark.parametrize("change", IN_PLACE)
def test_a_kernel_adds_to_a_gradient_in_place(change, monkeypatch):
    monkeypatch.delenv("AUTOLIST_BACKEND", raising=False)
    found = routines(jax.grad(autolist.jit(loss_of(change), strict=True)), MATRIX)
    assert 0 < max(size for routine in found for size in sums_in_inner_loops(routine)) < N * N


def test_a_gradient_takes_a_slice_again_and_keeps_no_copies():
    def products(data):
        out = np.zeros((data.shape[1],) * 2)
        for i in range(len(out)):
            out[i, i:] = data[:, i] @ data[:, i:]
        return np.sum(out**2)

    data, direction = RNG.normal(size=(2, 300, 100))
    assert check_gradient(products, data, direction) < 20 * data.nbytes


@pytest.mark.parametrize("change", [cholesky, reads_what_it_wrote])
def test_second_derivatives_and_batches(change):
    small, direction = MATRIX[:20, :20], DIRECTION[:20, :20]
    gradient = jax.grad(autolist.jit(loss_of(change), strict=True))
    pair = np.stack([small + 1e-6 * direction, small - 1e-6 * direction])
    after, before = jax.jit(jax.vmap(gradient))(pair)
    _, exact = jax.jit(lambda a: jax.jvp(gradient, [a], [direction]))(small)
    np.testing.assert_allclose(exact, (after - before) / 2e-6, 1e-4, 1e-6)
