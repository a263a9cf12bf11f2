"""How many sources the estimates could hold if none of them disturbed another.

That is the largest matching of estimates i to sources l among the pairs with τ < τ_c(i, l).
"""

import numpy as np
from scipy.optimize import linear_sum_assignment

from meanfield_pde._support.arrays import Floats, Integers


def decoupled_counts(limits: Floats, taus: Floats) -> Integers:
    """The most pairs at each of `taus`, if estimate i holds source l below `limits` (k, p)."""
    holds = limits > taus[:, None, None]
    return np.array([each[linear_sum_assignment(each, maximize=True)].sum() for each in holds], int)
