"""τ and λ as a result records them, along `path_time`."""

from typing import Any

import numpy as np

from meanfield_pde._support.arrays import Floats
from meanfield_pde.model.schedules import Schedules

SCHEDULE_PATHS = ("tau_path", "strength_path")
JUMP_WIDTH = 1e-9  # along `path_time`, as a share of the jump's time


def schedule_times(schedules: Schedules, first: float, last: float) -> Floats:
    """Return the times that `path_time` needs to show every corner and jump of τ and λ."""
    times = np.union1d(schedules.breakpoints, (1 - JUMP_WIDTH) * schedules.jumps)
    return np.asarray(times[(first < times) & (times < last)])


def schedule_variables(schedules: Schedules, path_time: Floats) -> dict[str, Any]:
    return {
        name: (("path_time", "estimate"), schedule(path_time))
        for name, schedule in zip(SCHEDULE_PATHS, schedules, strict=True)
    }
