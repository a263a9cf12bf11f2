"""SGD's distance from the PDE falls like n^(−1/2): python -m validation.finite_n

The problem is `sparse-l1` at t = 200. The density's distance is that of one run, on bins wide
enough for the smallest n to fill them, and Q's is the root mean square over entries and runs.
"""

from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

import meanfield_pde as mf

PROBLEM = Path(__file__).parents[1] / "tests" / "data" / "reference" / "sparse-l1.toml"
OUTPUT = Path(__file__).parent / "output"

SIZES = np.array([250, 500, 1000, 2000, 4000])
RUNS, TIME, EDGES = 32, 200, np.linspace(-4, 4, 41)
SLOPE_TOLERANCE = 0.1


def distances(problem: mf.Problem, pde, n: int) -> dict[str, np.ndarray]:
    """For each run."""
    sgd = mf.simulate(problem, [TIME], bins=EDGES, n=n, runs=RUNS, seed=n)
    print(f"n = {n}: {mf.compare(pde, sgd).verdict}")
    alone = [mf.simulate(problem, [TIME], bins=EDGES, start=sgd.isel(run=[r])) for r in range(RUNS)]
    return {
        "joint density": np.array([mf.compare(pde, run).distance.item() for run in alone]),
        "Q": np.sqrt(((sgd.Q - pde.Q) ** 2).mean(["time", "estimate", "source"])).values,
    }


def main() -> None:
    problem = mf.load_problem(PROBLEM)
    pde = mf.solve(problem, [TIME], bins=EDGES, tol=1e-4)
    found = [distances(problem, pde, n) for n in SIZES]
    figure, slopes = Figure(figsize=(5, 4), layout="constrained"), {}
    axes = figure.subplots()
    for name in found[0]:
        runs = np.array([each[name] for each in found])
        mean, error = runs.mean(1), runs.std(1, ddof=1) / RUNS**0.5
        fit, covariance = np.polyfit(np.log(SIZES), np.log(mean), 1, w=mean / error, cov="unscaled")
        slopes[name] = fit[0]
        label = f"{name}: slope {fit[0]:.3f} ± {covariance[0, 0] ** 0.5:.3f}"
        print(label)
        axes.errorbar(SIZES, mean, error, fmt="o", label=label)
        (guide,) = axes.plot(SIZES, np.mean(mean * SIZES**0.5) / SIZES**0.5, "k--", linewidth=0.8)
    guide.set_label("$n^{-1/2}$")
    axes.set(xscale="log", yscale="log", xlabel="$n$", ylabel="distance of one run from the PDE")
    axes.set_xticks(SIZES, map(str, SIZES))
    axes.set_xticks([], minor=True)
    axes.legend(frameon=False, loc="center")
    OUTPUT.mkdir(exist_ok=True)
    figure.savefig(OUTPUT / "finite_n.png", dpi=150)
    for name, slope in slopes.items():
        assert abs(slope + 0.5) < SLOPE_TOLERANCE, f"{name} falls like n^{slope:.2f}"


if __name__ == "__main__":
    main()
