"""Mistakes that a newcomer makes. Each message must say where, about what, and what to write.

Each program takes `fixed`, which follows the remedy. `# <-` marks the line that is to be named.
"""

import inspect
import random
import re
import warnings
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import autolist
from tests.refusals.support import XS


def marked_line(fn):
    lines, first = inspect.getsourcelines(fn)
    [line] = [number for number, text in enumerate(lines, first) if "# <-" in text]
    return line


def mistake(name, remedy, *, inside=None, capacity=(None, None), transform=None, same=True):
    """Makes a test of `fn(xs, fixed)` under `jit`.

    The marked line is `inside` a helper, or else in `fn`. `capacity` is that of the first and of
    the fixed version. The fixed one must give what Python gives for the first, or if the remedy
    does not leave the result the `same`, for the fixed one.
    """

    def as_test(fn):
        def run(version, fixed):
            call = (transform or (lambda f: f))(lambda xs: version(xs, fixed))
            result = (call if version is fn else jax.jit(call))(jnp.array(XS))
            jax.effects_barrier()
            return np.asarray(result)

        def test():
            errors = autolist.ConversionError, jax.errors.JaxRuntimeError
            with pytest.raises(errors) as caught:
                run(autolist.convert(fn, capacity=capacity[0]), False)
            # JAX puts a traceback before a run-time error, in which any name might be found.
            ours = rf"{re.escape(Path(__file__).name)}:(\d+): (.*)"
            line, message = re.findall(ours, str(caught.value))[-1]
            assert int(line) == marked_line(inside or fn)
            reason, found, _ = message.partition(remedy)
            assert found, message
            assert re.search(rf"`[^`]*\b{re.escape(name)}\b[^`]*`|'{name}'", reason), message

            with warnings.catch_warnings():
                warnings.simplefilter("error", autolist.StagingWarning)
                result = run(autolist.convert(fn, capacity=capacity[1]), True)
            np.testing.assert_allclose(result, run(fn, not same), rtol=1e-4)

        return test

    return as_test


@mistake("path", "Pass `capacity=N`", capacity=(None, 16))
def test_appending_in_a_while_loop(xs, fixed):
    others, x, path = [0.0], xs[4], []
    while x > 0.1:  # <-
        others[0] += 1
        x = x / 2
        path.append(x)
    return path


@mistake("path", "Pass a larger `capacity`", capacity=(3, 16))
def test_too_small_a_capacity(xs, fixed):
    x, path = xs[4], []
    while x > 0.1:  # <-
        x = x / 2
        path.append(x)
    return path


@mistake("history", "Pass `capacity=N`", capacity=(None, 16))
def test_growing_an_array(xs, fixed):
    x, history = xs[4], jnp.zeros(0)
    while x > 0.1:  # <-
        x = x / 2
        history = jnp.append(history, x)
    return history.sum()


@mistake("seen", "Pass `capacity=N`", capacity=(None, 16))
def test_filling_a_set_in_a_while_loop(xs, fixed):
    n, seen = int(xs[4]), set()
    while n not in seen:  # <-
        seen.add(n)
        n = n * n % 11
    return len(seen)


@mistake("state", "Give it one shape")
def test_a_carried_array_that_gains_an_axis(xs, fixed):
    state = xs[:2]
    while state.sum() < 1000:  # <-
        state = jnp.abs(state) * 2 if fixed else jnp.abs(state)[None] * 2
    return state.sum()


@mistake("np.random.uniform", "Use `jax.random` with a key that you split", same=False)
def test_numpys_random_numbers(xs, fixed):
    x, key = xs[4], jax.random.key(0)
    while x > 0.1:
        if fixed:
            key, draw = jax.random.split(key)
            x = x * jax.random.uniform(draw)
        else:
            x = x * np.random.uniform()  # <-
    return x


NOISE = jnp.array([random.Random(seed).random() for seed in range(len(XS))])


@mistake("random.random", "draw the numbers before the call", same=False)
def test_pythons_random_numbers(xs, fixed, noise=NOISE):
    total = 0.0
    for i, x in enumerate(xs):
        if x > 0:
            total += noise[i] if fixed else random.random()  # <-
    return total


@mistake("found", "Give it a value before the loop", same=False)
def test_a_variable_set_in_one_branch(xs, fixed):
    if fixed:
        found = -1.0
    for x in xs:
        if x > 10:
            found = x
    return found  # <-


@mistake("best", "Give it the same type and shape on every path", same=False)
def test_returning_none_for_some_data(xs, fixed):
    best = -jnp.inf if fixed else None
    for x in xs:
        if x > 10:
            best = x
    return best  # <-


@mistake("counts", "`list(counts.items())`", same=False)
def test_returning_a_dict_with_traced_keys(xs, fixed):
    counts = {}
    for x in xs:
        counts[int(x)] = counts.get(int(x), 0) + 1
    return list(counts.items()) if fixed else counts  # <-


