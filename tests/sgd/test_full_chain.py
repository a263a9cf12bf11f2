"""The fused kernel against the algorithm in plain NumPy, fed the same draws."""

import sys
from itertools import cycle
from types import SimpleNamespace

import numpy as np
import pytest
from scipy.special import erf, expit, ndtr

import meanfield_pde as mf
from meanfield_pde.model.problem import schedules_of
from meanfield_pde.model.regularizers import PENALTIES, has_scale
from meanfield_pde.model.scores import SCORES
from meanfield_pde.sgd.chain import NOISE, new_key, stream
from meanfield_pde.sgd.compiled_functions import compiled_user_rule
from meanfield_pde.sgd.full import FullChain, TiledComponents
from meanfield_pde.sgd.full_kernel import draw_noise
from meanfield_pde.sgd.rules.rule import Rule
from meanfield_pde.sgd.tiles import TILE
from meanfield_pde.sgd.update import Log, Update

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
    algorithm = Update(problem, n, schedules_of(problem, 1))
    sources = FullChain(algorithm, U, TiledComponents.of(U), X, SEED, 0, 0).draws(0)
    noise = np.zeros((2, -(-n // TILE), TILE), np.float32)
    for step in range(STEPS):
        draw_noise(new_key(stream(SEED, 0, NOISE)), step, n, noise)
        c, label_noise = sources[step, : problem.p], sources[step, -1]
        yield c, label_noise, noise[step % 2].ravel()[:n].astype(float)


def unit_phi(problem):
    return problem.regularizer.at_unit_strength if problem.regularizer else np.zeros_like


def twin(problem, U, X, rule):
    """X after each step of g = rule(v, c, label_noise)."""
    n, phi = len(U), unit_phi(problem)
    yield X
    schedules = schedules_of(problem, STEPS / n)
    for step, (c, label_noise, z) in enumerate(draws(problem, U, X)):
        tau, strength = (schedule(step / n)[:, None] for schedule in schedules)
        y = U @ c / n**0.5 + z - U @ (U.T @ z) / n
        g = rule(X @ y / n**0.5, U.T @ y / n**0.5, label_noise)
        S = tau / n**0.5 * np.outer(g, y) - tau / n * strength * phi(X)
        if problem.gradient == "tangent":
            S -= (S @ X.T + X @ S.T) / (2 * n) @ X
        X = X + S
        if problem.orthogonalization != "none":
            X = n**0.5 * ORTHONORMALIZE[problem.orthogonalization](X)
        yield X


def assert_equals_twin(problem, n=107, rule=None):
    rule = rule or (lambda v, c, label_noise: problem.score(v))
    settings = {"n": n, "runs": 1, "seed": SEED, "bins": 10}
    start = mf.simulate(problem, [0], **settings)
    result = mf.simulate(problem, [STEPS / n], **settings).isel(run=0)
    U = start.state_components.values
    path = np.array(list(twin(problem, U, start.state_estimates.values[0], rule)))
    assert abs(path[-1] - path[0]).max() > 1e-2
    close = {"rtol": 0, "atol": 1e-11}
    np.testing.assert_allclose(result.state_estimates, path[-1], **close)
    X = path[np.rint(result.path_time.values * n).astype(int)]
    strength = schedules_of(problem, STEPS / n).strength(result.path_time)
    phi = strength[..., None] * unit_phi(problem)(X)
    np.testing.assert_allclose(result.Q_path, X @ U / n, **close)
    np.testing.assert_allclose(result.R_path, X @ phi.swapaxes(1, 2) / n, **close)
    np.testing.assert_allclose(result.second_moment[0], X[-1] @ X[-1].T / n, **close)
    if problem.orthogonalization == "none":
        np.testing.assert_allclose(result.second_moment_path, X @ X.swapaxes(1, 2) / n, **close)
    else:
        assert "second_moment_path" not in result


@pytest.mark.parametrize(
    ("score", "orthogonalization"),
    list(zip([sign + name for name in SCORES for sign in "+-"], cycle(ORTHONORMALIZE))),
)
def test_scores_and_orthogonalizations(make_problem, score, orthogonalization):
    assert_equals_twin(make_problem(score=score, orthogonalization=orthogonalization))


@pytest.mark.parametrize("gradient", GRADIENTS)
@pytest.mark.parametrize("kind", PENALTIES)
def test_penalties(make_problem, kind, gradient):
    scale = {"scale": 0.7} if has_scale(kind) else {}
    penalty = {"kind": kind, "strength": 0.4, **scale}
    assert_equals_twin(make_problem(regularizer=penalty, gradient=gradient))


@pytest.mark.parametrize(
    "keys",
    [
        {"score": "0.1 + x - 0.3*x^2 - a*x^3", "parameters": {"a": 0.8}},
        {"score": "-x*exp(-x^2/2)", "regularizer": {"formula": "0.3 + tanh(5*x)"}},
        {"regularizer": {"points": [0, 0.2, 0.5, 2], "values": [1, 2, -0.5, 0.1]}},
        {"tau": ["0.05/(1 + t)", 0.02], "regularizer": {"kind": "l1", "strength": "2*(t > 0.3)"}},
    ],
)
def test_formulas_and_tables(make_problem, keys):
    assert_equals_twin(make_problem(**keys))


@pytest.mark.parametrize("gradient", GRADIENTS)
def test_no_penalty(make_problem, gradient):
    assert_equals_twin(make_problem(regularizer=None, gradient=gradient))


@pytest.mark.parametrize("gradient", GRADIENTS)
@pytest.mark.parametrize(
    ("interpolation", "orthogonalization"),
    list(zip(["linear", "geometric", "step"], ORTHONORMALIZE, strict=True)),
)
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


@pytest.mark.parametrize("curve", [erf, np.tanh], ids=["in Python", "compiled"])
@pytest.mark.parametrize(
    ("names", "gradient"),
    [("score", "tangent"), ("regularizer", "euclidean"), ("score regularizer", "tangent")],
)
def test_user_defined_functions(make_problem, names, curve, gradient):
    strength = {"times": [0, 1], "values": [0, [0.5, 0.8]]}
    keys = {
        "score": lambda v: curve(v) - v / 3,
        "regularizer": {"function": lambda x: curve(x) + 0.2, "kinks": [], "strength": strength},
    }
    problem = make_problem(gradient=gradient, **{name: keys[name] for name in names.split()})
    assert Update(problem, 10, schedules_of(problem)).compiled == (curve is np.tanh)
    assert_equals_twin(problem)


@pytest.mark.parametrize("gradient", GRADIENTS)
@pytest.mark.parametrize(
    ("k", "p", "orthogonalization"),
    [(1, 1, "lowdin"), (2, 5, "householder"), (6, 7, "householder"), (6, 7, "lowdin")],
)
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


REGRESSIONS = {
    "mcp": {"regularizer": {"kind": "mcp", "strength": 0.4, "scale": 0.7}},
    "l1": {},
    "no penalty": {"regularizer": None},
    "compiled φ": {"regularizer": {"function": np.tanh, "kinks": [], "strength": 0.3}},
    "φ in Python": {"regularizer": {"function": erf, "kinks": [], "strength": 0.3}},
    "schedule": {"tau": {"times": [0, 1], "values": [1, 0.1], "interpolation": "geometric"}},
    "law": {"prior": {"kind": "laplace", "sparsity": [0.5]}},
    "source": {"sources": [{"kind": "uniform", "variance": 2}]},
    "overlap": {"initial": {"overlap": [[-1.5]], "second_moment": [[4]], "shape": "uniform"}},
    "random": {"initial": {"random": 1}},
    "estimates": {"initial": {"estimates": np.linspace(-1, 5, 107)[None]}},
    "sphere": {"initial": {"overlap": [[0.1]]}, "orthogonalization": "gram-schmidt"},
    "tangent": {"initial": {"random": 1}, "orthogonalization": "lowdin", "gradient": "tangent"},
}


@pytest.mark.parametrize("case", REGRESSIONS)
def test_regression(make_lasso, case):
    problem = make_lasso(**REGRESSIONS[case])
    assert Update(problem, 10, schedules_of(problem)).compiled == (case != "φ in Python")
    assert_equals_twin(problem, rule=lambda v, c, label_noise: c + 0.5 * label_noise - v)


@pytest.mark.parametrize("curve", [erf, np.tanh], ids=["in Python", "compiled"])
def test_a_new_rule_is_one_file(make_problem, monkeypatch, curve):
    """Two coupled estimates learn one source, so the kernel's scratch is wider than Q."""

    def update(v, c, noise, parameters, g):
        for i in range(2):
            g[i] = curve(c[0] + parameters[i] * noise - v[0] - v[1]) * (i + 1)

    file = SimpleNamespace(make_rule=lambda _: Rule(update, parameters=(0.1, 0.7)))
    monkeypatch.setitem(sys.modules, "meanfield_pde.sgd.rules.new", file)
    problem, n = make_problem(tau=0.3, gradient="tangent", orthogonalization="lowdin"), 50
    vars(problem).update(algorithm="new", p=1, sources=problem.sources[:1])
    U, *X = n**0.5 * lowdin(np.random.default_rng(0).standard_normal((3, n)))
    U, X, shared = U[:, None], np.array(X), Update(problem, n, schedules_of(problem))
    assert shared.compiled == (curve is np.tanh)
    chain = FullChain(shared, U, TiledComponents.of(U), X, SEED, 0, 0)
    log = Log(np.array([STEPS]), np.zeros((1, 2, 1)), np.zeros((1, 2, 2)), np.zeros((1, 2, 2)))
    assert sum(chain.advance(STEPS, log)) == STEPS
    *_, last = twin(
        problem,
        U,
        X,
        lambda v, c, noise: curve(c + np.array([0.1, 0.7]) * noise - v.sum()) * [1, 2],
    )
    np.testing.assert_allclose(chain.estimates(), last, rtol=0, atol=1e-11)
    np.testing.assert_allclose(log.Q[0], last @ U / n, rtol=0, atol=1e-11)


TWO_OF_ONE = {"sources": [{"beta": 1.0}], "prior": {"sparsity": [0.4]}}
TWO_OF_ONE["initial"] = {"overlap": [[0.5], [-0.3]]}


@pytest.mark.parametrize("gradient", ["euclidean", "tangent"])
def test_more_estimates_than_sources(make_problem, gradient):
    assert_equals_twin(make_problem(**TWO_OF_ONE, orthogonalization="lowdin", gradient=gradient))


def test_logistic_regression(make_lasso):
    problem = make_lasso(rule={"kind": "logistic", "gain": 3})
    assert_equals_twin(problem, rule=lambda v, c, noise: (ndtr(noise) < expit(3 * c)) - expit(v))


def committee(v, c, noise):
    residual = erf(c / 2**0.5).sum(0) + 0.3 * noise - erf(v / 2**0.5).sum(0) / 2
    return residual * np.exp(-v * v / 2) * (2 / np.pi) ** 0.5


_RESIDUAL = "erf(c1/2^0.5) + 0.3*noise - (erf(v1/2^0.5) + erf(v2/2^0.5))/2"


@pytest.mark.parametrize(
    "rule",
    [
        {"kind": "committee", "noise": 0.3, "average": True},
        {"formula": [f"({_RESIDUAL}) * exp(-v{i}^2/2) * sqrt(2/pi)" for i in (1, 2)]},
        {"function": committee},  # numba lacks SciPy's erf, so NumPy evaluates it
    ],
)
def test_a_committee_in_each_form(make_lasso, rule):
    assert_equals_twin(make_lasso(rule=rule, **TWO_OF_ONE), rule=committee)


RULES = {
    "an array": (TWO_OF_ONE, lambda v, c, noise: np.tanh(c[0] / 2) + 0.2 * noise - v),
    "a number": ({}, lambda v, c, noise: c[0] + 0.2 * noise - v[0]),
    # numba's numbers have no size, so it compiles this one for arrays of one sample.
    "columns": (TWO_OF_ONE, lambda v, c, noise: (c[0] - v[0], noise - v[1] * (noise.size > 0))),
}


@pytest.mark.parametrize("form", RULES)
def test_a_rule_in_plain_numpy_is_compiled(make_lasso, form):
    keys, rule = RULES[form]
    problem = make_lasso(rule={"function": rule}, **keys)
    loop = compiled_user_rule(problem.user_rule)
    assert ("_on_columns" in loop.native_name) == (form == "columns")
    assert_equals_twin(problem, rule=rule)
