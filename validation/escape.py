"""The steps to escape from a random start, at the best τ for each n: python -m validation.escape

One estimate learns one source, and has escaped once |Q| reaches 0.8. At each n, six rates over a
factor of 5.7 race until one of them has half its runs out. Fresh runs at the best give the median.

Near Q = 0, under the score ±xᵐ, r = √n Q obeys dr = (g rᵐ − r) du + √2 dW as n → ∞. Here
u = τ² C t/2 and g = 2κ / (τ C n^((m − 1)/2)), with C = E z²ᵐ for a normal z, and κ the size of the
source's cumulant of order m + 1. So the steps are nᵐ u g² C/(2κ²). The search does not use this,
which is only drawn beside what it finds.
"""

from collections.abc import Callable, Iterator
from functools import cache
from pathlib import Path
from typing import NamedTuple
from unittest.mock import patch

import numpy as np
from matplotlib.figure import Figure
from scipy.linalg import expm
from scipy.optimize import minimize_scalar
from scipy.special import exprel
from scipy.stats import norm

import meanfield_pde as mf
from meanfield_pde.finite_n.long_steps.field import Dynamics

OUTPUT = Path(__file__).parent / "output"

LEVEL = 0.8  # at small n and large τ, noise alone takes |Q| to 0.5 and back
STAGE = 1.25  # the factor by which the runs' time grows between two looks at them
LANES = 2.0 ** np.arange(-1.5, 1.5, 0.5)  # a race's rates, over the guess
MOST_STAGES, MOST_RACES = 25, 5
EXPONENT_TOLERANCE = 0.1


class Case(NamedTuple):
    score: str
    source: dict
    degree: int
    sgd_sizes: tuple[int, ...]
    ensemble_sizes: tuple[int, ...]

    def problem(self, tau: float) -> mf.Problem:
        keys = {"prior": {"sparsity": [1]}, "initial": {"random": 1}}
        return mf.Problem(tau=tau, score=self.score, sources=[self.source], **keys)


LARGE = (500, 4000, 32_000)
CASES = {
    "±1 under −x³": Case("-x^3", {"beta": 1}, 3, (40, 57, 80, 113, 160), LARGE),
    "0 or ±3 under +x³": Case(
        "x^3",
        {"values": [-3, 0, 3], "probabilities": [1 / 18, 8 / 9, 1 / 18]},
        3,
        (80, 113, 160, 226),
        LARGE,
    ),
    "skewed under x²": Case(
        "x^2",
        {"values": [2, -0.5], "probabilities": [0.2, 0.8]},
        2,
        (50, 100, 200, 400, 800),
        (1600, 12_800, 102_400),
    ),
}


class Escape(NamedTuple):
    n: int
    tau: float
    steps: float  # the median
    error: float  # the standard error of its logarithm


def ensemble(problem: mf.Problem, times, **keywords):
    """`mf.ensemble`, but a run that has escaped stands still.

    On its source a run relaxes in a time 1/τ, and following that would take nearly all the work.
    """
    moving = Dynamics.field

    def field(*arguments):
        here = moving(*arguments)
        rate = np.where(abs(here.Q) >= LEVEL, 1e-12, 1)
        slowed = {"A": rate * here.A, "B": rate * here.B, "D": rate**2 * here.D}
        return here._replace(tau=rate[:, 0] * here.tau, **slowed)

    with patch.object(Dynamics, "field", field):
        return mf.ensemble(problem, times, **keywords)


def escape_times(
    call: Callable, problem: mf.Problem, n: int, runs: int, seed: int, time: float
) -> Iterator[np.ndarray]:
    """Each run's, or infinity: as known at `time`, and then at ever later ones."""
    result, escaped = None, np.full(runs, np.inf)
    keywords = {"n": n, "runs": runs, "seed": seed, "workers": 1, "progress": False}
    for _ in range(MOST_STAGES):
        result = call(problem, [time], method="reduced", start=result, **keywords)
        is_out = abs(result.Q_path.values[:, :, 0, 0]) >= LEVEL
        escaped = np.minimum(escaped, np.where(is_out, result.path_time.values, np.inf).min(1))
        yield escaped
        time *= STAGE
    raise AssertionError(f"At n = {n}, too few runs have escaped by t = {time / STAGE:g}.")


