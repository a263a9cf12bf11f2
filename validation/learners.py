"""scikit-learn's and river's SGD with L1, set to follow a problem. It needs the extra `learners`.

A library's sample is y/√n, so that its coefficients are x. Then its rate is τ and its penalty λ/n.
"""

from collections.abc import Callable, Sequence

import numpy as np
from river import linear_model, optim
from scipy.special import expit, ndtr
from sklearn.linear_model import SGDClassifier, SGDRegressor

import meanfield_pde as mf

Learner = Callable[[mf.Problem, np.ndarray, np.ndarray], np.ndarray]  # from samples and labels

ONE_PASS = {"fit_intercept": False, "shuffle": False, "max_iter": 1, "tol": None}


def labels(problem: mf.Problem, c: np.ndarray, noise: np.ndarray) -> np.ndarray:
    """The labels of samples with the sources c, from a standard normal for each."""
    rule = problem.to_dict()["rule"]
    if rule["kind"] == "regression":
        return c + rule["noise"] * noise
    return ndtr(noise) < expit(rule["gain"] * c)


def estimator(problem: mf.Problem, n: int) -> SGDRegressor | SGDClassifier:
    keys = ONE_PASS | {"penalty": "l1", "alpha": problem.regularizer.strength / n}
    keys |= {"learning_rate": "constant", "eta0": problem.tau}
    if problem.algorithm == "regression":
        return SGDRegressor(**keys)
    return SGDClassifier("log_loss", **keys)


def scikit_learn(problem: mf.Problem, samples: np.ndarray, labels: np.ndarray) -> np.ndarray:
    return estimator(problem, samples.shape[1]).fit(samples, labels).coef_.ravel()


def river(problem: mf.Problem, samples: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """river's squared loss lacks the factor ½, so it takes half the rate and twice the penalty."""
    is_squared, n = problem.algorithm == "regression", samples.shape[1]
    kind = linear_model.LinearRegression if is_squared else linear_model.LogisticRegression
    factor = 2 if is_squared else 1
    penalty = factor * problem.regularizer.strength / n
    model = kind(optim.SGD(problem.tau / factor), l1=penalty, intercept_lr=0)
    return one_by_one(model, samples, labels)


def one_by_one(model, samples: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """The weights of a model of river's, once it has learned each sample."""
    for sample, label in zip(samples.tolist(), labels.tolist(), strict=True):
        model.learn_one(dict(enumerate(sample)), label)
    weights = model.weights
    return np.array([weights[j] for j in range(samples.shape[1])])


def component(problem: mf.Problem, n: int) -> np.ndarray:
    """u (n,), with each atom in its exact share of the rows."""
    return np.repeat(problem.prior.atoms[:, 0], np.rint(n * problem.prior.weights).astype(int))


def snapshots(
    learner: Learner, problem: mf.Problem, times: Sequence[float], n: int, runs: int, seed: int = 0
) -> tuple[np.ndarray, np.ndarray]:
    """X (run, time, 1, n) and u. `fit` shows only its end, so each time has a pass of its own."""
    u, steps, X = component(problem, n), np.rint(n * np.array(times)).astype(int), []
    for rng in np.random.default_rng(seed).spawn(runs):
        samples = rng.standard_normal((steps[-1], n))
        samples /= n**0.5
        told = labels(problem, samples @ u, rng.standard_normal(steps[-1]))
        X.append([[learner(problem, samples[:count], told[:count])] for count in steps])
    return np.array(X), u
