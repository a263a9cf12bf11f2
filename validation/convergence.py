"""The order in space, in two dimensions with cross terms: python -m validation.convergence

The grids are graded and fixed, and the steps so short that their error does not show.
"""

import tomllib
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

import meanfield_pde as mf
from meanfield_pde._support.threads import ThreadPool
from meanfield_pde.algorithms.fokker_planck import FokkerPlanck
from meanfield_pde.density.budget import Budget
from meanfield_pde.density.grid.joint import JointMethod
from meanfield_pde.density.grid.mesh import Axis, Grid
from meanfield_pde.density.grid.state import GridState, Patch
from validation.reference.gaussian import gaussian_masses, overlaps
from validation.reference.solution import STORED

LEAST_ORDER = 3.5
END, STEPS = 10.0, 200


def error_on(cells: int) -> float:
    """Against the exact Gaussian, for `competition-l1` without its penalty."""
    keys = tomllib.loads((STORED / "competition-l1.toml").read_text())
    del keys["regularizer"]
    problem = mf.Problem(**keys)
    equation, prior = FokkerPlanck(problem), problem.prior
    faces = 7 * np.sinh(np.linspace(-1.5, 1.5, cells + 1)) / np.sinh(1.5)

    def exact(Q: np.ndarray) -> list[np.ndarray]:
        return [gaussian_masses(Q @ u, np.eye(2) - Q @ Q.T, [faces] * 2) for u in prior.atoms]

    grid, method = Grid([Axis(faces)] * 2), JointMethod(equation, Budget(np.inf), ThreadPool(1), 1)
    state = GridState.of(0.0, [Patch(grid, m) for m in exact(problem.initial.overlap)], equation)
    for time in np.linspace(0, END, STEPS + 1)[1:]:
        state, _ = method.step(state, equation.coefficients(state.time, state.moments), time)
    final = exact(overlaps(keys, np.array([END]))[0])
    gaps = [abs(patch.masses - m).sum() for patch, m in zip(state.patches, final, strict=True)]
    return float(prior.weights @ gaps)


def main() -> None:
    cells = np.array([24, 32, 48, 64, 96, 128])
    errors = np.array([error_on(count) for count in cells])
    orders = -np.diff(np.log(errors)) / np.diff(np.log(cells))
    print("cells", cells, "\nerrors", errors, "\norders", orders.round(2))
    figure = Figure(figsize=(4.8, 3.6), layout="constrained")
    axes = figure.subplots()
    axes.loglog(cells, errors, "o-", label=f"measured: order {orders[-1]:.1f} at the end")
    for order, style in (LEAST_ORDER, ":"), (7, "--"):
        slope = errors[0] * (cells / cells[0]) ** -float(order)
        axes.loglog(cells, slope, style, color="gray", label=f"order {order}")
    axes.set(xlabel="cells along each axis", ylabel="weighted L1 error")
    axes.set_xticks(cells, map(str, cells))
    axes.minorticks_off()
    axes.legend(frameon=False)
    output = Path(__file__).parent / "output"
    output.mkdir(exist_ok=True)
    figure.savefig(output / "convergence.png", dpi=130)
    assert orders.min() >= LEAST_ORDER


if __name__ == "__main__":
    main()