@mistake("label", "with `int(...)`", same=False)
def test_an_array_as_a_key(xs, fixed):
    seen = set()
    for label in xs.astype(int):
        seen.add(int(label) if fixed else label)  # <-
    return len(seen)


@mistake("price", "`round(100 * x)`")
def test_a_float_as_a_key(xs, fixed):
    counts = {}
    for x in xs:
        price = round(100 * float(abs(x))) if fixed else float(abs(x))
        counts[price] = counts.get(price, 0) + 1  # <-
    return len(counts)


def triangle(n):
    if n <= 0:
        return 0
    return n + triangle(n - 1)  # <-


@mistake("triangle", "Pass a larger `capacity`", inside=triangle, capacity=(8, 64))
def test_recursion_deeper_than_its_capacity(xs, fixed):
    return triangle(int(xs[4]) * 10)


def steps(n, fixed):
    if fixed and n == 1:
        return 0
    if n % 2 == 0:
        return 1 + steps(n // 2, fixed)  # <-
    return 1 + steps(3 * n + 1, fixed)


@mistake("steps", "Add the case that ends the recursion", inside=steps, same=False)
def test_recursion_with_no_base_case(xs, fixed):
    return steps(int(xs[2]), fixed)


def guarded_halves(x):
    while x > 0.1:
        try:  # <-
            yield x
        finally:
            x = x / 2


def halves(x):
    while x > 0.1:
        yield x
        x = x / 2


@mistake("guarded_halves", "outside any `try`", inside=guarded_halves)
def test_a_yield_inside_try(xs, fixed):
    total = 0.0
    for half in (halves if fixed else guarded_halves)(xs[4]):
        total += half
    return total


def schedule():
    rate = 2.0
    while True:
        yield rate
        rate += 1


RATES = schedule()


@mistake("RATES", "a generator function of yours that the converted function calls", same=False)
def test_a_generator_made_outside_the_call(xs, fixed):
    x, own = xs[4], schedule()
    while x > 0.01:
        x = x / next(own if fixed else RATES)  # <-
    return x


@mistake("rows", "Give them one shape", same=False)
def test_stacking_ragged_arrays(xs, fixed):
    rows = []
    for x in xs:
        if x > 0:
            rows.append(jnp.array([x, x * x]))
        else:
            rows.append(jnp.zeros(2 if fixed else 3))
    return jnp.stack(rows)  # <-


@mistake("head", "`jnp.where(mask, x, 0)`")
def test_slicing_by_a_traced_length(xs, fixed):
    n = jnp.argmax(xs)
    head = jnp.where(jnp.arange(len(xs)) < n, xs, 0) if fixed else xs[:n]
    return jnp.fft.fft(head)[0].real  # <-


@mistake("count", "`min(int(n), 100)`")
def test_an_array_of_traced_size(xs, fixed):
    count = jnp.argmax(xs) * int(xs[2])
    return jnp.ones(min(int(count), 100) if fixed else count).sum()  # <-


@mistake("signs", "Collect numbers or flags in a list", same=False)
def test_a_string_built_from_traced_values(xs, fixed):
    signs = [] if fixed else ""
    for x in xs:
        if fixed:
            signs.append(x > 0)
        else:
            signs += "+" if x > 0 else "-"  # <-
    return signs


@mistake("label", "return the values and format them after the call", same=False)
def test_returning_a_formatted_string(xs, fixed):
    best = xs.max()
    label = f"best: {best:.1f}"
    return best if fixed else label  # <-


@mistake("root", "Pass `capacity=N`", capacity=(None, 20), transform=jax.grad)
def test_the_gradient_of_a_while_loop(xs, fixed):
    root = xs[4]
    while abs(root * root - xs[4]) > 1e-5:  # <-
        root = (root + xs[4] / root) / 2
    return root


@mistake("out", "as with `jnp.zeros`")
def test_filling_a_numpy_array(xs, fixed):
    out = (jnp if fixed else np).zeros(len(xs))
    for i, x in enumerate(xs):
        out[i] = 2 * x  # <-
    return out


@mistake("window", "Use the matching function of `jax.numpy`")
def test_numpy_on_a_traced_array(xs, fixed):
    total, norm = 0.0, (jnp if fixed else np).linalg.norm
    for x in xs:
        window = xs * x
        total += norm(window)  # <-
    return total


class Recorder:
    def __init__(self):
        self.peaks = []


RECORDER = Recorder()


@mistake("RECORDER.peaks", "Build it in a local variable and return it")
def test_collecting_in_a_global(xs, fixed):
    peaks = [] if fixed else RECORDER.peaks
    for x in xs:  # <-
        if x > 2:
            peaks.append(x)
    return peaks


@mistake("stack", "Test the condition with `if`")
def test_catching_an_index_error(xs, fixed):
    stack = [x for x in xs if x > 10]
    if fixed:
        return stack.pop() if stack else 0.0
    try:
        return stack.pop()  # <-
    except IndexError:
        return 0.0
