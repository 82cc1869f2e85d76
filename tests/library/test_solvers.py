"""Diffrax, Optimistix, Lineax, BlackJAX and NumPyro in staged loops."""

import functools

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import autolist
from tests.library.support import (
    assert_close,
    assert_left_to_python,
    assert_staged,
    floats,
    library,
    staged,
)

XS = 1.5 + 0.2 * floats(10)
KEYS = jax.random.split(jax.random.key(0), 10)


def decay(t, y, rate):
    return -rate * y


def test_diffrax_solves_in_a_body():
    diffrax = library("diffrax")

    def doses(xs):
        level, levels = jnp.zeros(()), []
        for x in xs:
            term = diffrax.ODETerm(lambda t, y, args, x=x: decay(t, y, x))
            solution = diffrax.diffeqsolve(term, diffrax.Euler(), 0.0, 1.0, 0.25, level + x)
            levels.append(level := solution.ys[-1])
        return jnp.stack(levels)

    expected = [0.0]
    for x in np.asarray(XS):
        expected.append((expected[-1] + x) * (1 - x / 4) ** 4)
    assert_close(staged(doses)(XS), np.array(expected[1:]))


def steps_by_hand(diffrax, field, xs):
    term, solver, y = diffrax.ODETerm(field), diffrax.Euler(), jnp.ones(2)
    state = solver.init(term, 0.0, 0.1, y, xs[0])
    for i, x in enumerate(xs):
        y, _, _, state, _ = solver.step(term, 0.1 * i, 0.1 * (i + 1), y, x, state, made_jump=False)
    return y


def test_diffrax_steps_in_a_body():
    diffrax = library("diffrax")
    assert_staged(lambda xs: steps_by_hand(diffrax, decay, xs), XS)


def test_a_vector_field_is_vetted():
    diffrax = library("diffrax")

    def make():
        generator = np.random.default_rng(0)

        def noisy(t, y, rate):
            return generator.normal() - rate * y

        return lambda: steps_by_hand(diffrax, noisy, XS)

    assert_left_to_python(make, "may have effects")


def test_a_progress_meter_is_not_staged():
    diffrax = library("diffrax")
    term, meter = diffrax.ODETerm(decay), diffrax.TextProgressMeter()
    solve = functools.partial(diffrax.diffeqsolve, term, diffrax.Euler(), 0.0, 1.0, 0.5, 1.0)

    def run(xs):
        return [solve(x, progress_meter=meter).ys for x in xs]

    with pytest.raises(autolist.ConversionError, match="TextProgressMeter"):
        staged(run)(XS)


def residual(y, target):
    return y**2 - target


def squared_residual(y, target):
    return residual(y, target) ** 2


@pytest.mark.parametrize(
    "name, solver, fn",
    [
        ("root_find", "Newton", residual),
        ("least_squares", "GaussNewton", residual),
        ("minimise", "BFGS", squared_residual),
    ],
)
def test_optimistix_solves_in_a_body(name, solver, fn):
    optx = library("optimistix")
    solve, make_solver = getattr(optx, name), getattr(optx, solver)

    def roots(xs):
        y, found = jnp.float32(1), []
        for x in xs:
            # The solver raises if it fails, as it would on the values that this leaves out.
            if x > 0:
                y = solve(fn, make_solver(rtol=1e-4, atol=1e-4), y, args=x).value
            found.append(y)
        return jnp.stack(found)

    expected = jnp.sqrt(XS.at[4].set(XS[3]))
    assert_close(staged(roots)(XS.at[4].set(jnp.nan)), expected)


def test_lineax_solves_in_a_body():
    lx = library("lineax")

    def iterate(xs):
        v = jnp.ones(2)
        for x in xs:
            v = lx.linear_solve(lx.MatrixLinearOperator(jnp.eye(2) * x + 0.1), v).value
        return v

    assert_staged(iterate, XS)


def log_density(position):
    return -0.5 * jnp.sum(position["x"] ** 2)


def test_a_blackjax_chain():
    blackjax = library("blackjax")

    def chain(keys, wrap):
        kernel = blackjax.nuts(log_density, step_size=0.5, inverse_mass_matrix=jnp.ones(2))
        state, step, states, rate = kernel.init({"x": jnp.ones(2)}), wrap(kernel.step), [], 0.0
        for key in keys:
            state, info = step(key, state)
            states.append(state)
            rate += info.acceptance_rate
        return jnp.stack([state.position["x"] for state in states]), rate

    assert_close(staged(chain)(KEYS, lambda step: step), chain(KEYS, jax.jit))


def test_a_log_density_is_vetted():
    blackjax = library("blackjax")
    calls = []

    def counted(position):
        calls.append(1)
        return log_density(position)

    kernel = blackjax.mala(counted, 0.1)

    def chain(keys):
        state = kernel.init({"x": jnp.ones(2)})
        for key in keys:
            state, _ = kernel.step(key, state)
        return state

    with pytest.raises(autolist.ConversionError, match="`.*counted`.* may have effects"):
        staged(chain)(KEYS)


def test_numpyro_distributions_transforms_and_constraints():
    dist = library("numpyro.distributions")

    def walk(keys):
        prior, belief, total = dist.Bernoulli(probs=0.3), dist.Normal(0.0, 1.0), 0.0
        for key in keys:
            draw = belief.sample(key)
            scale = dist.biject_to(dist.constraints.positive)(0.1 * draw)
            shifted = dist.TransformedDistribution(belief, dist.transforms.AffineTransform(1, 2))
            belief = dist.Normal(draw, scale)
            total += shifted.log_prob(draw) + prior.logits
            total += dist.kl_divergence(belief, dist.Normal(0.0, 1.0))
        return total, belief.mean, prior.logits

    assert_staged(walk, KEYS)


def test_numpyro_checks_parameters_where_python_would():
    dist = library("numpyro.distributions")

    def score(xs):
        return sum([dist.Normal(0.0, x, validate_args=True).log_prob(1.0) for x in xs])

    with pytest.raises(ValueError, match="invalid scale"):
        staged(score)(XS.at[5].set(-1))
    assert jnp.isnan(jax.jit(staged(score))(XS.at[5].set(-1)))


def test_numpyro_sample_draws_anew_each_time():
    numpyro = library("numpyro")

    def make():
        def draws():
            with numpyro.handlers.seed(rng_seed=0):
                return [numpyro.sample("x", numpyro.distributions.Normal(x)) for x in XS]

        return draws

    assert_left_to_python(make, "`sample` may have effects")
