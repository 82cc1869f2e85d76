"""Judges one program: converted, it must do what it does in Python, or be refused with a line."""

import contextlib
import functools
import os
import re
import sys
import warnings
from typing import NamedTuple
from unittest import mock

import jax
import jax.numpy as jnp
import numpy as np

import autolist
from autolist.jitting import direct_calls
from tests.converters.helpers import define
from tests.corpus.harness import Verdict, compare, describe, equations, numbers, outcome
from tests.cuda import emulation, forcing
from tests.kernels import guard_pages, support

#: Both are more than the eight iterations that simply unroll. The optimiser unrolls the first.
SHORT, LONG = 12, 18
CAPACITY = 512
#: Python gives up after this many lines, as a loop over a list that it extends never ends.
MOST_LINES = 1000
FAULTS = ("wrong", "crash")
#: These depend on the data, so under `jit` they arrive inside an error of JAX's.
RUN_TIME_REFUSAL = re.compile("CapacityExceeded|holds this array or a view of it|past an end")
#: Generated programs never raise these, so a refusal that quotes one hides a crash.
HIDDEN_CRASH = re.compile(
    r"tracing raised (Name|Attribute|Key|Type|Recursion|UnexpectedTracer)Error"
)


class Result(NamedTuple):
    #: staged, unrolled, refused, discarded, or one of `FAULTS`.
    kind: str
    mode: str = ""
    detail: str = ""


class TooLong(BaseException):
    pass


@functools.cache
def data(key):
    seed, size, *others = key
    random = np.random.default_rng(seed)
    xs, ks = random.integers(-3, 5, size), random.integers(0, 6, size)
    arrays = [jnp.asarray(xs, jnp.float32), jnp.asarray(ks, jnp.int32)]
    for k, other in others:  # Argument `k` is that of another key.
        arrays[k] = data(other)[k]
    return tuple(arrays)


@contextlib.contextmanager
def line_limit(filename):
    lines = iter(range(MOST_LINES))

    def count(frame, event, arg):
        # Python drops what is raised while it closes a generator, and that runs no line.
        if next(lines, None) is None and event == "line":
            raise TooLong
        return count

    previous = sys.gettrace()
    sys.settrace(lambda frame, *_: count if frame.f_code.co_filename == filename else None)
    try:
        yield
    finally:
        sys.settrace(previous)


def raise_if_refused(error):
    message = str(error)
    is_refusal = isinstance(error, autolist.ConversionError) or RUN_TIME_REFUSAL.search(message)
    if is_refusal and re.search(r"<cell \d+>:\d+", message):
        raise Verdict("refused", describe(error))


def is_mismatch_in_both(numpys, ours):
    """Outside staged code, unlike shapes give the error of JAX, which is of another type."""
    is_jaxs = type(ours) is TypeError and re.search("incompatible shapes|the same shape", str(ours))
    return is_jaxs and type(numpys) is ValueError and re.search("shapes|mismatch", str(numpys))


def judge(want, got, traced):
    (want_value, want_error, want_text), (value, error, text) = want, got
    raise_if_refused(error)
    if want_error is None and error is not None:
        raise Verdict("crash", describe(error))
    if want_error is None:
        compare(want_value, value, 1e-6)
    elif error is None:
        raise Verdict("wrong", f"no error, where Python raises {describe(want_error)}")
    elif type(error) is not type(want_error) and not is_mismatch_in_both(want_error, error):
        if not traced or type(want_error).__name__ not in str(error):
            raise Verdict("crash", f"expected {describe(want_error)}, got {describe(error)}")
    # XLA may drop the sign of a zero, and a compiled program that fails may lose its output.
    same_text = text.replace("-0.00", "0.00") == want_text.replace("-0.00", "0.00")
    if not same_text and not (traced and want_error):
        raise Verdict("wrong", f"printed {text!r:.70}, expected {want_text!r:.70}")


