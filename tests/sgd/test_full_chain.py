"""The fused kernel against the algorithm in plain NumPy, fed the same draws."""

import numpy as np
import pytest
from scipy.special import erf

import meanfield_pde as mf
from meanfield_pde._support.tiles import TILE
from meanfield_pde.model.problem import schedules_of
from meanfield_pde.model.regularizers import PENALTIES
from meanfield_pde.model.scores import SCORES
from meanfield_pde.sgd.chain import NOISE, new_key, stream
from meanfield_pde.sgd.full import FullChain, TiledComponents
from meanfield_pde.sgd.full_kernel import draw_noise
from meanfield_pde.sgd.rule import Algorithm

STEPS, SEED = 150, 3
GRADIENTS = ["euclidean", "tangent"]


def gram_schmidt(X):
    for i, row in enumerate(X):
        row -= X[:i] @ row @ X[:i]
        row /= np.linalg.norm(row)
    return X


def householder(X):
    basis, triangle = np.linalg.qr(X.T)
    return (basis * np.sign(np.diag(triangle))).T


def lowdin(X):
    left, _, right = np.linalg.svd(X, full_matrices=False)
    return left @ right


ORTHONORMALIZE = {"gram-schmidt": gram_schmidt, "householder": householder, "lowdin": lowdin}


