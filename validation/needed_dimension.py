"""The bias of SGD's error, at and below the n that resolves φ.

Run as `python -m validation.needed_dimension`. The priors have atoms, so that U adds no noise, and
the starts are close, so that no run is lost on the way.
"""

import numpy as np

import meanfield_pde as mf
from meanfield_pde.analysis.needed_dimension import needed_dimension

_ICA = mf.Problem(
    tau=0.03,
    score="-x^3",
    sources=[{"beta": 0.0}],
    prior={"sparsity": [0.1]},
    initial={"overlap": [[0.9]]},
)
_REGRESSION = mf.Problem(
    tau=0.3, rule={"kind": "regression", "noise": 0.5}, prior={"sparsity": [0.1]}
)
_TIMES = np.linspace(10, 30, 11)
_COORDINATE_STEPS = 1e10  # of each simulation

CASES = {
    "ICA, mcp": (_ICA, {"kind": "mcp", "strength": 6, "scale": 0.1}),
    "ICA, a smooth well": (_ICA, {"formula": "x/0.03 * exp(-(x/0.03)^2)", "strength": 15}),
    "regression, mcp": (_REGRESSION, {"kind": "mcp", "strength": 1.2, "scale": 0.5}),
    "regression, l1": (_REGRESSION.replace({"rule.noise": 0.1}), {"kind": "l1", "strength": 0.15}),
}


def squared_error(result):
    return (
        mf.recovery(result.drop_vars(["marginal", "fine_marginal"], errors="ignore"))
        .mse.mean(["time", "estimate"])
        .values
    )


def main() -> None:
    print("| Problem | Needed n | Bias at a 16th of it | At a quarter | At it |")
    for name, (base, penalty) in CASES.items():
        problem = base.replace(regularizer=penalty)
        theory = mf.solve(problem, _TIMES, tol=1e-4)
        needed, cells = needed_dimension(theory).n, []
        for share in 1 / 16, 1 / 4, 1:
            n = max(10 * round(share * needed / 10), 10)
            runs = int(np.clip(_COORDINATE_STEPS / (n * n * _TIMES[-1]), 16, 2000))
            sgd = mf.simulate(problem, _TIMES, n=n, runs=runs, bins=4)
            bias = squared_error(sgd) / squared_error(theory) - 1
            cells.append(f"{bias.mean():+.1%} ± {bias.std(ddof=1) / runs**0.5:.1%}")
        print(f"| {name} | {needed:,.0f} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
