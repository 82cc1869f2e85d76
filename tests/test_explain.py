"""`explain` says what became of each loop and list, and leaves things as one call would."""

import functools
import warnings

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import autolist

XS = jnp.arange(20.0)


def smooth(xs):
    out, total = [xs[0]], 0.0
    for x in xs:
        out.append(0.9 * out[-1] + x)
        total += x
    return jnp.stack(out), total


def halve(x):
    path = [x]
    while path[-1] > 1:
        path.append(path[-1] / 2)
    return jnp.stack(path)


def became(run):
    return [row.became for row in run.rows]


def test_a_staged_loop_and_its_list():
    explanation = autolist.explain(smooth, XS)
    first = smooth.__code__.co_firstlineno
    for run in explanation.runs:
        made, loop = run.rows
        assert (made.where.line, made.became) == (first + 1, "staged list")
        assert (loop.where.line, loop.code, loop.became) == (first + 2, "for x in xs:", "scan")
        assert sorted(part.split(":")[0] for part in loop.state) == ["out", "total"]
    text = str(explanation)
    assert "carries total" in text and max(map(len, text.split("\n")[1:])) <= 100


def test_a_refusal_is_shown():
    direct, traced = autolist.explain(halve, jnp.array(99.0)).runs
    assert became(direct) == ["staged list", "while_loop"] and not direct.problem
    assert traced.problem.startswith("Refused") and "capacity" in traced.problem
    bounded = autolist.convert(halve, capacity=10)
    (traced,) = autolist.explain(jax.jit(bounded), jnp.array(99.0)).runs
    assert became(traced) == ["staged list", "while_loop"]


def test_loops_that_leave_no_record():
    def several(x, table, n):
        for _ in range(3):
            x += 1
        for value in table.values():
            x += value
        while n:
            n -= 1
        return {k: x for k in table}

    direct, traced = autolist.explain(several, XS, {"a": 1}, n=2).runs
    assert became(direct) == ["Python"] * 4 and became(traced)[:2] == ["unrolled"] * 2
    reasons = ["short (3 iterations)", "over a dict", "no JAX value", "over a dict"]
    assert all(reason in row.why for reason, row in zip(reasons, direct.rows, strict=True))


def test_a_list_that_is_replaced_and_a_default_count():
    def shift(xs, width=3):
        window = [0.0] * width
        for x in xs:
            window = [*window[1:], x]
        return [window[i] for i in range(width)]

    first, _, _, last = autolist.explain(shift, XS).runs[0].rows
    assert "carried state" in first.why and "short (3 iterations)" in last.why


def test_helpers_and_comprehensions():
    def outer(xs):
        squares = [
            x * x  # The loop is found wherever in the expression it is recorded.
            for x in xs
        ]
        return smooth(jnp.stack(squares))

    own, helper = autolist.explain(outer, XS).runs[0].rows
    assert (own.code, own.became) == ("[x * x for x in xs]", "scan")
    assert (helper.code, helper.became) == ("for x in xs:", "scan")


def test_effects_happen_once_and_are_the_reason():
    rng = np.random.default_rng(0)

    def noisy(xs):
        total = 0.0
        for x in xs:
            total += x + rng.normal()
        return total

    with warnings.catch_warnings():
        warnings.simplefilter("error")
        direct, traced = autolist.explain(noisy, XS).runs
    assert rng.normal() == np.random.default_rng(0).normal(size=21)[-1]
    assert became(direct) == ["Python"] and "normal` may have effects" in direct.rows[0].why
    assert "repeat an effect" in traced.problem
    assert became(autolist.explain(jax.jit(noisy), XS).runs[0]) == ["unrolled"]
    strict = autolist.explain(autolist.convert(noisy, strict=True), XS)
    assert strict.runs[0].problem.startswith("Refused")


def test_state_outside_changes_once(capsys):
    calls, log = 0, []

    def counted(xs):
        nonlocal calls
        calls += 1
        for x in xs:
            log.append(x)

    def talks(x):
        print("hello")

    assert [became(run) for run in autolist.explain(counted, XS).runs] == [["scan"], ["scan"]]
    assert calls == 1
    np.testing.assert_array_equal(log, XS)
    autolist.explain(talks, XS)
    jax.effects_barrier()
    assert capsys.readouterr().out == "hello\n"


class Recorder:
    def __init__(self):
        self.history = []

    @autolist.convert
    def run(self, xs, into, scratch):
        scratch[0] = 1
        for x in xs:
            self.history.append(x)
            into["items"].append(x)


def test_arguments_do_not_change():
    recorder, into, scratch = Recorder(), {"items": []}, np.zeros(1)
    for fn in (recorder.run, functools.partial(Recorder.run, recorder)):
        assert became(autolist.explain(fn, XS, into, scratch=scratch).runs[0]) == ["scan"]
        assert (recorder.history, into, scratch[0]) == ([], {"items": []}, 0)


def test_the_users_own_error_is_raised():
    with pytest.raises(IndexError):
        autolist.explain(smooth, [])


def test_no_source():
    assert "kept no source" in str(autolist.explain(eval("lambda x: x"), 1))


def test_html_is_escaped():
    def tagged(xs):
        return [x for x in xs if "<script>"]

    page = autolist.explain(tagged, XS)._repr_html_()
    assert "<script>" not in page and page.count("&lt;script&gt;") >= 3
    assert "def tagged" in page and "al.each" in page


def scaled_rows(w, rows):
    total = 0.0
    for row in rows:
        for x in row:
            total += (jnp.exp(w) * x).sum()
    return total


@pytest.mark.parametrize("calls", [1, 3])
def test_an_inner_loops_rewrites_and_ir_are_shown_even_if_it_is_compiled_already(calls):
    for _ in range(calls):
        explanation = autolist.explain(scaled_rows, jnp.ones(3), jnp.ones((20, 30)))
    for run in explanation.runs:
        assert any("done once" in note for note in run.rows[0].rewrites)
    assert any("done once" in note for note in explanation.runs[1].rows[1].rewrites)
    assert explanation.ir().count("loop 30 times") == 2
    assert explanation.ir() == explanation.ir("sink") != explanation.ir("trace")


def test_the_ir_of_a_function_without_staged_loops():
    explanation = autolist.explain(smooth, XS[:3])
    assert explanation.ir().count("No staged loops.") == 2
    with pytest.raises(ValueError, match="no stage 'hosit'.*hoist"):
        explanation.ir("hosit")


def test_a_loop_over_a_generator_is_shown_as_fused():
    def positives(xs):
        for x in xs:
            if x > 0:
                yield x

    def total(xs):
        result = 0.0
        for x in positives(xs):
            result += x
        return result

    text = str(autolist.explain(total, jnp.arange(20.0)))
    assert text.count(" fused ") == 2 and "`positives`" in text and "unrolled" not in text
