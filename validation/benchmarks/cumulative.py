"""The cumulative penalty against scikit-learn: python -m validation.benchmarks.cumulative

On `cumulative/lasso` the peer's task is 20 runs of `SGDRegressor` at n = 5000, of 150,000 samples
each. The samples of one run take 3 GB in single precision, so only its first third is timed, with
the drawing of the data, and that is scaled by 60. `solve` and `simulate` are timed whole.

The peer has NumPy's fastest generator, memory that is already mapped, no check of its input, and
features that need no scaling. Double precision takes about as long. It is not charged for the two
earlier output times, although `fit` shows only its end.
"""

import json
import math

import numpy as np
import sklearn
from sklearn.linear_model import SGDRegressor

import meanfield_pde as mf
from validation import learners
from validation.benchmarks.problems import REFERENCE
from validation.benchmarks.timing import Stopwatch

PROBLEM = mf.load_problem(REFERENCE / "cumulative" / "lasso.toml")
N, RUNS, END, TIMED = 5000, 20, 30, 10
ROUNDS = 3


def _peer(samples: np.ndarray, seed: int) -> tuple[float, float, np.ndarray]:
    """The seconds that drawing the data and fitting take, and the estimate x."""
    rng, strength = np.random.Generator(np.random.SFC64(seed)), PROBLEM.regularizer.strength
    u = (learners.component(PROBLEM, N) / math.sqrt(N)).astype(samples.dtype)
    rates = {"learning_rate": "constant", "eta0": PROBLEM.tau / N, "alpha": strength / math.sqrt(N)}
    model = SGDRegressor(penalty="l1", **rates, **learners.ONE_PASS)
    with Stopwatch() as drawing:
        rng.standard_normal(dtype=samples.dtype, out=samples)
        noise = rng.standard_normal(len(samples), dtype=samples.dtype)
        labels = learners.labels(PROBLEM, samples @ u, noise)
    with Stopwatch() as fitting, sklearn.config_context(assume_finite=True):
        model.fit(samples, labels)
    return drawing.seconds, fitting.seconds, math.sqrt(N) * model.coef_


def measure() -> dict[str, float]:
    """An `_ns` is for one step. The shares of zeros, at t = 10, show that all do the same work."""
    samples, quiet = np.ones((TIMED * N, N), np.float32), {"workers": 1, "progress": False}
    seconds = dict.fromkeys(("drawing", "fitting", "simulate", "solve"), math.inf)
    for seed in range(ROUNDS):
        drawing, fitting, x = _peer(samples, seed)
        with Stopwatch() as simulating:
            runs = mf.simulate(PROBLEM, n=N, runs=1, seed=seed, **quiet)
        with Stopwatch() as solving:
            theory = mf.solve(PROBLEM, **quiet)
        times = drawing, fitting, simulating.seconds, solving.seconds
        seconds = {name: min(seconds[name], new) for name, new in zip(seconds, times, strict=True)}
    peer_step = (seconds["drawing"] + seconds["fitting"]) / len(samples)
    our_step = seconds["simulate"] / (END * N)
    shares = (float(r.zero_mass.sel(time=TIMED, estimate=1) @ r.weight) for r in (theory, runs))
    return {
        "solve_against_scikit_learn": peer_step * END * N * RUNS / seconds["solve"],
        "step_against_scikit_learn": peer_step / our_step,
        "step_against_fit_alone": seconds["fitting"] / len(samples) / our_step,
        "solve_seconds": seconds["solve"],
        "scikit_learn_scaled_seconds": peer_step * END * N * RUNS,
        "scikit_learn_ns": 1e9 * peer_step,
        "simulate_ns": 1e9 * our_step,
        **dict(zip(("solve_zeros", "simulate_zeros"), shares, strict=True)),
        "scikit_learn_zeros": float(np.mean(x == 0)),
    }


if __name__ == "__main__":
    print(json.dumps(measure(), indent=2))
