"""Steady states under a prior's law, against those under an atom for each of its rows."""

import numpy as np
import pytest

import meanfield_pde as mf
from meanfield_pde.equilibrium.gibbs import GibbsFamily
from meanfield_pde.equilibrium.prior_rule import PriorRule
from meanfield_pde.equilibrium.stability import growth_rate
from validation.reference.priors import Classes, as_atoms

pytestmark = pytest.mark.filterwarnings("ignore::meanfield_pde.RunawayWarning")


def problem_with(prior, p=1, tau=0.03):
    return mf.Problem(
        tau=tau,
        score="-x^3",
        sources=[{"beta": 1.0}, {"beta": 0.95}, {"beta": 0.0}][:p],
        prior=prior,
        regularizer={"kind": "l1", "strength": 0.4},
        initial={"overlap": 0.5 * np.eye(1, p)},
    )


def test_the_branches_and_each_class_are_those_of_the_law():
    problem = problem_with({"kind": "uniform", "sparsity": [0.3], "max_atoms": 5})
    states, (atoms, labels) = mf.steady_states(problem), as_atoms(problem, 0.25)
    rows = mf.steady_states(atoms, bins=states.edge)
    assert Classes.of(states).errors(Classes.of(rows, labels))[0].max() < 1e-4
    np.testing.assert_allclose(states.growth_rate, rows.growth_rate, rtol=1e-3)
    centroids = problem.replace(prior={"atoms": states.u.values, "weights": states.weight.values})
    reduced = Classes.of(mf.steady_states(centroids, bins=states.edge))
    assert reduced.errors(Classes.of(rows, labels))[0].min() > 0.05


def test_learnability_is_that_of_the_law():
    problem = problem_with({"kind": "uniform", "sparsity": [0.3], "max_atoms": 3})
    ours, rows = mf.learnability(problem), mf.learnability(as_atoms(problem, 0.4)[0])
    for name in "critical_tau", "threshold_overlap", "stable_overlap", "critical_strength":
        np.testing.assert_allclose(ours[name], rows[name], rtol=2e-4)


@pytest.mark.filterwarnings("ignore:.*not orthogonal")
@pytest.mark.parametrize(
    ("prior", "Q"),
    [
        ({"kind": "uniform", "sparsity": [0.5, 0.4], "supports": "independent"}, [0.7, -0.5]),
        ({"kind": "exponential", "sparsity": [0.5, 0.4]}, [0.95, 0.1]),
        ({"matrix": np.random.default_rng(0).exponential(size=(400, 3))}, [0.6, 0.5, -0.3]),
    ],
)
def test_any_direction_has_the_overlap_and_the_stability_of_the_rows(prior, Q):
    problem, Q = problem_with(prior | {"max_atoms": 12}, len(Q)), np.array(Q)
    ours, rows = GibbsFamily(problem), GibbsFamily(as_atoms(problem, 0.9)[0])
    ours.atoms = PriorRule(problem.prior, is_odd=True, spacing=0.25)
    np.testing.assert_allclose(ours(Q).overlap, rows(Q).overlap, atol=1e-4)
    rates = [growth_rate(family, Q, family(Q)) for family in (ours, rows)]
    assert rates[0] == pytest.approx(rates[1], rel=5e-3)