def best_rate(call: Callable, case: Case, n: int, guess: float, runs: int, time: float) -> float:
    """The τ that first has half its runs out, from a parabola through the shares at that time.

    If the fastest or the slowest rate leads, the race is run again around that one.
    """
    for race in range(MOST_RACES):
        rates, seeds = guess * LANES, 100 * n + 1 + race * len(LANES) + np.arange(len(LANES))
        racers = [
            escape_times(call, case.problem(tau), n, runs, seed, time)
            for tau, seed in zip(rates, seeds, strict=True)
        ]
        for times in zip(*racers, strict=True):
            if (shares := np.isfinite(times).mean(1)).max() >= 0.5:
                break
        logs, heights = np.polynomial.Polynomial.fit(np.log(rates), shares, 2).linspace()
        guess = float(np.exp(logs[leader := heights.argmax()]))
        if 0 < leader < len(logs) - 1:
            return guess
    raise AssertionError(f"At n = {n}, no race had its best τ inside its range.")


def median_escape(call: Callable, case: Case, n: int, tau: float, runs: int, time: float) -> Escape:
    """The error comes from the quantiles two standard errors of a share from the median."""
    shares = 0.5 + np.array([-1, 0, 1]) / runs**0.5
    for times in escape_times(call, case.problem(tau), n, runs, 100 * n, time):
        low, median, high = np.quantile(times, shares, method="closest_observation")
        if np.isfinite(high):
            break
    return Escape(n, tau, n * median, np.log(high / low) / 4)


