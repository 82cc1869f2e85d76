"""How costs grow with the trip count, the calls, and the length and depth of the source."""

import runpy
import statistics
import tempfile
import time
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import peaks
import timing
from workloads import ema, floats, ode

import autolist


def seconds(call):
    start = time.perf_counter()
    call()
    return time.perf_counter() - start


def until_large(y):
    ys = []
    while y[0] < 1_000_000:
        y = y + 1
        ys.append(y)
    return jnp.stack(ys)


def million_appends():
    timing.heading("a million appends", "result, MiB", "peak over result")
    y, size = jnp.zeros(64), 1e6 * 64 * 4 / peaks.MIB
    for title, fn in ("`for`", lambda y: ode(y, 999_999)), ("`while`", until_large):
        for way, call in (
            ("called directly", autolist.convert(fn)),
            ("under `jit`", jax.jit(autolist.convert(fn, capacity=10**6))),
        ):
            assert len(call(y)) == 10**6
            peak = peaks.resident(partial(call, y))
            timing.row(f"{title}, {way}", size, None if peak is None else peak / size)


def first_calls():
    def build(fn, xs):
        return seconds(lambda: jax.jit(lambda xs: fn(xs)).lower(xs).compile())

    timing.heading("trip count", "tracing and compiling, ms", "over the first row")
    base = None
    for count in 10**2, 10**4, 10**6, 10**8:
        xs = jax.ShapeDtypeStruct((count,), jnp.float32)
        cost = statistics.median(build(autolist.convert(ema), xs) for _ in range(5))
        base = base or cost
        timing.row(count, 1e3 * cost, cost / base)


def above(xs, level, scale):
    kept = [xs[0]]
    for x in xs:
        if x > level:
            kept.append(x * scale)
    return jnp.stack(kept)


def many_calls():
    """Every call has other data, other Python numbers and a result of another length."""
    compilations = []
    jax.monitoring.register_event_duration_secs_listener(
        lambda event, *_, **__: compilations.extend([event] * ("backend_compile" in event))
    )
    converted, random = autolist.convert(above), np.random.default_rng(0)

    def calls(count):
        for _ in range(count):
            xs = jax.device_put(random.standard_normal(40).astype(np.float32))
            converted(xs, random.uniform(-3, 3), random.uniform())

    timing.heading("direct calls, after 1,000", "compilations", "growth, MiB")
    calls(1000)
    assert compilations, "JAX has renamed the event"
    before, start = len(compilations), peaks.held()
    calls(10_000)
    timing.row(10_000, len(compilations) - before, peaks.held() - start)


def defined(lines, folder):
    """A function from a new file, so that nothing about it is cached."""
    with tempfile.NamedTemporaryFile("w", suffix=".py", dir=folder, delete=False) as file:
        file.write("\n".join(lines))
    return runpy.run_path(file.name)["f"]


def long_source(count):
    lines = ["def f(xs):", "    total, out = 0.0, []"]
    for k in range(count // 5):
        lines += [
            f"    for x{k} in xs:",
            f"        if x{k} > total:",
            "            break",
            f"        total += x{k}",
            "        out.append(total)",
        ]
    return [*lines, "    return out"]


def conversion(folder):
    timing.heading("lines", "conversion, ms", "a line, over the first row")
    base, times = None, {200: [], 600: [], 2000: []}
    # The sizes take turns, so that a slow spell of the machine falls on all of them.
    for count in [*times] * 7:
        f = autolist.convert(defined(long_source(count), folder))
        # With nothing to loop over, a call is all conversion.
        times[count].append(seconds(partial(f, [])))
    for count in times:
        cost = statistics.median(times[count])
        base = base or cost / count
        timing.row(count, 1e3 * cost, cost / count / base)


def nested_source(depth):
    loops = [f"{'    ' * k}for x{k} in xs:" for k in range(1, depth + 1)]
    body = f"{'    ' * (depth + 1)}total = 0.5 * total + x{depth}"
    return ["def f(xs):", "    total = 0.0", *loops, body, "    return total"]


def nesting(folder):
    timing.heading("nested loops", "conversion and tracing, ms", "over one loop")
    base, xs = None, floats(20)
    for depth in 1, 2, 4, 6:
        functions = [autolist.convert(defined(nested_source(depth), folder)) for _ in range(5)]
        cost = statistics.median(seconds(partial(jax.make_jaxpr(f), xs)) for f in functions)
        base = base or cost
        timing.row(depth, 1e3 * cost, cost / base)


def main():
    timing.start()
    million_appends()
    first_calls()
    many_calls()
    with tempfile.TemporaryDirectory() as folder:
        conversion(folder)
        nesting(folder)


if __name__ == "__main__":
    main()
