"""Does L1 prune a spare hidden unit?"""

from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import xarray as xr

import meanfield_pde as mf

PROBLEM = mf.load_problem(Path(__file__).with_name("spare-unit.toml"))
STRENGTH = "regularizer.strength"
STRENGTHS = [0, 0.02, 0.04, 0.1]
TIMES = np.geomspace(1, 1000, 19)
PANELS = {
    "signal": "the spare unit's $Q_2$",
    "noise": "its variance $S_{22} - Q_2^2$",
    "excess_loss": "excess loss",
}


def measured(result):
    """The first unit's overlap, the spare one's signal and noise, and the loss."""
    first, spare = (result.Q.sel(estimate=unit, source=1, drop=True) for unit in (1, 2))
    noise = result.second_moment.sel(estimate=2, partner=2, drop=True) - spare**2
    loss = mf.recovery(result[["Q", "second_moment"]]).excess_loss
    return xr.Dataset({"first": first, "signal": spare, "noise": noise, "excess_loss": loss})


def by_sgd(strength, time, n=1000, runs=16):
    """The measures' means over the runs, and their standard errors."""
    each = measured(mf.simulate(PROBLEM.replace({STRENGTH: strength}), [time], n=n, runs=runs))
    return each.mean("run"), each.std("run", ddof=1) / runs**0.5


def study(strengths=STRENGTHS, times=TIMES, tol=1e-2):
    """The measures along the strength and the time, and a figure."""
    answer = measured(mf.sweep(mf.solve, PROBLEM, {STRENGTH: strengths}, times=times, tol=tol))
    figure, axes = plt.subplots(1, 3, figsize=(10, 3.2), layout="constrained")
    for panel, (name, label) in zip(axes, PANELS.items(), strict=True):
        for strength in strengths:
            panel.plot(times, answer[name].sel({STRENGTH: strength}), label=f"λ = {strength:g}")
        panel.set(xlabel="time $t$", ylabel=label, xscale="log")
        panel.spines[["top", "right"]].set_visible(False)
    axes[0].axhline(0, color="0.8", linewidth=0.8, zorder=0)
    axes[1].set(ylim=(0, None))
    axes[2].set(yscale="log")
    axes[2].legend(frameon=False)
    return answer, figure


if __name__ == "__main__":
    answer, figure = study()
    print(answer.isel(time=-1).to_dataframe().round(4).to_string())
    for strength in STRENGTHS:
        mean, error = by_sgd(strength, TIMES[-1])
        cells = (f"{name} {mean[name].item():.4f} ± {error[name].item():.4f}" for name in mean)
        print(f"SGD at λ = {strength:g}:", ", ".join(cells))
    figure.savefig("spare-unit.png")
