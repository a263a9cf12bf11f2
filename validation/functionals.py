"""`expect`, `information` and `distance` against exact laws: python -m validation.functionals

[COUNT [SEED]] problems are drawn, with one estimate. Each is solved without a penalty, where x given
u is normal, and under L1 to a late time, where it has the Gibbs form, as its steady state has.
"""

import sys
import warnings
from collections.abc import Iterator

import numpy as np
import xarray as xr

import meanfield_pde as mf
from validation.reference.functionals import FUNCTIONS, ExactLaw, gibbs_under_l1, normal
from validation.reference.gaussian import overlaps

Row = tuple[str, float, float, float]  # the measure, its exact value, its true error and `error`

_STEP = 0.00625


def judged(result: xr.Dataset, exact: ExactLaw) -> Iterator[Row]:
    """Yield a row for each functional of a result with one state."""
    for name, g in FUNCTIONS.items():
        ours, value = mf.expect(result, g), exact.expect(g)
        yield name, value, abs(ours.value.item() - value), ours.error.item()
    ours = mf.information(result)
    for name, value in exact.information().items():
        error = ours.get(f"{name}_error", ours.error).item()
        yield name, value, abs(ours[name].item() - value), error


def judged_distance(a: xr.Dataset, b: xr.Dataset, exact: dict[str, float]) -> Iterator[Row]:
    ours = mf.distance(a, b)
    for name, value in exact.items():
        error = ours.wasserstein_error if "wasserstein" in name else ours.error
        yield name, value, abs(ours[name].item() - value), error.item()


def one_problem(rng: np.random.Generator) -> Iterator[tuple[str, Row]]:
    kind = rng.choice(np.array([None, "gaussian", "gaussian", "uniform", "exponential"]))
    sparsity, tau, strength = rng.uniform(0.15, 0.9), rng.uniform(0.01, 0.03), rng.uniform(0.1, 0.5)
    problem = mf.Problem(
        tau=tau,
        score="-x^3",
        sources=[{"beta": 0.0}],
        prior={"sparsity": [sparsity]} | ({"kind": kind} if kind else {}),
        initial={"overlap": [[rng.uniform(0.75, 0.9)]]},
    )
    time = rng.uniform(0, 3) / tau
    Q, early = overlaps(problem.to_dict(), np.array([time])).item(), mf.solve(problem, [time])
    gaussian = ExactLaw(normal(Q, 1 - Q**2), kind, sparsity, _STEP)
    yield from (("normal", row) for row in judged(early, gaussian))
    problem = problem.replace(regularizer={"kind": "l1", "strength": strength})
    states, late = mf.steady_states(problem), mf.solve(problem, [100 / tau])
    if not states.sizes["branch"] or abs(states.Q[0] - late.Q).max() > 0.01:
        return  # the start has not learned
    A, B, D = (states[name][0].item() for name in "ABD")
    gibbs = ExactLaw(gibbs_under_l1(A, B, D, tau * strength), kind, sparsity, _STEP)
    for name, result in ("steady state", states.sel(branch=0)), ("late time", late):
        yield from ((name, row) for row in judged(result, gibbs))
        yield from ((name, row) for row in judged_distance(early, result, gaussian.distance(gibbs)))


def main(count: int = 20, seed: int = 0) -> None:
    warnings.simplefilter("ignore", mf.RunawayWarning)  # of the state at Q = 0
    rng = np.random.default_rng(seed)
    rows = [row for _ in range(count) for row in one_problem(rng)]
    print("| Law | Values | Largest true error | Median `error` | Largest true error / `error` |")
    for law in dict.fromkeys(name for name, _ in rows):
        names, *numbers = zip(*(row for name, row in rows if name == law), strict=True)
        value, true, error = np.array(numbers)
        size = np.maximum(abs(value), 1e-4)
        worst = f"{(true / error).max():.2f} ({names[(true / error).argmax()]})"
        figures = f"{(true / size).max():.2%} | {np.median(error / size):.2%} | {worst}"
        print(f"| {law} | {len(names)} | {figures} |")
        for row in zip(names, value, true, error, strict=True):
            if row[2] > row[3]:
                print("  beyond its error: {} = {:.4g}, off by {:.1e} against {:.1e}".format(*row))


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
