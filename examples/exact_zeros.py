"""What do exact zeros cost? Plain and cumulative L1, each at its best rate, and the limit."""

import matplotlib.pyplot as plt
import pandas as pd

import meanfield_pde as mf

SPARSITY = 0.1
PROBLEM = mf.Problem(
    tau=0.5,
    rule={"kind": "regression", "noise": 0.5},
    prior={"kind": "gaussian", "sparsity": [SPARSITY]},
    regularizer={"kind": "l1", "strength": 0.2},
)
END = 10
STRENGTHS = [0, 0.05, 0.1, 0.15, 0.2, 0.25, 0.3, 0.4, 0.5]
CUTS = [0, 0.01, 0.02, 0.05, 0.1, 0.15, 0.2, 0.3, 0.4, 0.5, 0.7, 1]


def best_rate(problem):
    """The constant τ that gives the least error at the end."""
    return mf.load_problem(mf.optimize(problem, END, over={"tau": (0.05, 1.5)}, knots=1)).tau


def measured(problem, n=2000, runs=16):
    """The theory's error and share of exact zeros, and SGD's with their standard errors."""
    theory, sgd = mf.solve(problem, [END]), mf.simulate(problem, [END], n=n, runs=runs)
    x, u = sgd.state_estimates.values[:, 0], sgd.state_components.values[:, 0]
    row = {"tau": problem.tau}
    for name, g, found in ("error", "(x - u)^2", (x - u) ** 2), ("zeros", "x == 0", x == 0):
        row[name] = mf.expect(theory, g).value.item()
        row[f"SGD {name}"], row[f"± {name}"] = found.mean(), found.mean(1).std(ddof=1) / runs**0.5
    return row


def pruned(problem, cuts):
    """The error and the share of zeros if every |x| up to a cut is set to 0 at the end."""
    theory = mf.solve(problem, [END])
    formulas = {"error": "(x * (abs(x) > {}) - u)^2", "zeros": "abs(x) <= {}"}
    columns = {
        name: [mf.expect(theory, g.format(cut)).value.item() for cut in cuts]
        for name, g in formulas.items()
    }
    return pd.DataFrame(columns, pd.Index(cuts, name="cut"))


def picture(table, cut, limit):
    figure, (left, right) = plt.subplots(1, 2, figsize=(9, 3.6), sharey=True, layout="constrained")
    for colour, (kind, rows) in zip(("C0", "C1"), table.groupby("kind"), strict=True):
        for panel, theory, sgd in (
            (left, rows.strength, rows.strength),
            (right, rows.zeros, rows["SGD zeros"]),
        ):
            panel.plot(theory, rows.error, color=colour, label=kind, clip_on=False)
            panel.plot(sgd, rows["SGD error"], "o", color=colour, markersize=4, fillstyle="none")
    right.plot(cut.zeros, cut.error, "C1--", label="the best plain, pruned at the end")
    right.plot([], [], "ko", markersize=4, fillstyle="none", label="SGD")
    right.axvline(1 - SPARSITY, color="0.7", linewidth=0.8)
    right.text(
        0.995 - SPARSITY, 1.1 * limit, "the true share", color="0.4", ha="right", size="small"
    )
    for panel in left, right:
        panel.axhline(limit, color="k", linestyle=":", label="the information limit")
    left.set(xlabel="penalty strength $λ$", ylabel=f"mean squared error at $t$ = {END}")
    right.set(xlabel="share of exact zeros", yscale="log")
    figure.legend(
        *right.get_legend_handles_labels(), loc="outside lower center", ncols=5, frameon=False
    )
    return figure


def study(problem=PROBLEM, strengths=STRENGTHS, cuts=CUTS, **sizes):
    """The table of both penalties, that of the pruned plain one, the limit and the picture."""
    rows, problems = [], []
    for kind, strength in pd.MultiIndex.from_product([["cumulative", "plain"], strengths]):
        keys = {"regularizer.strength": strength, "regularizer.cumulative": kind == "cumulative"}
        problems.append(problem.replace(keys, tau=best_rate(problem.replace(keys))))
        rows.append({"kind": kind, "strength": strength} | measured(problems[-1], **sizes))
    table = pd.DataFrame(rows)
    cut = pruned(problems[table[table.kind == "plain"].error.idxmin()], cuts)
    limit = mf.information_limit(problem, [END]).mse.item()
    return table, cut, limit, picture(table, cut, limit)


if __name__ == "__main__":
    table, cut, limit, figure = study()
    for each in table.set_index(["kind", "strength"]), cut:
        print(each.to_string(float_format="{:.4g}".format))
    print(f"The information limit is {limit:.4g}.")
    figure.savefig("exact-zeros.png", dpi=110)
