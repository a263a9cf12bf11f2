"""Does L1 relieve the competition between estimates, and for which sparsity?"""

import matplotlib.pyplot as plt
import numpy as np
import xarray as xr
from scipy.linalg import block_diag

import meanfield_pde as mf

STRENGTH = 0.1
TOL = 0.02
COLOURS = {None: "0.45", 0.02: "#0072B2", 0.1: "#009E73", 0.5: "#D55E00"}  # by sparsity
LABEL = {"ha": "center", "va": "center", "size": "small", "bbox": {"fc": "w", "lw": 0, "pad": 0.5}}

BLOCK_SPARSITIES = [0.02, 0.1]  # ten disjoint supports leave room for no more
RATES = [0.001, 0.002, 0.003, 0.005, 0.007, 0.01, 0.014, 0.02, 0.026, 0.033, 0.045, 0.06]
BLOCK_RUNS = {0.01: 1500, 0.02: 800, 0.033: 400}  # the rates at which SGD runs, and for how long

PAIR_SPARSITIES = [0.02, 0.1, 0.5]
RATIOS = [0, 0.5, 0.75, 0.9, 1]
PAIR_RUNS = [(0.02, 0), (0.02, 0.75), (0.5, 0), (0.5, 0.75)]  # the sparsities and ratios of SGD
BELOW, ABOVE = 0.7, 1.4  # in units of τ_max


def problem(betas, overlap, sparsity, strength=STRENGTH):
    """A `sparsity` of None stands for no penalty, where the prior does not matter."""
    return mf.Problem(
        tau=0.01,
        score="-x^3",
        sources=[{"beta": beta} for beta in betas],
        prior={"sparsity": [sparsity or 0.1] * len(betas)},
        regularizer={"kind": "l1", "strength": strength if sparsity else 0},
        initial={"overlap": overlap},
    )


def blocks(sparsity):
    """Figure 4b: ten estimates, which start alike in pairs."""
    return problem(np.linspace(0.6, 1, 10), block_diag(*np.full((5, 2, 2), 0.45)), sparsity)


def pair(sparsity, ratio, strength=STRENGTH):
    """Figure 4c: two estimates, each with `ratio` times its own overlap on the other's source."""
    return problem([1, 0.2], 0.3 * np.array([[1, ratio], [ratio, 1]]), sparsity, strength)


def limits(sparsity, ratio):
    """τ_max, and the time by which both estimates have arrived at a safe share of it."""
    here = pair(sparsity, ratio)
    tau_max, arrival = mf.staircase(here, [0.003, 0.01, 0.03], tol=TOL).tau_max.item(), np.nan
    if np.isfinite(tau_max):
        end = mf.competition(here.replace(tau=BELOW * tau_max), tol=TOL)
        arrival = end.arrival_time.max(skipna=False).item()
    return tau_max, arrival


def held(sgd):
    """For each run, how many sources end with an overlap past 1/2."""
    return (abs(sgd.Q.isel(time=-1)).max("estimate") > 0.5).sum("source").values


def staircases(panels):
    plain, table = mf.staircase(blocks(None), RATES), {}
    table["no penalty"] = plain.recovered
    for panel, sparsity in zip(panels, BLOCK_SPARSITIES, strict=True):
        stairs, colour = mf.staircase(blocks(sparsity), RATES, tol=TOL), COLOURS[sparsity]
        runaways = stairs.runaway.sum("estimate")
        table |= {f"ρ = {sparsity}": stairs.recovered, f"runaways, ρ = {sparsity}": runaways}
        panel.plot(RATES, plain.recovered, ".--", color=COLOURS[None], label="no penalty")
        panel.plot(RATES, stairs.recovered, "o-", color=colour, ms=4, label="recovered under L1")
        panel.plot(RATES, runaways, "^:", color=colour, ms=4, mfc="none", label="run away")
        for tau, end in BLOCK_RUNS.items():
            counts = held(mf.simulate(blocks(sparsity).replace(tau=tau), [end], n=500, runs=3))
            print(f"ρ = {sparsity}, τ = {tau}: the runs of SGD hold {counts}")
            (crosses,) = panel.plot(tau * np.array([0.93, 1, 1.07]), counts, "kx", ms=5)
        crosses.set_label("runs of SGD")
        panel.set(xscale="log", xlabel="τ", ylim=(-0.4, 10.4), title=f"Five blocks, ρ = {sparsity}")
        panel.set_ylabel("estimates")
        panel.legend(frameon=False, fontsize="small")
    return xr.Dataset(table).to_dataframe().T


def coupling(rates, times):
    found = {(rho, r): limits(rho, r) for rho in [None, *PAIR_SPARSITIES] for r in RATIOS}
    table = {}
    for sparsity in None, *PAIR_SPARSITIES:
        tau_max, arrival = np.transpose([found[sparsity, ratio] for ratio in RATIOS])
        name = f"ρ = {sparsity}" if sparsity else "no penalty"
        table |= {f"τ_max, {name}": ("r", tau_max), f"arrival, {name}": ("r", arrival)}
        for panel, values in (rates, tau_max), (times, arrival):
            panel.plot(RATIOS, values, ".-" if sparsity else ".--", c=COLOURS[sparsity], label=name)
    for sparsity, ratio in PAIR_RUNS:
        (tau_max, arrival), colour = found[sparsity, ratio], COLOURS[sparsity]
        for factor in BELOW, ABOVE:
            here = pair(sparsity, ratio).replace(tau=factor * tau_max)
            sgd = mf.simulate(here, [round(1.3 * arrival * BELOW / factor)], n=1000, runs=4)
            both = f"{(held(sgd) == 2).sum()}/4"
            waits = mf.recovery(sgd).time_to_overlap.max("estimate", skipna=False).values
            weaker = abs(sgd.Q.isel(time=-1)).max("source").min("estimate").values
            print(f"ρ = {sparsity}, r = {ratio}, {factor} τ_max: the weaker ends at {weaker}")
            rates.text(ratio, here.tau, both, color=colour, **LABEL)
            if factor == BELOW:
                times.plot([ratio] * len(waits), waits, "x", color=colour, ms=5)
    rates.set(xlabel="r", ylabel="τ", xlim=(-0.08, 1.05), ylim=(0, 0.025))
    rates.set_title("Two estimates: the largest τ")
    times.set(xlabel="r", ylabel="time to 0.9", yscale="log", title=f"Arrival at {BELOW} of it")
    rates.legend(frameon=False, fontsize="small", loc="lower left", ncols=2)
    return xr.Dataset(table, {"r": RATIOS}).to_dataframe().T


if __name__ == "__main__":
    figure, (top, bottom) = plt.subplots(2, 2, figsize=(9, 6.6), layout="constrained")
    print(coupling(*bottom).round(4).to_string())
    print(staircases(top).to_string())
    figure.savefig("competition-under-l1.png")
