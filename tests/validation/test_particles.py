"""The particle solver, which judges the closures, against solutions that are known otherwise."""

import numpy as np
import pytest
from scipy import stats

import meanfield_pde as mf
from validation.closure_references import axes
from validation.reference.coefficients import Quadrature
from validation.reference.density_fit import log_polynomial
from validation.reference.gaussian import overlaps
from validation.reference.many_sources import coefficients_of
from validation.reference.particles import particles
from validation.reference.solution import STORED, Marginals, Solution

SOURCES = [{"beta": 0.6}, {"values": [2, -0.5], "probabilities": [0.2, 0.8]}, {"beta": 1}]
OVERLAP = [[0.5, 0.3, 0.4], [-0.2, 0.7, 0.1]]


def excess(estimate, exact, problem):
    """The gaps in Q, R and the CDFs, in units of the stated uncertainty."""
    gaps = estimate.solution.gaps(exact, problem.prior.weights)
    return (gaps[:, :3].max(0) / (estimate.uncertainty[:, :3].max(0) + 1e-6)).max()


@pytest.mark.parametrize("score", ["-x^3", "x^2", "tanh"])
def test_the_coefficients_are_those_of_a_quadrature(make_problem, score):
    problem = make_problem(SOURCES, OVERLAP, score=score)
    Q = problem.initial.overlap
    theirs = Quadrature(problem.to_dict()).psi_and_C(Q)
    for ours, expected in zip(coefficients_of(problem).psi_and_C(Q), theirs, strict=True):
        np.testing.assert_allclose(ours, expected, atol=1e-5)


@pytest.mark.parametrize("prior", [{"sparsity": [0.3, 0.2, 0.2]}, {"kind": "gaussian"}])
def test_without_a_penalty_they_stay_gaussian(make_problem, prior):
    problem = make_problem(SOURCES, OVERLAP, 0.02, prior=prior, orthogonalization="lowdin")
    times, edges = np.array([0, 15, 40.0]), np.linspace(-5, 5, 51)
    estimate = particles(problem, times, edges, 40_000, 40)
    Q, uncertainty = overlaps(problem.to_dict(), times), estimate.uncertainty.max(0)
    assert abs(estimate.solution.Q - Q).max() < 1.5 * uncertainty[0] < 1e-3
    if "kind" in prior:  # pooled, x is standard normal
        gap = problem.prior.weights @ estimate.solution.mass - np.diff(stats.norm.cdf(edges))
        assert abs(gap.cumsum(-1)).max() < 2 / 40_000**0.5
        return
    law = stats.norm(
        (Q @ problem.prior.atoms.T)[..., None], np.sqrt(1 - (Q**2).sum(2))[..., None, None]
    )
    assert (
        excess(estimate, Marginals(Q, estimate.solution.R, np.diff(law.cdf(edges))), problem) < 1.5
    )


@pytest.mark.long
@pytest.mark.parametrize("name", ["competition-l1", "skewed-square-huber"])
def test_they_meet_a_galerkin_solution_and_miss_another_penalty(name):
    problem, (Q, R, mass) = mf.load_problem(STORED / f"{name}.toml"), Solution.stored(name)
    exact = Marginals(Q, R, np.stack([mass.sum(3), mass.sum(2)], 1))
    estimate = particles(problem, *axes(problem), 60_000, 100)
    assert estimate.uncertainty[:, :2].max() < 3e-3
    assert excess(estimate, exact, problem) < 1.5
    other = problem.replace({"regularizer.strength": 1.1 * problem.regularizer.strength})
    assert excess(particles(other, *axes(problem), 30_000, 100), exact, problem) > 3


def test_the_fit_finds_a_cusp_better_than_the_histogram():
    edges, law = np.linspace(-4, 4, 321), stats.laplace_asymmetric(0.7, scale=0.3)
    exact = np.diff(law.cdf(edges))
    mass = np.histogram(law.rvs(20_000, np.random.default_rng(0)), edges)[0] / 20_000
    with_cusp, without = (abs(log_polynomial(mass, edges, 4, n) - exact).sum() for n in (2, 0))
    assert with_cusp < 0.02 < abs(mass - exact).sum() / 2
    assert without > 0.1
