"""U is drawn from the prior's law, so SGD can tell that law from atoms that stand for it."""

import numpy as np
import pytest
from scipy import stats

import meanfield_pde as mf
from validation.reference.priors import LAWS


def problem_with(prior, p=1, **keys):
    usual = {
        "tau": 0.04,
        "score": "-x^3",
        "sources": [{"beta": 1.0}] * p,
        "initial": {"overlap": 0.98 * np.eye(p)},
    }
    return mf.Problem(prior=prior, **usual | keys)


@pytest.mark.parametrize("kind", LAWS)
def test_the_components_follow_the_law_and_keep_their_zeros(kind):
    sparsity = np.array([0.5, 0.3])
    problem = problem_with({"kind": kind, "sparsity": sparsity, "supports": "independent"}, 2)
    result = mf.simulate(problem, [0], runs=1, bins=4)
    U = result.state_components.values
    np.testing.assert_allclose(U.T @ U / 2000, np.eye(2), atol=1e-12)
    np.testing.assert_allclose((U != 0).mean(0), sparsity)
    assert (U != 0).all(1).mean() == pytest.approx(0.15, abs=0.005)
    for column, rho in zip(U.T, sparsity, strict=True):
        assert stats.kstest(column[column != 0] * rho**0.5, LAWS[kind].cdf).statistic < 0.015
    np.testing.assert_array_equal(result.support[result.state_atom], U != 0)
    assert abs(result.rows - 2000 * result.weight).max() < 4


def test_a_laplace_prior_runs_at_any_n_and_an_empty_class_has_no_density():
    problem = problem_with({"kind": "laplace"})
    assert mf.simulate(problem, [0], runs=1).marginal.notnull().all()
    small = mf.simulate(problem, [0, 1], n=60)
    assert 0 < (small.rows == 0).sum() == small.marginal.isnull().all("x")[0, 0].sum()
    assert mf.compare(mf.solve(problem, [0, 1]), small).agrees.all()
    assert mf.recovery(small).mass_near_zero.notnull().all()


@pytest.mark.parametrize("p", [1, 2])
def test_compare_accepts_the_law_over_many_runs_and_rejects_its_atoms(p):
    problem = problem_with({"kind": "gaussian", "max_atoms": 8}, p)
    sgd = mf.simulate(problem, [2], n=400, runs=100, bins=60)
    assert mf.compare(mf.solve(problem, [2], bins=sgd.edge, tol=3e-3), sgd).agrees.all()
    for prior in problem.prior, problem.replace({"prior.max_atoms": 6}).prior:  # the latter pooled
        atoms = problem.replace(prior={"atoms": prior.atoms, "weights": prior.weights})
        verdict = mf.compare(mf.solve(atoms, [2], bins=sgd.edge, tol=3e-3), sgd).verdict
        assert verdict.startswith("SGD disagrees with the theory in the density")
    other_classes = problem.replace({"prior.max_atoms": 6})
    assert mf.compare(mf.solve(other_classes, [2], bins=sgd.edge, tol=3e-3), sgd).agrees.all()


def test_a_sparse_matrix_keeps_its_support_for_solver_and_simulator(tmp_path):
    rng = np.random.default_rng(0)
    matrix = rng.normal(size=(2000, 2)) * (rng.random((2000, 2)) < [0.2, 0.1])
    with pytest.warns(mf.InputWarning, match="not orthogonal"):
        problem = problem_with({"matrix": matrix}, 2)
    assert (problem.prior.matrix != 0).mean() > 0.25
    mf.save(mf.simulate(problem, [0], runs=16), tmp_path / "sgd.nc")
    sgd = mf.load(tmp_path / "sgd.nc")
    counted = [
        np.mean([stats.mannwhitneyu(x[on], x[~on]).statistic for x in abs(X)])
        / (on.sum() * (~on).sum())
        for X, on in zip(sgd.state_estimates.values.swapaxes(0, 1), matrix.T != 0, strict=True)
    ]
    np.testing.assert_allclose(mf.recovery(sgd).auc.mean("run")[0], counted, atol=4e-3)
    for again in mf.load_problem(sgd), mf.Problem(**problem.to_dict()):
        auc = mf.recovery(mf.solve(again, [0], bins=8)).auc[0]
        np.testing.assert_allclose(auc, counted, atol=4e-3)


def test_a_sample_that_misses_the_law_warns():
    with_outlier = np.append(60, np.random.default_rng(0).normal(size=4999))[:, None]
    for prior in {"matrix": with_outlier}, {"kind": "gaussian", "sparsity": [0.002]}:
        with pytest.warns(mf.InputWarning, match="stand poorly for the prior"):
            mf.simulate(problem_with(prior), [0], n=1000, runs=1, bins=4)
