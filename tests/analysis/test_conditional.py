"""`conditional`, against the exact normal law, the Gibbs density, `solve`'s atoms and SGD."""

import numpy as np
import pytest
import xarray as xr
from scipy.special import ndtr

import meanfield_pde as mf

SLAB = {"kind": "gaussian", "sparsity": [0.2]}
TAIL = [0, 1, 5, 5 / 0.2**0.5]  # up to five standard deviations of the slab
L1 = {"kind": "l1", "strength": 0.3}
BINS = np.linspace(-14, 14, 561)
REGRESSION = {"kind": "regression", "noise": 0.5}


def masses(law):
    return law.marginal * xr.DataArray(np.diff(law.edge), dims="x")


def gaps(law, true):
    """The L1 distance of the worst atom and estimate, at each time."""
    return abs(masses(law) - true).sum("x").max(["atom", "estimate"])


def normal_masses(law, ode):
    Q = ode.Q.to_numpy()
    S = ode.second_moment.to_numpy() if "second_moment" in ode else np.eye(Q.shape[1])
    deviation = np.sqrt(np.einsum("tii->ti", S - Q @ Q.mT))[..., None, None] + 1e-300
    return np.diff(ndtr((law.edge.values - 1e-200 - (Q @ law.u.values.T)[..., None]) / deviation))


def l1_gibbs_masses(branch, c, u, edges):
    A, B, D = (branch[name].item() for name in "ABD")
    x = np.linspace(edges[0], edges[-1], 200 * (len(edges) - 1), endpoint=False)
    x += (x[1] - x[0]) / 2
    exponent = (A * x**2 / 2 + B * np.array(u)[:, None] * x - c * abs(x)) / D
    P = np.exp(exponent - exponent.max(1, keepdims=True))
    return P.reshape(len(u), -1, 200).sum(2) / P.sum(1, keepdims=True)


@pytest.fixture(scope="module")
def lone(make_problem):
    return make_problem([1], [[0.7]], tau=0.04, regularizer=L1, output={"times": [0, 5, 15]})


def test_without_a_penalty_the_law_is_normal_far_into_the_tail(make_problem):
    problem = make_problem([0], [[0.7]], prior=SLAB)
    law = mf.conditional(mf.solve(problem, [0, 40]), TAIL, BINS)
    gap = gaps(law, normal_masses(law, mf.solve_overlap(problem, law.time)))
    assert (gap <= law.error + 1e-12).all()
    assert law.error.max() <= 1e-3
    assert law.attrs["kind"] == "conditional"
    assert law.weight.values.tolist() == [0.25] * 4
    assert not [name for name in law if name.startswith(("Q", "state_", "law_", "equation_"))]


def test_regression_from_zero():
    problem = mf.Problem(tau=0.5, rule=REGRESSION, prior={"sparsity": [0.3]})
    law = mf.conditional(mf.solve(problem, [0, 0.2]), [0, 1])
    ode = mf.solve_overlap(problem, law.time)
    assert gaps(law, normal_masses(law, ode))[1] <= law.error[1] <= 1e-3
    assert masses(law)[0].max("x").values == pytest.approx(1)


@pytest.mark.long
def test_under_l1_a_late_time_and_a_branch_give_the_gibbs_density(make_problem):
    problem = make_problem([1], [[0.9]], tau=0.04, prior=SLAB, regularizer=L1)
    branch = mf.steady_states(problem, tol=1e-6).sel(branch=0)
    true = l1_gibbs_masses(branch, 0.04 * 0.3, TAIL, BINS)
    steady = mf.conditional(branch, TAIL, BINS)
    assert gaps(steady, true) < 1e-5
    late = mf.conditional(mf.solve(problem, [1e6]), TAIL, BINS)
    assert gaps(late, true) <= late.error <= 1e-3


@pytest.mark.parametrize("method", ["joint", "pairs"])
def test_at_the_priors_atoms_it_is_the_result_itself(make_problem, method):
    problem = make_problem([1, 0], [[0.6, 0.2], [-0.1, 0.5]], tau=0.04, regularizer=L1)
    result = mf.solve(problem, [3], bins=30, method=method, tol=1e-2)
    law = mf.conditional(result, result.u)
    name = "density" if method == "joint" else "pair_density"
    area = np.diff(result.edge)[0] ** 2
    apart = abs(law[name] - result[name]).sum(law[name].dims[-2:]) * area
    assert (apart * result.weight).sum() <= law.density_error + result.density_error
    assert law.error <= 1e-2


