"""Bins that suit every point, so that the points' densities can be compared bin by bin."""

from collections.abc import Collection
from typing import Any

import numpy as np

from meanfield_pde._support.arrays import Floats
from meanfield_pde.model.problem import Problem
from meanfield_pde.storage.axes import least_rate, output_edges


def shared_edges(problems: Collection[Problem], bins: Any, always: bool) -> Floats | None:
    """The widest of the points' default ranges at their finest width.

    None if they agree anyway, unless they are `always` needed.
    """
    ends = np.array([output_edges(problem, bins)[[0, 1, -1]] for problem in problems])
    if (ends == ends[0]).all() and not always:
        return None
    # The joint density of three estimates allows the fewest bins.
    finest = min(problems, key=lambda problem: (problem.k != 3, -problem.k, least_rate(problem)))
    return output_edges(finest.replace({"output.limits": [ends.min(), ends.max()]}), bins)
