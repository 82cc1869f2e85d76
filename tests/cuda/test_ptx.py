"""The PTX of whole ensembles."""

import functools
import re
from unittest import mock

import jax
import pytest

import autolist
from autolist.backends.cuda import launcher, ptx
from benchmarks.ensembles import ENSEMBLES
from tests.cuda import emulation


@functools.cache
def ptx_of(ensemble):
    with emulation.emulated(), mock.patch.object(launcher, "registered", return_value="x") as spy:
        jax.jit(jax.vmap(autolist.convert(ensemble.plain))).lower(ensemble.make(100))
    (launch,) = spy.call_args.args[0].launches
    return ptx.compiled(launch.text)


@pytest.mark.parametrize("ensemble", ENSEMBLES, ids=lambda ensemble: ensemble.name)
@pytest.mark.parametrize("architecture", ["sm_75", *emulation.ARCHITECTURES])
def test_an_ensemble_keeps_its_state_in_registers(ensemble, architecture):
    report = emulation.assembled(code := ptx_of(ensemble), architecture)
    assert "0 bytes stack frame, 0 bytes spill stores" in report
    assert int(re.search(r"Used (\d+) registers", report)[1]) <= 48
    assert ".f64" not in code and not re.search(r"\bcall\b", code)


def test_a_loop_that_breaks_has_no_guards_left_for_its_gradient():
    code = ptx_of(ENSEMBLES[3])
    assert "mul.rn.f32" in code and "selp.f32" not in code


def test_products_and_sums_are_rounded_one_by_one():
    """`ptxas` may fuse a `mul` and an `add`, unless they say how they round."""
    code = ptx_of(ENSEMBLES[0])
    assert "div.rn.f32" in code and "sqrt.rn.f32" in code
    assert not re.search(r"\b(add|sub|mul)\.f32|fma\.|approx|ftz", code)


def test_a_counter_is_not_followed_through_the_random_numbers():
    assert len(re.findall(r"\b(?:add|mad|shl)\.\w*[sb](?:32|64)", ptx_of(ENSEMBLES[2]))) < 130


def test_ptxas_can_fail():
    with pytest.raises(AssertionError, match="ptxas"):
        emulation.assembled(ptx_of(ENSEMBLES[3]).replace("mul.rn.f32", "mul.rn.f33"), "sm_80")
