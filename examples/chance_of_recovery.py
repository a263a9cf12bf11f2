"""How does the chance of recovery depend on the dimension n and on the strength λ of L1?"""

import warnings
from pathlib import Path

import numpy as np

import meanfield_pde as mf

STRENGTH = "regularizer.strength"
# Without a penalty, the limit loses the component from any start below 0.575.
PROBLEM = mf.load_problem(Path(__file__).with_name("one-sparse-component.toml")).replace(
    {"tau": 0.04, "prior.sparsity": [0.2], "initial.overlap": [[0.56]], "output.times": [400]}
)
STRENGTHS = [0, 0.1, 0.2, 0.4, 0.6, 0.8, 1.0, 1.2]
SIZES = [125, 500, 2000]
CHECKS = {STRENGTH: [0, 0.4, 1.0], "n": [125, 500]}


def chances(call, grid, **keywords):
    return mf.recovery(mf.sweep(call, PROBLEM, grid, keep=["Q"], **keywords))


def limit(strengths, workers):
    """The least and the greatest strength that recover the component as n → ∞."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", mf.RunawayWarning)  # once a strong penalty has lost it
        paths = mf.sweep(mf.solve, PROBLEM, {STRENGTH: strengths}, tol=1e-2, workers=workers)
    recovered = paths[STRENGTH].values[paths.Q.values.ravel() >= 0.9]
    return recovered.min(), recovered.max()


def study(
    strengths=STRENGTHS, sizes=SIZES, checks=CHECKS, runs=200, sgd_runs=100, step=0.02, workers=None
):
    """The chances by `ensemble` and by SGD, the limit's range of strengths, and a figure."""
    theory = chances(mf.ensemble, {STRENGTH: strengths, "n": sizes}, runs=runs, workers=workers)
    sgd = chances(mf.simulate, checks, runs=sgd_runs, workers=workers)
    window = limit(np.arange(0, max(strengths), step).round(6), workers)

    figure = mf.plot.probability(theory, sgd, along=STRENGTH)
    figure.axes[0].axvspan(*window, color="0.94", zorder=0)
    figure.axes[0].text(np.mean(window), 0, "recovered as n → ∞", ha="center", color="0.4")
    return table(theory), table(sgd), window, figure


def table(measures):
    names = {"probability": "chance", "probability_low": "low", "probability_high": "high"}
    return measures[list(names)].rename(names).squeeze(["time", "source"], drop=True)


if __name__ == "__main__":
    theory, sgd, window, figure = study()
    for name, answer in ("ensemble", theory), ("SGD", sgd):
        print(name, answer.to_dataframe().round(3), sep="\n")
    print("The limit recovers it by then for λ from {:g} to {:g}.".format(*window))
    figure.savefig("chance-of-recovery.png")
