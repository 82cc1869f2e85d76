"""A second attempt repeats no effect, and swallows no exception."""

import contextlib
import io
import signal

import equinox.internal
import jax
import jax.numpy as jnp
import pytest

import autolist
from autolist import ConversionError, convert
from tests.faults.support import assert_same, both_ways, cases, jitted, posix_only, run_script

XS = jnp.arange(20.0)


class FailsOnce(io.StringIO):
    has_failed = False

    def write(self, text):
        if self.getvalue().count("\n") == 4 and not self.has_failed:
            self.has_failed = True
            raise OSError("no space left")
        return super().write(text)


class RejectsALine(io.StringIO):
    def write(self, text):
        if text.startswith("4.0"):
            raise OSError("cannot write this line")
        return super().write(text)


@pytest.mark.parametrize("stream_type", [FailsOnce, RejectsALine])
def test_a_failing_print_raises_and_repeats_no_output(stream_type):
    def report(xs, stream):
        total = 0.0
        for x in xs:
            total += x
            print(x, file=stream)
        return total

    def outcome(fn):
        stream, raised = stream_type(), None
        try:
            fn(XS, stream)
        except OSError as error:
            raised = str(error)
        return raised, stream.getvalue().split()

    assert outcome(convert(report)) == outcome(report)


@pytest.mark.filterwarnings("ignore::autolist.StagingWarning")
def test_printing_to_a_file_that_the_function_closes_works_under_jit(tmp_path):
    def logged(xs):
        total = 0.0
        with open(tmp_path / "log.txt", "w") as log:
            for x in xs:
                total += x
                print("step", file=log)
        return total

    def outcome(fn):
        total = float(fn(XS))
        jax.effects_barrier()
        return total, (tmp_path / "log.txt").read_text()

    assert outcome(jitted(logged)) == outcome(jax.jit(logged))


def test_a_failing_print_is_caught_where_python_would_catch_it():
    def report(xs, stream):
        failures, total = 0, 0.0
        for x in xs:
            try:
                for y in xs:
                    total += y
                    print(x + y, file=stream)
            except OSError:
                failures += 1
        return failures, float(total), stream.getvalue()

    assert convert(report)(XS[:10], FailsOnce()) == report(XS[:10], FailsOnce())


def test_printing_to_a_closed_stream_raises_with_the_state_so_far():
    def report(xs, seen, stream):
        for x in xs:
            seen.append(x)
            if x > 12:
                print(x, file=stream)

    seen, stream = [], io.StringIO()
    stream.close()
    with pytest.raises(ValueError, match="closed file"):
        convert(report)(XS, seen, stream)
    assert len(seen) == 14


@pytest.mark.filterwarnings("ignore::autolist.StagingWarning")
def test_a_redirected_print_goes_where_python_sends_it(capsys):
    def captured(xs):
        with contextlib.redirect_stdout(io.StringIO()) as text:
            for _ in xs:
                print("step")
        return len(text.getvalue())

    assert jitted(captured)(XS) == captured(XS)
    jax.effects_barrier()
    assert capsys.readouterr().out == ""


def test_closing_the_callers_file_before_the_program_prints_is_refused():
    stream = io.StringIO()

    def report(xs):
        for x in xs:
            print(x, file=stream)
        stream.close()

    with pytest.raises(ConversionError, match=r"test_retries.py:\d+: .*closed"):
        jitted(report)(XS)


def test_a_callback_that_fails_is_not_called_again(tmp_path):
    script = """
        seen = []

        def note(x):
            seen.append(float(x))
            if x == 4:
                raise OSError("full")

        @autolist.convert
        def report(xs):
            for x in xs:
                jax.debug.callback(note, x, ordered=True)

        print("ready")
        try:
            report(jax.numpy.arange(20.0))
        except Exception as error:
            print("full" in str(error), len(seen))
        os._exit(0)  # JAX would raise the callback's error again as it shuts down.
    """
    assert run_script(tmp_path, script) == ["True", "5"]


# Signals


def time_out(number, frame):
    del number, frame
    raise TimeoutError("out of time")


def time_out_once(*args):
    signal.signal(signal.SIGUSR1, signal.SIG_IGN)
    raise TimeoutError("out of time")


def in_the_body(xs, arrives):
    result = 0.0
    for x in xs:
        result += x
        arrives()
    return result


def in_a_branch(xs, arrives):
    result = xs[0]
    if xs[3] > 0:
        arrives()
    return result


def under_another_except(xs, arrives):
    result = 0.0
    for x in xs:
        try:
            result += x
            arrives()
        except KeyError:
            result = 0.0
    return result


@posix_only
@both_ways
@cases("handler", time_out, time_out_once)
@cases("fn", in_the_body, in_a_branch, under_another_except)
def test_an_exception_from_a_signal_handler_is_not_swallowed(fn, handler, way):
    pending = [signal.SIGUSR1]
    arrives = autolist.pure(lambda: pending and signal.raise_signal(pending.pop()))
    before = signal.signal(signal.SIGUSR1, handler)
    try:
        with pytest.raises(TimeoutError):
            way(lambda xs: convert(fn)(xs, arrives))(XS)
    finally:
        signal.signal(signal.SIGUSR1, before)


# A traced call that is tried again with its loops unrolled


def after_running(fn):
    """What `fn(ref, XS)` leaves in a Ref of zeros."""
    ref = jax.new_ref(jnp.zeros(2))
    fn(ref, XS)
    return ref[...]


def by_addupdate(ref, xs):
    sizes = []
    for i, x in enumerate(xs):
        jax.ref.addupdate(ref, 0, x)
        sizes.append(i)
    return jnp.zeros(sizes[3])


def by_assignment_before_the_loop(ref, xs):
    ref[1] += 1
    sizes = []
    for i, x in enumerate(xs):
        ref[i % 2] += x
        sizes.append(i)
    return jnp.zeros(sizes[3])


@pytest.mark.filterwarnings("ignore::autolist.StagingWarning")
@cases("fn", by_addupdate, by_assignment_before_the_loop)
def test_a_ref_is_written_once(fn):
    assert_same(after_running(jitted(fn)), after_running(fn))


@pytest.mark.parametrize("where", ["before", "inside", "jitted", "transformed"])
def test_a_callback_rules_out_the_second_attempt(where):
    def note(x):
        jax.debug.callback(lambda _: None, x)
        return x

    before = {"before": note, "jitted": jax.jit(note), "transformed": jax.grad(note)}.get(where)

    def shaped(xs):
        if before:
            before(xs[0])
        sizes = []
        for i, x in enumerate(xs):
            sizes.append(i + 0 * (where == "inside" and note(x).ndim))
            xs += x
        return jnp.zeros(sizes[3])

    with pytest.raises(ConversionError, match=r"test_retries.py:\d+"):
        jitted(shaped)(XS)


@pytest.mark.filterwarnings("ignore::autolist.StagingWarning")
def test_what_a_library_changed_is_undone_before_the_second_attempt():
    def outcome(wrap):
        log, keys = [], equinox.internal.GetKey(0)
        slope = jax.grad(lambda x: log.append(1) or jax.nn.relu(x))

        def shaped(xs):
            sizes, xs = [], xs + slope(1.0) + jax.random.normal(keys())
            for i, x in enumerate(xs):
                sizes.append(i)
                xs += x
            return xs[0] + jnp.zeros(sizes[3])

        return wrap(shaped)(XS), len(log), keys.call

    assert_same(outcome(jitted), outcome(jax.jit))
