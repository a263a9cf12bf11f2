"""`ensemble` against literal SGD, and against the theory of large n.

Run as `python -m validation.ensemble [PART …]`, with the parts shares, small_n, large_n and
marginals.
"""

import math
import sys
from pathlib import Path

import numpy as np
import xarray as xr

import meanfield_pde as mf
from meanfield_pde.finite_n.ensemble import DEFAULT_TOL
from meanfield_pde.finite_n.long_steps.tails import least_n
from meanfield_pde.model.problem import schedules_of

REFERENCES = Path(__file__).parents[1] / "tests" / "data" / "reference"
QUIET = {"workers": 1, "progress": False}

_TWO_SOURCES = mf.Problem(
    tau=0.03,
    score="-x^3",
    sources=[{"beta": 1.0}, {"beta": 0.0}],
    prior={"sparsity": [0.5, 0.3]},
    initial={"overlap": [[0.45, 0.45 * (2 / 1.2) ** 0.5]]},  # κ₁Q₁² = κ₂Q₂² is the boundary
)
_L1 = {"regularizer": {"kind": "l1", "strength": 0.1}}
_STRONG = {"regularizer": {"kind": "l1", "strength": 1.0}}
_RANDOM = {"initial": {"random": 1}, "tau": 0.02}
# A problem, n and the last time.
CONTESTS = {
    "boundary": (_TWO_SOURCES, 100, 150),
    "boundary, L1": (_TWO_SOURCES.replace(_L1), 100, 150),
    "random": (_TWO_SOURCES.replace(_RANDOM), 20, 600),
    "random, L1": (_TWO_SOURCES.replace(_RANDOM | _L1), 20, 600),
}


def sparse(size: float, **keys) -> dict:
    """Return the source that is ±size or 0, with variance 1 unless `keys` scale it."""
    rare = 0.5 / size**2
    return {"values": [-size, 0, size], "probabilities": [rare, 1 - 2 * rare, rare], **keys}


def _alone(tau: float, score: str, source: dict, overlap: float, **keys) -> mf.Problem:
    start, prior = {"overlap": [[overlap]]}, {"sparsity": [0.5]}
    return mf.Problem(tau=tau, score=score, sources=[source], prior=prior, initial=start, **keys)


# A problem, and times from early to near its steady state.
SMALL_N = {
    "−x³, τ = 0.05": (_alone(0.05, "-x^3", {"beta": 1.0}, 0.5), [10, 40, 120]),
    "−x³, τ = 0.15": (_alone(0.15, "-x^3", {"beta": 1.0}, 0.8), [5, 10, 30]),
    "−x³, L1": (_alone(0.04, "-x^3", {"beta": 0.0}, 0.7, **_L1), [10, 40, 120]),
    "−x³, strong L1": (_alone(0.03, "-x^3", {"beta": 1.0}, 0.97, **_STRONG), [2, 8, 25]),
    "x², exponential": (_alone(0.05, "x^2", {"kind": "exponential"}, 0.3), [10, 30, 60]),
    "x³, Laplace": (_alone(0.003, "x^3", {"kind": "laplace"}, 0.5), [30, 60, 120]),
    "Oja, τ = 0.5": (_alone(0.5, "x", {"kind": "gaussian", "variance": 2}, 0.3), [2, 8, 20]),
    "Oja, sparse": (_alone(0.2, "x", sparse(10, variance=2), 0.5), [3, 10, 25]),
    "Oja, sparse, L1": (_alone(0.04, "x", sparse(10, variance=2), 0.5, **_L1), [10, 30, 90]),
    "x³, sparse": (_alone(0.004, "x^3", sparse(5), 0.5), [8, 25, 60]),
}


def outcomes(result: xr.Dataset) -> np.ndarray:
    """The shares of runs whose one estimate ends on source 1, on source 2 and on neither."""
    found = (abs(result.Q.values[:, -1, 0]) > 0.8).mean(0)
    return np.append(found, 1 - found.sum())


def standard_errors_apart(first: np.ndarray, second: np.ndarray, runs: int) -> float:
    """The largest gap between two sets of shares, each from so many runs."""
    pooled = (first + second) / 2
    error = np.sqrt(2 * np.maximum(pooled * (1 - pooled), 1 / runs) / runs)
    return float((abs(first - second) / error).max())


