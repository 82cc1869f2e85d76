"""An iteration that reads and writes a few elements of a large array or list costs only those."""

import math
import re

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import autolist
from tests.backends.support import assert_same, loops, rewrites, traced
from tests.transforms.oracle import assert_close, equations, floats

SIZE = 400
XS = floats(SIZE)


def deadband(xs):
    kept = [xs[0]]
    for x in xs:
        if abs(x - kept[-1]) > 1:
            kept.append(x)
    return sum(kept)


def partition(xs):
    values, count = xs * 1, 0
    for j in range(len(xs)):
        if values[j] < 0:
            values[count], values[j] = values[j], values[count]
            count += 1
    return values


def heap(xs):
    items = []
    for x in xs:
        items.append(x)
        i = len(items) - 1
        while i > 0 and items[(i - 1) // 2] > items[i]:
            items[i], items[(i - 1) // 2] = items[(i - 1) // 2], items[i]
            i = (i - 1) // 2
    return jnp.stack(items)


def read_then_scatter(xs):
    values, total = jnp.asarray(xs) * 1, 0.0
    for i in range(len(xs)):
        total += values[i * 7 % len(xs)]
        values = values.at[i].set(2 * xs[i])
    return total


def ints_with_a_break(xs):
    counts, repeats = [0] * len(xs), 0
    for x in xs:
        k = int(abs(x) * 50)
        if counts[k]:
            repeats += 1
        counts[k] += 1
        if repeats > 200:
            break
    return jnp.array(counts)


def list_of_fixed_length(xs):
    best = [0.0] * len(xs)
    for i, x in enumerate(xs):
        if x > 0:
            best[i] = best[i // 2] + x
    return jnp.array(best)


def list_of_lists(xs):
    table, best = [[0.0] * len(xs) for _ in range(10)], 0.0
    for i in range(9):
        for j in range(len(xs) - 1):
            if xs[i] > xs[j]:
                table[i + 1][j + 1] = table[i][j] + xs[i] * xs[j]
            else:
                table[i + 1][j + 1] = max(table[i][j + 1], table[i + 1][j]) / 2
            best = max(best, table[i][j])
    return best + table[-1][-1]


def sliding_window(xs):
    window, total = [0.0] * (len(xs) - 50), 0.0
    for x in xs:
        window.append(x)
        total += x * window.pop(0)
    return total


def read_after_write_in_a_branch(xs):
    values = xs * 1
    for i in range(2, len(xs)):
        if values[i] > 90:
            break
        values[i] += 0.1 * values[i - 1]
        values[i // 2] -= 0.1 * values[i]
        values[i - 1] += 0.1 * values[-i]
    return values


def read_before_an_inner_loop(xs):
    values, total = xs * 1, 0.0
    for i in range(len(xs) - 20):
        before = values[i + 3]
        for j in range(20):
            values[i + j] = xs[j] * i / 99
        total += before
    return total


def inner_loop_in_a_branch(xs):
    values = xs * 1
    for i in range(len(xs) - 9):
        if xs[i] > 0:
            values[i] *= 2
        else:
            j = i
            while j < i + 3 and values[j] < 1:
                values[j] += 1
                j += 1
            values[j] *= 0.5
    return values


def sieve(xs):
    is_prime, total = [True] * len(xs), 0.0
    for i in range(2, len(xs)):
        if is_prime[i] and xs[i] > -1:
            total += xs[i]
            for j in range(2 * i, len(xs), i):
                is_prime[j] = False
    return total


DIFFERENTIABLE = [
    deadband,
    partition,
    list_of_fixed_length,
    list_of_lists,
    sliding_window,
    read_after_write_in_a_branch,
    read_before_an_inner_loop,
]
#: What these select between whole arrays is for `vmap` alone, and XLA removes it.
WITH_A_GUARDED_LOOP = [inner_loop_in_a_branch, sieve]
STRAIGHT = [*DIFFERENTIABLE, heap, read_then_scatter, ints_with_a_break]
FUNCTIONS = [*STRAIGHT, *WITH_A_GUARDED_LOOP]


@pytest.mark.parametrize("fn", FUNCTIONS)
def test_result_is_pythons(fn):
    want = fn(np.asarray(XS))
    assert_same(fn, XS, oracle=lambda _: want, strict=True)
    assert_close(autolist.convert(fn, strict=True)(XS), want)


@pytest.mark.parametrize("fn", STRAIGHT)
def test_no_iteration_makes_a_large_array(fn):
    bodies = [eqn.params.get("jaxpr") or eqn.params["body_jaxpr"] for eqn in loops(traced(fn, XS))]
    large = {
        eqn.primitive.name
        for body in bodies
        for eqn in equations(body)
        if any(var.aval.size >= SIZE // 2 for var in eqn.outvars)
    }
    assert large <= {"dynamic_update_slice", "scatter", "scan", "while", "custom_jvp_call"}


@pytest.mark.skipif(jax.default_backend() != "cpu", reason="this reads the CPU's compiled code")
@pytest.mark.parametrize("fn", FUNCTIONS)
def test_xla_copies_no_buffer_in_the_loop(fn, monkeypatch):
    monkeypatch.setenv("AUTOLIST_BACKEND", "lax")
    text = jax.jit(autolist.convert(fn)).lower(XS).compile().as_text()
    # A select after the loop, as in a list's sum, is listed before the entry too.
    whole = r"\[([\d,]+)\]\S* (?:copy\(|select\(.*op_name=.*/while/)"
    shapes = re.findall(whole, text.partition("ENTRY")[0])
    assert all(math.prod(map(int, shape.split(","))) < SIZE // 2 for shape in shapes)


@pytest.mark.parametrize("fn", [deadband, partition, heap, *WITH_A_GUARDED_LOOP])
def test_under_vmap(fn):
    batch = floats(2, SIZE)
    assert_close(jax.vmap(autolist.convert(fn))(batch), [fn(np.asarray(xs)) for xs in batch])


@pytest.mark.parametrize("fn", [*DIFFERENTIABLE, inner_loop_in_a_branch])
def test_gradient_is_that_of_the_loop_as_written(fn):
    def slope(optimize):
        converted = autolist.convert(fn, optimize=optimize)
        return jax.jit(jax.grad(lambda xs: (converted(xs) * xs).sum()))(XS)

    assert_close(slope(True), slope(False))


def test_read_that_clamps_to_a_written_place_sees_the_write():
    def clamped(xs):
        values, total = xs * 1, 0.0
        for i, x in enumerate(xs):
            if x > 0:
                values[len(xs) - 1] = x
                total += values[len(xs) + i]
        return total

    assert_same(clamped, XS, oracle=lambda xs: xs[xs > 0].sum(), strict=True)


def test_reads_are_ordered_only_where_they_go_elsewhere():
    def running_sum(xs):
        sums = xs * 1
        for i in range(1, len(xs)):
            sums[i] += sums[i - 1]
        return sums

    assert "ordered" in rewrites(deadband, XS)
    assert "ordered" not in rewrites(running_sum, XS)
    assert "ordered" not in rewrites(deadband, XS[:100])


def test_reads_are_not_ordered_on_a_gpu(for_gpu):
    assert "ordered" not in rewrites(deadband, XS)


def test_row_read_before_a_write_keeps_its_old_values():
    def shifted(xs):
        table, total = xs.reshape(20, 20) * 1, 0.0
        for i in range(20):
            before = table[i].copy()
            table[i, 3] = 0.0
            total += before[3] - table[i][3] + table[i][i]
        return total

    assert_same(shifted, XS, oracle=lambda xs: shifted(np.asarray(xs)))
