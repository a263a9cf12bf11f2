"""A solve that cannot finish says so, and keeps its work."""

from contextlib import suppress

import numpy as np
import pytest

import meanfield_pde as mf
from meanfield_pde.density import budget
from meanfield_pde.density.grid.joint import JointMethod
from validation.reference.solution import Solution, true_error


@pytest.fixture
def problem(keys_of):
    return mf.Problem(**keys_of("sparse-l1"))


def test_the_work_limit_gives_the_best_so_far_with_a_warning(problem):
    with pytest.warns(mf.AccuracyWarning, match=r"reached an error of .* max_work"):
        result = mf.solve(problem, tol=1e-5, max_work=1e7)
    assert (true_error(result, Solution.stored("sparse-l1")) < result.error).all()
    assert 1e-5 < result.error.max() < 1e-1


def test_one_run_alone_has_an_unknown_error(problem):
    with pytest.warns(mf.AccuracyWarning, match="unknown error"):
        assert np.isinf(mf.solve(problem, max_work=1e6).error).all()


def test_the_memory_limit_gives_the_best_so_far_with_a_warning(problem, monkeypatch):
    monkeypatch.setattr(budget, "free_memory", lambda: 1e7)
    with pytest.warns(mf.AccuracyWarning, match="memory limit"):
        result = mf.solve(problem, tol=1e-5)
    assert (true_error(result, Solution.stored("sparse-l1")) < result.error).all()


def test_a_limit_before_the_last_time_raises_with_the_times_reached(problem):
    with pytest.raises(mf.RunError, match="max_work") as caught:
        mf.solve(problem, [100, 200, 1e7], max_work=3e6)
    partial = caught.value.partial
    assert list(partial.time) == [100, 200]
    assert (true_error(partial, Solution.stored("sparse-l1")) < partial.error).all()


def test_a_nan_raises_with_the_times_reached(keys_of):
    def phi(x):
        return np.where(abs(x) < 200, np.sign(x), np.nan)

    keys = keys_of(
        "strong-l1", initial={"overlap": [[0.1]]}, regularizer={"function": phi, "kinks": [0.0]}
    )
    with pytest.raises(mf.RunError, match="φ is not finite at x") as caught:
        mf.solve(mf.Problem(**keys), [300, 1e5])
    partial = caught.value.partial
    assert list(partial.time) == [300]
    assert abs(partial.Q.item() - 0.06312) < partial.error.item()


@pytest.mark.parametrize("steps", [20, 100])
def test_ctrl_c_raises_with_the_best_so_far(problem, monkeypatch, steps):
    calls, step = iter(range(steps)), JointMethod.step

    def interrupted(*arguments):
        with suppress(StopIteration):
            next(calls)
            return step(*arguments)
        raise KeyboardInterrupt

    monkeypatch.setattr(JointMethod, "step", interrupted)
    with pytest.raises(mf.RunError) as caught:
        mf.solve(problem, tol=1e-5)
    assert isinstance(caught.value, KeyboardInterrupt)
    partial = caught.value.partial
    reference = Solution(*(part[: partial.time.size] for part in Solution.stored("sparse-l1")))
    assert true_error(partial, reference).max() < 0.05
    assert np.isfinite(partial.error).all() == (steps == 100)


@pytest.mark.parametrize(
    "keywords",
    [{"tol": 0}, {"tol": np.nan}, {"tol": 2}, {"max_work": -1}, {"workers": 0}, {"times": [-1]}],
)
def test_bad_settings_are_refused_by_name(problem, keywords):
    with pytest.raises(mf.InputError, match=next(iter(keywords))):
        mf.solve(problem, **keywords)
