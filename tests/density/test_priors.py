"""Continuous priors and matrices, whose atoms are classes of rows."""

import numpy as np
import pytest

import meanfield_pde as mf
from meanfield_pde.density.mixture import node_choice
from validation.reference.priors import PRIORS, Classes, as_atoms, exact_spike_and_slab

ONE_SIDED = {"function": lambda x: -1.0 * (x < 0), "kinks": [0], "strength": 0.3}


def problem_with(prior, k=1, p=1, **keys):
    usual = {
        "tau": 0.04,
        "score": "-x^3",
        "sources": [{"beta": 1.0}, {"beta": 0.95}, {"beta": 0.0}, {"beta": 0.0}][:p],
        "regularizer": {"kind": "l1", "strength": 0.4},
        "initial": {"overlap": 0.55 * np.eye(k, p) + 0.15},
    }
    return mf.Problem(prior=prior, **usual | keys)


def sparse_matrix(n, p):
    rng = np.random.default_rng(0)
    return rng.laplace(size=(n, p)) * (rng.random((n, p)) < 0.6)


def assert_honest(result, errors, tol=1e-3):
    assert (errors[0] <= result.error).all()
    assert (errors[1] <= result.density_error).all()
    assert result.error.max() <= tol
    assert result.density_error.max() <= max(1e-2, 10 * tol)


@pytest.mark.parametrize(("p", "sparse"), [(1, True), (2, False)])
def test_without_a_penalty_the_pooled_law_is_the_exact_one_up_to_the_steady_state(p, sparse):
    slab = {"sparsity": [0.2, 0.1][:p], "supports": "independent"} if sparse else {}
    problem, times = (
        problem_with({"kind": "gaussian", **slab}, p, p, regularizer=None),
        [0, 20, 600],
    )
    result = mf.solve(problem, times, bins=100)
    exact = exact_spike_and_slab(problem.to_dict(), times, result.edge.values)
    assert_honest(result, Classes.pooled(result).errors(exact))
    fine = (result.weight * result.fine_marginal).sum("atom") * np.diff(result.fine_edge)
    first = problem.to_dict() | {"initial": {"overlap": problem.initial.overlap[:1]}}
    exact = exact_spike_and_slab(first, times, result.fine_edge.values)
    assert abs(fine.values[:, 0] - exact.marginal[:, 0, 0]).sum(-1).max() <= 1e-3


@pytest.mark.parametrize("name", ["one-slab", "spike-and-slab"])
def test_the_references_are_met(name):
    """Two estimates stop at the first time here, and go on in `validation.priors`."""
    problem, reference = mf.load_problem(PRIORS / f"{name}.toml"), np.load(PRIORS / f"{name}.npz")
    times = problem.to_dict()["output"]["times"][: 1 if problem.k > 1 else None]
    ours = Classes.pooled(mf.solve(problem, times))
    Q, R, marginal = (reference[each][: len(times)] for each in ("Q", "R", "marginal"))
    gap = ours.marginal - marginal
    of_marginals = abs(gap).sum(-1) if name == "one-slab" else abs(gap.cumsum(-1))  # of particles
    gaps = [abs(ours.Q - Q), abs(ours.R - R), of_marginals]
    assert ([each.max() for each in gaps] <= 1e-3 + reference["uncertainty"]).all()


@pytest.mark.long
@pytest.mark.filterwarnings("ignore:.*not orthogonal")
@pytest.mark.parametrize(
    ("prior", "p", "keys"),
    [
        ({"matrix": sparse_matrix(120, 2), "max_atoms": 8}, 2, {}),
        ({"matrix": sparse_matrix(30, 3), "max_atoms": 8}, 3, {}),
        ({"kind": "uniform", "max_atoms": 4}, 1, {"regularizer": ONE_SIDED}),
        (
            {"kind": "uniform", "sparsity": [0.5], "max_atoms": 5},
            1,
            {"initial": {"overlap": 0.7, "shape": "uniform"}},
        ),
    ],
    ids=["matrix", "few rows", "one-sided", "uniform start"],
)
def test_each_class_has_the_law_of_its_rows(prior, p, keys):
    """A uniform start's sharp edges are slow to put on bins, so `validation.priors` judges them."""
    problem, times = problem_with(prior, 1, p, **keys), [12] if "initial" in keys else [0, 12]
    result = mf.solve(problem, times)
    atoms, labels = as_atoms(problem, 0.25 if "initial" in keys else 0.4)
    rows = Classes.of(mf.solve(atoms, times, bins=result.edge), labels)
    assert Classes.of(result).errors(rows)[0].max() <= result.error.max() <= 1e-3
    centroids = problem.replace(prior={"atoms": result.u.values, "weights": result.weight.values})
    assert Classes.of(mf.solve(centroids, times, bins=result.edge)).errors(rows)[0].min() > 0.01


