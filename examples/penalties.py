"""Do the concave penalties, log and mcp, beat L1 when each has its best strength?"""

import warnings
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import xarray as xr

import meanfield_pde as mf

PROBLEMS = {
    "equal entries": Path(__file__).with_name("one-sparse-component.toml"),
    "Gaussian entries": Path(__file__).with_name("gaussian-entries.toml"),
}
STRENGTHS = np.geomspace(0.1, 10, 25)


def study(strengths=STRENGTHS, scale=1.0):
    """For each component and penalty the best strength and its error, and a figure."""
    figure, panels = plt.subplots(1, 2, figsize=(9, 3.5), sharey=True, layout="constrained")
    grid = {"regularizer.kind": ["l1", "log", "mcp"], "regularizer.strength": strengths}
    errors = []
    for (name, file), panel in zip(PROBLEMS.items(), panels, strict=True):
        penalty = {"kind": "log", "strength": 1, "scale": scale}
        problem = mf.load_problem(file).replace(regularizer=penalty)
        with warnings.catch_warnings():
            # A strong penalty leaves no steady state at Q = 0, which we do not follow.
            warnings.simplefilter("ignore", mf.RunawayWarning)
            states = mf.sweep(mf.steady_states, problem, grid, keep=["Q", "stable"])
        learned = states.stable & (states.Q.sel(estimate=1, source=1, drop=True) > 0)
        error = mf.recovery(states).mse.sel(estimate=1, drop=True).where(learned).min("branch")
        value = error.rename("mean squared error")
        mf.plot.curves(states, value, log=True, optimum="min", title=name, ax=panel)
        errors.append(error.expand_dims(component=[name]))

    error = xr.concat(errors, "component")
    best = error.idxmin("regularizer.strength")
    return xr.Dataset({"best_strength": best, "error": error.min("regularizer.strength")}), figure


if __name__ == "__main__":
    answer, figure = study()
    print(answer.to_dataframe().round(4))
    figure.savefig("penalties.png")
