"""Rules against their references, exact values and SGD: python -m validation.any_rule [FILE]

FILE is a JSON file with the `times` τt, the `overlap` and `second_moment` at the start, and the
`Q` of someone else's solution for a committee with `average`, as τ → 0.
"""

import json
import sys
import time
from pathlib import Path

import numpy as np
from scipy.integrate import solve_ivp
from scipy.special import erf, ndtr

import meanfield_pde as mf
from validation.reference.supervised import SUPERVISED, gaps_and_uncertainty

TIMES, TAU, NOISE = [2, 10], 0.5, 0.3


def references() -> None:
    print("| Problem | Moments | Marginals | `error` | The reference's | SGD agrees | Seconds |")
    for path in SUPERVISED:
        problem = mf.load_problem(path)
        mf.solve(problem, [0.1], tol=0.1)  # compiles
        began = time.process_time()
        pde = mf.solve(problem, workers=1)
        seconds = time.process_time() - began
        gaps, uncertainty = gaps_and_uncertainty(pde, path)
        agrees = mf.compare(pde, mf.simulate(problem, n=2000, runs=32)).agrees.all().item()
        numbers = *gaps.max(0), pde.error.max().item()
        cells = *(f"{x:.0e}" for x in numbers), ", ".join(f"{x:.0e}" for x in uncertainty)
        print(f"| `{path.stem}` | {' | '.join(cells)} | {agrees} | {seconds:.1f} |", flush=True)
        assert agrees
        assert (gaps <= 1e-3 + uncertainty).all()


def sign_of_the_error(Q: float, S: float) -> tuple[float, float, float]:
    slope = (2 / np.pi / (1 - 2 * Q + S + NOISE**2)) ** 0.5
    return -slope, slope, 1.0


def perceptron(Q: float, S: float, noise: float = NOISE) -> tuple[float, float, float]:
    cosine = Q / (S * (1 + noise**2)) ** 0.5
    psi = (2 / np.pi / (1 + noise**2)) ** 0.5
    return -((2 / np.pi / S) ** 0.5), psi, 4 / np.pi * np.arccos(cosine)


ROUGH = {
    "The sign of the error": ({"formula": f"sign(c1 + {NOISE}*noise - v1)"}, sign_of_the_error),
    "The same, as a function that cannot be followed": (
        {"function": lambda v, c, noise: np.sign(np.asarray(c + NOISE * noise - v))},
        sign_of_the_error,
    ),
    "The perceptron": ({"formula": "sign(c1) - sign(v1)"}, lambda Q, S: perceptron(Q, S, 0)),
    "With noisy labels": ({"formula": f"sign(c1 + {NOISE}*noise) - sign(v1)"}, perceptron),
}


def rough_rules() -> None:
    """Without a penalty the law is Gaussian, and these rules' J, Ψ and C have closed forms."""
    print("| Rule | True error | `error` | Seconds |")
    for name, (rule, expectations) in ROUGH.items():

        def velocity(t: float, moments: np.ndarray, of: object = expectations) -> list[float]:
            (Q, S), (J, psi, C) = moments, of(*moments)
            return [TAU * (J * Q + psi), 2 * TAU * (J * S + psi * Q) + TAU**2 * C]

        Q, S = solve_ivp(velocity, (0, TIMES[-1]), [0, 1], t_eval=TIMES, rtol=1e-10, atol=1e-12).y
        start = {"overlap": 0}
        problem = mf.Problem(tau=TAU, rule=rule, prior={"sparsity": [0.2]}, initial=start)
        began = time.process_time()
        pde = mf.solve(problem, TIMES, workers=1)
        seconds = time.process_time() - began
        means, spreads = np.outer(Q, pde.u)[..., None], np.sqrt(S - Q * Q)[:, None, None]
        exact = np.diff(ndtr((pde.edge.values - means) / spreads))
        masses = pde.marginal.values[:, 0] * np.diff(pde.edge)
        error = np.maximum(abs(masses - exact).sum(-1) @ pde.weight.values, abs(pde.Q.T - Q)[0, 0])
        print(f"| {name} | {error.max():.0e} | {pde.error.max():.0e} | {seconds:.1f} |", flush=True)
        assert (error <= pde.error).all()
        assert pde.error.max() <= 1e-3


def committee(v: np.ndarray, c: np.ndarray, noise: np.ndarray) -> np.ndarray:
    residual = erf(c / 2**0.5).sum(0) + NOISE * noise - erf(v / 2**0.5).sum(0)
    return residual * (2 / np.pi) ** 0.5 * np.exp(-v * v / 2)


def many_dimensions() -> None:
    """The committee as a function, against its closed forms, with no penalty."""
    print("| k | p | tol | True error in Q and S | `error` | Seconds |")
    for k, p in (2, 1), (2, 2), (4, 2), (6, 4):
        start = {"overlap": 0.3 * np.cos(np.arange(k * p) ** 2).reshape(k, p) / p**0.5}
        keys = {"tau": TAU, "prior": {"sparsity": [0.2] * p}, "initial": start}
        exact = mf.solve_overlap(mf.Problem(rule={"kind": "committee", "noise": NOISE}, **keys), 5)
        began, tol = time.process_time(), 1e-3 if k < 4 else 1e-2
        pde = mf.solve(mf.Problem(rule={"function": committee}, **keys), 5, workers=1)
        seconds = time.process_time() - began
        error = max(abs(pde[name] - exact[name]).max().item() for name in ("Q", "second_moment"))
        reported = pde.error.item()
        print(f"| {k} | {p} | {tol:g} | {error:.0e} | {reported:.0e} | {seconds:.1f} |", flush=True)
        assert error <= reported


def outside(file: Path, tau: float = 1e-6) -> None:
    theirs = json.loads(file.read_text())
    problem = mf.Problem(
        tau=tau,
        rule={"kind": "committee", "average": True},
        prior={"kind": "gaussian"},
        initial={name: theirs[name] for name in ("overlap", "second_moment")},
    )
    ours = mf.solve_overlap(problem, np.divide(theirs["times"], tau))
    print(f"{file.name}: Q is off by {(gap := abs(ours.Q.values - theirs['Q']).max()):.1e}")
    assert gap <= 2e-4


if __name__ == "__main__":
    references()
    rough_rules()
    many_dimensions()
    for name in sys.argv[1:]:
        outside(Path(name))