def predicted(problem: mf.Problem, times: list[float], n: int, runs: int) -> xr.Dataset:
    """With the seed 1, so that not even the starts are those of the SGD runs."""
    method = "full" if problem.regularizer else "reduced"
    return mf.ensemble(problem, times, n=n, runs=runs, seed=1, method=method, bins=2, **QUIET)


def literal(problem: mf.Problem, times: list[float], n: int, runs: int) -> xr.Dataset:
    method = "full" if problem.regularizer else "reduced"
    return mf.simulate(problem, times, n=n, runs=runs, method=method, bins=2, **QUIET)


def shares(runs: int = 3000) -> None:
    print(f"Shares of {runs} runs on source 1, source 2 and neither: SGD, ensemble, the gap in SE")
    for name, (problem, n, last) in CONTESTS.items():
        both = [outcomes(call(problem, [last], n, runs)) for call in (literal, predicted)]
        gap = standard_errors_apart(*both, runs)
        print(f"{name:14} n = {n:<4}", *(each.round(3) for each in both), f"{gap:.1f}", flush=True)


def small_n(runs: int = 1000) -> None:
    """At n = 10, by single samples, and at the least n at which they are a diffusion.

    The spread is the range of the middle 68% of the runs, which rare jumps do not sway.
    """
    print(f"|Q| over {runs} runs at three times: the gap in the mean over SGD's standard deviation")
    print(f"(SE {(2 / runs) ** 0.5:.3f}), and the ratio of the spreads")
    for name, (problem, times) in SMALL_N.items():
        least = math.ceil(least_n(problem, schedules_of(problem), DEFAULT_TOL))
        for n in 10, least:
            calls = literal, predicted
            sgd, ours = (abs(c(problem, times, n, runs).Q.values[..., 0, 0]) for c in calls)
            gap = (ours.mean(0) - sgd.mean(0)) / sgd.std(0)
            ranges = [np.diff(np.quantile(Q, [0.16, 0.84], axis=0), axis=0)[0] for Q in (ours, sgd)]
            row = gap.round(2), (ranges[0] / ranges[1]).round(2)
            print(f"{name:16} n = {n:<4}", *row, flush=True)


def large_n(n: int = 10**6, runs: int = 1000) -> None:
    """Here a step draws few of its samples, and the linear theory has the exact covariance."""
    print(f"The standard deviation of Q at n = {n}, over that of fluctuations, at three times")
    for name, (problem, times) in SMALL_N.items():
        if not problem.regularizer:
            ours = predicted(problem, times, n, runs).Q.std("run")
            ratio = (ours / mf.fluctuations(problem, times, n=n).Q_std).values.ravel()
            print(f"{name:16} {runs} runs", ratio.round(2), flush=True)


def marginals(n: int = 5000, runs: int = 100) -> None:
    print("The largest L1 distance of a pooled marginal from solve's, on bins of width 0.02,")
    print("and the same between two halves of the runs, halved, which is that of chance alone")
    bins = np.linspace(-4, 4, 401)
    for name in "sparse-l1", "competition-l1", "strong-l1", "narrow-l1":
        problem = mf.load_problem(REFERENCES / f"{name}.toml")
        ours = mf.ensemble(problem, n=n, runs=runs, bins=bins, **QUIET).isel(time=-1)
        theory = mf.solve(problem, bins=bins, **QUIET).isel(time=-1)
        each = ours.counts / ours.rows
        halves = each[::2].mean("run") - each[1::2].mean("run")
        distance, chance = (
            float((abs(gap).sum("x") * ours.weight).sum("atom").max())
            for gap in (0.02 * (ours.marginal - theory.marginal), halves / 2)
        )
        bias = abs((ours.Q.mean("run") - theory.Q) / ours.Q.std("run")).max()
        print(
            f"{name:16}{distance:.4f} {chance:.4f}   Q's mean is off by {bias:.2f} spreads;",
            f"step_error {ours.step_error:.3f}, {int(ours.steps)} steps",
            flush=True,
        )


if __name__ == "__main__":
    parts = {part.__name__: part for part in (shares, small_n, large_n, marginals)}
    for name in sys.argv[1:] or parts:
        parts[name]()
