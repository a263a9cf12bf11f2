"""Five spike-and-slab components: does a falling rate pay, by more than one run's spread?"""

from pathlib import Path

import matplotlib.pyplot as plt
import pandas as pd

import meanfield_pde as mf

PROBLEM = mf.load_problem(Path(__file__).with_name("five-slabs.toml"))


def final_errors(result):
    """Each estimate's squared error at the last time. Q suffices for that, so no bins are read."""
    return mf.recovery(result[["Q"]]).mse.isel(time=-1)


def move_legend(panel, **place):
    legend = panel.get_legend()
    panel.figure.legend(legend.legend_handles, [text.get_text() for text in legend.texts], **place)
    legend.remove()


def study(problem=PROBLEM, n=1000, runs=100, method="pairs"):
    """A table of the errors, SGD's verdict on the theory, and a figure."""
    pde = mf.solve(problem, method=method)
    sgd = mf.simulate(problem, n=n)
    theory = mf.ensemble(problem, n=n, runs=runs)
    constant = mf.ensemble(problem.replace(tau=problem.tau(0)[0]), n=n, runs=runs)

    table = pd.DataFrame({"solve": final_errors(pde).to_series()})
    for name, result in {"ensemble": theory, "SGD": sgd, "constant": constant}.items():
        errors = final_errors(result)
        table[name], table[f"{name} s.d."] = errors.mean("run"), errors.std("run", ddof=1)

    figure = plt.figure(figsize=(11, 6), layout="constrained")
    above, below = figure.subfigures(2, height_ratios=[4, 3])
    *rates, overlaps = above.subplots(1, 3, width_ratios=[1, 1, 2])
    mf.plot.schedule(pde, ax=rates)
    mf.plot.overlaps(theory, sgd, entries=[(i, i) for i in table.index], ax=overlaps)
    panels = below.subplots(1, problem.k)
    mf.plot.marginals(pde, sgd, times=pde.time[-1:], by_support=True, log=True, ax=panels)
    move_legend(overlaps, loc="outside right upper", frameon=False)
    move_legend(panels[0], loc="outside lower center", frameon=False, ncols=4)
    return table, mf.compare(pde, sgd).verdict, figure


if __name__ == "__main__":
    table, verdict, figure = study()
    print(table.round(4).to_string(), verdict, sep="\n")
    figure.savefig("five-slabs.png")
