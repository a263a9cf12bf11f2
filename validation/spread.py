"""`fluctuations` against the spread of SGD: python -m validation.spread [RUNS]

The command fails if an entry of Q is off by over 15% where the prediction is said to hold.
"""

import sys
import warnings

import meanfield_pde as mf
from validation.ensemble import sparse
from validation.reference.solution import STORED

SPARSE = mf.load_problem(STORED / "sparse-l1.toml").replace(output=None)
COUPLED = SPARSE.replace({"tau": 0.03, "initial.overlap": [[0.65, 0.2], [0.1, 0.7]]})
CASES = {
    f"{rule}, λ = {strength}": COUPLED.replace(
        {"orthogonalization": rule, "regularizer.strength": strength}
    )
    for strength in (0, 0.3)
    for rule in ("gram-schmidt", "householder", "lowdin")
} | {
    "tangent, λ = 0.1": COUPLED.replace(gradient="tangent"),
    "schedules, one for each estimate": COUPLED.replace(
        {
            "tau": {"times": [0, 100], "values": [[0.05, 0.03], [0.01, 0.005]]},
            "regularizer.strength": {"times": [0, 30], "values": [0, 0.5], "interpolation": "step"},
        }
    ),
    "spike and slab": COUPLED.replace(
        prior={"kind": "gaussian", "sparsity": [0.3, 0.3], "supports": "independent"}
    ),
    "tanh, λ = 0": COUPLED.replace(score="tanh", tau=0.2, regularizer=None),
    **{
        f"a sparse source, {score}, λ = {strength}": COUPLED.replace(
            {
                "score": score,
                "tau": tau,
                "sources": sources,
                "initial.overlap": overlap,
                "regularizer.strength": strength,
            }
        )
        for score, tau, sources, overlap in (
            ("-x^3", 0.02, [{"beta": 1}, sparse(10)], [[0.7, 0]]),
            ("x", 0.03, [sparse(7, variance=3), sparse(5, variance=2)], [[0.65, 0.2], [0.1, 0.7]]),
        )
        for strength in (0, 0.1)
    },
}
TIMES, N = [10, 40, 100], 600


def main(runs: int = 800) -> None:
    print(f"The standard error of SGD's spread is {(2 * runs) ** -0.5:.1%}.\n")
    print("| Problem | Times that hold | Predicted / SGD's: least | Most |\n|---|---|---|---|")
    worst = 0.0
    for seed, (name, problem) in enumerate(CASES.items()):
        with warnings.catch_warnings(action="ignore", category=mf.AccuracyWarning):
            predicted = mf.fluctuations(problem, TIMES, n=N, seed=seed, tol=1e-2)
        chain = {"bins": 1} if problem.regularizer else {"method": "reduced"}
        sgd = mf.simulate(problem, TIMES, n=N, runs=runs, seed=100 + seed, **chain)
        ratio = (predicted.Q_std / sgd.Q.std("run", ddof=1)).where(predicted.is_linear)
        held = predicted.is_linear.sum().item()
        print(f"| {name} | {held} | {ratio.min():.2f} | {ratio.max():.2f} |", flush=True)
        assert held
        worst = max(worst, abs(ratio - 1).max().item())
    assert worst < 0.15


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