def escape(
    call: Callable, case: Case, n: int, before: list[Escape], racing: int = 60, runs: int = 400
) -> Escape:
    """The search begins where the smaller n point to, or else at a quarter of the critical τ."""
    if before:
        sizes, *found, _ = np.log(before).T
        lines = (np.polyfit(sizes, values, min(len(sizes) // 3, 1)) for values in found)
        guess, steps = (np.exp(np.polyval(line, np.log(n))) for line in lines)
    else:
        guess, steps = mf.learnability(case.problem(0.01)).critical_tau.item() / 4, 50 * n
    tau = best_rate(call, case, n, guess, racing, steps / n / 2)
    return median_escape(call, case, n, tau, runs, steps / n / 2)


def exponent(sizes, values, errors=None) -> tuple[float, float]:
    """The slope on logarithmic axes and its standard error: from `errors`, or from the scatter."""
    x, y = np.log(sizes), np.log(values)
    weights = np.ones(len(x)) if errors is None else 1 / np.asarray(errors)
    line, covariance = np.polyfit(x, y, 1, w=weights, cov="unscaled")
    scatter = ((weights * (y - np.polyval(line, x))) ** 2).sum() / (len(x) - 2)
    return line[0], (covariance[0, 0] * (scatter if errors is None else max(scatter, 1))) ** 0.5


def median_explosion(degree: int, g: float) -> float:
    """The u by which half the paths of r have left for infinity, from a normal start."""
    r = 2 * np.sinh(np.linspace(-3, 7, 301))
    faces, gaps = (r[1:] + r[:-1]) / 2, np.diff(r)
    peclet = (g * faces**degree - faces) * gaps
    # Exponentially fitted jump rates between the inner points. Both ends absorb.
    up, down = (1 / exprel(sign * peclet) / gaps for sign in (-1, 1))
    generator = np.diag(up[1:-1], 1) + np.diag(down[1:-1], -1) - np.diag(up[1:] + down[:-1])
    step = expm(generator / np.diff(faces)[:, None] * (du := 0.01))
    mass, left = np.diff(norm.cdf(faces)), [1.0]
    while left[-1] > 0.5:
        left.append((mass := mass @ step).sum())
    return du * np.interp(0.5, left[::-1], np.arange(len(left))[::-1])


@cache
def least_explosion(degree: int) -> tuple[float, float]:
    """The best g, and its u g²."""
    best = minimize_scalar(
        lambda g: median_explosion(degree, g) * g**2, bounds=(0.08, 2), options={"xatol": 3e-3}
    )
    return best.x, best.fun


def limit(case: Case, n):
    """The best τ and its steps, as n → ∞."""
    m, (g, least) = case.degree, least_explosion(case.degree)
    kappa, C = abs(case.problem(1).sources[0].cumulants(m + 1)[-1]), norm.moment(2 * m)
    return 2 * kappa / (g * C * n ** ((m - 1) / 2)), least * C / (2 * kappa**2) * n**m


def draw(found: dict[tuple[str, str], list[Escape]]) -> Figure:
    figure = Figure(figsize=(8, 3.8), layout="constrained")
    left, right = figure.subplots(1, 2)
    for number, (name, case) in enumerate(CASES.items()):
        sizes = np.array([*case.sgd_sizes, *case.ensemble_sizes], float)
        for axes, line in zip((right, left), limit(case, sizes), strict=True):
            axes.plot(sizes, line, color=f"C{number}", linewidth=0.8, label=name)
        for call, face in ("simulate", f"C{number}"), ("ensemble", "white"):
            n, tau, steps, _ = np.array(found[name, call]).T
            style = {"color": f"C{number}", "markerfacecolor": face, "markersize": 5}
            left.plot(n, steps, "o", **style)
            right.plot(n, tau, "o", **style)
    left.legend(frameon=False)
    left.set(xscale="log", yscale="log", xlabel="$n$", ylabel="median steps to escape")
    right.set(xscale="log", yscale="log", xlabel="$n$", ylabel=r"best $\tau$")
    keys = [
        right.plot([], [], "ko", markersize=5, label="SGD"),
        right.plot([], [], "ko", markersize=5, markerfacecolor="white", label="ensemble"),
        right.plot([], [], "k", linewidth=0.8, label=r"diffusion, $n \to \infty$"),
    ]
    right.legend(handles=[key for (key,) in keys], frameon=False)
    return figure


def main() -> None:
    found, slopes = {}, {}
    for name, case in CASES.items():
        print(f"{name}: as n → ∞, τ and the steps have the factors", np.round(limit(case, 1), 3))
        so_far: list[Escape] = []
        for call, sizes in (mf.simulate, case.sgd_sizes), (ensemble, case.ensemble_sizes):
            for n in sizes:
                so_far.append(last := escape(call, case, n, so_far))
                ratio = f"{last.steps / limit(case, n)[1]:.2f} ± {last.error:.0%} of the limit's"
                print(f"  n = {n}: τ = {last.tau:.3g}, {last.steps:.3g} steps, {ratio}", flush=True)
            found[name, call.__name__] = points = so_far[-len(sizes) :]
            n, tau, steps, errors = np.array(points).T
            slopes[name] = exponent(n, steps, errors)
            text = "  {}: steps ~ n^({:.2f} ± {:.2f}), τ ~ n^({:.2f} ± {:.2f})"
            print(text.format(call.__name__, *slopes[name], *exponent(n, tau)), flush=True)
    OUTPUT.mkdir(exist_ok=True)
    draw(found).savefig(OUTPUT / "escape.png", dpi=130)
    for name, (slope, _) in slopes.items():  # those of the largest n
        assert abs(slope - CASES[name].degree) < EXPONENT_TOLERANCE, f"{name}: n^{slope:.2f}"


if __name__ == "__main__":
    main()
