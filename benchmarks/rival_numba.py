"""The workloads in Numba, with preallocated arrays and single precision throughout.

Numba has no gradients, and its random numbers are not JAX's, so those workloads are left out.
"""

import functools

import numba
import numpy as np

f32 = np.float32


def ema(xs):
    level, out = f32(0), np.empty_like(xs)
    for i in range(len(xs)):
        level = f32(0.9) * level + f32(0.1) * xs[i]
        out[i] = level
    return out


def ode(y0, steps):
    ys = np.empty((steps + 1, len(y0)), f32)
    ys[0] = y0
    for i in range(steps):
        for j in range(len(y0)):
            ys[i + 1, j] = ys[i, j] + f32(1e-4) * np.sin(ys[i, j])
    return ys


def rnn(wx, wh, xs):
    h, hs = np.zeros(len(wh), f32), np.empty((len(xs), len(wh)), f32)
    for i in range(len(xs)):
        h = np.tanh(xs[i] @ wx + h @ wh)
        hs[i] = h
    return hs


def rows(w, xs):
    out = np.empty((len(xs), w.shape[1]), f32)
    for i in range(len(xs)):
        logits = xs[i] @ w
        weights = np.exp(logits - logits.max())
        out[i] = weights / weights.sum()
    return out


def keep_positive(xs):
    kept, n = np.empty_like(xs), 0
    for x in xs:
        if x > 0:
            kept[n] = x * x
            n += 1
    return kept[:n]


def first_passage(xs):
    total = f32(0)
    for i in range(len(xs)):
        total += abs(xs[i])
        if total > 1_000_000:
            break
    return i, total


def jacobi(a, b):
    x, residuals = np.zeros_like(b), [np.linalg.norm(b)]
    while residuals[-1] > 0.05:
        r = b - a @ x
        x += f32(0.01) * r
        residuals.append(np.linalg.norm(r))
    return np.array(residuals)


def monotonic_stack(xs):
    stack, n, depths = np.empty_like(xs), 0, np.empty(len(xs), np.int32)
    for i in range(len(xs)):
        while n and stack[n - 1] < xs[i]:
            n -= 1
        stack[n] = xs[i]
        n += 1
        depths[i] = n
    return depths


def time_warp(a, b):
    cost = np.full((len(a) + 1, len(b) + 1), np.inf, f32)
    cost[0, 0] = 0
    for i in range(len(a)):
        for j in range(len(b)):
            cost[i + 1, j + 1] = abs(a[i] - b[j]) + min(cost[i, j], cost[i, j + 1], cost[i + 1, j])
    return cost


def call_for(work, args):
    fn = globals().get(work.plain.__name__)
    if fn is None or work.grad:
        return None
    args = [arg if isinstance(arg, int) else np.array(arg) for arg in args]
    return functools.partial(numba.njit(fn), *args)


numba.njit(ema)(np.zeros(2, f32))  # A process's first compilation also loads the compiler.
