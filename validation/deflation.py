"""Estimates with little or no noise of their own: python -m validation.deflation [PART ...]

`particles` judges ICA at zero, tiny and unequal rates by particles. `sgd` judges those problems by
`compare`, and `free` does so for several free estimates, some of them alike or at 0.
"""

import sys
import warnings
from collections.abc import Iterator
from time import process_time
from typing import Any

import numpy as np
import xarray as xr
from scipy.special import expit

import meanfield_pde as mf
from validation.reference.particles import particles
from validation.reference.solution import Marginals

SWITCH, RATE = 60.0, 0.03
TIMES, EDGES = np.array([SWITCH, 2 * SWITCH]), np.linspace(-5, 5, 41)
CLOSURES = "pairs", "marginals"
METHODS = "joint", *CLOSURES
PAIR = mf.Problem(
    tau=RATE,
    score="-x^3",
    sources=[{"beta": 1.0}, {"beta": 0.9}],
    prior={"sparsity": [0.4, 0.3]},
    regularizer={"kind": "l1", "strength": 0.2},
    initial={"overlap": [[0.7, 0.2], [0.3, 0.6]]},
)
SLAB = {"kind": "gaussian", "sparsity": [0.4, 0.3]}
TWO_RULES = ["c1 + 0.5*noise - v1", "c1^2 - 1 - v2 + 0.3*v1"]

Case = tuple[str, mf.Problem, tuple[str, ...]]


def in_turn(first: list[float], second: list[float]) -> dict[str, Any]:
    return {"times": [0, SWITCH], "values": [first, second], "interpolation": "step"}


def handed_over(t: float) -> list[float]:
    return [RATE * expit((t - SWITCH) / 4), RATE * expit((SWITCH - t) / 4)]


def ica_cases() -> Iterator[Case]:
    forward, backward = in_turn([RATE, 0], [0, RATE]), in_turn([0, RATE], [RATE, 0])
    for name, tau in {
        "first frozen": [0, RATE],
        "second frozen": [RATE, 0],
        "second at 1e-6": [RATE, 1e-6],
        "second at 3e-4": [RATE, 3e-4],
        "in turn": forward,
        "in reverse": backward,
        "in reverse, 1e-4": in_turn([1e-4, RATE], [RATE, 1e-4]),
        "handed over": handed_over,
    }.items():
        yield name, PAIR.replace(tau=tau), METHODS
    yield "Löwdin", PAIR.replace(tau=forward, orthogonalization="lowdin"), METHODS
    yield "tangent", PAIR.replace(tau=backward, gradient="tangent"), METHODS
    yield "Gaussian slab", PAIR.replace(tau=backward, prior=SLAB), METHODS
    three = PAIR.replace({"initial.overlap": [[0.6, 0.2], [0.2, 0.6], [0.3, -0.3]]})
    yield "three on two", three.replace(tau=in_turn([RATE, 0, 0], [0, RATE, 0])), METHODS
    yield "three on two, all learn", three, METHODS
    one_source = {"sources": [{"beta": 1.0}], "prior": {"sparsity": [0.3]}}
    one_source |= {"initial": {"overlap": [[0.6], [0.4]]}, "orthogonalization": "lowdin"}
    yield "two on one, Löwdin", PAIR.replace(one_source), METHODS


def committee(k: int, **keys: Any) -> mf.Problem:
    """Return k units under L1 that learn two, from a start without symmetry."""
    overlap = 0.25 * np.random.default_rng(k).standard_normal((k, 2))
    start = {"overlap": overlap, "second_moment": overlap @ overlap.T + 0.3 * np.eye(k)}
    return mf.Problem(
        tau=0.4,
        rule={"kind": "committee", "noise": 0.3},
        prior={"sparsity": [0.2, 0.2]},
        regularizer={"kind": "l1", "strength": 0.03},
        initial=start,
    ).replace(keys)


def from_zero(formulas: list[str], tau: Any = 0.5, **keys: Any) -> mf.Problem:
    penalty, prior = {"kind": "l1", "strength": 0.1}, {"sparsity": [0.2]}
    rule = {"formula": formulas}
    return mf.Problem(tau=tau, rule=rule, prior=prior, regularizer=penalty).replace(keys)


