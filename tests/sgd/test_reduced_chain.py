"""The reduced chain has the law of the full one, at sizes far from the limit."""

from unittest.mock import patch

import numpy as np
import pytest

import meanfield_pde as mf
from meanfield_pde.model.problem import schedules_of
from meanfield_pde.sgd import chain
from meanfield_pde.sgd.reduced import ReducedChain
from meanfield_pde.sgd.update import Update

RUNS = 1000
UNEQUAL = [{"beta": 0, "variance": variance} for variance in (3, 0.5)]


def final_Q(problem, n, time, method):
    with patch.object(chain, "_STEPS_A_BATCH", 256):  # or most of the work is unused draws
        runs = mf.simulate(problem, [time], n=n, runs=RUNS, method=method, bins=1, workers=1)
    return runs.Q.values


def largest_gaps(a, b):
    """Between the means and between the variances, in standard errors."""
    pairs = (a, b), ((a - a.mean(0)) ** 2, (b - b.mean(0)) ** 2)
    return [
        (abs(x.mean(0) - y.mean(0)) / np.sqrt((x.var(0) + y.var(0)) / RUNS)).max() for x, y in pairs
    ]


@pytest.fixture(scope="module")
def case(make_problem):
    problem = make_problem(regularizer=None, tau=0.15)
    return problem, final_Q(problem, 20, 3, "full")


def test_same_law_at_n_20(case):
    problem, full = case
    assert max(largest_gaps(full, final_Q(problem, 20, 3, "reduced"))) < 4


@pytest.mark.long
@pytest.mark.parametrize(
    ("n", "changes"),
    [
        (20, {"orthogonalization": "lowdin", "score": "x^2", "tau": 0.3}),
        (5, {"score": "tanh", "tau": 1.0}),  # one degree of freedom is left for the χ²
        (20, {"gradient": "tangent", "orthogonalization": "lowdin", "score": "tanh", "tau": 2.0}),
        (20, {"gradient": "tangent", "score": "x", "tau": [0.5, 0.25], "sources": UNEQUAL}),
    ],
)
def test_same_law(make_problem, n, changes):
    problem = make_problem(regularizer=None, **changes)
    full, reduced = (final_Q(problem, n, 2, method) for method in ("full", "reduced"))
    assert max(largest_gaps(full, reduced)) < 4


def test_the_other_gradient_shows(case):
    problem, full = case
    assert largest_gaps(full, final_Q(problem.replace(gradient="tangent"), 20, 3, "reduced"))[0] > 5


@pytest.mark.parametrize("term", ["chi-square", "second z"])
def test_a_dropped_term_shows(case, monkeypatch, term):
    draw = ReducedChain._draw

    def draw_without_the_term(self, rng, out):
        draw(self, rng, out)
        out[:, -1 if term == "chi-square" else -2] = 0

    monkeypatch.setattr(ReducedChain, "_draw", draw_without_the_term)
    problem, full = case
    assert min(largest_gaps(full, final_Q(problem, 20, 3, "reduced"))) > 5


@pytest.mark.parametrize("gradient", ["euclidean", "tangent"])
@pytest.mark.parametrize("orthogonalization", ["gram-schmidt", "lowdin"])
@pytest.mark.parametrize(("k", "p"), [(2, 2), (5, 6)])
def test_equals_a_numpy_twin(make_problem, k, p, orthogonalization, gradient):
    """The twin steps explicit rows in p + k + 1 dimensions, and never forms their Gram matrix."""
    n, steps, Q = 30, 100, np.random.default_rng(0).uniform(-0.3, 0.3, (k, p))
    problem = make_problem(
        regularizer=None,
        sources=[{"beta": 0.5}] * p,
        prior={"sparsity": [0.1] * p},
        initial={"overlap": Q},
        orthogonalization=orthogonalization,
        gradient=gradient,
        tau={"times": [0, 2], "values": [0.05, np.linspace(0.02, 0.2, k)]},
    )
    run = ReducedChain(Update(problem, n, schedules_of(problem)), Q, np.eye(k), 0, 0, 0)
    for step, draws in enumerate(run.draws(0)[:steps]):
        y = np.append(draws[:-1], draws[-1] ** 0.5)
        X = np.column_stack([Q, np.linalg.cholesky(np.eye(k) - Q @ Q.T), np.zeros(k)])
        S = np.outer(problem.tau(step / n) / n * problem.score(X @ y), y)
        X += S - (S @ X.T + X @ S.T) / 2 @ X if gradient == "tangent" else S
        if orthogonalization == "lowdin":
            left, _, right = np.linalg.svd(X, full_matrices=False)
            Q = (left @ right)[:, :p]
        else:
            basis, triangle = np.linalg.qr(X.T)
            Q = (basis * np.sign(np.diag(triangle))).T[:, :p]
    result = mf.simulate(problem, [steps / n], n=n, runs=1, method="reduced")
    np.testing.assert_allclose(result.Q[0, 0], Q, rtol=0, atol=1e-12)


def test_python_score_equals_the_built_in_one(make_problem):
    built_in, python = (
        mf.simulate(
            make_problem(regularizer=None, score=score), [4], n=100, runs=2, method="reduced"
        )
        for score in ("-x^3", lambda v: -(v**3))
    )
    np.testing.assert_allclose(python.Q_path, built_in.Q_path, rtol=0, atol=1e-12)


def test_penalty_is_refused(make_problem):
    with pytest.raises(mf.InputError, match=r"method = 'reduced'.*'full'"):
        mf.simulate(make_problem(), [1], method="reduced")
