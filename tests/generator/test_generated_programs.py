"""A short run of the generator, and proof that its checks can fail."""

from random import Random

import pytest
from hypothesis import HealthCheck, Phase, given, note, seed, settings
from hypothesis import strategies as st

import autolist
from tests.converters.helpers import body, define
from tests.generator import checks, nests, splices, topics
from tests.generator.checks import FAULTS, TooLong, check, line_limit
from tests.generator.shrink import shrink
from tests.generator.writer import write

POSITIVES = """
def f(xs, ks, log):
    out = []
    for x in xs:
        if x > 0:
            out.append(x * x)
    return (out,)
"""
#: Rows only grow under a transformation. Of the ten programs with generators, four run for too
#: long in Python, and are discarded.
_OF_TOPICS = {"groups": (["jit"], 8), "generators": (["direct", "jit"], 5)}

#: `tests/cuda` has the other one, which needs more of the machine.
MODES = [mode for mode in checks.MODES if mode != "cuda"]


@pytest.mark.parametrize(("modes", "count"), [(MODES[:3], 12), (MODES[3:], 2)], ids=str)
def test_generated_programs_match_python(modes, count):
    kinds = []

    @seed(0)
    @settings(
        max_examples=count,
        deadline=None,
        database=None,
        # Each attempt compiles. `fuzz.py --shrink` cuts a program down in far fewer of them.
        phases=[Phase.generate],
        suppress_health_check=list(HealthCheck),
    )
    @given(st.randoms(use_true_random=True), st.integers(0, 99))
    def run(random, data_seed):
        source = write(random, size=3)
        note(source)
        result = check(source, data_seed, modes)
        assert result.kind not in FAULTS, result
        kinds.append(result.kind)

    run()
    assert kinds.count("staged") >= 2 / 3 * len(kinds), kinds


@pytest.mark.parametrize("elements", splices.ELEMENTS)
def test_lists_that_are_cut_and_joined_match_python(elements):
    sources = [splices.write(Random(seed), 3, elements) for seed in range(8)]
    kinds = [check(source, 0, ["jit"], samples=8).kind for source in sources]
    assert set(kinds).isdisjoint(FAULTS) and kinds.count("staged") >= 5, kinds


@pytest.mark.parametrize("name", topics.TOPICS)
def test_programs_on_one_topic_match_python(name):
    sources = [nests.write(Random(seed), 3, topic=topics.TOPICS[name]) for seed in range(10)]
    modes, least = _OF_TOPICS.get(name, (["direct", "jit"], 8))
    kinds = [check(source, 0, modes).kind for source in sources]
    assert set(kinds).isdisjoint(FAULTS) and kinds.count("staged") >= least, kinds


@pytest.mark.parametrize("mode", [mode for mode in MODES if mode not in ("rolled", "guarded")])
def test_each_mode_notices_a_wrong_answer(mode, monkeypatch):
    assert check(POSITIVES, 0, [mode]).kind == "staged"
    for name in "convert", "jit":
        monkeypatch.setattr(autolist, name, lambda fn, **_: lambda xs, *_: ([xs[0]],))
    assert check(POSITIVES, 0, [mode]).kind == "wrong"


def test_a_loop_that_unrolls_is_counted():
    source = "def f(xs, ks, log):\n    return ([x + next(iter({1})) for x in iter(list(xs))],)"
    assert check(source, 0, ["rolled"]).kind == "unrolled"


def test_shrinking_keeps_only_what_fails():
    smallest = shrink(POSITIVES, lambda text: "x * x" in text)
    assert "x * x" in smallest and "for" not in smallest and "if" not in smallest


@pytest.mark.parametrize("padding", range(10))
def test_the_line_limit_holds_wherever_it_is_reached(padding):
    f = define(body("pass\n" * padding + "for _ in range(1000):\n    any(x for x in xs)", "xs"))
    with pytest.raises(TooLong), line_limit(f.__code__.co_filename):
        f([1, 1])
