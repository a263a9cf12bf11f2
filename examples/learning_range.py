"""Does L1 widen the range of learning rates at which a component can be learned?"""

from pathlib import Path

import numpy as np
import xarray as xr

import meanfield_pde as mf

PROBLEM = Path(__file__).with_name("one-sparse-component.toml")
SPARSITIES = [0.05, 0.1, 0.3, 0.6, 1.0]
STRENGTHS = np.linspace(0, 5, 51)


def study(sparsities=SPARSITIES, strengths=STRENGTHS):
    """For each sparsity the largest critical τ over the strengths, and a figure."""
    grid = {"prior.sparsity": [[rho] for rho in sparsities], "regularizer.strength": strengths}
    result = mf.sweep(mf.learnability, mf.load_problem(PROBLEM), grid)
    critical = result.critical_tau.sel(source=1, drop=True)
    plain = critical.sel({"regularizer.strength": 0}, drop=True)

    answer = xr.Dataset(
        {
            "best_strength": critical.idxmax("regularizer.strength"),
            "critical_tau": critical.max("regularizer.strength"),
            "gain": critical.max("regularizer.strength") / plain,
        }
    )
    return answer, mf.plot.learnability(result)


def trial(tau=0.08, strengths=(0, 1), n=2000):
    """The overlap at the end, from the PDE and from SGD, at a τ too large for no penalty."""
    problem = mf.load_problem(PROBLEM).replace(tau=tau)
    grid = {"regularizer.strength": strengths}
    pde = mf.sweep(mf.solve, problem, grid, keep=["Q"])
    sgd = mf.sweep(mf.simulate, problem, grid, keep=["Q"], n=n, runs=8)
    pde, sgd = (result.Q.isel(time=-1, estimate=0, source=0, drop=True) for result in (pde, sgd))
    standard_error = sgd.std("run", ddof=1) / np.sqrt(sgd.sizes["run"])
    return xr.Dataset({"pde": pde, "sgd": sgd.mean("run"), "standard_error": standard_error})


if __name__ == "__main__":
    answer, figure = study()
    print(answer.to_dataframe().round(4))
    print(trial().to_dataframe().round(4))
    figure.savefig("learning-range.png")
