"""Coarser cells for light nodes, and outputs by a cubic in time, against what they replace."""

import numpy as np
from scipy.stats import norm

import meanfield_pde as mf
from meanfield_pde.algorithms.fokker_planck import FokkerPlanck
from meanfield_pde.density.grid.joint import JointMethod
from meanfield_pde.density.grid.mesh import Axis, Grid
from meanfield_pde.density.grid.state import GridState, Patch
from meanfield_pde.density.mixture import node_choice
from meanfield_pde.density.stepping.cubic import by_cubic
from validation.reference.gaussian import exact_gaussian
from validation.reference.priors import PRIORS, Classes
from validation.reference.solution import true_error


def test_light_nodes_on_coarser_cells_give_the_same_law(monkeypatch):
    problem = mf.load_problem(PRIORS / "spike-and-slab.toml")
    graded = mf.solve(problem, [10], bins=30, tol=1e-2)
    monkeypatch.setattr(node_choice, "_LEAST_FINENESS", 1.0)
    even = mf.solve(problem, [10], bins=30, tol=1e-2)
    assert graded.cells < 0.7 * even.cells
    assert Classes.of(graded).errors(Classes.of(even))[0] < even.error / 5


def test_outputs_by_the_cubic_are_the_exact_gaussian_and_take_few_steps(keys_of, monkeypatch):
    keys, times = keys_of("competition-l1", regularizer=None), np.linspace(0, 300, 21)[1:]
    step, ends = JointMethod.step, []
    monkeypatch.setattr(JointMethod, "blends_outputs", True)
    monkeypatch.setattr(JointMethod, "step", lambda *given: ends.append(given[3]) or step(*given))
    result = mf.solve(mf.Problem(**keys), times, bins=20)
    exact = exact_gaussian(keys, times, result.edge.values)
    assert (true_error(result, exact) <= result.error).all()
    assert np.isin(ends, times[:-1]).sum() < len(times) - 1  # side steps in all the runs together


def test_the_cubic_follows_a_slow_relaxation_and_refuses_a_fast_one(make_problem):
    equation, faces = FokkerPlanck(make_problem([1], [[0.7]])), np.linspace(-8, 8, 81)
    grid = Grid([Axis(faces)])

    def state(time, rate):
        patch = Patch(grid, np.diff(norm.cdf(faces, 0.01 * np.exp(-rate * time))))
        return GridState.of(time, [patch] * len(equation.weights), equation)

    slow, fast = (
        by_cubic([state(time, rate) for time in (-2, -1, 0, 1)], 0.5, equation, tolerance=2e-5)
        for rate in (0.2, 1.5)
    )
    assert abs(slow.patches[0].masses - state(0.5, 0.2).patches[0].masses).sum() < 2e-6
    assert fast is None
