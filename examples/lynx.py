"""Fits a NumPy simulation of predators and prey to fur records, by its gradient.

The data are the Hudson's Bay Company's pelts of snowshoe hare and Canada lynx for 1900 to 1920, in
thousands, as tabulated in Peter Howard's lecture notes "Modeling Basics" (Texas A&M University).
"""

import jax
import numpy as np
from scipy.optimize import minimize

import autolist

HARES = """30.0 47.2 70.2 77.4 36.3 20.6 18.1 21.4 22.0 25.4 27.1 40.3 57.0 76.6 52.3 19.5 11.2 7.6
    14.6 16.2 24.7"""
LYNXES = """4.0 6.1 9.8 35.2 59.4 41.7 19.0 13.0 8.3 9.1 7.4 8.0 12.3 19.5 45.7 51.1 29.7 15.8 9.7
    10.1 8.6"""
PELTS = np.array([HARES.split(), LYNXES.split()], float).T
STEPS_A_YEAR = 50


def simulate(rates, start, years):
    """The Lotka-Volterra equations, with each species moved on in turn."""
    birth, predation, death, feeding = rates / STEPS_A_YEAR
    counts, state = np.empty((years, 2)), start.copy()
    for year in range(years):
        counts[year] = state
        for _ in range(STEPS_A_YEAR):
            state[0] *= np.exp(birth - predation * state[1])
            state[1] *= np.exp(feeding * state[0] - death)
    return counts


@autolist.jit
def misfit(logs):
    """`logs` has the logarithms of the four rates, and of the two counts in 1900."""
    counts = simulate(np.exp(logs[:4]), np.exp(logs[4:]), len(PELTS))
    return np.mean(np.log(counts / PELTS) ** 2)


def fit():
    guess = np.log([0.6, 0.03, 0.9, 0.03, *PELTS[0]])
    return minimize(jax.jit(jax.value_and_grad(misfit)), guess, jac=True)


def main():
    jax.config.update("jax_enable_x64", True)
    result = fit()
    for name, value in zip(("birth", "predation", "death", "feeding"), np.exp(result.x)):
        print(f"{name:10}{value:.3f}")
    print(f"typical error of a count: {np.expm1(np.sqrt(misfit(result.x))):.0%}")


if __name__ == "__main__":
    main()
