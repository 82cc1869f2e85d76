"""Work that is moved out of a loop: done once, before it, after it, or in chunks."""

import dataclasses

import jax
import jax.numpy as jnp
import pytest

import autolist
from autolist.backends import target
from tests.backends.support import assert_same, in_loops, loops, rewrites, traced
from tests.transforms.oracle import assert_close, floats, temporary_bytes

W, XS = floats(32, 32) / 6, floats(37, 32, seed=1)


def invariant(w, xs):
    h = xs[0]
    for x in xs:
        h = jnp.tanh(h * jnp.exp(w[0]) + x)
    return h


def stateless(w, xs):
    return [jax.nn.softmax(x @ w) * i for i, x in enumerate(xs)]


def projected(w, xs):
    h, hs = xs[0], []
    for i, x in enumerate(xs):
        h = jnp.tanh(x @ w + h / (i + 1))
        hs.append(h)
    return hs


def read_out(w, xs):
    h, out = xs[0], []
    for i, x in enumerate(reversed(xs)):
        h = jnp.tanh(h + x)
        out.append(jnp.sin(h @ w) + i * x)
    return out


MOVED = [
    (invariant, "done once", "exp"),
    (stateless, "vmap", "dot_general"),
    (projected, "before the loop", "dot_general"),
    (read_out, "after the loop", "dot_general"),
]


@pytest.mark.parametrize(("fn", "note", "work"), MOVED)
def test_work_leaves_the_loop(fn, note, work):
    assert note in rewrites(fn, W, XS)
    assert work not in in_loops(traced(fn, W, XS))
    assert_same(fn, W, XS)


@pytest.mark.parametrize(("fn", "note", "work"), MOVED)
def test_optimize_false_keeps_the_loop_as_written(fn, note, work):
    assert rewrites(fn, W, XS, optimize=False) == ""
    assert work in in_loops(traced(fn, W, XS, optimize=False))


@pytest.mark.parametrize("fn", [projected, read_out])
def test_gradient_is_unchanged(fn):
    def gradient(fn):
        return jax.grad(lambda w: (jnp.stack(list(fn(w, XS))) ** 2).sum())

    got, want = (jax.jit(gradient(autolist.convert(fn, optimize=on)))(W) for on in (True, False))
    assert_close(got, want)


def test_work_on_the_state_stays():
    def recurrent(w, xs):
        h = xs[0]
        for x in xs:
            h = jnp.tanh(h @ w + x)
        return h

    assert rewrites(recurrent, W, XS) == ""


def test_rows_that_keep_the_device_busy_stay():
    assert rewrites(projected, W, floats(20, 512, 32)) == ""


def test_work_after_a_break_is_not_done_ahead():
    def stops(w, xs):
        h = xs[0]
        for x in xs:
            h = h + x @ w
            if h[0] > 1:
                break
        return h

    assert "dot_general" in in_loops(traced(stops, W, XS))


def test_printing_stays_in_order(capsys):
    def prints(w, xs):
        for i, x in enumerate(xs):
            print(i, (x @ w).argmax())

    prints(W, XS)
    want = capsys.readouterr().out
    assert "vmap" not in rewrites(prints, W, XS)
    jax.jit(autolist.convert(prints))(W, XS)
    jax.effects_barrier()
    assert capsys.readouterr().out == want


def test_loop_that_may_not_run_keeps_its_inner_while():
    def outer(x, n):
        total = x
        for _ in range(n):
            y = x
            while y.sum() > 1:
                y = y / 2
            total = total + y
        return total

    assert in_loops(traced(outer, XS[0], 0)).count("while") == 1


def draws(keys):
    y, path = jnp.zeros(4), []
    for key in keys:
        y = 0.9 * y + jax.random.normal(key, (4,))
        path.append(y)
    return path


@pytest.mark.parametrize(("kind", "moves"), [("threefry2x32", True), ("rbg", False)])
def test_draws_are_made_ahead_only_if_that_gives_the_same_numbers(kind, moves):
    keys = jax.random.split(jax.random.key(0, impl=kind), 20)
    assert ("random_bits" not in in_loops(traced(draws, keys))) == moves
    assert_same(draws, keys)


@pytest.mark.parametrize("fn", [stateless, projected, read_out])
@pytest.mark.parametrize(("length", "chunks"), [(37, 2), (48, 3)], ids=["remainder", "even"])
def test_chunks(fn, length, chunks, monkeypatch):
    # Room for sixteen rows of 32 numbers.
    monkeypatch.setattr(target, "CPU", dataclasses.replace(target.CPU, largest_block=16 * 128))
    xs = floats(length, 32)
    assert loops(traced(fn, W, xs))[0].params["length"] == chunks
    assert_same(fn, W, xs)


@pytest.mark.parametrize("length", [200_000, 200_003], ids=["even", "remainder"])
def test_memory_does_not_grow_with_the_vectorised_work(length):
    def widens(w, xs):
        return [jnp.tanh(x @ w).max() for x in xs]

    # All at once, the products would take 800 MB. The input takes 100 MB.
    w, xs = floats(128, 1024), jax.ShapeDtypeStruct((length, 128), jnp.float32)
    assert temporary_bytes(autolist.convert(widens), w, xs) < 4 * target.CPU.largest_block
