"""`optimize` against the exact greedy rate, a known optimum, and SGD."""

import json
import signal
import warnings
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from scipy.integrate import quad, solve_ivp

import meanfield_pde as mf
from meanfield_pde.analysis.optimization import descent
from meanfield_pde.analysis.optimization.controls import Controls, Plan
from meanfield_pde.analysis.optimization.density_trials import DensityTrials
from meanfield_pde.analysis.optimization.objectives import MeanSquaredError
from meanfield_pde.analysis.optimization.search import Search
from meanfield_pde.analysis.optimization.trials import OverlapTrials
from meanfield_pde.density.solver import Solver
from meanfield_pde.storage.rerun import Request

TAU = {"tau": (1e-3, 0.1)}
BOTH = TAU | {"regularizer.strength": (0, 1)}


@pytest.fixture(scope="module")
def sparse(make_problem):
    penalty = {"kind": "l1", "strength": 0}
    return make_problem([0], [[0.6]], prior={"sparsity": [0.1]}, regularizer=penalty)


@pytest.fixture(scope="module")
def best(sparse):
    return mf.optimize(sparse, 200, over=BOTH, knots=5)


@pytest.fixture(scope="module")
def saved(best, tmp_path_factory):
    mf.save(best, file := tmp_path_factory.mktemp("optimize") / "best.nc")
    return file


def greedy(q):
    """The rate that makes dQ/dt largest for a uniform source under −x³, and that dQ/dt."""
    psi, C = 1.2 * q**3, 15 - 18 * q**4 + 48 / 7 * q**6
    tau = (1 - q * q) * psi / (q * C)
    return tau, tau * (1 - q * q) * psi / 2


@pytest.mark.parametrize(("start", "end"), [(0.6, 200), (0.25, 3000)])
def test_without_a_penalty_it_finds_the_greedy_rate(sparse, start, end):
    exact = solve_ivp(lambda _, q: greedy(q)[1], (0, end), [start], rtol=1e-10, dense_output=True)
    least = 2 - 2 * exact.y[0, -1]
    found = mf.optimize(
        sparse.replace({"initial.overlap": [[start]]}), end, over={"tau": (1e-4, 1)}
    )
    assert least <= found.objective <= 1.01 * least
    assert found.constant_objective > 1.2 * least
    rates = greedy(exact.sol(found.path_time.values)[0])[0]
    assert np.median(abs(found.tau_path[:, 0] / rates - 1)) < 0.05


def test_the_soonest_arrival_is_the_greedy_one_too(sparse):
    soonest = quad(lambda q: 1 / greedy(q)[1], 0.6, 0.95)[0]
    found = mf.optimize(sparse, 5000, over=TAU, objective="time_to_overlap", overlap=0.95, knots=5)
    assert soonest <= found.objective <= 1.01 * soonest < found.constant_objective
    arrival = mf.recovery(found, overlap=0.95).time_to_overlap.item()
    assert found.objective == pytest.approx(arrival, rel=1e-4)


def test_under_l1_it_matches_the_optimum_by_spectral_elements(best):
    assert best.objective <= 0.0031
    assert best.constant_objective == pytest.approx(0.00825, abs=5e-6)
    assert best.constant_tau.item() == pytest.approx(0.0187, rel=0.01)
    assert best.constant_strength.item() == pytest.approx(0.91, rel=0.02)
    assert "local" in best.note


def test_it_reports_a_fresh_solve_of_schedules_within_the_bounds(best, saved):
    problem = mf.load_problem(saved)
    fresh = mf.solve(problem, [200])
    assert best.marginal.equals(fresh.marginal)
    assert best.objective == pytest.approx(mf.recovery(fresh).mse.item(), rel=1e-9)
    keys = problem.to_dict()
    for table, (low, high) in zip(
        (keys["tau"], keys["regularizer"]["strength"]), BOTH.values(), strict=True
    ):
        assert table["times"] == best.knot_time.values.tolist()
        assert len(table["values"]) == 5
        assert low <= min(table["values"]) < max(table["values"]) <= high


