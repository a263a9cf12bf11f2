"""The mean-field Fokker–Planck equation of online ICA, and the SGD that it describes."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from meanfield_pde.errors import (
    AccuracyWarning,
    InputError,
    InputWarning,
    MeanFieldError,
    RunawayWarning,
    RunError,
)

if TYPE_CHECKING:
    from meanfield_pde.fokker_planck.solve import solve
    from meanfield_pde.model.problem import Problem
    from meanfield_pde.results.compare import compare
    from meanfield_pde.results.recovery import recovery
    from meanfield_pde.results.storage import load, load_problem, save
    from meanfield_pde.sgd.simulate import simulate
    from meanfield_pde.studies.steady import steady_states
    from meanfield_pde.studies.sweeps.sweep import sweep
    from meanfield_pde.theory.competition import competition
    from meanfield_pde.theory.learnability import learnability
    from meanfield_pde.theory.overlap import solve_overlap
    from meanfield_pde.theory.phase_portrait import phase_portrait
    from meanfield_pde.theory.staircase import staircase

# Loaded on first use, so that the command line starts without numba, xarray or matplotlib.
_HOMES = {
    "Problem": "model.problem",
    "compare": "results.compare",
    "competition": "theory.competition",
    "learnability": "theory.learnability",
    "load": "results.storage",
    "load_problem": "results.storage",
    "phase_portrait": "theory.phase_portrait",
    "recovery": "results.recovery",
    "save": "results.storage",
    "simulate": "sgd.simulate",
    "solve": "fokker_planck.solve",
    "solve_overlap": "theory.overlap",
    "staircase": "theory.staircase",
    "steady_states": "studies.steady",
    "sweep": "studies.sweeps.sweep",
}

__all__ = [
    "AccuracyWarning",
    "InputError",
    "InputWarning",
    "MeanFieldError",
    "Problem",
    "RunError",
    "RunawayWarning",
    "compare",
    "competition",
    "learnability",
    "load",
    "load_problem",
    "phase_portrait",
    "recovery",
    "save",
    "simulate",
    "solve",
    "solve_overlap",
    "staircase",
    "steady_states",
    "sweep",
]


def __getattr__(name: str) -> Any:
    if name == "plot":
        return import_module(f"{__name__}.plot")
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return list(__all__)
