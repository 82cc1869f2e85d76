"""Each workload twice: as plain Python, and as the `lax` code that a competent user writes."""

import dataclasses
import math
from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

import autolist


@dataclasses.dataclass(frozen=True)
class Workload:
    name: str
    plain: Callable
    by_hand: Callable
    #: Makes the arguments for a size. Those that are `int`s are static.
    make: Callable
    size: int
    grad: bool = False
    capacity: int | None = None
    #: Turns the hand-written result into the plain one.
    view: Callable = lambda result: result
    #: Whether `jit` can trace the plain function without converting it.
    unrolls: bool = False

    def args(self, times=1):
        return self.make(self.size * times)

    def jitted(self, fn, args):
        # A new function each time, so that no first call finds another's trace.
        def call(*args):
            return jnp.sum(fn(*args) ** 2) if self.grad else fn(*args)

        static = [i for i, arg in enumerate(args) if isinstance(arg, int)]
        return jax.jit(jax.grad(call) if self.grad else call, static_argnums=static)

    def converted(self, args, **options):
        return self.jitted(autolist.convert(self.plain, capacity=self.capacity, **options), args)


def floats(*shape, seed=0):
    return jax.random.normal(jax.random.key(seed), shape)


def trimmed(result):
    """A hand-written buffer and its length, as the list that they stand for."""
    buffer, length = result
    return np.asarray(buffer)[: int(length)]


def ema(xs):
    level, out = 0.0, []
    for x in xs:
        level = 0.9 * level + 0.1 * x
        out.append(level)
    return jnp.stack(out)


def ema_lax(xs):
    return lax.scan(lambda level, x: (0.9 * level + 0.1 * x,) * 2, jnp.float32(0), xs)[1]


def ode(y0, steps):
    ys = [y0]
    for _ in range(steps):
        ys.append(ys[-1] + 1e-4 * jnp.sin(ys[-1]))
    return jnp.stack(ys)


def ode_lax(y0, steps):
    _, ys = lax.scan(lambda y, _: (y + 1e-4 * jnp.sin(y),) * 2, y0, length=steps)
    return jnp.concatenate([y0[None], ys])


def rnn(wx, wh, xs):
    h, hs = jnp.zeros(len(wh)), []
    for x in xs:
        h = jnp.tanh(x @ wx + h @ wh)
        hs.append(h)
    return jnp.stack(hs)


def rnn_lax(wx, wh, xs):
    return lax.scan(lambda h, x: (jnp.tanh(x @ wx + h @ wh),) * 2, jnp.zeros(len(wh)), xs)[1]


def rows(w, xs):
    out = []
    for x in xs:
        out.append(jax.nn.softmax(x @ w))
    return jnp.stack(out)


def rows_lax(w, xs):
    return lax.map(lambda x: jax.nn.softmax(x @ w), xs)


def diffusion(y, keys):
    path = []
    for key in keys:
        y = 0.99 * y + 0.1 * jax.random.normal(key, y.shape)
        path.append(y)
    return jnp.stack(path)


def diffusion_lax(y, keys):
    return lax.scan(lambda y, k: (0.99 * y + 0.1 * jax.random.normal(k, y.shape),) * 2, y, keys)[1]


def keep_positive(xs):
    kept = []
    for x in xs:
        if x > 0:
            kept.append(x * x)
    return kept


def keep_positive_lax(xs):
    def step(state, x):
        kept, n = state
        return lax.cond(x > 0, lambda: (kept.at[n].set(x * x), n + 1), lambda: state), None

    return lax.scan(step, (jnp.zeros_like(xs), 0), xs)[0]


def first_passage(xs):
    total = 0.0
    for i, x in enumerate(xs):  # noqa: B007 (it is read after the loop)
        total += abs(x)
        if total > 1_000_000:
            break
    return i, total


def first_passage_lax(xs):
    i, total = lax.while_loop(
        lambda s: (s[0] < len(xs)) & (s[1] <= 1_000_000),
        lambda s: (s[0] + 1, s[1] + abs(xs[s[0]])),
        (0, jnp.float32(0)),
    )
    return i - 1, total


def jacobi(a, b):
    x, residuals = jnp.zeros_like(b), [jnp.linalg.norm(b)]
    while residuals[-1] > 0.05:
        r = b - a @ x
        x = x + 0.01 * r
        residuals.append(jnp.linalg.norm(r))
    return residuals