def test_sgd_confirms_the_gain(best):
    sgd = mf.simulate(mf.load_problem(best), [200], n=1000, runs=5)
    errors = mf.recovery(sgd).mse.values.ravel()
    gaps = abs(errors.mean() - np.array([best.objective, best.constant_objective]))
    assert gaps[0] < 4 * errors.std(ddof=1) / np.sqrt(len(errors)) < gaps[1]


@pytest.mark.parametrize("over", [TAU, BOTH], ids=["ode", "density"])
def test_a_run_from_a_knot_gives_the_slope_that_whole_runs_give(sparse, over):
    controls, error = Controls(over, sparse, 60), MeanSquaredError(False)
    if controls.needs_density:
        trials = DensityTrials(controls, error, Solver(controls.general, None, None), 60, None)
    else:
        trials = OverlapTrials(controls, error, 60)
    plan = Plan(np.array([0.0, 20, 45, 60]), np.tile([-3.5, 0.5][: len(over)], (4, 1)))

    def moved(step):
        return plan._replace(levels=plan.levels + np.outer([0, 0, step, 0], np.eye(len(over))[-1]))

    base = trials.run(plan, 2.1)
    assert trials.run(plan, 2.1, base, 20).objective == base.objective
    slope = (trials.run(moved(1e-7), 2.1, base, 20).objective - base.objective) / 1e-7
    above, below = (trials.run(moved(step), 4.2).objective for step in (0.01, -0.01))
    assert slope == pytest.approx((above - below) / 0.02, rel=0.01)


def test_the_first_hessian_is_the_square_of_the_change_in_the_schedules(sparse):
    controls, rng = Controls(BOTH, sparse, 60), np.random.default_rng(0)
    plan = Plan(np.array([0.0, 10, 45, 60]), rng.uniform([-5, 0.2], [-3, 1], (4, 2)))
    coordinates, step = descent.Coordinates(plan, controls, moving=True), rng.normal(size=10)
    times = np.linspace(plan.knots[:-1], plan.knots[1:], 1001)[1::2].ravel()
    before, after = (
        np.array([np.interp(times, each.knots, column) for column in each.levels.T])
        for each in (plan, coordinates.moved(plan, 1e-6 * step))
    )
    square = np.mean((after - before) ** 2, axis=1).sum() / 1e-12
    expected = descent._CURVATURE * square + descent._OF_SLIDING * (step[8:] ** 2).sum() / 3
    assert step @ coordinates.hessian(plan) @ step == pytest.approx(expected, rel=1e-4)


@pytest.mark.long
def test_each_estimate_may_have_a_separate_schedule(make_problem):
    """Estimates on sources of their own do not meet, so each has its lone optimum."""
    two = make_problem([1, 0], 0.6 * np.eye(2))
    shared, each = (
        mf.optimize(two, 300, over={"tau": bounds}, knots=3)
        for bounds in ((1e-3, 1), [(1e-3, 1)] * 2)
    )
    lone = (make_problem([beta], [[0.6]]) for beta in (1, 0))
    alone = [mf.optimize(one, 300, over={"tau": (1e-3, 1)}, knots=[0]) for one in lone]

    def greedily(_, q):
        kappa, xi = np.array([[-2, -1.2], [16, 48 / 7]])
        gain, C = -kappa * q**3 * (1 - q * q), 15 + 15 * kappa * q**4 + xi * q**6
        tau = np.maximum(gain / (q * C), 1e-3)
        return tau * gain - tau**2 * C * q / 2

    least = np.mean(2 - 2 * solve_ivp(greedily, (0, 300), [0.6, 0.6], rtol=1e-10).y[:, -1])
    assert least < each.objective < shared.objective
    assert each.objective < 1.1 * least
    np.testing.assert_allclose(each.constant_tau, [one.constant_tau[0] for one in alone], rtol=0.1)
    assert shared.constant_tau[0] == shared.constant_tau[1]


