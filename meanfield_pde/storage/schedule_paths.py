"""τ and λ as a result records them, along `path_time`."""

import numpy as np

from meanfield_pde._support.arrays import Floats
from meanfield_pde.model.schedules import Schedules
from meanfield_pde.storage.layout import Variables

SCHEDULE_PATHS = ("tau_path", "strength_path")

_JUST_BEFORE = 1 - 1e-9


def schedule_times(schedules: Schedules, first: float, last: float) -> Floats:
    """What `path_time` needs for lines between its points to show every corner and jump."""
    times = np.union1d(schedules.breakpoints, _JUST_BEFORE * schedules.jumps)
    return np.asarray(times[(first < times) & (times < last)])


def schedule_variables(schedules: Schedules, path_time: Floats) -> Variables:
    return {
        name: (("path_time", "estimate"), schedule(path_time))
        for name, schedule in zip(SCHEDULE_PATHS, schedules, strict=True)
    }
