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
    few = min(count, 2000)  # jnp.stack compiles for each length, in time that grows as its square

    def median(make_list, n):
        return statistics.median(seconds(append_and_stack, make_list, rows[:n]) for _ in range(5))

    first = seconds(append_and_stack, TensorList, rows)
    plain_first = seconds(append_and_stack, list, rows[:few])
    whole, tenth = median(TensorList, count), median(TensorList, count // 10)
    print("Eager appends and a stack")
    for title, ours, theirs in (
        (f"TensorList of {count:,} against one of {count // 10:,}", whole, tenth),
        (f"TensorList of {count:,} against list of {few:,}, first stack", first, plain_first),
        (
            f"TensorList against list, of {few:,}, stack compiled",
            median(TensorList, few),
            median(list, few),
        ),
    ):
        print(f"  {title:58}{ours:8.3f} s{theirs:8.3f} s{ours / theirs:8.2f}", flush=True)
    print()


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
    times, deadline = [], time.perf_counter() + duration
    while len(times) < 15 or time.perf_counter() < deadline:
        times.append((seconds(fn, xs), seconds(reference, xs)))
    ours, theirs = np.quantile(times, 0.25, axis=0)
    return ours / theirs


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
