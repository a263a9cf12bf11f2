"""The example studies on coarse grids. Their answers are held to SGD, which knows no theory."""

import runpy
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pytest

import meanfield_pde as mf

EXAMPLES = Path(__file__).parents[2] / "examples"


@pytest.fixture(autouse=True)
def _no_windows_or_processes(monkeypatch):
    monkeypatch.setenv("LOKY_MAX_CPU_COUNT", "1")  # new processes cost more than these sweeps
    plt.switch_backend("agg")
    yield
    plt.close("all")


def example(name):
    return runpy.run_path(str(EXAMPLES / f"{name}.py"))


def gap_to_sgd(problem, error):
    """How many standard errors SGD's final mean squared error is from `error`."""
    sgd = mf.simulate(problem, np.linspace(200, 300, 11), n=500, runs=12)  # at rest by then
    runs = (2 - 2 * sgd.Q).mean("time").values.ravel()
    return abs(runs.mean() - float(error)) / (runs.std(ddof=1) / np.sqrt(len(runs)))


def test_best_strength(tmp_path):
    script = example("best_strength")
    answer, figure = script["study"]([0.1, 0.3, 1.0], [0, 0.65, 1.45, 2.5])
    figure.savefig(tmp_path / "figure.png")

    assert answer.best_strength.values.tolist() == [1.45, 0.65, 0]
    problem = mf.load_problem(script["PROBLEM"]).replace({"regularizer.strength": 1.45})
    assert gap_to_sgd(problem, answer.error[0]) < 4
    assert gap_to_sgd(problem.replace({"regularizer.strength": 0.65}), answer.error[0]) > 4


def test_information_under_l1(tmp_path):
    script = example("information_under_l1")
    answer, figure = script["study"]([0, 0.416], [100, 400])
    figure.savefig(tmp_path / "figure.png")

    plain, l1 = answer.mutual_information.values
    assert l1[0] > plain[0] + 0.03
    assert l1[1] < plain[1] - 0.005
    assert answer.denoised_mse[0, 1] < answer.mse[1, 1] / 2
    runs, theory = script["by_sgd"](0.416, 100, n=1000), answer.sel(time=100)
    is_near = abs(theory.mse - runs.mse) < runs.mse_error
    assert is_near.values.tolist() == [False, True]


def test_how_close(tmp_path):
    script = example("how_close")
    script["judged"].__globals__["PROBLEM"] = script["PROBLEM"].replace(prior={"sparsity": [0.1]})
    theory, row = script["judged"]("L1", end=60, n=1000, runs=8)
    results = dict.fromkeys(["L1", "score"], theory.isel(time=[-1]))
    script["picture"](results).savefig(tmp_path / "figure.png")

    assert row["limit"] < row["denoised"] < row["error"]
    assert abs(row["SGD"] - row["error"]) < 4 * row["±"] < abs(row["SGD"] - row["denoised"])


def test_exact_zeros(tmp_path):
    """One penalty of each kind, with equal entries and without the search for τ."""
    script = example("exact_zeros")
    problem = script["PROBLEM"].replace(prior={"sparsity": [0.1]})
    script["study"].__globals__["best_rate"] = lambda problem: problem.tau
    table, cut, limit, figure = script["study"](problem, [0.2], [0, 0.5], n=400, runs=8)
    figure.savefig(tmp_path / "figure.png")

    cumulative, plain = table.error
    assert limit < cumulative < cut.error[0.5] < plain == pytest.approx(cut.error[0], rel=1e-3)
    assert table.zeros[1] == 0 < table.zeros[0] < cut.zeros[0.5]
    for name in "error", "zeros":
        found, error = table[f"SGD {name}"].values, table[f"± {name}"].values
        assert (abs(found - table[name]) <= 4 * error).all()
        assert (abs(found[::-1] - table[name]) > 4 * error[::-1]).all()


def test_learning_range(tmp_path):
    script = example("learning_range")
    answer, figure = script["study"]([0.1, 1.0], [0, 1, 3])
    figure.savefig(tmp_path / "figure.png")

    sparse, dense = answer.critical_tau.values
    assert dense == pytest.approx(0.059130167, abs=1e-9)  # the closed form, without a penalty
    assert answer.best_strength.values.tolist() == [1, 0]
    assert dense < 0.08 < sparse
    trial = script["trial"](0.08, n=1000)
    assert trial.sgd[0] < 0.1 < 0.9 < trial.sgd[1]
    assert (abs(trial.sgd - trial.pde) < 4 * trial.standard_error).all()


