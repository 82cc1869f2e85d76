"""Times the explicit lists. Every figure is a ratio of two timings from this one run.

python benchmarks/lists.py
"""

import argparse
import functools
import statistics
import time

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

import autolist
from autolist import TensorArray, TensorList, list_ops


def seconds(fn, *args):
    start = time.perf_counter()
    jax.block_until_ready(fn(*args))
    return time.perf_counter() - start


def append_and_stack(make_list, rows):
    ys = make_list()
    for row in rows:
        ys.append(row)
    return ys.stack() if isinstance(ys, TensorList) else jnp.stack(ys)


def eager_appends(count):
    rows = [jnp.asarray(row) for row in np.random.default_rng(0).random((count, 4), np.float32)]
    print(f"Eager appends and a stack{'TensorList':>17}{'list':>10}{'ratio':>8}")
    ours = {}
    for n in (count // 10, count):
        ours[n] = statistics.median(seconds(append_and_stack, TensorList, rows[:n]) for _ in "123")
        plain = statistics.median(seconds(append_and_stack, list, rows[:n]) for _ in "123")
        print(f"  {n:<28,}{ours[n]:10.3f} s{plain:8.3f} s{ours[n] / plain:8.2f}", flush=True)
    print(f"  ten times the appends take {ours[count] / ours[count // 10]:.1f} times as long\n")


def step(state, x):
    return jnp.tanh(0.9 * state + x)


def by_hand(xs):
    def body(state, x):
        state = step(state, x)
        return state, state

    return lax.scan(body, jnp.zeros_like(xs[0]), xs)[1]


def converted_tensor_array(xs):
    ys, state = TensorArray(xs.dtype, len(xs)), jnp.zeros_like(xs[0])
    for i in range(len(xs)):
        state = step(state, xs[i])
        ys = ys.write(i, state)
    return ys.stack()


def converted_list_ops(xs):
    ys, state = list_ops.empty_tensor_list(xs.shape[1:], xs.dtype, len(xs)), jnp.zeros_like(xs[0])
    for x in xs:
        state = step(state, x)
        ys = list_ops.tensor_list_push_back(ys, state)
    return list_ops.tensor_list_stack(ys, xs.dtype, len(xs))


def converted_tensor_list(xs):
    ys, state = TensorList(), jnp.zeros_like(xs[0])
    for x in xs:
        state = step(state, x)
        ys.append(state)
    return jnp.stack(ys)


def own_loop_tensor_array(xs):
    def body(i, carry):
        ys, state = carry
        state = step(state, xs[i])
        return ys.write(i, state), state

    ys = TensorArray(xs.dtype, len(xs), element_shape=xs.shape[1:])
    return lax.fori_loop(0, len(xs), body, (ys, jnp.zeros_like(xs[0])))[0].stack()


def own_loop_list_ops(xs):
    def body(carry, x):
        ys, state = carry
        state = step(state, x)
        return (list_ops.tensor_list_push_back(ys, state), state), None

    ys = list_ops.empty_tensor_list(xs.shape[1:], xs.dtype, len(xs))
    (ys, _), _ = lax.scan(body, (ys, jnp.zeros_like(xs[0])), xs)
    return list_ops.tensor_list_stack(ys, xs.dtype, len(xs))


LOOPS = {
    "TensorList, converted loop": converted_tensor_list,
    "TensorArray, converted loop": converted_tensor_array,
    "list_ops, converted loop": converted_list_ops,
    "TensorArray, lax.fori_loop": own_loop_tensor_array,
    "list_ops, lax.scan": own_loop_list_ops,
}


def ratio(fn, reference, xs, duration):
    """Timed in turns, so that a busy machine slows both alike."""
    np.testing.assert_allclose(fn(xs), reference(xs), atol=1e-5, strict=True)
    ratios, deadline = [], time.perf_counter() + duration
    while len(ratios) < 9 or time.perf_counter() < deadline:
        ratios.append(seconds(fn, xs) / seconds(reference, xs))
    return statistics.median(ratios)


def jitted_loops(steps, width, duration):
    xs = jnp.asarray(np.random.default_rng(0).standard_normal((steps, width)), jnp.float32)
    against_scan = functools.partial(ratio, reference=jax.jit(by_hand), xs=xs, duration=duration)
    title = f"Under jit, {steps:,} steps of {width} floats, against lax.scan"
    print(f"{title:58}{'checked':>8}{'checks=False':>14}")
    for name, fn in LOOPS.items():
        on, off = (against_scan(jax.jit(autolist.convert(fn, checks=c))) for c in (True, False))
        print(f"  {name:56}{on:8.2f}{off:14.2f}", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--appends", type=int, default=100_000)
    parser.add_argument("--seconds", type=float, default=0.5, help="spent on each ratio")
    options = parser.parse_args()
    print(f"JAX {jax.__version__} on {jax.devices()[0].device_kind}\n")
    eager_appends(options.appends)
    for width in (16, 1024):
        jitted_loops(10_000, width, options.seconds)


if __name__ == "__main__":
    main()