def test_a_users_function_of_the_result(sparse):
    """It is 0 for τ = 0.02, and for any other schedule that ends on the same Q."""
    problem = sparse.replace({"regularizer.strength": 0.2})
    target = mf.solve(problem.replace(tau=0.005), [20]).Q.item()

    def miss(result):
        assert result.marginal.sizes["time"] == 2
        return (result.Q[-1] - target) ** 2

    found = mf.optimize(
        problem, [10, 20], over={"tau": (1e-3, 0.01)}, objective=miss, knots=[0, 20]
    )
    assert found.constant_tau.item() == pytest.approx(0.005, rel=0.01)
    assert found.objective < 1e-7
    assert (found.strength_path == 0.2).all()
    assert "constant_strength" not in found


@pytest.mark.long
@pytest.mark.parametrize(
    ("changes", "keywords"),
    [
        ({"prior": {"kind": "gaussian", "sparsity": [0.3, 0.3]}}, {"method": "marginals"}),
        ({"tau": lambda t: 0.05 / (1 + t / 20)}, {"method": "pairs"}),
    ],
)
def test_the_closures_a_continuous_prior_and_a_function_beside(problem, changes, keywords):
    problem, over = problem.replace(changes), {"regularizer.strength": (0, 0.4)}
    found = mf.optimize(problem, 10, over=over, knots=2, **keywords)
    given = mf.recovery(mf.solve(problem, 10, **keywords)).mse.mean()
    assert found.objective <= found.constant_objective + 1e-5 < given
    assert json.loads(found.settings)["method"] == keywords["method"]


def test_it_goes_on_from_the_problems_schedule(sparse):
    first = mf.optimize(sparse, 400, over=TAU, knots=2)
    second = mf.optimize(mf.load_problem(first), 400, over=TAU, knots=3)
    assert second.objective < first.objective


@pytest.mark.parametrize("tau", [{"times": [0, 200], "values": [1, 0.5]}, lambda t: 1 - t / 400])
def test_a_schedule_that_loses_the_source_does_not_end_the_search(sparse, tau):
    least = 2 - 2 * solve_ivp(lambda _, q: greedy(q)[1], (0, 200), [0.6], rtol=1e-10).y[0, -1]
    found = mf.optimize(sparse.replace(tau=tau), 200, over={"tau": (1e-3, 1)}, knots=3)
    assert least < found.objective < 1.05 * least


def test_a_function_finds_a_weak_penalty_beside_none(sparse):
    problem = sparse.replace(tau=0.02)
    target = mf.solve(problem.replace({"regularizer.strength": 0.05}), 10).Q.item()

    def miss(result):
        assert mf.load_problem(result).tau == 0.02
        tried = mf.load_problem(result).to_dict()["regularizer"]["strength"]
        assert tried == result.strength_path[0, 0]
        return (result.Q.item() - target) ** 2

    over = {"regularizer.strength": (0, 1)}
    found = mf.optimize(problem, 10, over=over, objective=miss, knots=[0])
    assert found.constant_strength.item() == pytest.approx(0.05, rel=0.05)


def test_a_function_sees_the_bins_of_the_problem_at_every_rate(sparse):
    """On other bins the difference would be empty, and its sum 0."""
    target = mf.solve(sparse.replace(tau=0.05), 10, bins=mf.solve(sparse, 0).edge).marginal

    def miss(result):
        return ((result.marginal - target) ** 2).sum()

    found = mf.optimize(sparse, 10, over=TAU, objective=miss, knots=[0])
    assert found.constant_tau.item() == pytest.approx(0.05, rel=0.01)
    assert found.x.equals(target.x)


def test_a_stop_makes_up_no_time_of_arrival(sparse, monkeypatch):
    monkeypatch.setattr(Search, "_resolve", lambda *_: signal.raise_signal(signal.SIGINT) or 1 / 0)
    with pytest.raises(mf.RunError, match="interrupted") as caught:
        mf.optimize(sparse, 20, over=TAU, objective="time_to_overlap")
    assert caught.value.partial.objective == caught.value.partial.constant_objective == np.inf


