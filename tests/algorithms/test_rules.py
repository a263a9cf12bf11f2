"""The expectations of the built-in rules and of cubature, against plain sums and exact values."""

import numpy as np
import pytest
from numpy.polynomial.hermite_e import hermegauss
from scipy.special import erf, expit, log_expit

import meanfield_pde as mf
from meanfield_pde.algorithms.algorithm import algorithm_of
from meanfield_pde.algorithms.cubature.lattice import LatticeRules

Q2, S2 = np.array([[0.5], [-0.3]]), np.array([[0.7, 0.1], [0.1, 0.4]])
STATES = [(0.3, 0.3), (0.9, 0.85), (0.999, 0.9985), (1.0, 6.0)]
WIDE, SIGNS = {"kind": "gaussian", "variance": 1.7}, {"kind": "rademacher", "variance": 1.7}


def algorithm(rule, k=1, p=1, **keys):
    start = {"overlap": np.zeros((k, p))}
    problem = mf.Problem(tau=1, rule=rule, prior={"sparsity": [0.1] * p}, initial=start, **keys)
    return algorithm_of(problem)


def on_a_grid(Q, S, source, order):
    """Return v, c and the weights of one product of Gauss–Hermite rules."""
    nodes, weights = hermegauss(order)
    normal = nodes, weights / weights.sum()
    law = normal if source is WIDE else (np.array([-1.0, 1.0]), np.full(2, 0.5))
    points, shares = (
        np.reshape(np.meshgrid(*each), (len(Q) + 1, -1))
        for each in zip(*[normal] * len(Q), law, strict=True)
    )
    c = points[-1:] * source["variance"] ** 0.5
    return Q @ c + np.linalg.cholesky(S - Q @ Q.T) @ points[:-1], c, shares.prod(0)


def by_differences(g, Q, v, c, w):
    """Return J, by central differences and not by Stein's lemma, and Ψ."""
    shifts = 1e-5 * np.eye(len(v))[..., None]
    J = np.transpose([(g(v + h, c) - g(v - h, c)) @ w / 2e-5 for h in shifts])
    return J, g(v, c) * w @ c.T - J @ Q


@pytest.mark.parametrize("source", [WIDE, SIGNS])
def test_logistic_regression_equals_a_plain_sum(source):
    Q, S = np.array([[0.8]]), np.array([[1.5]])
    v, c, w = on_a_grid(Q, S, source, 250)
    b, theory = expit(2 * c), algorithm({"kind": "logistic", "gain": 2}, sources=[source])
    J, psi = by_differences(lambda v, c: expit(2 * c) - expit(v), Q, v, c, w)
    C = (b * (1 - expit(v)) ** 2 + (1 - b) * expit(v) ** 2) @ w
    np.testing.assert_allclose(np.ravel(theory.expectations(Q, S)), [*J[0], *psi[0], *C], atol=1e-8)
    entropies = [-(b * log_expit(x) + (1 - b) * log_expit(-x))[0] @ w for x in (v, 2 * c)]
    assert theory.excess_loss(Q, S) == pytest.approx(entropies[0] - entropies[1], abs=1e-8)


def test_logistic_regression_at_a_huge_gain_is_the_perceptron():
    size, rule = 1e4, {"kind": "logistic", "gain": 1e4}
    _, psi, C = algorithm(rule).expectations(np.array([[0.6 * size]]), np.array([[size**2]]))
    assert C.item() == pytest.approx(np.arccos(0.6) / np.pi, abs=1e-4)
    assert psi.item() == pytest.approx((2 * np.pi) ** -0.5, abs=1e-6)