def test_the_joint_density_under_a_penalty_is_that_of_the_rows_and_has_the_marginals():
    problem = problem_with({"kind": "uniform", "sparsity": [0.5, 0.5], "max_atoms": 4}, 2, 2)
    result = mf.solve(problem, [8], bins=40, tol=3e-3)
    atoms, labels = as_atoms(problem, 2.0)
    ours, rows = Classes.of(result), Classes.of(mf.solve(atoms, [8], bins=result.edge), labels)
    assert_honest(result, ours.errors(rows), 3e-3)
    np.testing.assert_allclose(ours.joint.sum(3), ours.marginal[:, 0], atol=1e-5)
    assert result.density.min() >= 0


@pytest.fixture(scope="module")
def first_stage(tmp_path_factory):
    """A problem without a penalty, its result from a file, and that with an atom for each row."""
    problem = problem_with({"kind": "uniform", "max_atoms": 4}, regularizer=None)
    mf.save(mf.solve(problem, [5]), file := tmp_path_factory.mktemp("stage") / "early.nc")
    early = mf.load(file)
    return problem, early, mf.solve(as_atoms(problem, 0.4)[0], [5], bins=early.edge, tol=1e-4)


@pytest.mark.long
@pytest.mark.parametrize("penalty", [{"kind": "l1", "strength": 0.4}, ONE_SIDED])
def test_a_stored_run_continues_on_the_nodes_that_the_later_stage_needs(first_stage, penalty):
    first, early, start = first_stage
    late = mf.solve(first.replace(regularizer=penalty), [15], start=early)
    assert late.sizes["state_grid"] > 3 * early.sizes["state_grid"]
    atoms = as_atoms(first, 0.4)
    rows = mf.solve(atoms[0].replace(regularizer=penalty), [15], start=start)
    assert_honest(late, Classes.of(late).errors(Classes.of(rows, atoms[1])))
    whole = mf.join([early, late])
    masses = whole.fine_marginal * np.diff(whole.fine_edge)
    np.testing.assert_allclose(masses.sum("fine_x"), 1, atol=1e-6)
    for time, stage in enumerate([early, late]):
        peaks = whole.fine_marginal[time].max("fine_x"), stage.fine_marginal[0].max("fine_x")
        np.testing.assert_allclose(*peaks, rtol=0.01)


def test_nodes_that_do_not_fit_the_prior_are_refused(first_stage):
    problem, early, _ = first_stage
    start = early.assign(state_nodes=1.01 * early.state_nodes)
    with pytest.raises(mf.InputError, match="damaged"):
        mf.solve(problem, [6], start=start)


def test_too_many_components_for_the_nodes_warn_with_an_honest_error(monkeypatch):
    problem = problem_with({"kind": "laplace", "max_atoms": 4}, 1, 2)
    good = mf.solve(problem, [15], tol=1e-2)
    monkeypatch.setitem(node_choice._MOST_ATOMS, 1, 9)
    with pytest.warns(mf.AccuracyWarning, match="reached an error of .* over 9 nodes"):
        poor = mf.solve(problem, [15])
    assert good.error < Classes.of(poor).errors(Classes.of(good))[0] <= poor.error


@pytest.mark.filterwarnings("ignore:.*not orthogonal")
def test_a_column_that_the_estimate_ignores_keeps_its_chance_overlap():
    matrix = np.random.default_rng(5).standard_t(6, (150, 2)) + 0.5
    problem = problem_with({"matrix": matrix}, 1, 2, initial={"overlap": [[0.75, 0.0]]})
    result, rows = mf.solve(problem, [30], tol=3e-3), mf.solve(as_atoms(problem)[0], [30], tol=1e-2)
    assert result.sizes["state_grid"] < 100
    assert abs(result.Q - rows.Q).max() < 3e-4 < abs(rows.Q[0, 0, 1])


_TURNED = 0.993 * np.array([[0.8, 0.6], [-0.6, 0.8]])


@pytest.mark.parametrize(
    ("sparsity", "overlap", "times"),
    [
        ([0.2, 0.1], 0.7 * np.eye(2), [200]),
        ([1, 1], 0.7 * np.eye(2), [200]),
        ([0.2, 0.1], _TURNED, [1]),
    ],
    ids=["sparse", "dense", "oblique"],
)
def test_a_joint_density_of_narrow_peaks_is_smooth(sparsity, overlap, times):
    prior = {"kind": "gaussian", "sparsity": sparsity, "supports": "independent"}
    keys = {"tau": 0.02, "sources": [{"beta": 1.0}] * 2, "initial": {"overlap": overlap}}
    result = mf.solve(problem := problem_with(prior, 2, 2, regularizer=None, **keys), times)
    exact = exact_spike_and_slab(problem.to_dict(), times, result.edge.values).joint
    held = exact > 1e-4 * np.diff(result.edge)[0] ** 2
    assert held.sum() > 1000
    np.testing.assert_allclose(Classes.pooled(result).joint[held], exact[held], rtol=0.05)


def test_the_joint_density_has_an_honest_error_between_the_times_that_are_compared():
    prior = {"kind": "gaussian", "sparsity": [0.5, 0.4], "supports": "independent"}
    problem, times = problem_with(prior, 2, 2, regularizer=None), np.linspace(0, 40, 9)
    result = mf.solve(problem, times, bins=40)
    exact = exact_spike_and_slab(problem.to_dict(), times, result.edge.values)
    assert_honest(result, Classes.pooled(result).errors(exact))