def free_cases() -> Iterator[Case]:
    switched = {"times": [0, 3], "values": [[0.5, 0], [0, 0.5]], "interpolation": "step"}
    slab = {"kind": "gaussian", "sparsity": [0.3]}
    yield "from 0", from_zero(TWO_RULES), METHODS
    yield "from 0, second frozen", from_zero(TWO_RULES, [0.5, 0]), METHODS
    yield "from 0, second at 1e-6", from_zero(TWO_RULES, [0.5, 1e-6]), METHODS
    yield "from 0, in turn", from_zero(TWO_RULES, switched), METHODS
    yield "from 0, in turn, slab", from_zero(TWO_RULES, switched, prior=slab), METHODS
    yield "three from 0", from_zero([*TWO_RULES, "noise - v3 + 0.5*v1"]), METHODS
    yield "alike from 0", from_zero([TWO_RULES[0], "c1 + 0.5*noise - v2"]), METHODS
    yield "alike at first", from_zero([TWO_RULES[0], "c1 + 0.5*noise - 0.3*v2"]), METHODS
    on_a_line = {"overlap": [[0.2], [0.1]], "second_moment": [[0.29, -0.23], [-0.23, 0.26]]}
    yield "from a line", from_zero(TWO_RULES, initial=on_a_line), METHODS
    near = {"overlap": [[0.11, 0.1], [0.1, 0.11]], "second_moment": [[0.3, 0.298], [0.298, 0.3]]}
    yield "plateau", committee(2, initial=near), METHODS
    yield "four units", committee(4), CLOSURES
    yield "four units, slab", committee(4, prior=SLAB), CLOSURES
    yield "six units", committee(6, tau=0.3), CLOSURES


def solved(name: str, problem: mf.Problem, method: str, times: Any) -> xr.Dataset | None:
    """Return the solution, and begin its row. A miss of `tol` shows in the `error` there."""
    began, tol = process_time(), 1e-2 if problem.k > 2 or problem.prior.law else None
    print(f"{name:26}{method:10}", end="")
    try:
        with warnings.catch_warnings(action="ignore", category=mf.AccuracyWarning):
            result = mf.solve(
                problem, times, bins=EDGES, method=method, tol=tol, max_work=1e9, progress=False
            )
    except mf.RunError as error:
        print(f"{process_time() - began:6.1f} s  {error}", flush=True)
        return None
    print(f"{process_time() - began:6.1f} s  error {result.error.max().item():.1e}", end="  ")
    return result


def by_particles(name: str, problem: mf.Problem, methods: tuple[str, ...]) -> bool:
    """Return whether each gap is within `error` and twice the particles' own uncertainty."""
    reference, is_right = particles(problem, TIMES, EDGES, count=400_000, steps=240), True
    for method in methods:
        if (result := solved(name, problem, method, TIMES)) is None:
            return False
        gaps = Marginals.of(result).gaps(reference.solution, result.weight.values)
        ratio = (gaps / (result.error.values[:, None] + 2 * reference.uncertainty)).max()
        Q, R, cdf, _ = gaps.max(axis=0)
        print(f"Q {Q:.1e}  R {R:.1e}  CDF {cdf:.1e}  {ratio:.2f} of the bound", flush=True)
        is_right &= ratio <= 1
    return is_right


def by_sgd(name: str, problem: mf.Problem, methods: tuple[str, ...]) -> bool:
    """Return whether `compare` accepts every solution that is exact enough to be judged."""
    times, n = (TIMES, 1000) if problem.score else ([3, 6], 4000)
    runs, is_right = mf.simulate(problem, times, n=n, runs=8, bins=EDGES, progress=False), True
    for method in methods:
        if (result := solved(name, problem, method, times)) is None:
            continue
        if result.error.max() > 0.1:
            print("not judged")
            continue
        verdict = mf.compare(result, runs)
        of_laws = (verdict.distance / verdict.distance_limit).max().item()
        of_Q = (verdict.Q_distance / verdict.Q_limit).max().item()
        agrees = bool(verdict.agrees.all())
        print(f"agrees {agrees}: laws {of_laws:.2f} and Q {of_Q:.2f} of their limits", flush=True)
        is_right &= agrees
    return is_right


PARTS = {
    "particles": (by_particles, ica_cases),
    "sgd": (by_sgd, ica_cases),
    "free": (by_sgd, free_cases),
}


def main(parts: list[str]) -> int:
    verdicts = [judge(*case) for judge, cases in map(PARTS.get, parts) for case in cases()]
    print(f"{sum(verdicts)} of {len(verdicts)} problems pass.")
    return not all(verdicts)


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:] or list(PARTS)))
