"""The examples run, compile their loops, and find the right answers."""

import re
import runpy
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy.integrate import solve_ivp
from scipy.optimize import minimize

import autolist

pytestmark = pytest.mark.filterwarnings("error::autolist.StagingWarning")


def load(name):
    return runpy.run_path(str(Path(__file__).parent.parent / "examples" / f"{name}.py"))


@pytest.fixture
def printed_by(tmp_path, capsys):
    """Runs an example with its plot, and gives the numbers that it prints."""

    def run(name):
        load(name)["main"](tmp_path / "plot.png")
        assert (tmp_path / "plot.png").read_bytes().startswith(b"\x89PNG")
        return [float(x) for x in re.findall(r"-?\d+\.?\d*", capsys.readouterr().out)]

    return run


def test_ode_agrees_with_scipy(printed_by):
    def reference(mu):
        def slope(t, y):
            return y[1], mu * (1 - y[0] ** 2) * y[1] - y[0]

        return solve_ivp(slope, (0, 20), [2, 0], rtol=1e-9, atol=1e-9).y[0, -1]

    _, position, _, derivative = printed_by("ode")
    assert position == pytest.approx(reference(5), abs=2e-3)
    assert derivative == pytest.approx((reference(5.001) - reference(4.999)) / 0.002, rel=0.02)


def test_rnn_removes_most_of_the_noise(printed_by):
    before, after = printed_by("rnn")
    assert after < before / 3


def test_mcmc_finds_the_mean(printed_by):
    count, _, x, y = printed_by("mcmc")
    assert count == 8 * 1900 and (x, y) == pytest.approx((0, 1), abs=0.1)


def test_gpt2_decodes_as_python_does_with_random_weights():
    generate, rng = load("gpt2")["generate"], np.random.default_rng(0)

    def layer(*shape):
        return {"weight": rng.normal(size=shape), "bias": rng.normal(size=shape[-1:]) / 9}

    block = {
        "ln_1": layer(64),
        "attn": {"c_attn": layer(64, 192), "c_proj": layer(64, 64)},
        "ln_2": layer(64),
        "mlp": {"c_fc": layer(64, 32), "c_proj": layer(32, 64)},
    }
    weights = {"wte": layer(500, 64), "wpe": layer(128, 64), "h": [block], "ln_f": layer(64)}
    weights, prompt = jax.tree.map(jnp.asarray, weights), jnp.array([1, 2, 3])
    tokens = generate(weights, prompt, 12)
    converted = autolist.convert(generate, strict=True)
    np.testing.assert_array_equal(converted(weights, prompt, 12), tokens)
    end = tokens.tolist().index(tokens[10], 3) + 1
    np.testing.assert_array_equal(converted(weights, prompt, 12, tokens[10]), tokens[:end])


def test_lynx_fits_as_well_as_scipy_does_with_no_gradient():
    lynx = load("lynx")
    with jax.enable_x64():
        ours = lynx["fit"]()
    theirs = minimize(lynx["misfit"].__wrapped__, ours.x + 0.05, options={"maxiter": 15})
    assert ours.success and ours.fun <= theirs.fun + 1e-6
    assert np.exp(ours.x[:4]) == pytest.approx([0.54, 0.027, 0.80, 0.024], rel=0.05)
