"""Errors against time beside the information limit, and the best score."""

import numpy as np
import pytest

import meanfield_pde as mf
from tests.plot.figures import legend


def test_errors_and_limits_are_on_one_scale(results):
    pde, sgd, limit = results.pde1, results.sgd1, results.limit
    panel = mf.plot.errors({"a": pde}, limit, denoised=True).axes[0]
    curve, dots, own, best = (line.get_xydata().T for line in panel.lines)
    np.testing.assert_allclose(curve, [pde.path_time, 2 - 2 * pde.Q_path[:, 0, 0]])
    np.testing.assert_array_equal(own, [limit.path_time, limit.mse_path])
    np.testing.assert_array_equal(best[1], limit.best_mse_path)
    assert dots[1, 0] == pytest.approx(
        limit.mse[0].item(), 1e-2
    )  # at the start, denoising attains it
    assert panel.get_yscale() == "log"
    assert legend(panel)[-2:] == ["limit for the score -x^3", "limit for the best score"]

    panel = mf.plot.errors(mf.recovery(sgd), log_time=True).axes[0]
    np.testing.assert_allclose(panel.lines[0].get_ydata(), 2 - 2 * sgd.Q[0, 1:, 0, 0])
    assert (panel.get_xscale(), legend(panel)) == ("log", ["SGD"])


def test_a_free_estimate_counts_its_length():
    problem = mf.Problem(tau=0.5, rule={"kind": "regression"}, prior={"kind": "gaussian"})
    time, mse = mf.plot.errors(mf.solve_overlap(problem, [4])).axes[0].lines[0].get_xydata().T
    np.testing.assert_allclose(mse, np.exp(-0.75 * time), 1e-5)


def test_a_limit_that_falls_to_zero_does_not_set_the_axis(results):
    limit = results.limit.assign(best_mse_path=np.exp(-600 * results.limit.path_time))
    panel = mf.plot.errors(results.pde1, limit).axes[0]
    mf.plot.errors(results.sgd1, ax=panel)
    assert 1e-8 < panel.get_ylim()[0] < 1e-4


def test_the_best_score(results):
    panel = mf.plot.best_score(results.limit, times=[0]).axes[0]
    np.testing.assert_array_equal(panel.lines[-1].get_ydata(), results.limit.best_score[0])


def test_refusals(results):
    with pytest.raises(mf.InputError, match="has no time"):
        mf.plot.errors(results.along_tau)
    with pytest.raises(mf.InputError, match="information_limit"):
        mf.plot.errors(results.pde1, results.pde1)


def test_the_limit_of_another_problem_draws_a_warning(results):
    other = mf.solve_overlap(results.one.replace(regularizer=None, prior={"kind": "gaussian"}), [1])
    with pytest.warns(mf.InputWarning, match="The limit is for another prior"):
        mf.plot.errors(other, results.limit)
