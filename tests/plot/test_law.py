"""`plot.law`: the plane (u, x)."""

import numpy as np
import pytest
from scipy import stats

import meanfield_pde as mf

SLAB = {"kind": "gaussian", "sparsity": [0.3]}


def problem_with(prior, **keys):
    start = {"overlap": [[0.8]]}
    keys = {"sources": [{"beta": 0}], "prior": prior, "initial": start} | keys
    return mf.Problem(tau=0.02, score="-x^3", **keys)


@pytest.mark.parametrize("tol", [0.1, 0.01])
def test_the_median_far_in_the_priors_tail_is_that_of_the_linear_equation(tol):
    l1 = {"kind": "l1", "strength": 0.3}
    problem = problem_with(SLAB | {"sparsity": [0.1]}, regularizer=l1, sources=[{"beta": 1}])
    line = mf.plot.law(mf.solve(problem, [100], tol=tol)).axes[0].lines[0]
    u, median = (each[[-60, -30, -1]] for each in line.get_data())
    given = mf.conditional(mf.solve(problem, [100]), u)
    masses = given["fine_marginal"].to_numpy()[0, 0] * np.diff(given["fine_edge"])
    exact = [np.interp(0.5, np.cumsum(row), given["fine_edge"][1:]) for row in masses]
    np.testing.assert_allclose(median, exact, atol=tol / 5)  # the law's deviation is 0.07


@pytest.mark.parametrize("residual", [False, True])
def test_a_slab_shows_the_normal_law_with_its_quantiles(residual):
    panel = mf.plot.law(mf.solve(problem_with(SLAB), [0]), residual=residual).axes[0]
    for line, level in zip(panel.lines, [0.5, 0.05, 0.95], strict=False):
        u, x = line.get_data()
        np.testing.assert_allclose(x, stats.norm.ppf(level, (0.8 - residual) * u, 0.6), atol=0.01)
    *_, low, high = (image := panel.images[0]).get_extent()
    x = np.linspace(low, high, 2 * len(image.get_array()) + 1)[1::2, None]
    exact = stats.norm.pdf(x, (0.8 - residual) * u, 0.6)
    np.testing.assert_allclose(image.get_array(), exact, atol=0.03)


def test_runs_show_their_last_coordinates_over_the_theory():
    problem = problem_with(SLAB)
    pde, sgd = mf.solve(problem, [0, 2]), mf.simulate(problem, [0, 2], n=100, runs=2)
    figure = mf.plot.law(sgd, pde)
    assert [panel.get_title() for panel in figure.axes] == ["$t$ = 2", ""]
    u, x = figure.axes[0].lines[-1].get_data()
    assert (u * x).mean() == pytest.approx(sgd.Q[:, -1].mean().item())
    first, last, _ = mf.plot.law(pde, sgd, times=[0, 2]).axes
    assert len(last.lines) == len(first.lines) + 1
    assert len(mf.plot.law(sgd.sel(time=2)).axes[0].lines) == 1


def test_atoms_get_bars_and_a_steady_state_the_branch_of_the_runs():
    problem = problem_with({"sparsity": [0.25]}).replace(initial={"overlap": [[-0.9]]})
    states, sgd = mf.steady_states(problem), mf.simulate(problem, [1], n=100, runs=1)
    (panel,) = mf.plot.law(states, sgd).axes
    Q = states.Q.min().item()
    np.testing.assert_allclose(panel.lines[0].get_data(), [[0, 2], [0, 2 * Q]], atol=1e-3)
    assert len(mf.plot.law(states).axes) == states.sizes["branch"]
    assert mf.plot.law(states.sel(branch=0, estimate=1)).axes[0].get_title() == "branch 0"


def test_what_holds_no_one_law_is_refused():
    problem = problem_with({"sparsity": [0.25]})
    swept = mf.sweep(mf.solve, problem, {"tau": [0.01, 0.02]}, times=[1], workers=1)
    assert mf.plot.law(swept.isel(tau=0)).axes[0].get_title() == "$t$ = 1"
    for given, message in (
        ((), "nothing"),
        ((swept,), "many points"),
        ([swept.isel(tau=0)] * 2, "one"),
    ):
        with pytest.raises(mf.InputError, match=message):
            mf.plot.law(*given)
