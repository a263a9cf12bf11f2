"""What either method finds."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from meanfield_pde._support.arrays import Floats

MOST_ESCAPED = 1 / 300  # of the runs, while a prediction holds. More would widen the spread


class Prediction(NamedTuple):
    """Of Q at one n. `nodes` run from 0, trace the spread, and include the times asked for."""

    nodes: Floats
    variance: Floats  # (node, k p)
    is_linear: NDArray[np.bool_]  # (node,)
    covariance: Floats  # (time, k p, k p)
