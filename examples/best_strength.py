"""Which strength of L1 gives the smallest final error, for a given sparsity?"""

import warnings
from pathlib import Path

import numpy as np
import xarray as xr

import meanfield_pde as mf

PROBLEM = Path(__file__).with_name("one-sparse-component.toml")
SPARSITIES = [0.05, 0.1, 0.3, 0.6, 1.0]
STRENGTHS = np.linspace(0, 3, 61)


def study(sparsities=SPARSITIES, strengths=STRENGTHS):
    """The best strength and its error for each sparsity, and a figure."""
    grid = {"prior.sparsity": [[rho] for rho in sparsities], "regularizer.strength": strengths}
    with warnings.catch_warnings():
        # A strong penalty leaves no steady state at Q = 0, which is not the state that we follow.
        warnings.simplefilter("ignore", mf.RunawayWarning)
        states = mf.sweep(mf.steady_states, mf.load_problem(PROBLEM), grid, keep=["Q", "stable"])
    learned = states.stable & (states.Q.sel(estimate=1, source=1, drop=True) > 0)
    error = mf.recovery(states).mse.sel(estimate=1, drop=True).where(learned).min("branch")

    answer = xr.Dataset(
        {
            "best_strength": error.idxmin("regularizer.strength"),
            "error": error.min("regularizer.strength"),
            "error_without_penalty": error.sel({"regularizer.strength": 0}, drop=True),
        }
    )
    figure = mf.plot.curves(states, error.rename("mean squared error"), log=True, optimum="min")
    return answer, figure


if __name__ == "__main__":
    answer, figure = study()
    print(answer.to_dataframe().round(4))
    figure.savefig("best-strength.png")
