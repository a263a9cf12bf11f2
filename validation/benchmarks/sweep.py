"""How a sweep scales with cores and with points. Run as `python -m validation.benchmarks.sweep`."""

import json
import tracemalloc
import warnings

import numpy as np

import meanfield_pde as mf
from validation.benchmarks.problems import REFERENCE
from validation.benchmarks.timing import Stopwatch


def measure() -> dict[str, float]:
    """No time includes compiling. `speedup` includes starting the worker processes."""
    two = mf.load_problem(REFERENCE / "sparse-l1.toml")
    one = mf.load_problem(REFERENCE / "narrow-l1.toml")
    mf.solve(two)
    mf.steady_states(one.replace(tau=0.1))
    return _cores(two) | _diagram(one) | _memory(two)


def _seconds(*arguments, **keywords) -> float:
    with Stopwatch(wall=True) as watch:
        mf.sweep(*arguments, **keywords)
    return watch.seconds


def _cores(problem: mf.Problem) -> dict[str, float]:
    grid = {"regularizer.strength": np.linspace(0.02, 0.1, 14), "tau": np.linspace(0.01, 0.02, 14)}
    one, first, later = (_seconds(mf.solve, problem, grid, workers=count) for count in (1, 2, 2))
    return {
        "points": 14 * 14,
        "one_core_seconds": one,
        "two_cores_seconds": first,
        "speedup": one / first,
        "speedup_with_processes_running": one / later,
    }


def _diagram(problem: mf.Problem) -> dict[str, float]:
    grid = {"regularizer.strength": np.linspace(0, 1, 20), "tau": np.linspace(0.01, 0.2, 20)}
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", mf.RunawayWarning)
        return {"steady_20_by_20_seconds": _seconds(mf.steady_states, problem, grid, workers=2)}


def _memory(problem: mf.Problem) -> dict[str, float]:
    """What 40 more points add to the peak, with their densities kept and with Q alone."""

    def peak_and_result(points: int, keep: list[str] | None) -> np.ndarray:
        grid = {"regularizer.strength": np.linspace(0.05, 0.1, points)}
        tracemalloc.start()
        result = mf.sweep(mf.solve, problem, grid, workers=2, keep=keep, times=[1, 2], tol=1e-2)
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return np.array([peak, result.nbytes]) / 1e6

    figures = {}
    for name, keep in ("all", None), ("Q", ["Q"]):
        peak, result = peak_and_result(50, keep) - peak_and_result(10, keep)
        figures |= {
            f"keeping_{name}_peak_growth_MB": peak,
            f"keeping_{name}_result_growth_MB": result,
        }
    return figures


if __name__ == "__main__":
    print(json.dumps(measure(), indent=2))
