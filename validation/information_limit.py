"""The information limit is reached, and never passed: python -m validation.information_limit

[COUNT [SEED]] problems are drawn, each with a penalty and schedules. Neither the error of `solve`
nor the denoised one may lie below the limit. Before that, the algorithm that attains the limit is
run: it keeps the channel's output h = s u + √s z, and its estimate is E[u | h].
"""

import sys
import warnings
from typing import Any, NamedTuple

import numpy as np
from scipy.special import expit, ndtri

import meanfield_pde as mf

SPARSITY = 0.1
PRIOR = {"kind": "gaussian", "sparsity": [SPARSITY]}
ICA = mf.Problem(
    tau=0.01, score="-x^3", sources=[{"beta": 0.0}], prior=PRIOR, initial={"overlap": [[0.6]]}
)
REGRESSION = mf.Problem(tau=0.1, rule={"kind": "regression", "noise": 0.5}, prior=PRIOR)

STANDARD_ERRORS = 3.5
SLOWER = 0.75  # a wrong limit has the rate of the right one times this, or over this
_STAGES = 500  # of the algorithm's schedule


def denoised(h: np.ndarray, snr: float) -> np.ndarray:
    """Return E[u | h] under `PRIOR`."""
    gain = 1 / (snr + SPARSITY)
    odds = np.log(SPARSITY * gain) / 2 + np.log(SPARSITY / (1 - SPARSITY))
    return gain * h * expit(gain * h * h / 2 + odds)