class Trial:
    """The modes, which share Python's outcomes. Each raises a `Verdict` unless it holds."""

    def __init__(self, source, seed, samples):
        self.source, self.fn = source, define(source, jnp=jnp, np=np, xp=jnp)
        size = LONG if seed % 10 else SHORT
        self.seeds = [(3 * seed % 300 + k, size) for k in range(samples)]
        self.python = functools.cache(self._python)

    def _python(self, seed):
        log = [1.0]
        # JAX's arrays cannot be assigned into, so Python gets NumPy's for those that are.
        with mock.patch.dict(self.fn.__globals__, xp=np), line_limit(self.fn.__code__.co_filename):
            return outcome(self.fn, (*data(seed), log)), log

    def traceable(self, **options):
        converted = autolist.convert(self.fn, capacity=CAPACITY, **options)
        # A list may only get a traced length if converted code made it.
        return autolist.convert(
            lambda xs, ks: converted(xs, ks, [1.0]), capacity=CAPACITY, **options
        )

    def direct(self):
        converted = autolist.convert(self.fn)
        for seed in self.seeds[:2]:
            (want, want_log), log = self.python(seed), [1.0]
            judge(want, outcome(converted, (*data(seed), log)), traced=False)
            compare(want_log, log, 1e-6, "log afterwards")

    def repeated(self):
        """Direct calls, from the third of which on the whole call may be one cached program."""
        converted = self.traceable()
        with mock.patch.object(direct_calls, "_CALLS_BEFORE_A_REPLAY", 2):
            for seed in *self.seeds[:1] * 3, *self.seeds:
                judge(self.python(seed)[0], outcome(converted, data(seed)), traced=False)

    def jit(self, **options):
        compiled = jax.jit(self.traceable(**options))
        for seed in self.seeds:
            judge(self.python(seed)[0], outcome(compiled, data(seed)), traced=True)

    def numpy(self):
        """The same source on NumPy, under `autolist.jit`. The arguments must end up equal too."""
        fn = define(self.source, jnp=np, np=np, xp=np)
        jitted = autolist.jit(fn)
        for seed in self.seeds:
            ours, theirs = ((*map(np.array, data(seed)), [1.0]) for _ in range(2))
            with line_limit(fn.__code__.co_filename):
                want = outcome(fn, theirs)
            judge(want, outcome(jitted, ours), traced=False)
            compare(theirs, ours, 1e-6, "arguments afterwards")

    def unoptimized(self):
        self.jit(optimize=False)

    def gpu(self):
        """The rewrites that are meant for a GPU, which are just as valid on any device."""
        with mock.patch.dict(os.environ, AUTOLIST_TARGET="gpu"):
            self.jit()

    def lax(self):
        """The other back end. With the mode `jit`, both must agree with Python."""
        with mock.patch.dict(os.environ, AUTOLIST_BACKEND="lax"):
            self.jit()

    def cuda(self):
        """As emulated CUDA kernels, alone and in a batch, with threads wherever they can be."""
        with emulation.emulated(["sm_90"]), forcing.everywhere(worth_a_launch=32):
            self.jit()
            self.vmap()

    def guarded(self):
        """With no checks and hostile operands, no kernel may leave its arrays."""
        routines, _, _ = outcome(
            support.routines, (self.traceable(checks=False), *data(self.seeds[0]))
        )
        if not all(guard_pages.stays_in_bounds(x, self.seeds[0][0]) for x in routines or ()):
            raise Verdict("crash", "a kernel touched a guard page")

    def checkpoint(self):
        self.grad(checkpoint=True)

    def rolled(self):
        """Four times the data must not double the traced program."""
        trace = jax.make_jaxpr(self.traceable())
        traces = [outcome(trace, data((0, size)))[0] for size in (LONG, 4 * LONG)]
        if None not in traces:
            small, large = map(equations, traces)
            if large >= 2 * max(small, 1):
                raise Verdict("unrolled", f"{small} equations grow to {large}")

    def grad(self, **options):
        """A loss and its gradient, against Python's and against those of the loops as written."""

        def gradient(fn):
            return jax.value_and_grad(lambda xs, ks: weighted_sum(fn(xs, ks)))

        def compiled(**more):
            result, error, _ = outcome(jax.jit(gradient(self.traceable(**options, **more))), args)
            raise_if_refused(error)
            if error is not None:
                raise Verdict("crash", describe(error))
            return result

        if self.python(self.seeds[0])[0][1] is not None:
            self.jit(**options)  # There is no gradient, but the exception must be Python's.
            return
        args = data(self.seeds[0])
        # Unconverted, a tracer cannot be formatted or assigned into, and there is no gradient.
        python = outcome(gradient(lambda xs, ks: self.fn(xs, ks, [1.0])), args)[0]
        as_written, got = compiled(optimize=False), compiled()
        for loss, slope in filter(None, (python, as_written)):
            compare(loss, got[0], 1e-5, "loss")
            # Products can make a gradient so large that its terms cancel inexactly.
            if np.abs(slope).max() < 1e5:
                compare(slope, got[1], 1e-6, "gradient")

    def shared(self):
        """`vmap`, with one argument the same for all the examples."""
        self.vmap(shared=self.seeds[0][0] % 2)

    def vmap(self, shared=None):
        seeds = [
            seed if shared is None else (*seed, (shared, self.seeds[0])) for seed in self.seeds
        ]
        wants, axes = (
            [self.python(seed)[0] for seed in seeds],
            [None if k == shared else 0 for k in (0, 1)],
        )
        columns = zip(zip(*map(data, seeds)), axes)
        batch = [column[0] if axis is None else jnp.stack(column) for column, axis in columns]
        got, error, _ = outcome(jax.jit(jax.vmap(self.traceable(), axes)), batch)
        errors = [want[1] for want in wants if want[1] is not None]
        if errors or error:
            # Any example's error may be the one reported.
            named = [other for other in errors if type(other).__name__ in f"{error!r} {error}"]
            judge((None, [*named, *errors, None][0], ""), (got, error, ""), traced=True)
            return
        for index, want in enumerate(wants):
            example = jax.tree.map(lambda leaf, index=index: leaf[index], got)
            compare(want[0], example, 1e-6, f"example {index}")


