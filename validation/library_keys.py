"""The keys that stand for a library's settings: python -m validation.library_keys

It needs the extra `learners`. Each setting runs in scikit-learn, in river or in a literal loop, and
goes through `from_estimates`. `compare` must accept it under the keys that the manual gives, and
reject it under the keys that one might have taken in their place.
"""

import sys
from functools import partial
from typing import NamedTuple

import numpy as np
from numpy.polynomial.hermite_e import hermegauss
from river import linear_model, optim

import meanfield_pde as mf
from validation import learners

N, RUNS, TIMES = 500, 16, [1, 4]
TAU, STRENGTH, NOISE = 0.5, 0.2, 0.5
LASSO = mf.Problem(
    tau=TAU,
    rule={"kind": "regression", "noise": NOISE},
    prior={"sparsity": [0.1]},
    regularizer={"kind": "l1", "strength": STRENGTH, "cumulative": True},
)
PLAIN = {"regularizer.cumulative": False}
BETA, BATCH, BLUR = 0.6, 4, 0.7  # the momentum, the mini-batch, and the noise in each feature


class Setting(NamedTuple):
    learner: learners.Learner  # which reads the settings of `problem`, and adds its own
    keys: dict  # that the manual gives
    rival: dict  # that must be rejected
    problem: mf.Problem = LASSO
    n: int = N


def fitted(problem, samples, labels, **settings):
    model = learners.estimator(problem, samples.shape[1]).set_params(**settings)
    return model.fit(samples, labels).coef_.ravel()


def standardized(problem, samples, labels):
    """Features of variance 1, with eta0 = τ/n and alpha = λ/√n. Then x is √n times `coef_`."""
    return N**0.5 * fitted(problem, samples * N**0.5, labels, eta0=TAU / N, alpha=STRENGTH / N**0.5)


def sample_by_sample(problem, samples, labels, **settings):
    model = learners.estimator(problem, samples.shape[1]).set_params(**settings)
    for sample, label in zip(samples[:, None], labels[:, None], strict=True):
        model.partial_fit(sample, label)
    return model.coef_


def with_momentum(problem, samples, labels):
    """The heavy ball on the loss and the penalty together, as an optimizer of PyTorch's has it."""
    w, velocity = np.zeros((2, N))
    for sample, label in zip(samples, labels, strict=True):
        velocity = BETA * velocity + (w @ sample - label) * sample + STRENGTH / N * np.sign(w)
        w -= TAU * (1 - BETA) * velocity
    return w


def river_with_momentum(problem, samples, labels):
    """river's L1 passes its optimizer by, so the momentum does not enlarge it."""
    n, optimizer = samples.shape[1], optim.Momentum(TAU * (1 - BETA) / 2, BETA)
    model = linear_model.LinearRegression(optimizer, l1=2 * STRENGTH / n, intercept_lr=0)
    return learners.one_by_one(model, samples, labels)


def in_batches(problem, samples, labels):
    """Dual averaging on the mean gradient of each batch."""
    w, Z, theta = np.zeros(N), np.zeros(N), 0.0
    for rows, told in zip(samples.reshape(-1, BATCH, N), labels.reshape(-1, BATCH), strict=True):
        Z += TAU * (told - rows @ w) @ rows / BATCH
        theta += TAU * STRENGTH / N
        w = np.sign(Z) * np.maximum(abs(Z) - theta, 0)
    return w


def on_noisy_features(problem, samples, labels):
    """The labels come from the clean features. Then x is 1 + s² times `coef_`."""
    rng = np.random.default_rng(samples[0].view(np.uint64))  # the same for a run's two passes
    noisy = samples + BLUR / N**0.5 * rng.standard_normal(samples.shape)
    return (1 + BLUR**2) * fitted(problem, noisy, labels)