def test_stages_that_change_tau_and_phi_through_a_file(lone, tmp_path):
    mine = {"function": lambda x: np.clip(2 * x, -1, 1), "kinks": [-0.5, 0.5], "strength": 0.5}
    stages = [mf.solve(lone, [2, 4], tol=3e-3)]
    for changes, time in ({"regularizer": mine, "tau": 0.02}, 8), ({"regularizer": None}, 10):
        stages.append(mf.solve(lone.replace(changes), [time], start=stages[-1], tol=3e-3))
    mf.save(stages[-1], tmp_path / "last.nc")
    for result in mf.load(tmp_path / "last.nc"), mf.join(stages).sel(time=[8, 2]):
        law = mf.conditional(result, result.u)
        assert (gaps(law, masses(result)) <= law.error + result.error / result.weight.min()).all()
    mf.save(law, tmp_path / "law.nc")
    xr.testing.assert_identical(mf.load(tmp_path / "law.nc"), law)


def test_far_out_the_path_of_a_chain_from_a_branch_is_refined(lone):
    branch, slower = mf.steady_states(lone).sel(branch=0), lone.replace(tau=0.02)
    chain = mf.solve(lone, [4], start=mf.solve(slower, [2], start=branch))
    steps = chain.equation_steps.copy()
    steps[0, 1:, 2] *= 1.01  # B of the best run, which its witness then shows to be off
    law, true = (mf.conditional(each, [3]) for each in (chain.assign(equation_steps=steps), chain))
    assert gaps(law, masses(true)) <= law.error + true.error <= 2e-3


def test_a_steady_state_of_two_estimates_is_the_gibbs_density_of_each(make_problem):
    problem = make_problem([1, 1], 0.8 * np.eye(2), tau=0.04, regularizer=L1)
    states = mf.steady_states(problem, tol=1e-2)
    law = mf.conditional(states, [[0, 0], [3, 0]])
    first = states.isel(branch=0, estimate=0, partner=0, source=0)  # it feels no other
    true = l1_gibbs_masses(first, 0.04 * 0.3, [0, 3], law.edge.values)
    assert gaps(law.sel(estimate=[1]), true) <= law.error <= 1e-2


def test_a_sweep_has_its_dimensions_and_nan_at_a_failed_point(lone):
    swept = mf.sweep(mf.solve, lone, {"tau": [0.02, 0.04, 0.06]}, times=[5], workers=1)
    swept["status"] = swept.status.where(swept.tau < 0.05, "failed")
    law = mf.conditional(swept, [0.5, 2])
    alone = mf.conditional(mf.solve(lone, [5], bins=law.edge), [0.5, 2])
    assert law.marginal.dims[:2] == ("tau", "time")
    assert law.marginal.sel(tau=0.06).isnull().all()
    np.testing.assert_allclose(law.marginal.sel(tau=0.04), alone.marginal, atol=1e-9)
    assert mf.load_problem(law.sel(tau=0.02)).tau == 0.02


def test_runs_give_an_atoms_histogram_with_its_sampling_error(lone):
    problem = lone.replace(prior={"sparsity": [0.2]})
    runs = mf.simulate(problem, [30], bins=160, n=500, runs=4)
    sampled, true = mf.conditional(runs, 0), mf.conditional(mf.solve(problem, [30], bins=160), 0)
    assert 0.3 * sampled.error < gaps(sampled, masses(true)) < 1.5 * sampled.error
    wrong = mf.conditional(mf.solve(problem.replace(tau=0.01), [30], bins=160), 0)
    assert gaps(sampled, masses(wrong)) > 1.5 * sampled.error
    with pytest.raises(mf.InputError, match=r"expect or plot\.law"):
        mf.conditional(runs, 1)


def test_a_result_without_its_coefficients_is_solved_again(lone):
    result = mf.solve(lone)
    with pytest.warns(mf.InputWarning, match="solved again"):
        law = mf.conditional(result.drop_vars("equation_steps").sel(time=5), [2])
    assert law.marginal.dims == ("estimate", "atom", "x")
    assert gaps(law, masses(mf.conditional(result, [2]).sel(time=5))) <= 1e-3


@pytest.fixture(scope="module")
def at_the_start(lone):
    return mf.solve(lone, [0])


@pytest.mark.parametrize("u", [[], [[1, 2]], [np.nan], "a", [[1], [1, 2]], [1e3], None, [[[1]]]])
def test_bad_rows_are_refused(at_the_start, u):
    with pytest.raises(mf.InputError, match=r"^u"):
        mf.conditional(at_the_start, u)