@pytest.mark.parametrize("source", [WIDE, SIGNS])
@pytest.mark.parametrize("average", [False, True])
def test_the_committee_equals_a_plain_sum(source, average):
    def difference(v, c):
        return erf(c[0] / 2**0.5) - erf(v / 2**0.5).sum(0) / (2 if average else 1)

    def slopes(v):
        return (2 / np.pi) ** 0.5 * np.exp(-v * v / 2)

    rule = {"kind": "committee", "noise": 0.3, "average": average}
    theory, (v, c, w) = algorithm(rule, 2, sources=[source]), on_a_grid(Q2, S2, source, 44)
    expected = by_differences(lambda v, c: difference(v, c) * slopes(v), Q2, v, c, w)
    C = slopes(v) * (difference(v, c) ** 2 + 0.09) * w @ slopes(v).T
    for found, exact in zip(theory.expectations(Q2, S2), (*expected, C), strict=True):
        np.testing.assert_allclose(found, exact, atol=1e-8)
    assert theory.excess_loss(Q2, S2) == pytest.approx(difference(v, c) ** 2 @ w / 2, abs=1e-8)


def sign_of_the_error(Q, S):
    slope = (2 / np.pi / (1 - 2 * Q + S + 0.25)) ** 0.5
    return -slope, slope, 1


def perceptron(Q, S):
    return -((2 / np.pi / S) ** 0.5), (2 / np.pi) ** 0.5, 4 / np.pi * np.arccos(Q / S**0.5)


def rectified(Q, S):
    """g = max(c, 0) − max(v, 0), whose C is the arc-cosine kernel's."""
    angle = np.arccos(Q / S**0.5)
    kernel = S**0.5 * (np.sin(angle) + (np.pi - angle) * np.cos(angle)) / (2 * np.pi)
    return -0.5, 0.5, (1 + S) / 2 - 2 * kernel


@pytest.mark.parametrize(
    ("rule", "exact"),
    [
        ({"formula": "sign(c1 + noise/2 - v1)"}, sign_of_the_error),
        ({"formula": "sign(exp(c1 + noise/2) - exp(v1))"}, sign_of_the_error),
        ({"function": lambda v, c, e: np.where(c + e / 2 > v, 1, -1)}, sign_of_the_error),
        ({"formula": "2*sign(c1) * (v1*sign(c1) < 0)"}, perceptron),
        ({"function": lambda v, c, e: np.sign(c) - np.sign(v)}, perceptron),
        ({"function": lambda v, c, e: c.clip(0) - np.maximum(v, 0)}, rectified),
    ],
)
def test_jumps_and_corners_are_integrated_exactly(rule, exact):
    theory = algorithm(rule).at_resolution(2.0)
    for Q, S in STATES:
        found = np.ravel(theory.expectations(np.array([[Q]]), np.array([[S]])))
        np.testing.assert_allclose(found, exact(Q, S), atol=1e-4)


@pytest.mark.parametrize("source", [{"beta": 0.6}, {"kind": "laplace"}, {"kind": "exponential"}])
@pytest.mark.parametrize("score", ["-x^3 + x^2", "tanh(x)", "abs(x)"])
def test_a_score_typed_as_a_rule_has_icas_expectations(source, score):
    keys = {"tau": 1, "sources": [source], "prior": {"sparsity": [0.2]}, "initial": {"overlap": 0}}
    ica = algorithm_of(mf.Problem(score=score, **keys)).expectations(Q2[:1], np.eye(1))
    typed = mf.Problem(rule={"formula": score.replace("x", "v1")}, **keys)
    found = algorithm_of(typed).expectations(Q2[:1], np.eye(1))
    np.testing.assert_allclose(found[1:], ica[1:], atol=1e-5 if "abs" in score else 1e-8)


def test_in_many_dimensions_the_estimate_covers_the_error():
    def g(v, c, noise):
        residual = erf(c / 2**0.5).sum(0) + 0.3 * noise - erf(v / 2**0.5).sum(0)
        return residual * (2 / np.pi) ** 0.5 * np.exp(-v * v / 2)

    Q = 0.5 * np.eye(4) + 0.1 * np.cos(np.arange(16)).reshape(4, 4)
    exact = algorithm({"kind": "committee", "noise": 0.3}, 4, 4).expectations(Q, np.eye(4))
    theory = algorithm({"function": g}, 4, 4).at_resolution(1.5)
    found, cubature = theory.expectations(Q, np.eye(4)), theory.cubature
    assert isinstance(cubature._last.family, LatticeRules)
    error = abs(found.C - exact.C).max() / exact.C.max()
    assert error < 2 * cubature.error < 0.05
