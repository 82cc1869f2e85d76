"""Forward, reverse and second-order derivatives through each kind of loop."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import autolist
from tests.transforms.oracle import assert_close, floats, gradient, in_numpy, primitives, slope

pytestmark = pytest.mark.filterwarnings("error::autolist.StagingWarning")

XS = floats(20)
PARENTS = np.random.default_rng(0).integers(0, np.arange(20) + 1).astype(np.int32)


def recurrence(xs):
    ys = [xs[0], xs[1]]
    for x in xs:
        ys.append(jnp.sin(ys[-1] * x) + 0.5 * ys[-2])
    return (jnp.stack(ys) ** 2).sum()


def until_small(xs):
    ys = [2 + (xs**2).sum()]
    while ys[-1] > 1:
        ys.append(0.7 * ys[-1] + 0.1 * jnp.sin(ys[-1] * xs[1]))
    return jnp.stack(ys).sum()


def with_break(xs):
    total, out = 0.0, []
    for x in xs:
        total += x * x
        if total > 6:
            break
        out.append(jnp.sin(total))
    return total * sum(out)


def early_return(xs):
    total = 0.0
    for x in xs:
        total += x * x
        if total > 6:
            return jnp.sin(total) * x
    return total


def conditional_append(xs):
    kept = [xs[0]]
    for x in xs:
        if x > 0:
            kept.append(jnp.sin(x + kept[-1]))
    return jnp.stack(kept).sum() * len(kept)


def popping(xs, width=1):
    stack, total = [], 0.0
    for x in xs:
        if len(stack) > 1 and x < 0:
            total += (stack.pop() * jnp.sin(stack[-1])).sum()
        stack.append(x * jnp.linspace(1, 2, width))
    return total


def traced_reads(xs, width=1):
    ys = [xs[0] * jnp.linspace(1, 2, width)]
    for x, parent in zip(xs, jnp.asarray(PARENTS)):
        ys.append(jnp.sin(ys[parent] + x))
    return (jnp.stack(ys) ** 2).sum()


def reads_until_break(xs, width=1):
    ys, total = [xs[0] * jnp.linspace(1, 2, width)], 0.0
    for x, parent in zip(xs, jnp.asarray(PARENTS)):
        ys.append(jnp.sin(ys[parent] + x))
        total += x * x
        if total > 10:
            break
    return jnp.stack(ys).sum()


def assignments(xs, width=1):
    a = jnp.ones((21, width)) * xs[3]
    for i, parent in enumerate(jnp.asarray(PARENTS)):
        a[i + 1] = jnp.sin(a[parent] * xs[i])
        a[parent] += 0.1 * a[i + 1]
    return (a**2).sum()


def conditional_assignments(xs, width=1):
    a = jnp.ones((21, width)) * xs[3]
    for x, parent in zip(xs, jnp.asarray(PARENTS)):
        if x > 0:
            a[parent] = jnp.sin(a[parent + 1] * x)
    return (a**2).sum()


def table_lookups(xs, width=1):
    table, y = xs[:, None] * jnp.linspace(1, 2, width), jnp.zeros(width)
    for parent in jnp.asarray(PARENTS):
        y = jnp.sin(y + table[parent])
    return y.sum()


def while_in_for(xs):
    total = 0.0
    for x in xs:
        y = 1.5 + x * x
        while y > 1:
            y = 0.6 * y
        total += jnp.sin(y * x)
    return total


def invariant_in_while(xs):
    y = 3 + xs**2
    while y.sum() > 20:
        y = y * (0.7 + 0.1 * jnp.sin(xs))
    return (y**2).sum()


WIDE = [
    popping,
    traced_reads,
    reads_until_break,
    assignments,
    conditional_assignments,
    table_lookups,
]
NARROW = [
    recurrence,
    until_small,
    with_break,
    early_return,
    conditional_append,
    while_in_for,
    invariant_in_while,
    *WIDE[:2],
    assignments,
]
# Twenty rows of sixteen numbers are enough for reads and writes to get their own primitives.
CASES = [pytest.param(fn, (), id=fn.__name__) for fn in NARROW] + [
    pytest.param(fn, (16,), id=f"{fn.__name__}-wide") for fn in WIDE
]


def both(fn, extra=(), **options):
    converted, plain = autolist.convert(fn, capacity=48, **options), in_numpy(fn)
    return lambda xs: converted(xs, *extra), lambda xs: plain(xs, *extra)


@pytest.mark.parametrize(("fn", "extra"), CASES)
def test_first_and_second_derivatives(fn, extra):
    (ours, plain), direction = both(fn, extra), floats(20, seed=1)
    run = jax.jit(lambda xs: jax.jvp(jax.value_and_grad(ours), [xs], [direction]))
    (value, reverse), (forward, second) = run(XS)
    assert_close(value, plain(XS))
    assert_close(forward, slope(plain, XS, direction), 1e-3)
    assert_close(reverse, gradient(plain, XS), 1e-3)
    assert_close(second, slope(lambda xs: gradient(plain, xs), XS, direction), 2e-3)


@pytest.mark.parametrize(
    ("fn", "extra"), [(until_small, ()), (reads_until_break, (16,)), (assignments, (16,))]
)
def test_reverse_over_reverse(fn, extra):
    (ours, plain), direction = both(fn, extra), floats(20, seed=1)
    got = jax.jit(jax.grad(lambda xs: jax.grad(ours)(xs) @ direction))(XS)
    assert_close(got, slope(lambda xs: gradient(plain, xs), XS, direction), 2e-3)


@pytest.mark.parametrize(("fn", "extra"), [(with_break, ()), (reads_until_break, (16,))])
def test_forward_mode_in_every_direction(fn, extra):
    ours, plain = both(fn, extra)
    assert_close(jax.jit(jax.jacfwd(ours))(XS), gradient(plain, XS), 1e-3)


@pytest.mark.parametrize(("fn", "extra"), [(until_small, ()), (traced_reads, (16,))])
def test_gradient_without_jit(fn, extra):
    ours, plain = both(fn, extra)
    assert_close(jax.grad(ours)(XS), gradient(plain, XS), 1e-3)


def test_gradient_of_a_compiled_function():
    ours, plain = both(reads_until_break, (16,))
    assert_close(jax.grad(jax.jit(ours))(XS), gradient(plain, XS), 1e-3)


@pytest.mark.parametrize(("fn", "extra"), [(until_small, ()), (reads_until_break, (16,))])
def test_gradient_of_each_example(fn, extra):
    ours, plain = both(fn, extra)
    batch = jnp.stack([XS, 0.5 * XS, 2 * XS])
    want = [gradient(plain, xs) for xs in batch]
    assert_close(jax.jit(jax.vmap(jax.grad(ours)))(batch), want, 1e-3)
    assert_close(jax.jit(jax.grad(lambda b: jax.vmap(ours)(b).sum()))(batch), want, 1e-3)


@pytest.mark.parametrize(
    ("fn", "extra"),
    [
        (recurrence, ()),
        (until_small, ()),
        (with_break, ()),
        (conditional_append, ()),
        (assignments, (16,)),
        (reads_until_break, (16,)),
    ],
)
def test_checkpoints_give_the_same_gradient(fn, extra):
    ours, plain = both(fn, extra, checkpoint=True)
    assert_close(jax.jit(jax.grad(ours))(XS), gradient(plain, XS), 1e-3)


@pytest.mark.parametrize("fn", WIDE, ids=lambda fn: fn.__name__)
def test_gradient_of_a_large_buffer_passes_the_buffer_along(fn):
    # Without this, each step of the gradient would add a whole buffer of zeros.
    assert "autolist_add" in primitives(jax.grad(both(fn, (16,))[0]), XS)


@pytest.mark.parametrize("fn", [with_break, early_return, until_small], ids=lambda fn: fn.__name__)
def test_call_that_is_not_differentiated_leaves_early(fn):
    ours, _ = both(fn)
    plain, derivative = primitives(ours, XS), primitives(jax.grad(ours), XS)
    assert "while" in plain and "scan" not in plain
    assert "scan" in derivative


@pytest.mark.parametrize("checkpoint", [False, True])
def test_a_differentiated_loop_prints_each_line_once(checkpoint, capsys):
    @autolist.convert(capacity=64, checkpoint=checkpoint)
    def doubled(x):
        while x < 20:
            print(x)
            x = 2 * x
        return x

    assert jax.grad(doubled)(4.0) == 8
    jax.effects_barrier()
    assert capsys.readouterr().out.split() == ["4.0", "8.0", "16.0"]
