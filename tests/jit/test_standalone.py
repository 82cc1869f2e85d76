"""A function that kernels and NumPy's products can run needs no XLA, and copies no argument."""

import math
import tracemalloc

import numpy as np
import pytest

import autolist
from autolist.jitting import repeats, runners
from tests.jit.support import check
from tests.regressions.like_python import collector

RANDOM = np.random.default_rng(0)
N, RATE = 300, 2.0
A, B, X = RANDOM.normal(size=(N, N)), RANDOM.normal(size=(N, N)), RANDOM.normal(size=N)
PROGRAMS, program = collector()


@pytest.fixture(autouse=True)
def no_xla(monkeypatch):
    monkeypatch.delattr(runners, "ByXla")


@program
def products_between_kernels(a, b, x):
    c = np.tanh(a @ b.T) @ a
    return c, c, (a @ x) @ b, (2 * a) @ x, a.T @ x


@program
def a_product_replaces_its_operand(a, b, x):
    a[:] = a.T @ b
    b += a
    return x @ a


@program
def a_view_is_read_after_a_write(a, b, x):
    old = a.T.copy()
    first = a.T @ b
    a[::2] = first[::2]
    return old + a


@program
def batched_products(a, b, x):
    return np.einsum("bij,kbj->bik", a.reshape(3, 100, N), b.reshape(100, 3, N) + 1j)


@program
def arguments_change_places(a, b, x):
    kept = a.copy()
    a[:] = b[::-1]
    b[:] = kept + b.T
    x[1:] = x[:-1]
    return kept


@program
def a_copy_is_written_and_the_argument_is_not(a, b, x):
    c = a.copy()
    for i in range(N):
        c[i, i] += x[i]
        b[i, 0] = a[i, i]
    return c


@program
def an_error_after_a_write(a, b, x):
    for i in range(N):
        a[i] += 1
        x[i + int(b[i, 0] > 2.5) * N] += 1


@program
def temporaries_in_a_loop(a, b, x):
    for _ in range(10):
        first = np.sqrt(abs(a))
        second = first / first.sum(0) + first.T
        third = second - second.mean(1, keepdims=True) * second[::-1]
        a[1:] = 4 + np.tanh(third[:-1] + third[1:] * first[1:]) / 8


@pytest.mark.parametrize("fn", PROGRAMS)
@pytest.mark.parametrize("order", "CF")
def test_it_does_what_numpy_does(fn, order):
    jitted = autolist.jit(fn, strict=True)
    for scale in 1, 0.9:
        check(fn, np.array(scale * A, order=order), np.array(B, order=order), X, jitted=jitted)


def peak_bytes(call):
    call()
    tracemalloc.start()
    try:
        call()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def test_no_argument_is_copied():
    @autolist.jit(strict=True)
    def update(a, b, x):
        a *= 0.5
        for i in range(len(a)):
            b[i, i] += a[i] @ x
        return b.sum()

    a, b = A.copy(), B.copy()
    assert peak_bytes(lambda: update(a, b, X)) < A.nbytes / 10


def test_temporaries_share_their_memory():
    @autolist.jit(strict=True)
    def chain(a):
        for _ in range(8):
            a = np.exp(-a)
            a = a / a.sum() + a[::-1]
        return a.max()

    a = np.zeros(2**20)
    assert a.nbytes < peak_bytes(lambda: chain(a)) < 3 * a.nbytes


def test_subnormal_floats_are_kept():
    xs = np.repeat([5e-324, 1e-310, 0.0, 1.0], 10)
    with np.errstate(divide="ignore"):
        _, doubled = check(lambda xs: (np.log(xs), xs * 2), xs)
    np.testing.assert_array_equal(doubled, xs * 2)


def test_a_repeated_call_sees_each_new_binding(monkeypatch):
    offset = 1

    def helper(x, power=1):
        return x**power + offset

    def other(x, power=1):
        return x - power

    def fn(xs, n):
        return np.sin(step(xs)) * RATE * math.pi + abs(n)

    step, listed = helper, []
    inputs = repeats.CallInputs
    monkeypatch.setattr(repeats, "CallInputs", lambda *call: listed.append(1) or inputs(*call))
    jitted = autolist.jit(fn)

    def agrees():
        before = len(listed)
        for n in -1, 2:
            np.testing.assert_allclose(jitted(X, n), fn(X, n))
        return len(listed) - before

    assert (agrees(), agrees()) == (1, 0)
    offset = 5
    assert agrees() == 1
    for change in (
        lambda: monkeypatch.setitem(globals(), "RATE", 3.0),
        lambda: monkeypatch.setattr(helper, "__defaults__", (2,)),
        lambda: monkeypatch.setattr(math, "pi", 3.0),
        lambda: monkeypatch.setattr(np, "sin", np.cos),
        lambda: monkeypatch.setitem(globals(), "abs", lambda n: 7),
    ):
        change()
        assert agrees() == 1
    step = other
    assert agrees() == 1
