"""How does L1 change what x tells of u, over time?"""

from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import xarray as xr

import meanfield_pde as mf

PROBLEM = mf.load_problem(Path(__file__).with_name("spike-and-slab.toml"))
STRENGTH = "regularizer.strength"
STRENGTHS = [0, 0.2, 0.416, 0.8]
TIMES = np.linspace(0, 400, 41)
PANELS = {
    "mse": "E$(x - u)^2$",
    "denoised_mse": "E$(\\mathrm{E}[u \\mid x] - u)^2$",
    "mutual_information": "$I(x; u)$ in nats",
}


def measured(result):
    """The error of x, that of E[u | x] and the information, with the errors of those figures."""
    of_x, told = mf.expect(result, "(x - u)^2"), mf.information(result).drop_dims("x")
    told = told.assign(mse=of_x.value, mse_error=of_x.error, mutual_information_error=told.error)
    return told[[name + end for name in PANELS for end in ("", "_error")]].sel(estimate=1)


def study(strengths=STRENGTHS, times=TIMES):
    """The measures along the strength and the time, and a figure."""
    answer = measured(mf.sweep(mf.solve, PROBLEM, {STRENGTH: strengths}, times=times))
    figure, axes = plt.subplots(1, 3, figsize=(10, 3.2), layout="constrained")
    for panel, (name, label) in zip(axes, PANELS.items(), strict=True):
        for strength in strengths:
            panel.plot(times, answer[name].sel({STRENGTH: strength}), label=f"λ = {strength:g}")
        panel.set(xlabel="time $t$", ylabel=label)
        panel.spines[["top", "right"]].set_visible(False)
    for panel in axes[:2]:
        panel.set(yscale="log", ylim=(2e-3, 1))
    axes[0].legend(frameon=False)
    return answer, figure


def by_sgd(strength, time=200, n=5000, runs=8):
    problem = PROBLEM.replace({STRENGTH: strength})
    return measured(mf.simulate(problem, [time], n=n, runs=runs)).sel(time=time)


def best_without_a_penalty(rates, time=200):
    """The denoised error for each learning rate."""
    swept = mf.sweep(mf.solve, PROBLEM.replace(regularizer=None), {"tau": rates}, times=[time])
    return mf.information(swept).denoised_mse.squeeze(drop=True)


if __name__ == "__main__":
    answer, figure = study()
    print(answer.sel(time=[50, 200, 400]).to_dataframe().round(5).to_string())
    runs = xr.concat(map(by_sgd, [0, 0.416]), xr.DataArray([0, 0.416], dims=STRENGTH))
    print(runs.to_dataframe().round(5).to_string())
    print(best_without_a_penalty(np.linspace(0.012, 0.026, 8)).to_series().round(5))
    figure.savefig("information-under-l1.png")