def weighted_sum(state):
    """A loss that tells the elements of a list apart, whether or not its length is traced."""
    return sum((place + 1.0) * _by_position(part) for place, part in enumerate(state)) + 0.0


@autolist.convert
def _staged_by_position(items):
    total = 0.0
    for position, item in enumerate(items):
        total += (position % 3 + 1) * sum(jnp.sum(leaf * 1.0) for leaf in jax.tree.leaves(item))
    return total


def _by_position(part):
    if isinstance(part, autolist.TensorList):
        return _staged_by_position(part)
    items = part if isinstance(part, list) else [part]
    return sum(
        (position % 3 + 1) * jnp.sum(leaf * 1.0)
        for position, item in enumerate(items)
        for leaf in numbers(item)
    )


MODES = tuple(
    """direct jit rolled grad vmap shared unoptimized gpu checkpoint lax cuda guarded numpy
    repeated""".split()
)
_WORST_FIRST = (*FAULTS, "refused", "unrolled", "staged")


def check(source, seed, modes, samples=3):
    """The worst that happens to the program in any of `modes`, on the data of `seed`."""
    trial, results = Trial(source, seed, samples), [Result("staged")]
    for mode in modes:
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always", autolist.StagingWarning)
            try:
                getattr(trial, mode)()
            except TooLong:
                return Result("discarded")
            except Verdict as verdict:
                results.append(Result(verdict.args[0], mode, verdict.args[1]))
            except Exception as error:  # The result could not even be read.
                results.append(Result("crash", mode, describe(error)))
        unstaged = [one for one in caught if one.category is autolist.StagingWarning]
        results += [Result("unrolled", mode, str(one.message)) for one in unstaged]
    results += [one._replace(kind="crash") for one in results if HIDDEN_CRASH.search(one.detail)]
    return min(results, key=lambda result: _WORST_FIRST.index(result.kind))
