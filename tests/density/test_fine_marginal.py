import numpy as np
import pytest
from scipy import integrate, stats

import meanfield_pde as mf

TAU, STRENGTH = 0.004, 0.5


def peaks(result):
    return result.fine_marginal.max("fine_x").squeeze().values


@pytest.fixture(scope="module")
def cusped():
    return mf.Problem(
        tau=TAU,
        score="-x^3",
        sources=[{"beta": 1}],
        prior={"sparsity": [0.3]},
        regularizer={"kind": "l1", "strength": STRENGTH},
        initial={"overlap": 0.8},
    )


@pytest.mark.parametrize("call", ["solve", "steady_states"])
@pytest.mark.filterwarnings("ignore::meanfield_pde.RunawayWarning")
def test_a_cusp_has_its_height_whatever_the_bins(cusped, call):
    result = (
        mf.solve(cusped, [4000], bins=2) if call == "solve" else mf.steady_states(cusped, bins=2)
    )
    result = result.isel({result.Q.dims[0]: [0]})
    q, R = result.Q.item(), result.R.item()
    # The Gibbs form, with C and Ψ of −x³ for a ±1 source.
    C, psi = 15 - 30 * q**4 + 16 * q**6, 2 * q**3
    A, D = -TAU * (TAU * C / 2 + q * psi - R), TAU**2 * C / 2
    total, _ = integrate.quad(lambda x: np.exp((A * x**2 / 2 - TAU * STRENGTH * x) / D), 0, 1)
    assert peaks(result)[1] == pytest.approx(1 / (2 * total), rel=0.015)
    assert peaks(result)[0] == pytest.approx((-A / D / (2 * np.pi)) ** 0.5, rel=0.01)


@pytest.mark.parametrize("k", [2, 3])
def test_the_narrow_peaks_of_several_estimates_are_the_exact_normal_ones(k):
    problem = mf.Problem(
        tau=0.01,
        score="-x^3",
        sources=[{"beta": 1}] * k,
        prior={"sparsity": [1 / k] * k},
        initial={"overlap": 0.995 * np.eye(k)},
    )
    result = mf.solve(problem, [20], bins=4, tol=1e-2).squeeze("time")
    Q = mf.solve_overlap(problem, [20]).Q.values[0]
    laws = stats.norm((Q @ result.u.values.T)[..., None], np.sqrt(1 - (Q**2).sum(1))[:, None, None])
    x = np.linspace(-2, 2, 4001)
    drawn = result.fine_marginal.interp(fine_x=x, kwargs={"fill_value": 0})
    assert abs(drawn - laws.pdf(x)).max() <= 0.01 * laws.pdf(x).max()


@pytest.mark.parametrize(("shape", "height"), [("uniform", 12**-0.5), ("laplace", 2**-0.5)])
def test_a_start_with_edges_or_a_cusp_is_drawn_without_ringing(cusped, shape, height):
    result = mf.solve(cusped.replace({"initial.shape": shape}), [0], bins=2)
    np.testing.assert_allclose(peaks(result), height / 0.6, rtol=0.02)


def test_the_points_of_a_sweep_share_one_axis_and_keep_their_peaks(cusped):
    strengths, keywords = [0.0, 0.1, 0.5], {"times": [300], "bins": 2}
    grid = {"regularizer.strength": strengths}
    swept = mf.sweep(mf.solve, cusped, grid, workers=1, keep=["fine_marginal"], **keywords)
    assert swept.fine_edge.dims == ("fine_edge",)
    masses = swept.fine_marginal * np.diff(swept.fine_edge)
    np.testing.assert_allclose(masses.sum("fine_x"), 1, atol=1e-6)
    for strength, found in zip(strengths, peaks(swept), strict=True):
        alone = mf.solve(cusped.replace({"regularizer.strength": strength}), **keywords)
        np.testing.assert_allclose(found, peaks(alone), rtol=0.01)
