"""An adaptive ODE solver, whose number of steps depends on the data.

Bogacki and Shampine's third-order pair integrates the Van der Pol oscillator. A step is appended
only if its error is small enough, so nobody knows the length of the lists in advance.

    python examples/ode.py [plot.png]
"""

import sys

import jax
import jax.numpy as jnp

import autolist


def van_der_pol(y, mu):
    return jnp.array([y[1], mu * (1 - y[0] ** 2) * y[1] - y[0]])


def attempt(f, y, dt):
    """One step, and an estimate of its error."""
    k1 = f(y)
    k2 = f(y + dt / 2 * k1)
    k3 = f(y + dt * 3 / 4 * k2)
    new = y + dt * (2 * k1 + 3 * k2 + 4 * k3) / 9
    return new, dt * (-5 * k1 + 6 * k2 + 8 * k3 - 9 * f(new)) / 72


# Only `grad` needs the capacity. Called directly, the lists grow by themselves.
@autolist.convert(capacity=2000)
def solve(f, y0, end, tolerance=1e-5):
    ts, ys, dt = [0.0], [y0], 0.01
    while ts[-1] < end:
        dt = jnp.minimum(dt, end - ts[-1])
        y, error = attempt(f, ys[-1], dt)
        # The gradient is that of the solution, not of the choice of steps.
        excess = jax.lax.stop_gradient(jnp.max(jnp.abs(error) / (1 + jnp.abs(y))) / tolerance)
        if excess <= 1:
            ts.append(ts[-1] + dt)
            ys.append(y)
        dt *= jnp.clip(0.9 * excess ** (-1 / 3), 0.2, 5)
    return ts, ys


def trajectory(mu, end=20.0):
    return solve(lambda y: van_der_pol(y, mu), jnp.array([2.0, 0.0]), end)


def final_position(mu, end=20.0):
    return trajectory(mu, end)[1][-1][0]


def plot(ts, ys, path):
    from matplotlib.figure import Figure

    figure = Figure(layout="constrained")
    top, bottom = figure.subplots(2, sharex=True)
    top.plot(ts, ys[:, 0], ".-", markersize=3)
    top.set(ylabel="position")
    bottom.semilogy(ts[1:], jnp.diff(ts))
    bottom.set(xlabel="time", ylabel="step size")
    figure.savefig(path)


def main(path=None):
    ts, ys = trajectory(5.0)
    print(f"{len(ts) - 1} steps, to position {ys[-1][0]:.4f} at time {ts[-1]:.0f}")
    print(f"Its derivative by the damping: {jax.grad(final_position)(5.0):.3f}")
    if path:
        plot(jnp.array(list(ts)), jnp.stack(list(ys)), path)


if __name__ == "__main__":
    main(*sys.argv[1:])