def attained(
    problem: mf.Problem, best: bool, end: float, n: int, runs: int, seed: int
) -> np.ndarray:
    """Return the last error of each run, for `ICA` or `REGRESSION`.

    h takes the step (Ψ/C) (g y/√n − E[∂g/∂v] x/n). The limit gives s, Q and the best score.
    """
    rng, prefix, steps = np.random.default_rng(seed), "best_" * best, round(end * n)
    limit = mf.information_limit(problem, np.linspace(0, end, 2 * _STAGES + 1))
    snrs, overlaps = limit[f"{prefix}snr"].values, limit[f"{prefix}Q"].values
    if best:
        axis, scores = limit.v.values, limit.best_score.values
    u, count = np.zeros(n), round(SPARSITY * n)
    u[:count] = ndtri((np.arange(count) + 0.5) / count)
    u *= n**0.5 / np.linalg.norm(u)
    h = snrs[0] * u + snrs[0] ** 0.5 * rng.standard_normal((runs, n))

    def estimate(snr: float) -> np.ndarray:
        x = denoised(h, snr)
        return x / np.sqrt((x * x).mean(axis=1, keepdims=True)) if problem.score else x

    for step in range(steps):
        stage = 2 * (step * _STAGES // steps) + 1
        Q, x = overlaps[stage], estimate(np.interp(step / n, limit.time.values, snrs))
        y = rng.standard_normal((runs, n))
        if problem.score:
            c = rng.uniform(-(3**0.5), 3**0.5, runs)
            y += np.outer(c - y @ u / n**0.5, u / n**0.5)
        v = np.einsum("ri,ri->r", x, y) / n**0.5
        if not problem.score:
            g = y @ u / n**0.5 + 0.5 * rng.standard_normal(runs) - v
            weight, slope = 1 / (1 - Q * Q + 0.5**2), -np.ones(runs)
        elif best:  # Ψ = C = ds/dt, and E f′ = E[v f] − Q Ψ
            g, psi = np.interp(v, axis, scores[stage]), np.diff(snrs[[stage - 1, stage + 1]])
            weight, slope = 1, v * g - Q * psi * _STAGES / end
        else:  # the uniform source has κ₄ = −6/5 and κ₆ = 48/7
            g, slope = -(v**3), np.full(runs, -3.0)
            weight = 1.2 * Q**3 / (15 - 18 * Q**4 + 48 / 7 * Q**6)
        h += weight * (g[:, None] * y / n**0.5 - slope[:, None] * x / n)
    return ((estimate(snrs[-1]) - u) ** 2).mean(axis=1)


def standard_errors(problem: mf.Problem, best: bool, end: float, errors: np.ndarray) -> np.ndarray:
    """Return how far the runs' mean lies above a slower limit, the right one and a faster one."""
    limit = mf.information_limit(problem, end * np.array([SLOWER, 1, 1 / SLOWER]))
    gaps = errors.mean() - limit["best_mse" if best else "mse"].values
    return gaps / (errors.std(ddof=1) / len(errors) ** 0.5)


def accepts_only_the_right_one(distances: np.ndarray) -> bool:
    return (abs(distances) < STANDARD_ERRORS).tolist() == [False, True, False]


def _one_of(rng: np.random.Generator, *choices: Any) -> Any:
    return choices[rng.integers(len(choices))]


def _schedule(rng: np.random.Generator, size: float, end: float) -> Any:
    values = (size * rng.uniform(0.3, 1.5, 3)).tolist()
    table = {"times": [0, end * rng.uniform(0.2, 0.8), end], "values": values}
    return _one_of(
        rng,
        size,
        table | {"interpolation": _one_of(rng, "linear", "geometric", "step")},
        f"{size:.3g} / (1 + {rng.uniform(1, 8) / end:.3g} * t)",
        f"{size:.3g} * (1 + 0.7 * cos({rng.uniform(2, 12) / end:.3g} * t))",
    )


def _penalty(rng: np.random.Generator) -> dict[str, Any]:
    scale, centre = rng.uniform(0.3, 2), rng.uniform(0.5, 2)
    kind = {"kind": _one_of(rng, "l1", "huber", "log", "mcp", "scad", "nonnegative")}
    formula = _one_of(
        rng,
        f"x * exp(-(x / {scale:.3g})^2)",
        f"sign(x) * (abs(x) < {scale:.3g})",
        f"tanh(x - {centre:.3g})",  # these two know the prior's sign
        f"tanh(3 * x) - 1.5 * (x > {centre:.3g})",
    )
    table = {"points": [0, scale / 2, scale, 2 * scale], "values": rng.uniform(-0.3, 1, 4).tolist()}
    return _one_of(rng, kind | {"scale": scale}, {"formula": formula}, table)


def random_problem(rng: np.random.Generator) -> tuple[mf.Problem, list[float]]:
    """Return a problem and its times."""
    sparsity, atoms = [rng.uniform(0.1, 0.8)], rng.normal(0.3, 1, 3)
    weights = rng.dirichlet([3] * 3)
    prior = _one_of(
        rng,
        {"sparsity": sparsity},
        {"atoms": atoms[:, None] / (weights @ atoms**2) ** 0.5, "weights": weights},
        {"kind": "rademacher", "sparsity": sparsity},
        {"kind": _one_of(rng, "gaussian", "uniform", "laplace", "exponential")},
        {"kind": _one_of(rng, "gaussian", "uniform", "exponential"), "sparsity": sparsity},
    )
    start = {"overlap": [[rng.uniform(0.5, 0.9) * _one_of(rng, 1, 1, -1)]]}
    if rng.random() < 0.35:
        tau, end, strength = rng.uniform(0.2, 1), rng.uniform(2, 8), rng.uniform(0.02, 0.4)
        keys = {"rule": {"kind": "regression", "noise": _one_of(rng, 0, 0.3, 1)}}
        keys["sources"] = [{"kind": "gaussian", "variance": _one_of(rng, 1, 1, 0.5, 1.5)}]
        on_sphere = {"initial": start, "orthogonalization": "gram-schmidt"}
        keys |= _one_of(rng, {}, {}, {"initial": start}, on_sphere)
    else:
        score, source, tau = _one_of(
            rng,
            ("-x^3", {"beta": 0.0}, 0.03),
            ("-x^3", {"beta": 1.0}, 0.06),
            ("x - x^3", {"beta": 0.9}, 0.05),
            ("tanh", {"beta": 0.95}, 0.3),
            ("-tanh", {"kind": "laplace"}, 0.15),
            ("x^2", {"kind": "exponential"}, 0.1),
            ("x", {"kind": "gaussian", "variance": 2}, 0.3),
        )
        end, strength = rng.uniform(1, 4) / tau, rng.uniform(0.02, 0.25)
        keys = {"score": score, "sources": [source], "initial": start}
        keys["gradient"] = _one_of(rng, "euclidean", "tangent")
    penalty = _penalty(rng) | {"strength": _schedule(rng, strength, end)}
    problem = mf.Problem(tau=_schedule(rng, tau, end), prior=prior, regularizer=penalty, **keys)
    return problem, [0, end / 20, end / 4, end]


class Margins(NamedTuple):
    """A result against its limit, as arrays (mse or denoised_mse, time)."""

    values: np.ndarray
    limits: np.ndarray
    errors: np.ndarray  # the sum of those that both report

    @property
    def holds(self) -> bool:
        return bool((self.values + self.errors >= self.limits).all())


def margins(problem: mf.Problem, times: list[float]) -> Margins:
    limit = mf.information_limit(problem, times)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", mf.RunawayWarning)
        result = mf.solve(problem, times, progress=False)
    mse = mf.recovery(result[["Q", "second_moment"]]).mse.values.ravel()
    information = mf.information(result)
    # `error` bounds Q and a free E[x²], relative to the latter where that is above 1.
    of_mse = 3 * result.error.values * np.maximum(result.second_moment.values.ravel(), 1)
    return Margins(
        np.array([mse, information.denoised_mse.values.ravel()]),
        np.array([limit.mse, limit.denoised_mse]),
        np.array([of_mse, information.denoised_mse_error.values.ravel()]) + limit.error.values,
    )


def _is_attained(seed: int) -> bool:
    verdicts = []
    for name, problem, best, end, n, runs in (
        ("-x^3", ICA, False, 25, 1000, 24),
        ("the best score", ICA, True, 10, 2000, 16),
        ("regression", REGRESSION, False, 3, 2000, 24),
    ):
        errors = attained(problem, best, end, n, runs, seed)
        distances = standard_errors(problem, best, end, errors)
        verdicts.append(accepts_only_the_right_one(distances))
        print(
            f"{name}, t = {end}, n = {n}, {runs} runs: {errors.mean():.3g} ± "
            f"{errors.std(ddof=1) / runs**0.5:.1g}. Standard errors above a slower limit, the "
            f"right one and a faster one: {distances.round(1)}",
            flush=True,
        )
    return all(verdicts)


def _is_never_passed(count: int, seed: int) -> bool:
    found = []
    for index in range(count):
        problem, times = random_problem(np.random.default_rng([seed, index]))
        found.append(each := margins(problem, times))
        shares = each.limits[:, -1] / each.values[:, -1]
        print(
            f"{index:3} {problem.algorithm:10} {'holds' if each.holds else 'FAILS'}; at the end "
            f"it is {shares[0]:.3g} of the error, and {shares[1]:.3g} of the denoised one",
            flush=True,
        )
    values, limits, errors = np.stack(found, axis=1)
    ratios = 1 / (limits / values)[..., 1:].max(axis=(0, 2))
    print(f"The limit holds in {sum(each.holds for each in found)} of {count} problems.")
    print(f"After t = 0 the least ratios, plain and denoised, are {ratios}.")
    gaps = abs(values - limits)[:, 1, 0] / errors[:, 1, 0]
    print(f"At t = 0 the denoised error is the limit, within {gaps.max():.2g} reported errors.")
    return all(each.holds for each in found)


def main(count: int = 60, seed: int = 0) -> bool:
    return all([_is_attained(seed), _is_never_passed(count, seed)])


if __name__ == "__main__":
    sys.exit(0 if main(*map(int, sys.argv[1:])) else 1)
