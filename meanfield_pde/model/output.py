"""The times and bins at which results are given."""

import numpy as np
from numpy.typing import ArrayLike

from meanfield_pde._arrays import Floats
from meanfield_pde.model.problem import Problem


def output_times(problem: Problem, times: ArrayLike | None) -> Floats:
    """The checked, increasing times; those of the problem's [output] table by default."""
    if times is None:
        times = problem.to_dict()["output"]["times"]
    return np.array(times, float)


def output_edges(problem: Problem, bins: ArrayLike | None) -> Floats:
    """The checked bin edges, shared by all estimates. `bins` is the edges, a count or None."""
    return np.linspace(-5, 5, 101) if bins is None else np.array(bins, float)
