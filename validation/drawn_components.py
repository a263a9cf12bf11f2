"""`compare` on runs that share a U of independent rows: python -m validation.drawn_components

For each problem, U is drawn afresh many times. SGD runs on it and comes back through
`from_estimates`. It is judged against the prior's theory with the allowance for U and without, and
against the theory at twice the penalty.
"""

import warnings

import numpy as np

import meanfield_pde as mf

N, RUNS, DRAWS, TIMES, SEED = 500, 16, 25, [0, 10, 30], 1
PRIORS = {  # with the strength of the L1 penalty
    "sparsity 0.15": ({"sparsity": [0.15]}, 0.8),
    "sparsities 0.4, 0.2": ({"sparsity": [0.4, 0.2]}, 0.4),
    "Laplace, sparsity 0.25": ({"kind": "laplace", "sparsity": [0.25]}, 0.4),
    "Rademacher, sparsity 0.3": ({"kind": "rademacher", "sparsity": [0.3]}, 0.5),
}


def problem_of(prior: dict, strength: float) -> mf.Problem:
    p = len(prior["sparsity"])
    return mf.Problem(
        tau=0.03,
        score="-x^3",
        sources=[{"beta": beta} for beta in (0.95, 1)[:p]],
        prior=prior,
        regularizer={"kind": "l1", "strength": strength},
        initial={"overlap": 0.1 + 0.65 * np.eye(p)},
        output={"times": TIMES, "limits": [-7, 7], "bins": 70},
    )


def drawn(prior: dict, rng: np.random.Generator) -> np.ndarray:
    shares = prior["sparsity"]
    U = rng.multinomial(1, [*shares, 1 - sum(shares)], N)[:, :-1]
    values = {"laplace": rng.laplace(size=U.shape), "rademacher": rng.choice([-1, 1], U.shape)}
    return U * values.get(prior.get("kind"), 1.0)


def runs_on(problem: mf.Problem, U: np.ndarray, seed: int):
    own, sgd, X = problem.replace(prior={"matrix": U}), None, []
    for time in TIMES:
        sgd = mf.simulate(own, [time], runs=RUNS, seed=seed, start=sgd, workers=1)
        X.append(sgd.state_estimates)
    return mf.from_estimates(problem, np.stack(X, axis=1), U)


def main() -> None:
    warnings.simplefilter("error", mf.InputWarning)
    rng, totals = np.random.default_rng(SEED), np.zeros(3, int)
    print(f"Disagreements in {DRAWS} draws: with the allowance, without, at twice the penalty")
    for name, (prior, strength) in PRIORS.items():
        problem, alarms = problem_of(prior, strength), np.zeros(3, int)
        pde, wrong = mf.solve(problem), mf.solve(problem_of(prior, 2 * strength))
        for seed in range(DRAWS):
            runs = runs_on(problem, drawn(prior, rng), seed)
            pairs = (pde, runs), (pde, runs.drop_vars("u_offset")), (wrong, runs)
            alarms += [not mf.compare(*pair).agrees.all() for pair in pairs]
        print(f"{name:26}", *(f"{count:4}" for count in alarms), flush=True)
        totals += alarms
    print(f"{'in all':26}", *(f"{count:4}" for count in totals))
    assert totals[0] <= 4, "at a rate of 1%, more have a chance of 0.3%"


if __name__ == "__main__":
    main()
