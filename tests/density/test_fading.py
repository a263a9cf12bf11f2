"""Overlaps that fade below the error of the grids, and grow again."""

import numpy as np
import pytest

import meanfield_pde as mf
from meanfield_pde.algorithms.fokker_planck import FokkerPlanck
from meanfield_pde.density.stepping.symmetries import stay_zero
from validation.reference.oja import log_overlap, spikes, step

L1 = {"kind": "l1", "strength": 0.1}
SHARED_ROWS = {"atoms": [[2**0.5, 1], [-(0.5**0.5), 1]], "weights": [1 / 3, 2 / 3]}


@pytest.mark.long
@pytest.mark.parametrize("prior", [{"sparsity": [0.2]}, {"kind": "gaussian"}])
def test_solve_returns_when_the_closed_form_does(make_problem, prior):
    """The overlap falls to 4e-10, and is half way back at the second time."""
    problem, times = (
        make_problem(spikes(1.5), [[0.5]], step(20, 2, 0.4), "x", prior=prior),
        [130, 195],
    )
    result = mf.solve(problem, times, tol=0.03, bins=4)
    exact = np.exp([log_overlap(problem, time) for time in times])
    assert 0.2 < exact[1] < 0.6
    assert (abs(result.Q[:, 0, 0] - exact) <= result.error).all()


@pytest.mark.long
def test_a_source_that_a_strong_penalty_wiped_out_wins_late(make_problem):
    """Its overlap falls to 1e-19. From the grids' error it would arrive at t = 631."""
    entry = 0.9**-0.5
    prior = {"atoms": [[10**0.5, 0], [0, entry], [0, -entry]], "weights": [0.1, 0.45, 0.45]}
    penalty = {"kind": "l1", "strength": step(300, 0.5, 0.02)}
    problem = make_problem(spikes(2, 2.3), [[0.6, 0.3]], 0.2, "x", prior=prior, regularizer=penalty)
    end = mf.competition(problem, tol=0.01)
    assert end.final_source == 2
    assert end.arrival_time.item() == pytest.approx(1149, rel=end.error.item())


def test_an_overlap_of_exactly_zero_stays_there(make_problem):
    problem = make_problem(spikes(2, 3), [[0.6, 0]], 0.3, "x", regularizer=L1)
    assert mf.competition(problem, tol=0.03).final_source == 1
    faint = problem.replace({"initial.overlap": [[0.6, -1e-25]]})
    assert mf.competition(faint, tol=0.03).final_overlap[0, 1] < -0.8


def test_a_continued_run_cannot_know_what_had_faded(make_problem):
    problem = make_problem(spikes(1.5), [[0.5]], step(16, 2, 0.5), "x")
    faded = mf.solve(problem, [16], tol=0.03, bins=4)
    with pytest.warns(mf.AccuracyWarning, match="solve from t = 0 in one call"):
        assert mf.solve(problem, [140], start=faded, tol=0.03).error > 1


@pytest.mark.parametrize(
    ("keys", "stays"),
    [
        ({"regularizer": L1}, True),
        ({"regularizer": {"kind": "nonnegative", "strength": 0.1}}, False),
        ({"prior": SHARED_ROWS}, True),
        ({"prior": SHARED_ROWS, "regularizer": L1}, False),
    ],
)
def test_which_overlaps_stay_zero(make_problem, keys, stays):
    problem = make_problem([1, 1], [[0.6, 0]], 0.03, **keys)
    assert stay_zero(FokkerPlanck(problem), 0.0, np.array([[False, True]])).any() == stays
    assert (abs(mf.solve(problem, [20], tol=1e-4, bins=4).Q[0, 0, 1]) < 1e-4) == stays
