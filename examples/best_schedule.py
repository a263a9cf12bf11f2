"""What does the best schedule buy, and can unequal rates shorten a competition?"""

from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd

import meanfield_pde as mf

SPARSE = mf.load_problem(Path(__file__).with_name("one-sparse-component.toml")).replace(
    {"initial.overlap": [[0.6]], "regularizer.strength": 0}
)
RIVALS = mf.load_problem(Path(__file__).with_name("two-rivals.toml"))
RATES = (0.001, 0.1)


def with_constants(best):
    names = {"tau": "constant_tau", "regularizer.strength": "constant_strength"}
    constants = {key: best[name].values for key, name in names.items() if name in best}
    return mf.load_problem(best).replace(constants)


def annealing(panels, end=200, n=5000, runs=16):
    """The error at the time `end`, by the theory and by SGD."""
    plain = mf.optimize(SPARSE, end, over={"tau": RATES})
    best = mf.optimize(SPARSE, end, over={"tau": RATES, "regularizer.strength": (0, 1)})
    cases = {
        "constant τ": with_constants(plain),
        "schedule of τ": mf.load_problem(plain),
        "constant τ and λ": with_constants(best),
        "schedules of τ and λ": mf.load_problem(best),
    }
    table, times = {}, np.linspace(0, end, 11)
    for (name, problem), colour in zip(
        cases.items(), ["0.6", "k", "#E69F00", "#0072B2"], strict=True
    ):
        theory, sgd = mf.solve(problem, [end]), mf.simulate(problem, times, n=n, runs=runs)
        errors = mf.recovery(sgd).mse.squeeze()
        table[name] = {
            "error": mf.recovery(theory).mse.item(),
            "SGD": errors[:, -1].mean().item(),
            "standard error": errors[:, -1].std(ddof=1).item() / runs**0.5,
        }
        style = {"color": colour, "linestyle": "--" if "constant" in name else "-"}
        panels[0].plot(theory.path_time, theory.tau_path, label=name, **style)
        if problem.regularizer:
            panels[1].plot(theory.path_time, theory.strength_path, **style)
        panels[2].semilogy(theory.path_time, 2 - 2 * theory.Q_path.squeeze(), **style)
        panels[2].plot(times, errors.mean("run"), "o", color=colour, ms=3)
    for panel, name in zip(panels, ["τ", "λ", "mean squared error"], strict=True):
        panel.set(xlabel="t", ylabel=name)
    panels[0].set_ylim(0, 0.1)
    panels[1].set_ylim(bottom=0)
    panels[0].legend(frameon=False, fontsize="small")
    return pd.DataFrame(table).T


def rivalry(panels, n=5000, runs=8):
    """The time by which both estimates hold a source."""
    shared, each = (
        mf.optimize(RIVALS, 30_000, over={"tau": bounds}, objective="time_to_overlap")
        for bounds in (RATES, [RATES, RATES])
    )
    cases = {
        "one constant": with_constants(shared),
        "one schedule": mf.load_problem(shared),
        "two constants": with_constants(each),
        "two schedules": mf.load_problem(each),
    }
    shown, table = (
        dict(zip(["one constant", "two constants", "two schedules"], panels, strict=True)),
        {},
    )
    for name, problem in cases.items():
        arrival = mf.competition(problem).arrival_time.max().item()
        sgd = mf.simulate(problem, [round(1.5 * arrival)], n=n, runs=runs, method="reduced")
        waits = mf.recovery(sgd).time_to_overlap.max("estimate", skipna=False).fillna(np.inf)
        table[name] = {
            "first τ": np.round(sgd.tau_path[0].values, 4),
            "arrival": round(arrival),
            "SGD's median": np.median(waits).round(),
            "runs in by 1.5 times": np.isfinite(waits).sum().item(),
        }
        if name in shown:
            draw_overlaps(shown[name], mf.solve_overlap(problem, sgd.time.values), sgd, name)
    panels[0].legend(frameon=False, fontsize="small", ncols=2, loc="lower left")
    return pd.DataFrame(table).T


def draw_overlaps(panel, theory, sgd, title):
    for (i, j), colour in zip(
        np.ndindex(2, 2), ["#56B4E9", "#0072B2", "#D55E00", "#E69F00"], strict=True
    ):
        panel.plot(sgd.path_time, sgd.Q_path[:, :, i, j].T, color=colour, lw=0.4, alpha=0.4)
        panel.plot(
            theory.path_time, theory.Q_path[:, i, j], color=colour, label=f"$Q_{{{i + 1}{j + 1}}}$"
        )
    panel.set(xlabel="t", ylabel="overlap", ylim=(-1.05, 1.05), title=title.capitalize())


if __name__ == "__main__":
    figure, (top, bottom) = plt.subplots(2, 3, figsize=(10, 6), layout="constrained")
    print(annealing(top).to_string())
    print(rivalry(bottom).to_string())
    figure.savefig("best-schedule.png")