def test_penalties(tmp_path):
    script = example("penalties")
    answer, figure = script["study"]([0.6, 1.2])
    figure.savefig(tmp_path / "figure.png")

    l1, log, mcp = answer.error.sel(component="Gaussian entries").values
    assert mcp < log < l1
    problem = mf.load_problem(script["PROBLEMS"]["equal entries"])
    problem = problem.replace(regularizer={"kind": "mcp", "strength": 1.2, "scale": 1})
    l1, _, mcp = answer.error.sel(component="equal entries")
    assert gap_to_sgd(problem, mcp) < 4 < gap_to_sgd(problem, l1)


def test_competition_under_l1():
    """At τ = 0.0145 the weaker source is past the ODE's τ_max, and only sparsity saves it."""
    script = example("competition_under_l1")
    ends = [
        mf.competition(script["pair"](rho, 0).replace(tau=0.0145), tol=0.05)
        for rho in (0.02, 0.5, None)
    ]
    assert [end.recovered for end in ends] == [2, 1, 1]


def test_sparse_pca(tmp_path):
    script = example("sparse_pca")
    theory, trial, figure = script["study"]([0.23, 1.0], [1.0], n=400, runs=6)
    figure.savefig(tmp_path / "figure.png")

    plain, sparse = theory.stable_overlap.fillna(0).values
    np.testing.assert_allclose(plain, script["exact_overlap"](theory.omega), atol=1e-9)
    assert plain[0] == 0 < sparse[0]
    assert (abs(trial.sgd - [[plain[1]], [sparse[1]]]) < 4 * trial.standard_error).all()
    assert (abs(trial.sgd - [[sparse[1]], [plain[1]]]) > 4 * trial.standard_error).all()


def test_unequal_rates_shorten_a_competition():
    """The constants that examples/best_schedule.py finds, without its search."""
    rivals = example("best_schedule")["RIVALS"]
    unequal, shared = rivals.replace(tau=[0.0037, 0.0126]), rivals.replace(tau=0.0027)
    arrival = mf.competition(unequal).arrival_time.max().item()
    assert 8 * arrival < mf.competition(shared).arrival_time.max()
    sgd = mf.simulate(unequal, [1.5 * arrival], n=1500, runs=6, method="reduced")
    waits = mf.recovery(sgd).time_to_overlap.max("estimate").values
    assert abs(waits.mean() - arrival) < 4 * waits.std(ddof=1) / 6**0.5 < arrival


def test_chance_of_recovery(tmp_path):
    """Where the limit loses the component, many runs recover it, and more under L1."""
    script = example("chance_of_recovery")
    grid = {"regularizer.strength": [0, 0.4], "n": [125]}
    theory, sgd, window, figure = script["study"](*grid.values(), grid, 60, 60, step=0.3, workers=1)
    figure.savefig(tmp_path / "figure.png")

    assert window == (0.3, 0.3)
    assert 0.15 < theory.low[0] < theory.chance[0] < theory.low[1]
    error = np.sqrt(2 * 0.25 / 60)  # of the difference of two shares, at most
    assert (abs(theory.chance - sgd.chance) < 3 * error).all()
    assert sgd.chance[0] > 3 * error  # so the limit's 0 would fail


def test_five_slabs(tmp_path):
    """Two of the five, for a short time, with a rate that falls early enough to slow them."""
    script = example("five_slabs")
    problem = script["PROBLEM"].replace(
        {"tau.times": [0, 4], "prior.sparsity": [0.3, 0.3], "prior.max_atoms": 5},
        sources=[{"beta": 1}] * 2,
        initial={"overlap": [[0.7, 0], [0, 0.7]]},
        output={"times": [4], "bins": 20},
    )
    table, verdict, figure = script["study"](problem, n=400, runs=16, method="marginals")
    figure.savefig(tmp_path / "figure.png")

    assert "agrees" in verdict
    errors = 4 * table["ensemble s.d."] / 8**0.5
    assert (abs(table["SGD"] - table["solve"]) < errors).all()
    assert (table["solve"] - table["constant"] > errors).all()


def test_spare_unit(tmp_path):
    script = example("spare_unit")
    answer, figure = script["study"]([0, 0.04], [3, 15], tol=0.1)
    figure.savefig(tmp_path / "figure.png")

    mean, error = script["by_sgd"](0.04, 15, n=400)
    is_near = abs(answer.noise.sel(time=15) - mean.noise.item()) < 4 * error.noise.item()
    assert is_near.values.tolist() == [False, True]