def jacobi_lax(a, b):
    def step(state):
        x, residuals, n = state
        r = b - a @ x
        return x + 0.01 * r, residuals.at[n].set(jnp.linalg.norm(r)), n + 1

    start = jnp.zeros_like(b), jnp.zeros(4096).at[0].set(jnp.linalg.norm(b)), 1
    return lax.while_loop(lambda s: s[1][s[2] - 1] > 0.05, step, start)[1:]


def monotonic_stack(xs):
    stack, depths = [], []
    for x in xs:
        while stack and stack[-1] < x:
            stack.pop()
        stack.append(x)
        depths.append(len(stack))
    return jnp.array(depths)


def monotonic_stack_lax(xs):
    def step(state, x):
        stack, n = state
        n = lax.while_loop(lambda n: (n > 0) & (stack[n - 1] < x), lambda n: n - 1, n)
        return (stack.at[n].set(x), n + 1), n + 1

    return lax.scan(step, (jnp.zeros_like(xs), 0), xs)[1]


def time_warp(a, b):
    cost = jnp.full((len(a) + 1, len(b) + 1), jnp.inf)
    cost[0, 0] = 0.0
    for i in range(len(a)):
        for j in range(len(b)):
            best = min(cost[i, j], cost[i, j + 1], cost[i + 1, j])
            cost[i + 1, j + 1] = abs(a[i] - b[j]) + best
    return cost


def time_warp_lax(a, b):
    def row(i, cost):
        def cell(j, cost):
            best = jnp.minimum(jnp.minimum(cost[i, j], cost[i, j + 1]), cost[i + 1, j])
            return cost.at[i + 1, j + 1].set(abs(a[i] - b[j]) + best)

        return lax.fori_loop(0, len(b), cell, cost)

    cost = jnp.full((len(a) + 1, len(b) + 1), jnp.inf).at[0, 0].set(0.0)
    return lax.fori_loop(0, len(a), row, cost)


def random_lags(y0, parents):
    ys = [y0]
    for parent in parents:
        ys.append(jnp.sin(ys[parent]))
    return jnp.stack(ys)


def random_lags_lax(y0, parents):
    def step(ys, item):
        i, parent = item
        return ys.at[i + 1].set(jnp.sin(ys[parent])), None

    ys = jnp.zeros((len(parents) + 1, *y0.shape)).at[0].set(y0)
    return lax.scan(step, ys, (jnp.arange(len(parents)), parents))[0]


def series(n):
    return (floats(n),)


def ode_args(n):
    return floats(64), n


def rnn_args(n):
    return floats(256, 256) / 16, floats(256, 256, seed=1) / 32, floats(n, 256, seed=2)


def row_args(n):
    return floats(256, 256) / 16, floats(n, 256, seed=1)


def key_args(n):
    return floats(4), jax.random.split(jax.random.key(1), n)


def matrix_args(cells):
    side = math.isqrt(cells)
    noise = floats(side, side) / (128 * math.sqrt(side / 320))
    return jnp.eye(side) + noise + noise.T, floats(side, seed=1)


def pair_args(cells):
    return floats(math.isqrt(cells)), floats(math.isqrt(cells), seed=1)


def lag_args(n):
    return floats(64), jax.random.randint(jax.random.key(1), (n,), 0, jnp.arange(n) + 1)


WORKLOADS = [
    Workload("ema", ema, ema_lax, series, 10**6, unrolls=True),
    Workload("ode", ode, ode_lax, ode_args, 16_000, unrolls=True),
    Workload("ode_grad", ode, ode_lax, ode_args, 16_000, grad=True, unrolls=True),
    Workload("rnn", rnn, rnn_lax, rnn_args, 1000, unrolls=True),
    Workload("rnn_grad", rnn, rnn_lax, rnn_args, 1000, grad=True, unrolls=True),
    Workload("rows", rows, rows_lax, row_args, 4000, unrolls=True),
    Workload("diffusion", diffusion, diffusion_lax, key_args, 20_000, unrolls=True),
    Workload("filter", keep_positive, keep_positive_lax, series, 10**6, view=trimmed),
    Workload("first_passage", first_passage, first_passage_lax, series, 10**7),
    Workload("jacobi", jacobi, jacobi_lax, matrix_args, 320**2, capacity=4096, view=trimmed),
    Workload("stack", monotonic_stack, monotonic_stack_lax, series, 400_000),
    Workload("time_warp", time_warp, time_warp_lax, pair_args, 900**2),
    Workload("lags_grad", random_lags, random_lags_lax, lag_args, 4000, grad=True),
]
