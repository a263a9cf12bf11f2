"""Online sparse PCA: how weak a spike can Oja's rule hold, with and without soft thresholding?"""

from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import xarray as xr
from scipy.optimize import brentq

import meanfield_pde as mf

PROBLEM = mf.load_problem(Path(__file__).with_name("sparse-pca.toml"))
RULES = {"Oja's rule": 0.0, "with L1": PROBLEM.regularizer.strength}
SPIKES = np.union1d(np.linspace(0.02, 1, 50), np.linspace(0.151, 0.299, 38))
SIMULATED = [0.1, 0.23, 0.5, 1.0]


def spiked(omega, strength):
    return PROBLEM.replace({"sources.0.variance": 1 + omega, "regularizer.strength": strength})


def exact_overlap(omega, tau=PROBLEM.tau):
    """Where the plain rule ends."""
    return np.sqrt(np.maximum(0, (omega - tau / 2) / (omega + omega * tau / 2)))


def least_spike(strength):
    """The ω whose critical τ is the problem's τ."""

    def spare(omega):
        return mf.learnability(spiked(omega, strength)).critical_tau.item() - PROBLEM.tau

    return brentq(spare, 0.05, 1, xtol=1e-6)


def over_spikes(call, spikes, **keywords):
    grid = {"regularizer.strength": [*RULES.values()], "sources.0.variance": 1 + np.array(spikes)}
    result = mf.sweep(call, PROBLEM, grid, **keywords).sel(source=1, drop=True)
    result = result.rename({"regularizer.strength": "rule", "sources.0.variance": "omega"})
    return result.assign_coords(rule=[*RULES], omega=spikes)


def study(spikes=SPIKES, simulated=SIMULATED, n=2000, runs=4):
    """The steady overlaps along `spikes`, SGD's late ones at `simulated`, and a figure."""
    theory = over_spikes(mf.learnability, spikes)
    times = np.linspace(80, 100, 11)
    late = {
        "pde": over_spikes(mf.solve, simulated, times=times, keep=["Q"]),
        "sgd": over_spikes(mf.simulate, simulated, times=times, keep=["Q"], n=n, runs=runs),
    }
    pde, sgd = (each.Q.sel(estimate=1, drop=True).mean("time") for each in late.values())
    error = sgd.std("run", ddof=1) / np.sqrt(runs)
    trial = xr.Dataset({"pde": pde, "sgd": sgd.mean("run"), "standard_error": error})

    figure, ax = plt.subplots(figsize=(7.2, 3.8), layout="constrained")
    for rule, colour in zip(RULES, ("#0072B2", "#D55E00"), strict=True):
        states, points = theory.sel(rule=rule), trial.sel(rule=rule)
        ax.plot(spikes, states.stable_overlap, color=colour, label=f"{rule}: stable")
        if (threshold := states.threshold_overlap.where(lambda q: q > 0)).notnull().any():
            ax.plot(spikes, threshold, "--", color=colour, label=f"{rule}: threshold")
        style = {"fmt": "o", "color": colour, "markerfacecolor": "white", "markersize": 5}
        ax.errorbar(simulated, points.sgd, points.standard_error, label=f"{rule}: SGD", **style)
    marks = ax.plot(simulated, trial.pde.transpose("omega", "rule"), "+", color="black", zorder=3)
    marks[0].set_label("solve, at SGD's times")
    fine = np.linspace(1e-3, 1, 1000)
    ax.plot(fine, exact_overlap(fine), ":", color="black", label="Oja's rule: exact")
    ax.set(xlabel=r"strength of the spike $\omega$", ylabel="final overlap $Q$", xlim=(0, 1.02))
    ax.spines[["top", "right"]].set_visible(False)
    ax.legend(loc="upper left", bbox_to_anchor=(1.01, 1), frameon=False, fontsize="small")
    return theory, trial, figure


if __name__ == "__main__":
    theory, trial, figure = study()
    for rule, strength in RULES.items():
        print(f"{rule}: the least ω is {least_spike(strength):.4f}")
    print(trial.to_dataframe().round(4))
    figure.savefig("sparse-pca.png")
