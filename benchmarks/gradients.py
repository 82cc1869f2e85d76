"""What gradients cost: beside the forward run and Equinox, with length, and with checkpoints."""

from functools import partial

import equinox.internal
import jax
import jax.numpy as jnp
import peaks
import timing
from workloads import WORKLOADS, floats

import autolist


def lengths():
    timing.heading("gradient", "ms", "at ten times the length")
    for work in WORKLOADS:
        if work.grad:
            sized = {times: work.args(times) for times in (1, 10)}
            calls = {times: partial(work.converted(args), *args) for times, args in sized.items()}
            short, long = timing.race(calls, rounds=3).values()
            timing.row(work.name, 1e3 * short.steady, long.steady / short.steady)


def average(rate, xs):
    level = 0.0
    for x in xs:
        level = rate * level + x
    return level


def oscillator(rate, xs):
    y = 0.5
    for x in xs:
        y = y + 0.01 * (jnp.sin(rate * y) - y + x)
    return y


def with_a_break(rate, xs):
    y = 0.5
    for x in xs:
        y = y + 0.01 * (x - rate * y * y * y)
        if y > 100:
            break
    return y


def scalar_loops():
    timing.heading("100,000 steps", "forward, ms", "`grad`", "`value_and_grad`")
    args = jnp.float32(0.9), floats(100_000)
    for fn in average, oscillator, with_a_break:
        converted = autolist.convert(fn)
        forms = converted, jax.grad(converted), jax.value_and_grad(converted)
        forward, *others = timing.race({x: partial(jax.jit(x), *args) for x in forms}).values()
        ratios = [other.steady / forward.steady for other in others]
        timing.row(fn.__name__, 1e3 * forward.steady, *ratios)


def relax(y):
    return y - 0.01 * jnp.tanh(y)


def unsettled(y):
    return jnp.abs(y).max() > 1e-3


def settle(y):
    while unsettled(y):
        y = relax(y)
    return y.sum()


def settle_in_equinox(y, bound):
    loop = equinox.internal.while_loop
    return loop(unsettled, relax, y, max_steps=bound, kind="checkpointed").sum()


def to_a_tolerance():
    titles = "Equinox", "autolist", "with `checkpoint`"
    timing.heading(
        "state, bound",
        "Equinox, ms",
        *titles[1:],
        *(f"{title}, MiB" for title in titles),
    )
    # The loop ends after about a thousand steps, so one bound is close and one is generous.
    for width, bound in (16, 2048), (16, 16_384), (1024, 2048), (1024, 16_384):
        y = floats(width)
        losses = (
            partial(settle_in_equinox, bound=bound),
            autolist.convert(settle, capacity=bound),
            autolist.convert(settle, capacity=bound, checkpoint=True),
        )
        functions = [jax.jit(jax.grad(loss)) for loss in losses]
        theirs, *ours = timing.race(dict(enumerate(partial(fn, y) for fn in functions))).values()
        for time in ours:
            timing.check(time.result, theirs.result, "gradient")
        timing.row(
            f"{width:,} numbers, {bound:,} steps",
            1e3 * theirs.steady,
            *(time.steady / theirs.steady for time in ours),
            *(peaks.compiled(fn, [y]) for fn in functions),
        )


def fixed(y, steps):
    for _ in range(steps):
        y = relax(y)
    return y.sum()


def checkpoints():
    def memory(fn, steps, checkpoint):
        loss = autolist.convert(lambda y: fn(y, steps), capacity=steps, checkpoint=checkpoint)
        return peaks.compiled(jax.jit(jax.grad(loss)), [floats(1024)], temporary_only=True)

    timing.heading("temporary memory", "1,000 steps, MiB", "at 100 times the steps")
    for title, fn in ("`for`", fixed), ("`while`", lambda y, _: settle(y)):
        for checkpoint in False, True:
            short, long = (memory(fn, steps, checkpoint) for steps in (1000, 100_000))
            timing.row(title + ", with `checkpoint`" * checkpoint, short, long / short)


if __name__ == "__main__":
    timing.start()
    scalar_loops()
    lengths()
    to_a_tolerance()
    checkpoints()
