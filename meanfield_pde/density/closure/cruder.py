"""The cruder closure, whose distance from the true one estimates the error of that.

A closure leaves out terms of the size of the last ones that it keeps. So the cruder one gets those
wrong on purpose: it reverses the interaction on the pairs' grids, and weakens the bends of the
pairs that have none. It is then solved in full, so that the dynamics magnify or forget the
difference as they do the error. The constants leave a margin on the problems they were fitted to.
"""

from typing import NamedTuple

import numpy as np

from meanfield_pde._support.arrays import Floats

CRUDE_INTERACTION = -1.0
# With no grids at all, a bend may be wrong by more than its size. It is then weakened by so many
# times less than that, and the distance counts so many times over.
MARGIN_WITHOUT_GRIDS = 2.5
# A law that is not normal ties three estimates together in ways that the interaction does not know.
# So the bends on grids are weakened too, by this times a power of the pair's correlation with the
# rest: the first if the start has such ties, and else the second, as a penalty makes none itself.
_ON_GRIDS = 0.9


def uncertain_share(correlation: Floats) -> Floats:
    """Return the share by which a bend that follows its own equation may be wrong."""
    return 0.6 + 6 * correlation**2


class Weakening(NamedTuple):
    """The weakening of the bends in the cruder closure."""

    margin: float
    had_rough_start: bool

    def shares(self, correlation: Floats, has_no_grid: np.ndarray) -> Floats:
        """Return the share that is taken off each bend, (i, l)."""
        squares = correlation**2 - np.eye(len(correlation))
        with_others = np.sqrt(abs(squares.sum(axis=0) + squares.sum(axis=1)[:, None] - 2 * squares))
        on_grids = _ON_GRIDS * with_others ** (1 if self.had_rough_start else 2)
        return np.where(has_no_grid, uncertain_share(correlation) / self.margin, on_grids).clip(
            max=1
        )
