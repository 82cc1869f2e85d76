"""Loops whose own condition bounds them, so that they need no capacity."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import autolist
from tests.corpus.harness import compare
from tests.regressions.like_python import collector

BOUNDED, bounded = collector()
UNBOUNDED, unbounded = collector()
SAMPLES = [np.full(40, 1.0), np.full(40, -1.0), np.linspace(-9, 14, 40), np.sin(np.arange(40.0))]


@bounded
def until_long_enough(xs):
    tokens = [xs[0]]
    while len(tokens) < len(xs):
        token = tokens[-1] + xs[len(tokens)]
        if token > 50:
            break
        tokens.append(token)
    return tokens


@bounded
def counts_after_its_break(xs):
    i, out = 0, []
    while i < len(xs):
        if xs[i] > 10:
            break
        out.append(xs[i] * 2)
        i += 1
    return out


@bounded
def steps_by_one_or_two(xs):
    i, out = 0, []
    while i < len(xs):
        out.append(xs[i])
        i += 1 if xs[i] > 0 else 2
    return out


@bounded
def counts_down_by_three_or_more(xs):
    i, out = len(xs) - 1, []
    while i >= 0:
        out.append(xs[i])
        i -= 3 if xs[i] > 0 else 4
    return out


@bounded
def closes_in_from_both_ends(xs):
    lo, hi, out = 0, len(xs) - 1, []
    while lo <= hi:
        if xs[lo] > -xs[hi]:
            out.append(xs[lo])
            lo += 1
        else:
            out.append(xs[hi])
            hi -= 1
    return out


@bounded
def merges(xs):
    a, b, i, j, out = xs[:20], xs[20:], 0, 0, []
    while i < len(a) and j < len(b):
        if a[i] * (i - j) <= b[j] - 1:
            out.append(a[i])
            i += 1
        else:
            out.append(b[j])
            j += 1
    return out


@bounded
def drains_a_list(xs):
    stack, out = [x for x in xs if x > -5], []
    while stack:
        top = stack.pop()
        if stack and top < 0:
            top += stack.pop()
        out.append(top)
    return out


@bounded
def visits_each_once(xs):
    tour = [0]
    while len(tour) < len(xs):
        rest = [j for j in range(len(xs)) if j not in tour]
        tour.append(min(rest, key=lambda j: abs(xs[j] - xs[tour[-1]])))
    return [xs[j] for j in tour]


@bounded
def rebuilds_its_list(xs):
    i, out = 0, []
    while i < len(xs):
        out = out + [xs[i]]
        i += 1 if xs[i] > 0 else 2
    return out


@unbounded
def may_stand_still(xs):
    i, out = 0, []
    while i < len(xs):
        out.append(xs[i])
        if xs[i] + len(out) > 0:
            i += 1
    return out


@unbounded
def may_step_back(xs):
    i, out = 0, []
    while i < len(xs):
        out.append(xs[i])
        i += 2 if xs[i] + len(out) > 0 else -1
    return out


@unbounded
def skips_its_step(xs):
    i, out = 0, []
    while i < len(xs):
        out.append(xs[i])
        if xs[i] + len(out) < 0:
            continue
        i += 1
    return out


@unbounded
def works_through_a_growing_queue(xs):
    head, queue = 0, [xs[0]]
    while head < len(queue):
        if queue[head] < 5:
            queue.append(queue[head] + 1)
        head += 1
    return queue


@pytest.mark.parametrize("fn", BOUNDED)
def test_list_needs_no_capacity(fn):
    compiled = jax.jit(autolist.convert(fn, strict=True))
    for sample in map(jnp.asarray, SAMPLES):
        compare(fn(sample), compiled(sample), 1e-5)


@pytest.mark.parametrize("fn", [until_long_enough, steps_by_one_or_two, merges, drains_a_list])
def test_gradient_needs_no_capacity(fn):
    def loss(xs):
        return sum(x * x for x in fn(xs))

    slope = jax.jit(jax.grad(autolist.convert(loss, strict=True)))
    for sample in map(jnp.asarray, SAMPLES[::2]):
        compare(jax.grad(loss)(sample), slope(sample), 1e-5)


@pytest.mark.parametrize("fn", UNBOUNDED)
def test_loop_that_may_not_advance_has_no_bound(fn):
    with pytest.raises(autolist.ConversionError, match="nothing bounds its length"):
        jax.make_jaxpr(autolist.convert(fn))(jnp.zeros(40))


def test_limit_that_rests_on_itself_settles():
    def chase(xs, n):
        i, j, total = 0, 8, 0.0
        while i < min(j // 2, int(n)) and total < 30:
            total += xs[i]
            i, j = i + 1, j + 1
        return total

    xs, n = jnp.arange(40.0), jnp.int32(30)
    assert jax.jit(autolist.convert(chase, strict=True))(xs, n) == chase(xs, n)
