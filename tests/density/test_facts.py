"""The facts of docs/theory/model.md that a solution must obey."""

import numpy as np
import pytest
from scipy.integrate import cumulative_trapezoid, quad

import meanfield_pde as mf
from validation.reference.coefficients import Quadrature
from validation.reference.solution import Solution, true_error


@pytest.mark.parametrize(("shape", "kurtosis"), [("uniform", -1.2), ("laplace", 3.0)])
def test_the_fourth_cumulant_scales_with_the_drift(keys_of, shape, kurtosis):
    keys = keys_of("strong-l1", regularizer=None, initial={"overlap": [[0.6]], "shape": shape})
    result = mf.solve(mf.Problem(**keys), [100], bins=np.linspace(-16, 16, 3201), tol=1e-5)
    A = [Quadrature(keys)(Q)[0].item() for Q in result.Q_path.values]
    growth = np.exp(4 * cumulative_trapezoid(A, result.path_time)[-1])
    density, x = result.density[0, 0], result.x1
    centred = x - x.weighted(density).mean()
    variance, fourth = ((centred**r).weighted(density).mean().item() for r in (2, 4))
    assert growth < 0.6
    assert fourth - 3 * variance**2 == pytest.approx(kurtosis * 0.64**2 * growth, abs=1e-4)


def test_a_linear_penalty_changes_nothing(keys_of):
    ridge = {"function": lambda x: x, "kinks": [], "strength": 0.5}
    plain, penalized = (
        mf.solve(mf.Problem(**keys_of("competition-l1", regularizer=phi))) for phi in (None, ridge)
    )
    expected = Solution.of(plain)._replace(R=0.5 * np.eye(2)[None])
    assert true_error(penalized, expected).max() < 1e-3


def test_the_first_estimate_ignores_the_second_under_gram_schmidt_only(keys_of):
    def gap(orthogonalization):
        both = mf.Problem(**keys_of("competition-l1", orthogonalization=orthogonalization))
        alone = mf.solve(both.replace({"initial.overlap": both.initial.overlap[:1]}))
        return true_error(alone, Solution.of_first_estimate(mf.solve(both))).max()

    assert gap("gram-schmidt") < 1e-3
    assert gap("lowdin") > 1e-2


def test_a_long_run_ends_in_the_gibbs_density(keys_of):
    keys = keys_of("narrow-l1", tau=0.02)
    result = mf.solve(mf.Problem(**keys), [2000], tol=1e-5)
    A, B, noise = (c.item() for c in Quadrature(keys)(result.Q.values[0], result.R.values[0]))
    for u, mass in zip(result.u.values[:, 0], Solution.of(result).mass[0], strict=True):

        def gibbs(x, u=u):
            return np.exp((A * (x + B * u / A) ** 2 / 2 - 0.02 * 0.1 * abs(x)) / (noise / 2))

        exact = np.array([quad(gibbs, low, low + 0.1)[0] for low in result.edge.values[:-1]])
        assert abs(mass - exact / exact.sum()).sum() < 2e-5


def test_runaway_tails_are_followed_and_named(keys_of):
    problem = mf.Problem(**keys_of("strong-l1", initial={"overlap": [[0.1]]}))
    with pytest.warns(mf.RunawayWarning, match="Estimate 1 .* regularizer.strength"):
        result = mf.solve(problem, [300, 600, 2000], bins=[-20, 0, 20])
    np.testing.assert_allclose(result.Q.squeeze(), [0.06312, 0.04342, 0.01781], atol=5e-5)
    np.testing.assert_allclose(result.R.squeeze(), [0.36625, 0.24861, 0.13211], atol=1e-4)
    beyond = (result.outside_mass * result.weight).sum("atom").values
    assert [f"{mass:.0e}" for mass in beyond[1:]] == ["1e-05", "7e-04"]
    assert result.runaway.all()


def test_runaway_begins_at_the_critical_strength(keys_of):
    """τC/√2 = 0.106, though the drift of a Gaussian start points outward from 0.094."""
    problem = mf.Problem(**keys_of("strong-l1", initial={"overlap": [[0.0]]}))
    assert not mf.solve(problem.replace({"regularizer.strength": 0.104}), [10, 3000]).runaway.any()
    with pytest.warns(mf.RunawayWarning):
        mf.solve(problem.replace({"regularizer.strength": 0.108}), [10, 3000])


@pytest.mark.long
def test_three_estimates_agree_with_sgd_under_l1(keys_of):
    problem = mf.Problem(
        **keys_of(
            "competition-l1",
            sources=[{"beta": 1.0}, {"beta": 0.95}, {"beta": 0.0}],
            prior={"sparsity": [0.3, 0.3, 0.2]},
            regularizer={"kind": "l1", "strength": 0.2},
            initial={"overlap": [[0.6, 0.1, 0.0], [0.35, -0.5, 0.1], [0.2, 0.2, 0.6]]},
        )
    )
    output = {"times": [10], "bins": np.linspace(-3, 3, 13)}
    pde = mf.solve(problem, tol=1e-2, **output)
    for strength, agrees in (0.2, True), (0.4, False):
        model = problem.replace({"regularizer.strength": strength})
        assert mf.compare(pde, mf.simulate(model, n=1000, runs=12, **output)).agrees.all() == agrees