def test_a_sweep_may_mix_the_ode_with_the_density(sparse):
    grid = {"regularizer.strength": [0, 0.3]}
    swept = mf.sweep(mf.optimize, sparse, grid, times=10, over=TAU, knots=[0], workers=1)
    assert swept.method.values.tolist() == ["", "joint"]
    np.testing.assert_allclose(mf.recovery(swept).mse.squeeze(), swept.objective, rtol=1e-9)
    point = swept.sel({"regularizer.strength": 0.3})
    tuned = mf.load_problem(point)
    assert tuned.regularizer.strength == 0.3
    assert mf.recovery(mf.solve(tuned, 10)).mse.item() == pytest.approx(point.objective.item())


def test_a_search_hides_no_warning_of_another_thread(sparse):
    def error(result):
        with ThreadPoolExecutor(1) as other:
            other.submit(warnings.warn, "elsewhere", mf.AccuracyWarning).result()
        raise KeyError

    with pytest.warns(mf.AccuracyWarning, match="elsewhere"), pytest.raises(mf.RunError):
        mf.optimize(sparse, 1, over=TAU, objective=error)


def test_another_method_comes_with_its_own_tol(saved):
    request = Request.read(saved, {})
    assert request.keywords(mf.optimize, {"method": "joint"})["tol"] == 1e-3
    assert "tol" not in request.keywords(mf.optimize, {"method": "marginals"})


def test_an_overlap_out_of_reach_is_said_to_be(sparse):
    with pytest.warns(mf.AccuracyWarning, match="no schedule .* by t = 20"):
        found = mf.optimize(sparse, 20, over=TAU, objective="time_to_overlap", knots=2)
    assert found.objective == np.inf
    assert found.tau_path[0, 0] == pytest.approx(greedy(0.6)[0], rel=0.05)


@pytest.mark.parametrize(
    ("stop", "message", "trials"),
    [
        (lambda: signal.raise_signal(signal.SIGINT), "interrupted", 20),
        (lambda: 1 / 0, "ZeroDivision", 3),
        (lambda: mf.recovery(None), "give a result", 3),
    ],
)
def test_a_stop_keeps_the_best_so_far(sparse, stop, message, trials, tmp_path):
    seen = []

    def error(result):
        if len(seen) == trials:
            stop()
        seen.append(2 - 2 * result.Q.item())
        return seen[-1]

    with pytest.raises(mf.RunError, match=message) as caught:
        mf.optimize(sparse, 30, over=TAU, objective=error)
    mf.save(partial := caught.value.partial, tmp_path / "partial.nc")
    assert partial.objective == pytest.approx(min(seen), abs=1e-6)
    again = mf.solve_overlap(mf.load_problem(tmp_path / "partial.nc"), 30)
    assert 2 - 2 * again.Q.item() == pytest.approx(min(seen), abs=1e-4)


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"over": {}}, "over = {}: give keys with their bounds"),
        ({"over": {"strength": (0, 1)}}, "one of 'tau', 'regularizer.strength'"),
        ({"over": {"tau": (0, 0.1)}}, "bounds above 0"),
        ({"over": {"tau": (0.1, 0.01)}}, "lower bound first"),
        ({"over": {"tau": 0.1}}, r"give \(lower, upper\)"),
        ({"over": {"tau": (0.1, np.inf)}}, "finite"),
        ({"over": {"tau": (0.1, 0.1)}}, "nothing may vary"),
        ({"objective": "auc"}, "objective = 'auc'"),
        ({"objective": lambda result: result.marginal}, "return one real number"),
        ({"objective": "time_to_overlap", "overlap": 0.5}, "starts with that"),
        ({"knots": 0}, "knots = 0"),
        ({"knots": [0, 30]}, "none after the last time"),
        ({"times": 0}, "give a later time"),
        ({"tol": 2}, "tol = 2"),
    ],
)
def test_bad_input_is_refused(sparse, keywords, message):
    with pytest.raises(mf.InputError, match=message):
        mf.optimize(sparse, **{"times": 20, "over": TAU} | keywords)


def test_a_strength_needs_a_penalty(sparse):
    with pytest.raises(mf.InputError, match="no regularizer"):
        mf.optimize(sparse.replace(regularizer=None), 20, over=BOTH)