def settings() -> dict[str, Setting]:
    alpha, slower = STRENGTH / N, {"tau": TAU * (1 - BETA)}
    ridge = {"regularizer": {"formula": "x", "strength": STRENGTH}}
    mixed = {"regularizer": {"formula": "0.3*sign(x) + 0.7*x", "strength": STRENGTH}}
    elastic = {"penalty": "elasticnet", "l1_ratio": 0.3}
    blurred = {"tau": TAU * (1 + BLUR**2), "rule.noise": np.hypot(NOISE, BLUR * np.hypot(1, NOISE))}
    return {
        "features of variance 1": Setting(standardized, {}, PLAIN),
        "invscaling": Setting(
            partial(fitted, learning_rate="invscaling", eta0=2.0, power_t=0.25),
            {"tau": f"2 / (1 + {N}*t)^0.25"},
            {"tau": "2 / (1 + t)^0.25"},
        ),
        "optimal": Setting(
            partial(fitted, learning_rate="optimal"),
            {"tau": f"1 / ({alpha**0.25} + {alpha * N}*t)"},
            {},
            LASSO.replace(rule={"kind": "logistic", "gain": 3}),
        ),
        "l2": Setting(partial(fitted, penalty="l2"), ridge, PLAIN),
        "partial_fit": Setting(sample_by_sample, PLAIN, {}, n=200),
        "partial_fit, elasticnet": Setting(
            partial(sample_by_sample, **elastic), mixed, PLAIN, n=200
        ),
        "momentum": Setting(with_momentum, PLAIN, PLAIN | slower),
        "momentum in river": Setting(
            river_with_momentum, {"regularizer.strength": STRENGTH * (1 - BETA)}, {}, n=200
        ),
        "mini-batches": Setting(in_batches, {"tau": TAU / BATCH}, {}),
        "noisy features": Setting(on_noisy_features, blurred, {"tau": blurred["tau"]}),
    }


def judged(name: str, right: mf.Problem, rival: mf.Problem, X, U) -> list[str]:
    """Print how the snapshots compare with both problems, and return what failed."""
    ours, other = (
        mf.compare(mf.solve(problem, TIMES), mf.from_estimates(problem, X, U, TIMES))
        for problem in (right, rival)
    )
    gap, error = (ours[key].values.ravel()[-1] for key in ("Q_difference", "Q_standard_error"))
    verdicts = ["accepted" if each.agrees.all() else "rejected" for each in (ours, other)]
    print(f"{name:26}{verdicts[0]:10}{gap:+.4f} ± {error:.4f}   {verdicts[1]}", flush=True)
    return [] if verdicts == ["accepted", "rejected"] else [f"{name}: {ours.verdict}"]


def ica_on_noisy_samples() -> list[str]:
    """Whitened, y + s w is the model again, with the source (c + s ε)/√(1 + s²)."""
    tau, blur, rng = 0.1, 0.4, np.random.default_rng(0)
    keys = {"tau": tau, "score": "-x^3", "prior": {"sparsity": [0.1]}}
    clean = mf.Problem(**keys, sources=[{"kind": "rademacher"}], initial={"overlap": [[0.7]]})
    nodes, weights = hermegauss(8)
    values = np.add.outer([-1, 1], blur * nodes).ravel() / np.hypot(1, blur)
    source = {"values": values, "probabilities": np.tile(weights / weights.sum() / 2, 2)}
    start = mf.simulate(clean, [0], n=N, runs=4 * RUNS)
    u, x, X = start.state_components.values[:, 0], start.state_estimates.values[:, 0], []
    for steps in np.diff(TIMES, prepend=0) * N:
        for c in rng.choice([-1, 1], (steps, len(x))):
            z, w = rng.standard_normal((2, *x.shape))
            y = (z + np.outer(c / N**0.5 - z @ u / N, u) + blur * w) / np.hypot(1, blur)
            x = x - tau / N**0.5 * ((x * y).sum(1, keepdims=True) / N**0.5) ** 3 * y
            x /= np.sqrt((x**2).mean(1, keepdims=True))
        X.append(x[:, None])
    noisy = clean.replace(sources=[source])
    return judged("ICA on noisy samples", noisy, clean, np.swapaxes(X, 0, 1), u)


def main() -> None:
    print(f"{'':26}its keys  Q less the theory's  the rival keys")
    faults = []
    for seed, (name, (learner, keys, rival, problem, n)) in enumerate(settings().items()):
        X, U = learners.snapshots(learner, problem, TIMES, n, RUNS, seed)
        faults += judged(name, problem.replace(keys), problem.replace(rival), X, U)
    sys.exit("\n".join(faults + ica_on_noisy_samples()) or None)


if __name__ == "__main__":
    main()