def draws(problem, U, X):
    n = len(U)
    algorithm = Algorithm(problem, n, schedules_of(problem, 1))
    sources = FullChain(algorithm, U, TiledComponents.of(U), X, SEED, 0, 0).draws(0)
    noise = np.zeros((2, -(-n // TILE), TILE), np.float32)
    for step in range(STEPS):
        draw_noise(new_key(stream(SEED, 0, NOISE)), step, n, noise)
        yield sources[step, : problem.p], noise[step % 2].ravel()[:n].astype(float)


def unit_phi(problem):
    return problem.regularizer.at_unit_strength if problem.regularizer else np.zeros_like


def twin(problem, U, X):
    """X after each step."""
    n, phi = len(U), unit_phi(problem)
    yield X
    schedules = schedules_of(problem, STEPS / n)
    for step, (c, g) in enumerate(draws(problem, U, X)):
        tau, strength = (schedule(step / n)[:, None] for schedule in schedules)
        y = U @ c / n**0.5 + g - U @ (U.T @ g) / n
        S = tau / n**0.5 * np.outer(problem.score(X @ y / n**0.5), y) - tau / n * strength * phi(X)
        if problem.gradient == "tangent":
            S -= (S @ X.T + X @ S.T) / (2 * n) @ X
        X = n**0.5 * ORTHONORMALIZE[problem.orthogonalization](X + S)
        yield X


def assert_equals_twin(problem, n=107):
    settings = {"n": n, "runs": 1, "seed": SEED, "bins": 10}
    start = mf.simulate(problem, [0], **settings)
    result = mf.simulate(problem, [STEPS / n], **settings).isel(run=0)
    U = start.state_components.values
    path = np.array(list(twin(problem, U, start.state_estimates.values[0])))
    assert abs(path[-1] - path[0]).max() > 1e-2
    close = {"rtol": 0, "atol": 1e-11}
    np.testing.assert_allclose(result.state_estimates, path[-1], **close)
    X = path[np.rint(result.path_time.values * n).astype(int)]
    strength = schedules_of(problem, STEPS / n).strength(result.path_time)
    phi = strength[..., None] * unit_phi(problem)(X)
    np.testing.assert_allclose(result.Q_path, X @ U / n, **close)
    np.testing.assert_allclose(result.R_path, X @ phi.swapaxes(1, 2) / n, **close)


@pytest.mark.parametrize("orthogonalization", ORTHONORMALIZE)
@pytest.mark.parametrize("score", [sign + name for name in SCORES for sign in "+-"])
def test_scores_and_orthogonalizations(make_problem, score, orthogonalization):
    assert_equals_twin(make_problem(score=score, orthogonalization=orthogonalization))


@pytest.mark.parametrize("gradient", GRADIENTS)
@pytest.mark.parametrize("kind", PENALTIES)
def test_penalties(make_problem, kind, gradient):
    scale = {"scale": 0.7} if PENALTIES[kind].has_scale else {}
    penalty = {"kind": kind, "strength": 0.4, **scale}
    assert_equals_twin(make_problem(regularizer=penalty, gradient=gradient))


@pytest.mark.parametrize("gradient", GRADIENTS)
def test_no_penalty(make_problem, gradient):
    assert_equals_twin(make_problem(regularizer=None, gradient=gradient))


@pytest.mark.parametrize("gradient", GRADIENTS)
@pytest.mark.parametrize("orthogonalization", ORTHONORMALIZE)
@pytest.mark.parametrize("interpolation", ["linear", "geometric", "step"])
def test_schedules_for_each_estimate(make_problem, interpolation, orthogonalization, gradient):
    table = {"times": [0.1, 0.35, 1.4], "interpolation": interpolation}
    problem = make_problem(
        tau=table | {"values": [[0.2, 0.05], [0.03, 0.1], [0.1, 0.02]]},
        regularizer={"kind": "l1", "strength": table | {"values": [[0.1, 0.9], 0.4, [1, 0.2]]}},
        orthogonalization=orthogonalization,
        gradient=gradient,
    )
    assert_equals_twin(problem, 100)


def test_sources_of_other_variances(make_problem):
    sources = [{"beta": 0.5, "variance": 3}, {"kind": "gaussian", "variance": 0.2}]
    assert_equals_twin(make_problem(score="x", sources=sources))


@pytest.mark.parametrize("gradient", GRADIENTS)
@pytest.mark.parametrize("curve", [erf, np.tanh], ids=["in Python", "compiled"])
@pytest.mark.parametrize("own", ["score", "regularizer", "score regularizer"])
def test_own_functions(make_problem, own, curve, gradient):
    strength = {"times": [0, 1], "values": [0, [0.5, 0.8]]}
    keys = {
        "score": lambda v: curve(v) - v / 3,
        "regularizer": {"function": lambda x: curve(x) + 0.2, "kinks": [], "strength": strength},
    }
    problem = make_problem(gradient=gradient, **{name: keys[name] for name in own.split()})
    assert Algorithm(problem, 10, schedules_of(problem)).compiled == (curve is np.tanh)
    assert_equals_twin(problem)


@pytest.mark.parametrize("gradient", GRADIENTS)
@pytest.mark.parametrize("orthogonalization", ["householder", "lowdin"])
@pytest.mark.parametrize(("k", "p"), [(1, 1), (2, 5), (6, 7)])
def test_sizes(make_problem, k, p, orthogonalization, gradient):
    overlap = np.random.default_rng(0).uniform(-0.3, 0.3, (k, p))
    problem = make_problem(
        sources=[{"kind": "laplace"}] * p,
        prior={"sparsity": [0.11] * p},
        initial={"overlap": overlap, "shape": "uniform"},
        gradient=gradient,
        orthogonalization=orthogonalization,
    )
    assert_equals_twin(problem)


@pytest.mark.parametrize("n", [5, 2 * TILE, 2500])
def test_dimensions(make_problem, n):
    assert_equals_twin(make_problem(tau=0.2), n)


@pytest.mark.parametrize("orthogonalization", ORTHONORMALIZE)
def test_large_steps(make_problem, orthogonalization):
    problem = make_problem(tau=8, score="tanh", orthogonalization=orthogonalization)
    assert_equals_twin(problem, 40)


def test_exact_zeros_feel_no_l1_penalty(make_problem):
    assert_equals_twin(make_problem(tau=0.3, initial={"overlap": np.eye(2)}))


def test_matrix_prior(make_problem):
    U = 90**0.5 * np.linalg.qr(np.random.default_rng(0).standard_normal((90, 2)))[0]
    problem = make_problem(prior={"matrix": U})
    result = mf.simulate(problem, [0], runs=1)
    np.testing.assert_allclose(result.state_components, U, atol=1e-12)
    assert_equals_twin(problem, 90)
