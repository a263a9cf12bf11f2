"""Slow motion is no steady state, and a state that was reached need not be stable."""

import numpy as np
import pytest

import meanfield_pde as mf
from meanfield_pde.algorithms.fokker_planck import FokkerPlanck
from meanfield_pde.density.solver import Solver
from meanfield_pde.density.trajectory import DensityTrajectory
from meanfield_pde.overlap import trajectory as ode

SPARSE = {"prior": {"sparsity": [0.5, 0.3]}}
FAINT = {"regularizer": {"kind": "l1", "strength": 1e-6}}  # takes the density's route


@pytest.mark.long
@pytest.mark.parametrize(
    ("tau", "start", "tol", "keys", "expected"),
    [
        (0.01, [0.9, 0.2581], 1e-3, {}, 0.991208),  # 5e-6 above the threshold
        (0.01, [0.9, 0.25809], 1e-3, {}, 0),
        (0.05914, [0.9, 0.9], 1e-2, {}, 0),  # τ_c is 0.05913
        (0.01, [0.9, 0.262], 5e-2, FAINT, 0.991208),
        (0.0597, [0.9, 0.9], 5e-2, FAINT, 0),
    ],
)
def test_a_state_that_lingers_is_followed_on(make_problem, tau, start, tol, keys, expected):
    result = mf.steady_states(make_problem([1, 0], np.diag(start), tau, **SPARSE, **keys), tol=tol)
    assert result.Q[0, 1, 1] == pytest.approx(expected, abs=1e-3 if keys else 1e-6)
    assert result.stable.item()


def test_competition_waits_out_the_wake_of_a_fold(make_problem):
    for factor, source in (1 - 3e-7, 1), (1 + 3e-7, 0):
        problem = make_problem([0], [[0.9]], 0.059130167 * factor)
        assert mf.competition(problem).final_source.item() == source


def test_a_symmetric_start_ends_on_a_saddle_which_is_not_called_stable(make_problem):
    problem = make_problem([1, 1, 0], [[0.6, 0.6, 0], [0, 0, 0.9]], 0.03)
    result = mf.steady_states(problem, bins=8)
    assert result.Q[0, 0, 0] == pytest.approx(result.Q[0, 0, 1].item(), abs=1e-3)
    assert not result.stable.item()


@pytest.mark.parametrize("start", [[0.6, 0.6], [0.9, 0.1]])
def test_a_perturbation_of_the_density_finds_the_galerkin_growth_rate(make_problem, start):
    problem = make_problem([1, 1], [start], 0.04, regularizer={"kind": "l1", "strength": 0.05})
    trajectory = DensityTrajectory(Solver(problem, 16, 1e-3))
    list(trajectory.advance(300))
    states = mf.steady_states(problem, bins=1)
    gaps = abs(states.Q - trajectory.last_stage.dataset.Q[-1]).max(["estimate", "source"])
    assert gaps.min() < 1e-3
    expected = states.growth_rate[int(gaps.values.argmin())].item()
    assert (expected > 0) == (start[0] == start[1])
    assert trajectory.growth_rate() == pytest.approx(expected, rel=0.3)


def test_arnoldis_method_finds_the_edge_of_the_spectrum(make_problem, monkeypatch):
    problem = make_problem(np.linspace(0.6, 1, 5), np.diag([0.9, 0.9, 0.1, 0.9, 0.9]))
    trajectory = ode.OverlapTrajectory(FokkerPlanck(problem))
    list(trajectory.advance(2e4))
    monkeypatch.setattr(ode, "_LARGEST_SPECTRUM", 0)
    assert trajectory.growth_rate() == pytest.approx(-7.5 * 0.01**2, rel=0.05)
