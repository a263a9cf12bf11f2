"""`solve` against py-pde and FiPy, and against itself: python -m validation.benchmarks.solver"""

import json
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

import meanfield_pde as mf
from validation.benchmarks import peer_fipy, peer_pypde, problems
from validation.reference.solution import STORED, Solution, true_error

OUTPUT = Path(__file__).parents[1] / "output"
SPARSE = mf.Problem(**problems.SPARSE)
FIGURE_2B = SPARSE.replace(
    {
        "tau": 0.001,
        "regularizer.strength": 0,
        "sources": [{"beta": 0.2}, {"beta": 1}],
        "initial.overlap": [[0.3, 0.3], [0.3, 0.3]],
    }
)


def best_seconds(
    problem: mf.Problem,
    *,
    rounds: int = 3,
    clock: Callable[[], float] = time.process_time,
    **keywords: object,
) -> float:
    """Of the whole call, with its planning, its coarser runs and its output."""
    seconds = []
    for _ in range(rounds):
        began = clock()
        mf.solve(problem, **{"workers": 1, "progress": False} | keywords)
        seconds.append(clock() - began)
    return min(seconds)


def measure() -> dict[str, float]:
    """No time includes compiling."""
    mf.solve(SPARSE)
    tols, pypde, seconds = (1e-1, 1e-3, 1e-4), [], []
    variants = [
        *({"problem": SPARSE, "tol": tol} for tol in tols),
        {"problem": SPARSE.replace({"tau": 0.001}), "times": [1000, 2000]},
        {"problem": SPARSE.replace({"regularizer.strength": 1})},
    ]
    for _ in range(3):  # in turns, so that a slow spell of the machine hits both sides
        seconds.append([best_seconds(**variant) for variant in variants])
        pypde.append(peer_pypde.run(400, peer_pypde.operator_rhs))
    loose, ours, tight, slow, strong = np.min(seconds, axis=0)
    errors = [true_error(mf.solve(SPARSE, tol=t), Solution.stored("sparse-l1")).max() for t in tols]
    curves = {
        "meanfield_pde": list(zip((loose, ours, tight), errors, strict=True)),
        "py-pde": [*(peer_pypde.run(n, peer_pypde.operator_rhs) for n in (100, 200)), min(pypde)],
        "py-pde, hand-fused": [peer_pypde.run(n, peer_pypde.fused_rhs) for n in (100, 200, 400)],
        "FiPy": [peer_fipy.run(n) for n in (100, 200)],
    }
    draw(curves)
    wall = {"clock": time.perf_counter, "workers": 2}
    return {
        "sparse_l1_seconds": ours,
        "sparse_l1_error": curves["meanfield_pde"][1][1],
        **{f"{name}_seconds": curve[-1][0] for name, curve in list(curves.items())[1:]},
        **{f"{name}_error": curve[-1][1] for name, curve in list(curves.items())[1:]},
        "against_py-pde": curves["py-pde"][-1][0] / ours,
        "against_hand-fused": curves["py-pde, hand-fused"][-1][0] / ours,
        "tenth_of_tol_costs": tight / ours,
        "tenth_of_tau_costs": slow / ours,
        "ten_times_lambda_costs": strong / ours,
        "slowest_reference_seconds": max(
            best_seconds(mf.load_problem(path), **wall) for path in STORED.glob("*.toml")
        ),
        "figure_2b_seconds": best_seconds(
            FIGURE_2B, rounds=1, times=[3640, 24_500, 30_000], **wall
        ),
    }


def draw(curves: dict[str, list[tuple[float, float]]]) -> None:
    figure = Figure(figsize=(5.6, 3.8), layout="constrained")
    axes = figure.subplots()
    for name, points in curves.items():
        axes.loglog(*np.transpose(points), "o-", label=name)
    axes.set(xlabel="CPU seconds", ylabel="true error on sparse-l1")
    axes.grid(alpha=0.3)
    axes.legend(frameon=False, loc="lower right")
    OUTPUT.mkdir(exist_ok=True)
    figure.savefig(OUTPUT / "error-against-time.png", dpi=120)


if __name__ == "__main__":
    print(json.dumps(measure(), indent=2))
